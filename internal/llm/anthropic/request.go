package anthropic

import (
	"net/http"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

type object = rawjson.Object

func (c *codec) Request(q llm.Question) llm.Request {
	r := c.input(q, "/messages")
	r.Body["stream"] = true
	r.Body["max_tokens"] = q.MaxOutput
	if q.Pseudonym != "" {
		r.Body["metadata"] = object{"user_id": q.Pseudonym}
	}
	if c.cache {
		r.Body["cache_control"] = object{"type": "ephemeral"}
	}
	return r
}

// Counting has a margin because Anthropic calls its count an estimate.
func (c *codec) Counting(q llm.Question) *llm.Counting {
	return &llm.Counting{
		Request: c.input(q, "/messages/count_tokens"), Field: "input_tokens",
		MarginPercent: 1, MarginTokens: 8,
	}
}

// input returns a request with the fields that asking and counting share.
func (c *codec) input(q llm.Question, path string) llm.Request {
	r := llm.Request{URL: c.base.URL(path), Body: object{"model": c.model, "messages": messages(q.Messages)}}
	r.Body.SetText("system", q.System)
	if len(q.Tools) > 0 {
		r.Body["tools"] = tools(q.Tools)
	}
	if q.Effort == 0 {
		return r
	}
	thinking := object{"type": "adaptive", "display": "summarized"}
	if slices.ContainsFunc(q.Messages, hasBlock) {
		// A block is bound to all that came before it. Where the app has changed
		// that, the API is to drop the block and not refuse the question.
		thinking["block_binding"] = object{"prefix_mismatch_behavior": "drop_block"}
		r.Header = http.Header{"Anthropic-Beta": {"thinking-binding-controls-2026-08-01"}}
	}
	r.Body["thinking"] = thinking
	r.Body["output_config"] = object{"effort": q.Effort.String()}
	return r
}

func hasBlock(m llm.Message) bool {
	return slices.ContainsFunc(m.Parts, func(p llm.Part) bool { return p.Kind == llm.BlockPart })
}

func tools(tools []llm.Tool) []object {
	list := make([]object, len(tools))
	for i, tool := range tools {
		list[i] = object{"name": tool.Name, "input_schema": rawjson.Raw(tool.Schema)}
		list[i].SetText("description", tool.Description)
	}
	return list
}

func messages(turns []llm.Message) []object {
	list := make([]object, len(turns))
	for i, turn := range turns {
		content := make([]any, len(turn.Parts))
		for j, part := range turn.Parts {
			content[j] = contentBlock(part)
		}
		list[i] = object{"role": "user", "content": content}
		if turn.Role == llm.Assistant {
			list[i]["role"] = "assistant"
		}
	}
	return list
}

func contentBlock(p llm.Part) any {
	switch p.Kind {
	case llm.ImagePart:
		source := object{"type": "base64", "media_type": p.Image.MediaType, "data": rawjson.Base64{Data: p.Image.Data}}
		return object{"type": "image", "source": source}
	case llm.CallPart:
		return object{"type": "tool_use", "id": p.Call.ID, "name": p.Call.Name, "input": rawjson.Raw(p.Call.Input)}
	case llm.ResultPart:
		result := object{"type": "tool_result", "tool_use_id": p.Result.CallID}
		if strings.TrimSpace(p.Result.Text) != "" {
			result["content"] = p.Result.Text
		}
		if p.Result.IsError {
			result["is_error"] = true
		}
		return result
	case llm.BlockPart:
		return rawjson.Raw(p.Block.JSON)
	default:
		return object{"type": "text", "text": p.Text}
	}
}
