package gemini

import (
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// unsigned is Google's placeholder for the signature of another model's call.
const unsigned = "skip_thought_signature_validator"

func (c *codec) Request(q llm.Question) (llm.Request, error) {
	body, err := c.input(q)
	if err != nil {
		return llm.Request{}, err
	}
	config := format(&q.Controls)
	if config["maxOutputTokens"] = q.MaxOutput; q.Controls.Seed != nil {
		q.Controls.Seed = new(int64(int32(*q.Controls.Seed))) // it has 32 bits here
	}
	llm.SetSampling(config, &q, "temperature", "topP", "stopSequences", "seed")
	if q.Effort != 0 {
		config["thinkingConfig"] = c.thinking(q)
	}
	body["generationConfig"] = config
	if q.Pseudonym != "" {
		body["labels"] = object{"safety_identifier": q.Pseudonym}
	}
	return llm.Request{URL: c.askURL, Body: body}, nil
}

// Counting has the signatures as its margin. They stand for earlier thinking,
// which is billed as input and which a count may not see.
func (c *codec) Counting(q llm.Question) (llm.Counting, error) {
	body, err := c.input(q)
	if err != nil {
		return llm.Counting{}, err
	}
	counting := llm.Counting{Request: llm.Request{URL: c.countURL, Body: body}, Field: "totalTokens"}
	delete(body, "toolConfig") // which Vertex does not count
	if config := format(&q.Controls); len(config) > 0 {
		body["generationConfig"] = config
	}
	if !c.vertex {
		counting.Body["model"] = "models/" + c.model
		counting.Body = object{"generateContentRequest": counting.Body}
	}
	for _, turn := range q.Messages {
		for _, part := range turn.Parts {
			counting.MarginTokens += int64(len(part.Extra))
			if part.Kind == llm.BlockPart {
				counting.MarginTokens += int64(len(part.Block.JSON))
			}
		}
	}
	return counting, nil
}

// format returns the part of the configuration that asks for JSON.
func format(o *llm.Controls) object {
	config := object{}
	if o.Schema != "" {
		config["responseJsonSchema"] = rawjson.Raw(o.Schema)
	}
	if o.Schema != "" || o.JSON {
		config["responseMimeType"] = "application/json"
	}
	return config
}

// calling returns how functions are to be called, or nil for the default. A forced call is held to its schema too.
func calling(q *llm.Question) object {
	switch o := &q.Controls; {
	case o.Names():
		return object{"mode": "ANY", "allowedFunctionNames": []string{o.ToolChoice}}
	case o.Forces():
		return object{"mode": "ANY"}
	case o.ToolChoice == llm.NoTool:
		return object{"mode": "NONE"}
	case slices.ContainsFunc(q.Tools, func(t llm.Tool) bool { return t.Strict }):
		return object{"mode": "VALIDATED"}
	}
	return nil
}

func (c *codec) thinking(q llm.Question) object {
	if !c.old {
		return object{"includeThoughts": true, "thinkingLevel": strings.ToUpper(min(q.Effort, c.highest).String())}
	}
	// Every 2.5 model takes a budget from 512 to 24,576.
	budget := int64(24_576)
	switch q.Effort {
	case llm.Low:
		budget = 2048
	case llm.Medium:
		budget = 8192
	}
	return object{"includeThoughts": true, "thinkingBudget": max(min(budget, q.MaxOutput/4*3), 512)}
}

// input returns the fields that asking and counting share.
func (c *codec) input(q llm.Question) (object, error) {
	contents := make([]object, 0, len(q.Messages))
	names := map[string]string{} // of the calls by id, since a result must repeat it
	for _, turn := range q.Messages {
		// A content with function responses may hold nothing else.
		results := 0
		for results < len(turn.Parts) && turn.Parts[results].Kind == llm.ResultPart {
			results++
		}
		for _, parts := range [][]llm.Part{turn.Parts[:results], turn.Parts[results:]} {
			if len(parts) == 0 {
				continue
			}
			content, err := c.content(llm.Message{Role: turn.Role, Parts: parts}, names)
			if err != nil {
				return nil, err
			}
			contents = append(contents, content)
		}
	}
	body := object{"contents": contents}
	if q.System != "" {
		body["systemInstruction"] = object{"parts": []object{{"text": q.System}}}
	}
	if len(q.Tools) > 0 {
		functions := make([]object, len(q.Tools))
		for i, tool := range q.Tools {
			functions[i] = object{"name": tool.Name, "parametersJsonSchema": rawjson.Raw(tool.Schema)}
			functions[i].SetText("description", tool.Description)
		}
		body["tools"] = []object{{"functionDeclarations": functions}}
		if config := calling(&q); config != nil {
			body["toolConfig"] = object{"functionCallingConfig": config}
		}
	}
	return body, nil
}

func (c *codec) content(turn llm.Message, names map[string]string) (object, error) {
	parts := make([]object, len(turn.Parts))
	needsSignature := !c.old // on the first call of a turn
	for i, part := range turn.Parts {
		out := object{}
		switch llm.KindOf(part) {
		case llm.TextPart:
			out["text"] = part.Text
		case llm.ImagePart:
			out["inlineData"] = object{"mimeType": part.Image.MediaType, "data": rawjson.Base64{Data: part.Image.Data}}
		case llm.FilePart:
			out["inlineData"] = object{"mimeType": part.File.MediaType, "data": rawjson.Base64{Data: part.File.Data}}
		case llm.BlockPart:
			out.Merge(part.Block.JSON)
		case llm.CallPart:
			names[part.Call.ID] = part.Call.Name
			out["functionCall"] = function(part.Call.ID, part.Call.Name, "args", rawjson.Raw(part.Call.Input))
			if needsSignature {
				out[signature], needsSignature = unsigned, false // unless the extra has one
			}
		case llm.ResultPart:
			response := object{"output": part.Result.Text}
			if part.Result.IsError {
				response = object{"error": part.Result.Text}
			}
			out["functionResponse"] = function(part.Result.CallID, names[part.Result.CallID], "response", response)
		default:
			return nil, llm.ErrUnknownPart
		}
		out.Merge(part.Extra)
		parts[i] = out
	}
	if turn.Role == llm.Assistant {
		return object{"role": "model", "parts": parts}, nil
	}
	return object{"role": "user", "parts": parts}, nil
}

// function returns a call or its response. A call that came without an id goes
// back without one, and is matched by its position.
func function(id, name, key string, value any) object {
	f := object{"name": name, key: value}
	if !strings.HasPrefix(id, llm.GeneratedCallIDPrefix) {
		f["id"] = id
	}
	return f
}
