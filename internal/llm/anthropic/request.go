package anthropic

import (
	"net/http"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

type object = rawjson.Object

func (c *codec) Request(q llm.Question) (llm.Request, error) {
	r, err := c.input(q, "/messages")
	if err != nil {
		return llm.Request{}, err
	}
	r.Body["stream"] = true
	r.Body["max_tokens"] = q.MaxOutput
	if q.Pseudonym != "" {
		r.Body["metadata"] = object{"user_id": q.Pseudonym}
	}
	if c.cache {
		r.Body["cache_control"] = object{"type": "ephemeral"}
	}
	return r, nil
}

// Counting has a margin because Anthropic calls its count an estimate.
func (c *codec) Counting(q llm.Question) (llm.Counting, error) {
	r, err := c.input(q, "/messages/count_tokens")
	return llm.Counting{Request: r, Field: "input_tokens", MarginPercent: 1, MarginTokens: 8}, err
}

// input returns a request with the fields that asking and counting share.
func (c *codec) input(q llm.Question, path string) (llm.Request, error) {
	list, err := messages(q.Messages)
	if err != nil {
		return llm.Request{}, err
	}
	r := llm.Request{URL: c.base.URL(path), Body: object{"model": c.model, "messages": list}}
	r.Body.SetText("system", q.System)
	if len(q.Tools) > 0 {
		r.Body["tools"] = tools(q.Tools)
	}
	if q.Effort == 0 {
		return r, nil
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
	return r, nil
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

func messages(turns []llm.Message) ([]object, error) {
	list := make([]object, len(turns))
	for i, turn := range turns {
		content := make([]any, len(turn.Parts))
		for j, part := range turn.Parts {
			block, err := contentBlock(part)
			if err != nil {
				return nil, err
			}
			content[j] = block
		}
		list[i] = object{"role": "user", "content": content}
		if turn.Role == llm.Assistant {
			list[i]["role"] = "assistant"
		}
	}
	return list, nil
}

func contentBlock(p llm.Part) (any, error) {
	switch llm.KindOf(p) {
	case llm.TextPart:
		return object{"type": "text", "text": p.Text}, nil
	case llm.ImagePart:
		source := object{"type": "base64", "media_type": p.Image.MediaType, "data": rawjson.Base64{Data: p.Image.Data}}
		return object{"type": "image", "source": source}, nil
	case llm.CallPart:
		return object{"type": "tool_use", "id": p.Call.ID, "name": p.Call.Name, "input": rawjson.Raw(p.Call.Input)}, nil
	case llm.ResultPart:
		result := object{"type": "tool_result", "tool_use_id": p.Result.CallID}
		if strings.TrimSpace(p.Result.Text) != "" {
			result["content"] = p.Result.Text
		}
		if p.Result.IsError {
			result["is_error"] = true
		}
		return result, nil
	case llm.BlockPart:
		return rawjson.Raw(p.Block.JSON), nil
	default:
		return nil, llm.ErrUnknownPart
	}
}
