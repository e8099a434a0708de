package compat

import (
	"strconv"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/stream"
)

var finishReasons = map[llm.Stop]string{llm.StopEnd: "stop", llm.StopToolCalls: "tool_calls", llm.StopMaxTokens: "length", llm.StopRefusal: "content_filter"}

// chatReply writes Chat Completions.
type chatReply struct {
	*answering
	// usageApart asks for the usage in a chunk of its own, which has no choices.
	usageApart bool
	// head begins every chunk.
	head string
}

func (c *chatReply) whole() obj {
	var text, thought strings.Builder
	var calls []obj
	for _, b := range c.turn.blocks {
		switch b.kind {
		case stream.ToolCall:
			calls = append(calls, obj{"id": b.id, "type": "function", "function": obj{"name": b.name, "arguments": b.text.String()}})
		case stream.Reasoning:
			thought.WriteString(b.text.String())
		default:
			text.WriteString(b.text.String())
		}
	}
	message := obj{"role": "assistant", "content": text.String(), "refusal": nil}
	if message.SetText("reasoning_content", thought.String()); calls != nil {
		message["content"], message["tool_calls"] = textOrNull(text.String()), calls
	}
	return obj{
		"id": "chatcmpl-" + c.id, "object": "chat.completion", "created": c.created, "model": c.question.Current().Assistant.ID,
		"choices": []obj{{"index": int64(0), "message": message, "logprobs": nil, "finish_reason": finishReasons[c.answer.Stop]}},
		"usage":   c.usage(), "stipend": c.receipt(),
	}
}

func (c *chatReply) usage() obj {
	u := &c.answer.Usage
	return obj{
		"prompt_tokens": u.Input, "completion_tokens": u.Output, "total_tokens": u.Input + u.Output,
		"prompt_tokens_details":     obj{"cached_tokens": orZero(u.Cached), "cache_write_tokens": orZero(u.CacheWrite), "audio_tokens": orZero(u.Audio)},
		"completion_tokens_details": obj{"reasoning_tokens": orZero(u.Reasoning)},
	}
}

const (
	beforeDelta = `"choices":[{"index":0,"delta":{`
	afterDelta  = `},"finish_reason":null}]}` + "\n\n"
)

func (c *chatReply) begin() {
	c.head = `data: {"id":"chatcmpl-` + c.id + `","object":"chat.completion.chunk","created":` + strconv.FormatInt(c.created, 10) +
		`,"model":` + string(rawjson.AppendString(nil, c.question.Current().Assistant.ID)) + `,`
	c.out.raw(c.head, beforeDelta, `"role":"assistant","content":""`, afterDelta)
}

func (c *chatReply) open(b *block) {
	if b.kind == stream.ToolCall {
		c.out.raw(c.head, beforeDelta, `"tool_calls":[`)
		c.out.object(obj{"index": int64(b.place), "id": b.id, "type": "function", "function": obj{"name": b.name, "arguments": ""}})
		c.out.raw(`]`, afterDelta)
	}
}

func (c *chatReply) add(b *block, text string) {
	field, end := `"content":`, ""
	switch b.kind {
	case stream.Reasoning:
		field = `"reasoning_content":`
	case stream.ToolCall:
		field, end = `"tool_calls":[{"index":`+strconv.Itoa(b.place)+`,"function":{"arguments":`, `}}]`
	default:
	}
	c.out.raw(c.head, beforeDelta, field)
	c.out.quoted(text)
	c.out.raw(end, afterDelta)
}

func (*chatReply) close(*block) {}

func (c *chatReply) end() {
	c.out.raw(c.head, beforeDelta, `},"finish_reason":"`, finishReasons[c.answer.Stop], `"}]`)
	if c.usageApart {
		c.out.raw("}\n\n", c.head, `"choices":[]`)
	}
	c.out.raw(`,"usage":`)
	c.out.object(c.usage())
	c.out.raw(`,"stipend":`)
	c.out.object(c.receipt())
	c.out.raw("}\n\ndata: [DONE]\n\n")
}

func (c *chatReply) fail(f *failure) { c.out.data(obj{"error": f.detail}) }
