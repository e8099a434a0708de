//go:build unix

package stage

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// A model acts on the first word of the person's last text:
//
//	hold     writes "Hello", and ", world" once those words are released
//	clock    reasons under a signature, calls the first tool with {"zone": "UTC"}, and then writes "It is " and the result
//	loop     calls the first tool for ever
//	clear    calls the mode's clear_notes, which asks, and then writes "Cleared."
//	list     calls the mode's list_notes, and then does as for hold
//	decline  declines
//	reject   refuses the request with a 400
//	break    writes "Hello", and breaks the stream
//
// To anything else it writes "You said: " and the words.
type model struct {
	mu     sync.Mutex
	bodies map[string][]string
	gates  map[string]gate
}

type gate struct {
	opened chan struct{}
	open   func()
}

func (m *model) gate(words string) gate {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.gates[words]; !ok {
		opened := make(chan struct{})
		m.gates[words] = gate{opened, sync.OnceFunc(func() { close(opened) })}
	}
	return m.gates[words]
}

// requests returns the bodies of the requests whose last text was these words.
func (m *model) requests(words string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bodies[words]
}

func (m *model) answer(c *fakeprovider.Call) {
	words := c.Get(`messages.#(role=="user")#.content|@flatten|#(type=="text")#.text|@reverse|0`).String()
	result := c.Get(`messages|@reverse|0.content|@reverse|0`)
	hasResult := result.Get("type").String() == "tool_result"
	m.mu.Lock()
	m.bodies[words] = append(m.bodies[words], string(c.Body))
	id := fmt.Sprint("call_", c.Get("messages.#").Int())
	m.mu.Unlock()

	verb, _, _ := strings.Cut(words, " ")
	if verb == "reject" {
		c.Reply(http.StatusBadRequest, `{}`)
		return
	}
	usage := fakeprovider.Usage{Input: 100, Output: 10}
	switch c.Begin(usage); {
	case verb == "loop", verb == "clock" && !hasResult:
		c.Reasoning("A clock would know.", "signed")
		c.ToolCall(id, c.Get("tools.0.name").String(), `{"zone": "UTC"}`)
	case (verb == "clear" || verb == "list") && !hasResult:
		c.ToolCall(id, verb+"_notes", `{}`)
	case verb == "clock":
		c.Text("It is " + result.Get("content").String())
	case verb == "clear":
		c.Text("Cleared.")
	case verb == "hold", verb == "list":
		c.Text("Hello")
		select {
		case <-m.gate(words).opened:
			c.Text(", world")
		case <-c.Request.Context().Done():
		}
	case verb == "break":
		c.Text("Hello")
		c.Reset()
	case verb == "decline":
		c.Event(`{"type":"message_delta","delta":{"stop_reason":"refusal"},"usage":{"output_tokens":1}}`)
		c.Event(`{"type":"message_stop"}`)
		return
	default:
		c.Text("You said: ")
		c.Text(words)
	}
	c.End(fakeprovider.Done, usage)
}

// answerWhole gives vectors of three numbers, and hears "Hello" in any recording.
func answerWhole(c *fakeprovider.Call) {
	if c.Embeds() {
		c.Embed(3, 2)
	} else {
		c.Transcript("Hello", fakeprovider.Usage{Input: 5, Output: 1})
	}
}
