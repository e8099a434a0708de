// Package fakeprovider is a provider without a model: it speaks the four
// protocols over HTTP, and answers as a Go function tells it to. The demo,
// the tests, the soak and the benchmark use it.
//
// It shares no code with the clients in internal/llm, so that a mistake there is
// not repeated here.
package fakeprovider

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// Script answers one call. A stream that it leaves without End is cut short.
type Script func(*Call)

// Call is one request, and the means to answer it.
type Call struct {
	Request *http.Request
	Body    []byte
	// Counting says that the request is for a counting endpoint; answer it with Count.
	Counting bool

	protocol
	w     http.ResponseWriter
	begun bool
}

// A protocol streams an answer.
type protocol interface {
	// Begin starts the answer. Only the anthropic protocol reports the input here.
	Begin(Usage)
	// Text sends a piece of text.
	Text(piece string)
	// Reasoning sends a piece of reasoning. A signature that is not empty ends it, on
	// the protocols that have one. Gemini's goes with the next tool call.
	Reasoning(piece, signature string)
	// ToolCall sends a call with its arguments, which only for Gemini must be valid JSON.
	ToolCall(id, name, arguments string)
	// End reports the usage and ends the stream properly.
	End(Stop, Usage)
}

// Usage is what a call reports. Cached is a part of Input.
type Usage struct{ Input, Output, Cached int64 }

// Stop is how an answer ends.
type Stop int

// The ways to end. An answer with tool calls ends as such under Done.
const (
	Done Stop = iota
	MaxTokens
)

func (s Script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	path := r.URL.Path
	c := &Call{
		Request: r, Body: body, w: w,
		Counting: strings.HasSuffix(path, "/count_tokens") || strings.HasSuffix(path, "/input_tokens") || strings.HasSuffix(path, ":countTokens") ||
			strings.Contains(path, "/count-tokens"),
	}
	switch {
	case strings.Contains(path, "/messages"), strings.Contains(path, "/publishers/anthropic/"):
		c.protocol = &anthropic{call: c, index: -1}
	case strings.Contains(path, "/responses"):
		c.protocol = &responses{call: c, index: -1}
	case strings.Contains(path, "/models/"):
		c.protocol = &gemini{call: c}
	default:
		c.protocol = &chat{call: c}
	}
	s(c)
}

// Get returns the value at a gjson path in the request's body.
func (c *Call) Get(path string) gjson.Result { return gjson.GetBytes(c.Body, path) }

// Ceiling returns the request's output ceiling.
func (c *Call) Ceiling() int64 {
	return max(c.Get("max_tokens").Int(), c.Get("max_completion_tokens").Int(), c.Get("max_output_tokens").Int(), c.Get("generationConfig.maxOutputTokens").Int())
}

// Prompt returns the text of the last turn, on the anthropic and openai protocols.
func (c *Call) Prompt() string {
	turns := c.Get("messages").Array()
	if len(turns) == 0 {
		return ""
	}
	content := turns[len(turns)-1].Get("content")
	if !content.IsArray() {
		return content.String()
	}
	var text strings.Builder
	for _, part := range content.Array() {
		text.WriteString(part.Get("text").String())
	}
	return text.String()
}

// Header is the response's header, which can be set until the answer begins.
func (c *Call) Header() http.Header { return c.w.Header() }

// Reply answers with a status and a JSON body, in place of a stream.
func (c *Call) Reply(status int, body string) {
	c.w.Header().Set("Content-Type", cmp.Or(c.w.Header().Get("Content-Type"), "application/json"))
	c.w.WriteHeader(status)
	_, _ = io.WriteString(c.w, body)
}

// Count answers a counting request.
func (c *Call) Count(tokens int64) {
	c.Reply(http.StatusOK, fmt.Sprintf(`{"input_tokens":%d,"totalTokens":%[1]d,"inputTokens":%[1]d}`, tokens))
}

// Answer is a whole answer of text.
func (c *Call) Answer(u Usage, pieces ...string) {
	c.Begin(u)
	for _, piece := range pieces {
		c.Text(piece)
	}
	c.End(Done, u)
}

// Open sends the headers of a stream.
func (c *Call) Open() {
	c.Raw("")
}

// Raw sends bytes of the stream as they are.
func (c *Call) Raw(text string) {
	if !c.begun {
		c.begun = true
		c.w.Header().Set("Content-Type", "text/event-stream")
	}
	_, _ = io.WriteString(c.w, text)
	_ = http.NewResponseController(c.w).Flush()
}

// Event sends one event with JSON data, for any protocol.
func (c *Call) Event(data string) {
	if _, named := c.protocol.(*anthropic); named {
		c.Raw("event: " + gjson.Get(data, "type").String() + "\ndata: " + data + "\n\n")
	} else {
		c.Raw("data: " + data + "\n\n")
	}
}

// Fail sends an error inside the stream.
func (c *Call) Fail(kind, message string) {
	c.Event(fmt.Sprintf(`{"type":"error","error":{"type":%s,"message":%s}}`, quote(kind), quote(message)))
}

// Reset drops the connection. It does not return.
func (c *Call) Reset() { panic(http.ErrAbortHandler) }

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted)
}
