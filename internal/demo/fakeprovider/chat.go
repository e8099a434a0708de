package fakeprovider

import "fmt"

const chunkStart = `{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1790000000,"model":"scripted","choices":`

// chat is the openai protocol.
type chat struct {
	call  *Call
	calls int
}

func (c *chat) Begin(Usage) { c.chunk(`{"role":"assistant","content":""}`, "null") }

func (c *chat) Text(piece string) { c.chunk(`{"content":`+quote(piece)+`}`, "null") }

func (c *chat) Reasoning(piece, _ string) { c.chunk(`{"reasoning_content":`+quote(piece)+`}`, "null") }

func (c *chat) ToolCall(id, name, arguments string) {
	c.chunk(fmt.Sprintf(`{"tool_calls":[{"index":%d,"id":%s,"type":"function","function":{"name":%s,"arguments":%s}}]}`,
		c.calls, quote(id), quote(name), quote(arguments)), "null")
	c.calls++
}

func (c *chat) End(stop Stop, u Usage) {
	finish := `"stop"`
	if stop == MaxTokens {
		finish = `"length"`
	} else if c.calls > 0 {
		finish = `"tool_calls"`
	}
	c.chunk("{}", finish)
	c.call.Event(fmt.Sprintf(chunkStart+`[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}}`,
		u.Input, u.Output, u.Input+u.Output, u.Cached))
	c.call.Event("[DONE]")
}

func (c *chat) chunk(delta, finish string) {
	c.call.Event(chunkStart + `[{"index":0,"delta":` + delta + `,"finish_reason":` + finish + `}]}`)
}
