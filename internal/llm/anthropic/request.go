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
	r, err := c.input(q, c.askURL)
	if err != nil {
		return llm.Request{}, err
	}
	r.Body["stream"] = true
	r.Body["max_tokens"] = q.MaxOutput
	llm.SetSampling(r.Body, &q, "temperature", "top_p", "stop_sequences", "")
	if q.Pseudonym != "" {
		r.Body["metadata"] = object{"user_id": q.Pseudonym}
	}
	if cached := r.Body; c.cache {
		if c.breakpoints {
			cached = lastBlock(r.Body["messages"].([]object))
		}
		cached["cache_control"] = object{"type": "ephemeral"}
	}
	c.forCloud(&r)
	return r, nil
}

// Counting has a margin because Anthropic calls its count an estimate.
func (c *codec) Counting(q llm.Question) (llm.Counting, error) {
	r, err := c.input(q, c.countURL)
	if err != nil {
		return llm.Counting{}, err
	}
	field := "input_tokens"
	if c.forCloud(&r); c.cloud == llm.Bedrock {
		field = "inputTokens"
		r, err = bedrockCounting(r, q.MaxOutput)
	}
	return llm.Counting{Request: r, Field: field, MarginPercent: 1, MarginTokens: 8}, err
}

// lastBlock returns that of a prepared question, whose last turn is the person's and is not empty.
func lastBlock(turns []object) object {
	blocks := turns[len(turns)-1]["content"].([]any)
	return blocks[len(blocks)-1].(object)
}

// input returns a request with the fields that asking and counting share.
func (c *codec) input(q llm.Question, url string) (llm.Request, error) {
	list, err := messages(q.Messages)
	if err != nil {
		return llm.Request{}, err
	}
	r := llm.Request{URL: url, Body: object{"model": c.model, "messages": list}}
	r.Body.SetText("system", llm.SystemWithHint(&q))
	if len(q.Tools) > 0 {
		if r.Body["tools"] = tools(q.Tools); q.Controls.ToolChoice != "" || q.Controls.OneCall {
			r.Body["tool_choice"] = toolChoice(&q.Controls)
		}
	}
	output := object{}
	if q.Controls.Schema != "" {
		output["format"] = object{"type": "json_schema", "schema": rawjson.Raw(q.Controls.Schema)}
	}
	if output.SetText("effort", q.Effort.String()); len(output) > 0 {
		r.Body["output_config"] = output
	}
	if q.Effort == 0 {
		return r, nil
	}
	thinking := object{"type": "adaptive", "display": "summarized"}
	if slices.ContainsFunc(q.Messages, hasBlock) {
		// A block is bound to all that came before it. Where the app has changed
		// that, the API is to drop the block and not refuse the question.
		thinking["block_binding"] = object{"prefix_mismatch_behavior": "drop_block"}
		r.Header = http.Header{betaHeader: {"thinking-binding-controls-2026-08-01"}}
	}
	r.Body["thinking"] = thinking
	return r, nil
}

func toolChoice(o *llm.Controls) object {
	choice := object{"type": "auto"}
	switch {
	case o.ToolChoice == llm.NoTool:
		return object{"type": "none"}
	case o.Names():
		choice["type"], choice["name"] = "tool", o.ToolChoice
	case o.Forces():
		choice["type"] = "any"
	}
	if o.OneCall {
		choice["disable_parallel_tool_use"] = true
	}
	return choice
}

func hasBlock(m llm.Message) bool {
	return slices.ContainsFunc(m.Parts, func(p llm.Part) bool { return p.Kind == llm.BlockPart })
}

func tools(tools []llm.Tool) []object {
	list := make([]object, len(tools))
	for i, tool := range tools {
		list[i] = object{"name": tool.Name, "input_schema": rawjson.Raw(tool.Schema)}
		if list[i].SetText("description", tool.Description); tool.Strict {
			list[i]["strict"] = true
		}
	}
	return list
}

func messages(turns []llm.Message) ([]object, error) {
	list := make([]object, len(turns))
	for i, turn := range turns {
		content := make([]any, 0, len(turn.Parts))
		for _, part := range turn.Parts {
			if part.InResult() {
				continue
			}
			block, err := contentBlock(part, turn.Parts)
			if err != nil {
				return nil, err
			}
			content = append(content, block)
		}
		list[i] = object{"role": "user", "content": content}
		if turn.Role == llm.Assistant {
			list[i]["role"] = "assistant"
		}
	}
	return list, nil
}

func inline(kind, mediaType string, data []byte) object {
	return object{"type": kind, "source": object{"type": "base64", "media_type": mediaType, "data": rawjson.Base64{Data: data}}}
}

func toolResult(r *llm.ToolResult, turn []llm.Part) object {
	result := object{"type": "tool_result", "tool_use_id": r.CallID}
	var blocks []object
	if strings.TrimSpace(r.Text) != "" {
		result["content"], blocks = r.Text, []object{{"type": "text", "text": r.Text}}
	}
	for _, image := range llm.ImagesIn(turn, r) {
		blocks = append(blocks, inline("image", image.MediaType, image.Data))
		result["content"] = blocks
	}
	if r.IsError {
		result["is_error"] = true
	}
	return result
}

func contentBlock(p llm.Part, turn []llm.Part) (any, error) {
	switch llm.KindOf(p) {
	case llm.TextPart:
		return object{"type": "text", "text": p.Text}, nil
	case llm.ImagePart:
		return inline("image", p.Image.MediaType, p.Image.Data), nil
	case llm.FilePart:
		document := inline("document", p.File.MediaType, p.File.Data)
		document["title"] = p.File.Name
		return document, nil
	case llm.CallPart:
		return object{"type": "tool_use", "id": p.Call.ID, "name": p.Call.Name, "input": rawjson.Raw(p.Call.Input)}, nil
	case llm.ResultPart:
		return toolResult(p.Result, turn), nil
	case llm.BlockPart:
		return rawjson.Raw(p.Block.JSON), nil
	default:
		return nil, llm.ErrUnknownPart
	}
}
