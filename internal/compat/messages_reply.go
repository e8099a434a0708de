package compat

import (
	"maps"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/stream"
)

var stopReasons = map[llm.Stop]string{llm.StopEnd: "end_turn", llm.StopToolCalls: "tool_use", llm.StopMaxTokens: "max_tokens", llm.StopRefusal: "refusal"}

// messagesReply writes Messages.
type messagesReply struct {
	*answering
	// omitted asks for thinking without its text.
	omitted bool
}

func (m *messagesReply) message(usage obj) obj {
	return obj{
		"id": "msg_" + m.id, "type": "message", "role": "assistant", "model": m.question.Current().Assistant.ID,
		"content": []obj{}, "stop_reason": nil, "stop_sequence": nil, "usage": usage,
	}
}

func (m *messagesReply) whole() obj {
	message, content := m.message(m.usage()), []obj{}
	for _, b := range m.turn.blocks {
		content = append(content, m.content(b, true))
	}
	message["content"], message["stipend"] = content, m.receipt()
	maps.Copy(message, m.stop())
	return message
}

func (m *messagesReply) stop() obj {
	if m.answer.Stop == llm.StopEnd && m.answer.StopSequence != "" {
		return obj{"stop_reason": "stop_sequence", "stop_sequence": m.answer.StopSequence}
	}
	return obj{"stop_reason": stopReasons[m.answer.Stop], "stop_sequence": nil}
}

// usage counts the input without the cache's reads and writes, as this API does.
func (m *messagesReply) usage() obj {
	u := &m.answer.Usage
	read, written := orZero(u.Cached), orZero(u.CacheWrite)
	usage := obj{
		"input_tokens": max(u.Input-read-written, 0), "output_tokens": u.Output, "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
	}
	if u.Reasoning != nil {
		usage["output_tokens_details"] = obj{"thinking_tokens": *u.Reasoning}
	}
	return usage
}

// content returns a block when it is done, or else as it begins.
func (m *messagesReply) content(b *block, done bool) obj {
	text := b.text.String()
	switch {
	case b.kind == stream.Text:
		return obj{"type": "text", "text": text}
	case b.kind == stream.ToolCall:
		var input any = obj{}
		if done && rawjson.IsValidObject([]byte(text)) {
			input = rawjson.Raw(text)
		} else if done {
			input = obj{"INVALID_JSON": text} // so that no tool takes it for a call without arguments
		}
		return obj{"type": "tool_use", "id": b.id, "name": b.name, "input": input}
	case m.redacted(b):
		return rawjson.Value(b.signed).Strings("type", "data")
	case !done:
		return obj{"type": "thinking", "thinking": "", "signature": ""}
	case m.omitted:
		text = ""
	}
	return obj{"type": "thinking", "thinking": text, "signature": m.thinkingSignature(b)}
}

func (m *messagesReply) redacted(b *block) bool {
	return b.text.Len() == 0 && rawjson.Value(b.signed).Get("type").Is("redacted_thinking")
}

// thinkingSignature is the provider's own, where the client has the text that it signs.
func (m *messagesReply) thinkingSignature(b *block) string {
	signed := rawjson.Value(b.signed)
	if !m.omitted && signed.Get("type").Is("thinking") && signed.Get("thinking").String() == b.text.String() {
		return signed.Get("signature").String()
	}
	return m.signature(b)
}

func (m *messagesReply) begin() {
	m.out.event("message_start", obj{"message": m.message(obj{"input_tokens": int64(0), "output_tokens": int64(0)})})
}

func (m *messagesReply) open(b *block) {
	m.out.event("content_block_start", obj{"index": int64(b.index), "content_block": m.content(b, false)})
}

func (m *messagesReply) delta(b *block, kind, field, text string) {
	m.out.event("content_block_delta", obj{"index": int64(b.index), "delta": obj{"type": kind, field: text}})
}

func (m *messagesReply) add(b *block, text string) {
	switch {
	case b.kind == stream.Text:
		m.delta(b, "text_delta", "text", text)
	case b.kind == stream.ToolCall:
		m.delta(b, "input_json_delta", "partial_json", text)
	case !m.omitted:
		m.delta(b, "thinking_delta", "thinking", text)
	}
}

func (m *messagesReply) close(b *block) {
	if b.kind == stream.Reasoning && !m.redacted(b) {
		m.delta(b, "signature_delta", "signature", m.thinkingSignature(b))
	}
	m.out.event("content_block_stop", obj{"index": int64(b.index)})
}

func (m *messagesReply) end() {
	m.out.event("message_delta", obj{"delta": m.stop(), "usage": m.usage(), "stipend": m.receipt()})
	m.out.event("message_stop", obj{})
}

func (m *messagesReply) fail(f *failure) { m.out.event("error", obj{"error": f.detail}) }
