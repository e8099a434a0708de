package openai

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// ImageDetail is sent with every image. Without it the newest models take an
// image at its full size, for up to 36,000 tokens.
const ImageDetail = "high"

// ImageURL returns an image as a data URL.
func ImageURL(image *llm.Image) rawjson.Base64 {
	return rawjson.Base64{Prefix: "data:" + image.MediaType + ";base64,", Data: image.Data}
}

// FileURL returns a file as a data URL.
func FileURL(file *llm.File) rawjson.Base64 {
	return rawjson.Base64{Prefix: "data:" + file.MediaType + ";base64,", Data: file.Data}
}

// Format returns the name, the schema and the strictness of an answer's format.
func Format(o *llm.Controls) rawjson.Object {
	return object{"name": "answer", "schema": rawjson.Raw(o.Schema), "strict": o.Enforced}
}

// ResponseFormat returns the field of that name, or nil for plain text.
func ResponseFormat(o *llm.Controls) rawjson.Object {
	switch {
	case o.Schema != "":
		return object{"type": "json_schema", "json_schema": Format(o)}
	case o.JSON:
		return object{"type": "json_object"}
	}
	return nil
}

// Choose returns a question's tools, and its choice in a form that the server obeys. llama.cpp
// cannot name a tool but can require the only one, and Ollama calls none only if it has none.
func (s *Server) Choose(q *llm.Question) (tools []llm.Tool, choice string) {
	switch o := &q.Controls; {
	case s.IsLlamaCpp() && o.Names():
		return slices.DeleteFunc(slices.Clone(q.Tools), func(t llm.Tool) bool { return t.Name != o.ToolChoice }), llm.RequiredTool
	case s.dialect.name == "ollama" && o.ToolChoice == llm.NoTool:
		return nil, ""
	}
	return q.Tools, q.Controls.ToolChoice
}

// ResultText returns a tool's result for a protocol that has no flag for errors.
func ResultText(result *llm.ToolResult) string {
	if result.IsError {
		return "Error: " + result.Text
	}
	return result.Text
}

func (c codec) Request(q llm.Question) (llm.Request, error) {
	body, err := c.input(q)
	if err != nil {
		return llm.Request{}, err
	}
	body["stream"] = true
	body[cmp.Or(c.dialect.ceiling, "max_tokens")] = q.MaxOutput
	c.SetPricing(body, q.Omit, q.MaxPrice)
	seed := "random_seed"
	if !c.dialect.strict {
		seed = "seed"
		body["stream_options"] = object{"include_usage": true}
		body.SetText(cmp.Or(c.dialect.user, "user"), q.Pseudonym)
	}
	llm.SetSampling(body, &q, "temperature", "top_p", "stop", seed)
	return llm.Request{URL: c.Base.URL("/chat/completions"), Body: body}, nil
}

func (c codec) Counting(q llm.Question) (llm.Counting, error) {
	body, err := c.input(q)
	request := llm.Request{URL: c.Base.URL("/chat/completions/input_tokens"), Body: body}
	return llm.Counting{Request: request, Field: "input_tokens"}, err
}

// input returns the fields that asking and counting share.
func (c codec) input(q llm.Question) (object, error) {
	messages, err := c.messages(q)
	if err != nil {
		return nil, err
	}
	body := object{"model": c.Model, "messages": messages}
	if q.Effort != 0 && c.dialect.nestsEffort {
		body["reasoning"] = object{"effort": q.Effort.String()}
	} else {
		body.SetText("reasoning_effort", q.Effort.String())
	}
	if format := ResponseFormat(&q.Controls); format != nil {
		body["response_format"] = format
	}
	var tools []object
	offered, choice := c.Choose(&q)
	for _, tool := range offered {
		function := object{"name": tool.Name, "parameters": rawjson.Raw(tool.Schema)}
		if function.SetText("description", tool.Description); tool.Strict {
			function["strict"] = true
		}
		tools = append(tools, object{"type": "function", "function": function})
	}
	if tools == nil {
		return body, nil
	}
	if body["tools"] = tools; q.Controls.OneCall {
		body["parallel_tool_calls"] = false
	}
	if body.SetText("tool_choice", choice); q.Controls.Names() && choice != llm.RequiredTool {
		body["tool_choice"] = object{"type": "function", "function": object{"name": choice}}
	}
	return body, nil
}

func (c codec) messages(q llm.Question) ([]object, error) {
	list := make([]object, 0, len(q.Messages)+1)
	if system := llm.SystemWithHint(&q); system != "" {
		list = append(list, object{"role": "system", "content": system})
	}
	for _, turn := range q.Messages {
		if turn.Role == llm.Assistant {
			message, err := c.modelMessage(turn.Parts)
			if err != nil {
				return nil, err
			}
			list = append(list, message)
			continue
		}
		rest := turn.Parts
		for ; len(rest) > 0 && llm.KindOf(rest[0]) == llm.ResultPart; rest = rest[1:] {
			result := rest[0].Result
			list = append(list, object{"role": "tool", "tool_call_id": result.CallID, "content": ResultText(result)})
		}
		if len(rest) == 0 {
			continue
		}
		if c.dialect.strict && len(rest) < len(turn.Parts) {
			list = append(list, object{"role": "assistant", "content": "Noted."})
		}
		content, err := c.personContent(rest)
		if err != nil {
			return nil, err
		}
		list = append(list, object{"role": "user", "content": content})
	}
	return list, nil
}

// personContent is a plain string where it can be, which every server takes.
func (c codec) personContent(parts []llm.Part) (any, error) {
	if len(parts) == 1 && parts[0].Kind == llm.TextPart {
		return parts[0].Text, nil
	}
	content := make([]object, len(parts))
	for i, part := range parts {
		switch llm.KindOf(part) {
		case llm.ImagePart:
			content[i] = object{"type": "image_url", "image_url": object{"url": ImageURL(part.Image), "detail": ImageDetail}}
		case llm.FilePart:
			content[i] = c.file(part.File)
		case llm.TextPart:
			content[i] = object{"type": "text", "text": part.Text}
		default:
			return nil, llm.ErrUnknownPart
		}
	}
	return content, nil
}

func (c codec) file(f *llm.File) object {
	switch mistral, data := c.dialect.strict, (rawjson.Base64{Data: f.Data}); {
	case f.Format == nil && mistral:
		return object{"type": "document_url", "document_url": FileURL(f), "document_name": f.Name}
	case f.Format == nil:
		return object{"type": "file", "file": object{"filename": f.Name, "file_data": FileURL(f)}}
	case mistral:
		return object{"type": "input_audio", "input_audio": data}
	default:
		return object{"type": "input_audio", "input_audio": object{"data": data, "format": f.Format.Extension}}
	}
}

func (c codec) modelMessage(parts []llm.Part) (object, error) {
	message := object{"role": "assistant", "content": nil}
	var texts []string
	var calls []object
	for _, part := range parts {
		switch llm.KindOf(part) {
		case llm.BlockPart:
			message.Merge(part.Block.JSON)
		case llm.CallPart:
			function := object{"name": part.Call.Name, "arguments": part.Call.Input}
			call := object{"type": "function", "id": part.Call.ID, "function": function}
			call.Merge(part.Extra)
			calls = append(calls, call)
		case llm.TextPart:
			texts = append(texts, part.Text)
		default:
			return nil, llm.ErrUnknownPart
		}
	}
	message.SetText("content", strings.Join(texts, ""))
	if calls != nil {
		message["tool_calls"] = calls
	}
	if c.dialect.needsReasoning && message[reasoningContent] == nil {
		// The turn is another model's, or the app kept only its text. Some versions refuse an empty string too.
		message[reasoningContent] = " "
	}
	return message, nil
}
