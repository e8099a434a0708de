package responses

import (
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/openai"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

func (c codec) Request(q llm.Question) (llm.Request, error) {
	body, err := c.input(q)
	if err != nil {
		return llm.Request{}, err
	}
	body["stream"] = true
	body["store"] = false
	body["max_output_tokens"] = q.MaxOutput
	body.SetText("safety_identifier", q.Pseudonym)
	llm.SetSampling(body, &q, "temperature", "top_p", "", "")
	c.SetPricing(body, q.Omit, q.MaxPrice)
	if q.Effort != 0 {
		// OpenAI sends it unasked, and refuses this for a model that does not reason.
		body["include"] = []any{"reasoning.encrypted_content"}
	}
	return llm.Request{URL: c.Base.URL("/responses"), Body: body}, nil
}

func (c codec) Counting(q llm.Question) (llm.Counting, error) {
	body, err := c.input(q)
	request := llm.Request{URL: c.Base.URL("/responses/input_tokens"), Body: body}
	return llm.Counting{Request: request, Field: "input_tokens"}, err
}

// input returns the fields that asking and counting share.
func (c codec) input(q llm.Question) (object, error) {
	var items []any
	if q.Controls.JSON { // the word must be in the input, and not only in the instructions
		items = append(items, object{"type": "message", "role": "developer", "content": llm.JSONHint})
	}
	for _, turn := range q.Messages {
		var err error
		if turn.Role == llm.Assistant {
			items, err = appendModelTurn(items, turn.Parts)
		} else {
			items, err = appendPersonTurn(items, turn.Parts)
		}
		if err != nil {
			return nil, err
		}
	}
	body := object{"model": c.Model, "input": items}
	body.SetText("instructions", q.System)
	if q.Effort != 0 {
		reasoning := object{"effort": q.Effort.String()}
		if q.Omit&llm.Summary == 0 {
			reasoning["summary"] = "auto"
		}
		body["reasoning"] = reasoning
	}
	c.setFormat(body, &q.Controls)
	c.setTools(body, &q)
	return body, nil
}

func (c codec) setFormat(body object, o *llm.Controls) {
	switch {
	case o.Schema != "":
		format := openai.Format(o)
		format["type"], body["text"] = "json_schema", object{"format": format}
	case o.JSON:
		body["text"] = object{"format": object{"type": "json_object"}}
	}
	if format := openai.ResponseFormat(o); format != nil && c.IsLlamaCpp() {
		body["response_format"] = format // it ignores text.format, and passes this on to its Chat Completions
	}
}

func (c codec) setTools(body object, q *llm.Question) {
	offered, choice := c.Choose(q)
	if len(offered) == 0 {
		return
	}
	tools := make([]object, len(offered))
	for i, tool := range offered {
		// Strict is the default here, and takes only some schemas.
		tools[i] = object{"type": "function", "name": tool.Name, "parameters": rawjson.Raw(tool.Schema), "strict": tool.Strict}
		tools[i].SetText("description", tool.Description)
	}
	if body["tools"] = tools; q.Controls.OneCall {
		body["parallel_tool_calls"] = false
	}
	if body.SetText("tool_choice", choice); q.Controls.Names() && choice != llm.RequiredTool {
		body["tool_choice"] = object{"type": "function", "name": choice}
	}
}

func image(i *llm.Image) object {
	return object{"type": "input_image", "image_url": openai.ImageURL(i), "detail": openai.ImageDetail}
}

// output is a plain string, unless the result has images.
func output(result *llm.ToolResult, turn []llm.Part) any {
	images, text := llm.ImagesIn(turn, result), openai.ResultText(result)
	if len(images) == 0 {
		return text
	}
	var content []object
	if text != "" {
		content = append(content, object{"type": "input_text", "text": text})
	}
	for _, i := range images {
		content = append(content, image(i))
	}
	return content
}

func appendModelTurn(items []any, parts []llm.Part) ([]any, error) {
	for _, p := range parts {
		switch llm.KindOf(p) {
		case llm.BlockPart:
			items = append(items, rawjson.Raw(p.Block.JSON))
		case llm.CallPart:
			items = append(items, object{"type": "function_call", "call_id": p.Call.ID, "name": p.Call.Name, "arguments": p.Call.Input})
		case llm.TextPart:
			message := object{"type": "message", "role": "assistant", "content": p.Text}
			message.Merge(p.Extra)
			items = append(items, message)
		default:
			return nil, llm.ErrUnknownPart
		}
	}
	return items, nil
}

func appendPersonTurn(items []any, parts []llm.Part) ([]any, error) {
	var content []object
	for _, p := range parts {
		switch llm.KindOf(p) {
		case llm.ResultPart:
			items = append(items, object{"type": "function_call_output", "call_id": p.Result.CallID, "output": output(p.Result, parts)})
		case llm.ImagePart:
			if !p.InResult() {
				content = append(content, image(p.Image))
			}
		case llm.FilePart:
			content = append(content, object{"type": "input_file", "filename": p.File.Name, "file_data": openai.FileURL(p.File)})
		case llm.TextPart:
			content = append(content, object{"type": "input_text", "text": p.Text})
		default:
			return nil, llm.ErrUnknownPart
		}
	}
	if content != nil {
		items = append(items, object{"type": "message", "role": "user", "content": content})
	}
	return items, nil
}
