package api_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// A front is a small client of one chat route. Of a model's turn it keeps only the calls.
type front struct {
	name, path string
	// history and tools are fields of a request. The latter has the one tool "card".
	history, tools string
	// called and result take a call's id.
	called, result string
	whole, event   func(*heard, gjson.Result)
}

// heard is what a reply said, streamed or whole.
type heard struct {
	page
	thought, text, stop string
	calls               []heardCall
	input, output       int64
	receipt, failure    gjson.Result
}

type heardCall struct{ id, name, arguments string }

func (h *heard) story() string {
	story := h.text
	if h.thought != "" {
		story = "~" + h.thought + " " + story
	}
	for _, c := range h.calls {
		story += " " + c.name + c.arguments
	}
	return story
}

func (h *heard) addArguments(piece gjson.Result) { h.calls[len(h.calls)-1].arguments += piece.String() }

var (
	chatFront = front{
		name: "chat", path: "/v1/chat/completions", history: "messages",
		tools:  `"tools":[{"type":"function","function":{"name":"card","parameters":` + cardSchema + `}}]`,
		called: `{"role":"assistant","content":null,"tool_calls":[{"id":%q,"type":"function","function":{"name":"card","arguments":"{}"}}]}`,
		result: `{"role":"tool","tool_call_id":%q,"content":"Saved"}`,
		whole:  hearChat, event: hearChat,
	}
	responsesFront = front{
		name: "responses", path: "/v1/responses", history: "input",
		tools:  `"tools":[{"type":"function","name":"card","parameters":` + cardSchema + `}]`,
		called: `{"type":"function_call","call_id":%q,"name":"card","arguments":"{}"}`,
		result: `{"type":"function_call_output","call_id":%q,"output":"Saved"}`,
		whole:  hearResponse, event: hearResponseEvent,
	}
	messagesFront = front{
		name: "messages", path: "/v1/messages", history: "messages",
		tools:  `"thinking":{"type":"adaptive"},"tools":[{"name":"card","input_schema":` + cardSchema + `}]`,
		called: `{"role":"assistant","content":[{"type":"tool_use","id":%q,"name":"card","input":{}}]}`,
		result: `{"role":"user","content":[{"type":"tool_result","tool_use_id":%q,"content":"Saved"}]}`,
		whole:  hearMessage, event: hearMessageEvent,
	}
	chatFronts = []front{chatFront, responsesFront, messagesFront}
	protocols  = []string{"anthropic", "openai", "responses", "gemini"}
)

func hearChat(h *heard, reply gjson.Result) {
	choice := reply.Get("choices.0")
	said := choice.Get("[message,delta].0")
	h.thought, h.text, h.stop = h.thought+said.Get("reasoning_content").Str, h.text+said.Get("content").Str, h.stop+choice.Get("finish_reason").Str
	for _, call := range said.Get("tool_calls").Array() {
		if call.Get("id").Exists() {
			h.calls = append(h.calls, heardCall{id: call.Get("id").Str, name: call.Get("function.name").Str})
		}
		h.addArguments(call.Get("function.arguments"))
	}
	if usage := reply.Get("usage"); usage.Exists() {
		h.input, h.output, h.receipt = usage.Get("prompt_tokens").Int(), usage.Get("completion_tokens").Int(), reply.Get("stipend")
	}
}

func hearResponse(h *heard, reply gjson.Result) {
	for _, item := range reply.Get("output").Array() {
		h.thought, h.text = h.thought+item.Get("summary.0.text").Str, h.text+item.Get("content.0.text").Str
		if item.Get("type").Str == "function_call" {
			h.calls = append(h.calls, heardCall{item.Get("call_id").Str, item.Get("name").Str, item.Get("arguments").Str})
		}
	}
	hearResponsesEnd(h, reply)
}

func hearResponsesEnd(h *heard, reply gjson.Result) {
	h.stop = cmp.Or(reply.Get("incomplete_details.reason").Str, reply.Get("status").Str)
	h.input, h.output, h.receipt = reply.Get("usage.input_tokens").Int(), reply.Get("usage.output_tokens").Int(), reply.Get("stipend")
}

func hearResponseEvent(h *heard, event gjson.Result) {
	switch delta := event.Get("delta"); strings.TrimPrefix(event.Get("type").Str, "response.") {
	case "reasoning_summary_text.delta":
		h.thought += delta.Str
	case "output_text.delta":
		h.text += delta.Str
	case "function_call_arguments.delta":
		h.addArguments(delta)
	case "output_item.added":
		if item := event.Get("item"); item.Get("type").Str == "function_call" {
			h.calls = append(h.calls, heardCall{id: item.Get("call_id").Str, name: item.Get("name").Str})
		}
	case "completed", "incomplete":
		hearResponsesEnd(h, event.Get("response"))
	}
}

func hearMessage(h *heard, reply gjson.Result) {
	for _, block := range reply.Get("content").Array() {
		h.thought, h.text = h.thought+block.Get("thinking").Str, h.text+block.Get("text").Str
		if block.Get("type").Str == "tool_use" {
			h.calls = append(h.calls, heardCall{block.Get("id").Str, block.Get("name").Str, block.Get("input").Raw})
		}
	}
	hearMessageEvent(h, reply)
}

func hearMessageEvent(h *heard, event gjson.Result) {
	h.thought, h.text = h.thought+event.Get("delta.thinking").Str, h.text+event.Get("delta.text").Str
	if block := event.Get("content_block"); block.Get("type").Str == "tool_use" {
		h.calls = append(h.calls, heardCall{id: block.Get("id").Str, name: block.Get("name").Str})
	} else if piece := event.Get("delta.partial_json"); piece.Exists() {
		h.addArguments(piece)
	} else if usage := event.Get("usage"); usage.Exists() {
		h.stop, h.receipt = event.Get("[stop_reason,delta.stop_reason].0").Str, event.Get("stipend")
		h.input, h.output = usage.Get("input_tokens").Int()+usage.Get("cache_read_input_tokens").Int(), usage.Get("output_tokens").Int()
	}
}

// A form is a front, streamed or whole.
type form struct {
	front
	streamed bool
}

// inEachForm runs a test for each.
func inEachForm(t *testing.T, test func(*testing.T, form)) {
	for _, f := range chatFronts {
		t.Run(f.name+" whole", func(t *testing.T) { test(t, form{f, false}) })
		t.Run(f.name+" streamed", func(t *testing.T) { test(t, form{f, true}) })
	}
}

// request says "Hi", and then has a call and its result for each id.
func (f form) request(model, fields string, ids ...string) string {
	turns := []string{`{"role":"user","content":"Hi"}`}
	for _, id := range ids {
		turns = append(turns, fmt.Sprintf(f.called, id), fmt.Sprintf(f.result, id))
	}
	if fields != "" {
		fields = "," + fields
	}
	return fmt.Sprintf(`{"model":%q,"stream":%t,%q:[%s]%s}`, model, f.streamed, f.history, strings.Join(turns, ","), fields)
}

// sends posts a request, and checks the reply against OpenAI's OpenAPI file where there is one.
func (c *caller) sends(f front, body string, headers ...string) *heard {
	c.w.t.Helper()
	h := &heard{page: c.post(f.path, body, headers...)}
	conforms(c.w.t, f.path, h.page)
	if h.header.Get("Content-Type") != "text/event-stream" {
		f.whole(h, gjson.Parse(h.body))
		h.failure = gjson.Get(h.body, "error")
		return h
	}
	for _, event := range h.data() {
		f.event(h, event)
		h.failure = event.Get("error")
	}
	return h
}

// hears is sends for a question that must be answered.
func (c *caller) hears(f front, body string, headers ...string) *heard {
	c.w.t.Helper()
	h := c.sends(f, body, headers...)
	if h.status != http.StatusOK || h.failure.IsObject() {
		c.w.t.Fatalf("%d %.2000s", h.status, h.body)
	}
	return h
}

// data returns the JSON of a stream's events.
func (p page) data() (events []gjson.Result) {
	for line := range strings.Lines(p.body) {
		if data, ok := strings.CutPrefix(line, "data: {"); ok {
			events = append(events, gjson.Parse("{"+data))
		}
	}
	return events
}

// fault returns an error's status, code and field.
func (p page) fault() string {
	return strings.TrimSpace(fmt.Sprint(p.status, " ", p.get("error.code"), " ", p.get("error.param")))
}

func mentions(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in %.2000s", want, text)
		}
	}
}
