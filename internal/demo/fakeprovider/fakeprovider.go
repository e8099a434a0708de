// Package fakeprovider is a provider without a model: it speaks the anthropic and
// openai protocols over HTTP, and answers as a Go function tells it to. The demo,
// the tests, the soak and the benchmark use it.
//
// It shares no code with the clients in internal/llm, so that a mistake there is
// not repeated here.
package fakeprovider

import (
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

	w         http.ResponseWriter
	anthropic bool
	begun     bool
	// block is the kind of Anthropic block that is open, and index its number.
	block string
	index int
	calls int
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
	s(&Call{
		Request: r, Body: body, w: w, index: -1, anthropic: strings.Contains(path, "/messages"),
		Counting: strings.HasSuffix(path, "/count_tokens") || strings.HasSuffix(path, "/input_tokens") || strings.HasSuffix(path, ":countTokens"),
	})
}

// Get returns the value at a gjson path in the request's body.
func (c *Call) Get(path string) gjson.Result { return gjson.GetBytes(c.Body, path) }

// Ceiling returns the request's output ceiling.
func (c *Call) Ceiling() int64 {
	return max(c.Get("max_tokens").Int(), c.Get("max_completion_tokens").Int())
}

// Prompt returns the text of the last turn.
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
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_, _ = io.WriteString(c.w, body)
}

// Count answers a counting request.
func (c *Call) Count(tokens int64) {
	c.Reply(http.StatusOK, fmt.Sprintf(`{"input_tokens":%d,"totalTokens":%d}`, tokens, tokens))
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
	if c.anthropic {
		c.Raw("event: " + gjson.Get(data, "type").String() + "\ndata: " + data + "\n\n")
	} else {
		c.Raw("data: " + data + "\n\n")
	}
}

// Begin starts the answer. Only the anthropic protocol reports the input here.
func (c *Call) Begin(u Usage) {
	if !c.anthropic {
		c.chunk(`{"role":"assistant","content":""}`, "null")
		return
	}
	c.Event(fmt.Sprintf(`{"type":"message_start","message":{"id":"msg_1","type":"message","role":"assistant","model":%s,"content":[],`+
		`"usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":1}}}`, quote(c.Get("model").String()), u.Input-u.Cached, u.Cached))
}

// Text sends a piece of text.
func (c *Call) Text(piece string) {
	if !c.anthropic {
		c.chunk(`{"content":`+quote(piece)+`}`, "null")
		return
	}
	c.enter("text", `{"type":"text","text":""}`)
	c.delta(`{"type":"text_delta","text":` + quote(piece) + `}`)
}

// Reasoning sends a piece of reasoning. On the anthropic protocol, a signature
// that is not empty ends its block.
func (c *Call) Reasoning(piece, signature string) {
	if !c.anthropic {
		c.chunk(`{"reasoning_content":`+quote(piece)+`}`, "null")
		return
	}
	c.enter("thinking", `{"type":"thinking","thinking":"","signature":""}`)
	c.delta(`{"type":"thinking_delta","thinking":` + quote(piece) + `}`)
	if signature != "" {
		c.delta(`{"type":"signature_delta","signature":` + quote(signature) + `}`)
		c.enter("", "")
	}
}

// ToolCall sends a call with its arguments, which need not be valid JSON.
func (c *Call) ToolCall(id, name, arguments string) {
	if c.anthropic {
		c.enter("tool_use "+id, fmt.Sprintf(`{"type":"tool_use","id":%s,"name":%s,"input":{}}`, quote(id), quote(name)))
		c.delta(`{"type":"input_json_delta","partial_json":` + quote(arguments) + `}`)
	} else {
		c.chunk(fmt.Sprintf(`{"tool_calls":[{"index":%d,"id":%s,"type":"function","function":{"name":%s,"arguments":%s}}]}`,
			c.calls, quote(id), quote(name), quote(arguments)), "null")
	}
	c.calls++
}

// End reports the usage and ends the stream properly.
func (c *Call) End(stop Stop, u Usage) {
	reason, finish := "end_turn", `"stop"`
	if stop == MaxTokens {
		reason, finish = "max_tokens", `"length"`
	} else if c.calls > 0 {
		reason, finish = "tool_use", `"tool_calls"`
	}
	if c.anthropic {
		c.enter("", "")
		c.Event(fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":%q},"usage":{"output_tokens":%d}}`, reason, u.Output))
		c.Event(`{"type":"message_stop"}`)
		return
	}
	c.chunk("{}", finish)
	c.Event(fmt.Sprintf(chunkStart+`[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}}`,
		u.Input, u.Output, u.Input+u.Output, u.Cached))
	c.Event("[DONE]")
}

// Fail sends an error inside the stream.
func (c *Call) Fail(kind, message string) {
	c.Event(fmt.Sprintf(`{"type":"error","error":{"type":%s,"message":%s}}`, quote(kind), quote(message)))
}

// Reset drops the connection. It does not return.
func (c *Call) Reset() { panic(http.ErrAbortHandler) }

const chunkStart = `{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1790000000,"model":"scripted","choices":`

func (c *Call) chunk(delta, finish string) {
	c.Event(chunkStart + `[{"index":0,"delta":` + delta + `,"finish_reason":` + finish + `}]}`)
}

// enter ends the open Anthropic block unless it is of this kind, and starts one.
func (c *Call) enter(kind, start string) {
	if c.block == kind {
		return
	}
	if c.block != "" {
		c.Event(fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, c.index))
	}
	if c.block = kind; kind != "" {
		c.index++
		c.Event(fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, c.index, start))
	}
}

func (c *Call) delta(delta string) {
	c.Event(fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":%s}`, c.index, delta))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted)
}
