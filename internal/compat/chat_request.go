package compat

import (
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	noFunctions = "Stipend does not read this older form. Use tools, tool_choice, tool_calls and the role tool."
	onlyText    = "Stipend's answers are text."
)

var chatFields = map[string]string{"effort": "reasoning_effort", "response_schema_json": "response_format", "system": "messages"}

// readChat reads a request for Chat Completions.
func readChat(body []byte) *asked {
	a := &asked{fieldAt: chatFields}
	o := a.readCommon(body)
	if search := o.get("web_search_options"); search.Exists() {
		search.refuse(refusal.NotSupported, noHosted, "web search")
	}
	o.get("functions").unserved(noFunctions)
	o.get("audio").unserved(onlyText)
	for modality := range o.get("modalities").items() {
		modality.unserved(onlyText, "text")
	}
	a.readOpenAI(o)
	o.ignore("system", "instructions", "max_output_tokens", "reasoning", "thinking", "stop_sequences") // of the other routes
	a.readFormat(o.get("response_format"))
	a.readEffort(o.get("reasoning_effort"))
	a.MaxOutput = o.get("max_completion_tokens").or(o.get("max_tokens")).positive()
	a.Controls.Seed = o.get("seed").integer()
	if stop := o.get("stop"); stop.isSet() {
		a.Controls.Stop = stop.texts()
	}

	var system systemText
	for item := range o.get("messages").needed().items() {
		m := item.needed().object()
		switch role, content := m.get("role").needed(), m.get("content"); string(role.Word()) {
		case "system", "developer":
			system.add(content, chatPart)
		case "user":
			m.ignore("name")
			a.addContent(llm.User, content.needed(), chatPart)
		case "assistant":
			a.addChatAnswer(m)
		case "tool":
			a.addResult(m.get("tool_call_id"), content, chatPart)
		case "function":
			role.unserved(noFunctions)
		default:
			role.is(false, "system, developer, user, assistant or tool")
		}
	}
	a.System = system.String()
	usageApart := o.get("stream_options").object().get("include_usage").flag()
	a.reply = func(r *answering) format { return &chatReply{answering: r, usageApart: usageApart} }
	return a
}

func (a *asked) addChatAnswer(m object) {
	m.get("function_call").unserved(noFunctions)
	m.get("audio").unserved(noFiles)
	if thought := m.get("reasoning_content"); thought.HasText() {
		block := &llm.Block{Protocol: llm.OpenAI, JSON: rawjson.Object{"reasoning_content": thought.String()}.String()}
		a.add(llm.Assistant, thought.place(), llm.Part{Kind: llm.BlockPart, Block: block})
	}
	a.addContent(llm.Assistant, m.get("content").or(m.get("refusal")), chatPart)
	for item := range m.get("tool_calls").items() {
		call := item.needed().object()
		isFunction(call)
		function := call.get("function").needed().object()
		part := callPart(call.get("id"), function.get("name"), function.get("arguments").text())
		if signed := call.get("extra_content"); signed.IsObject() {
			part.Extra = `{"extra_content":` + signed.objectText() + `}`
		}
		a.add(llm.Assistant, call.at, part)
	}
}

func chatPart(p object) llm.Part {
	switch kind := p.get("type"); string(kind.Word()) {
	case "text":
		return textPart(p.get("text"))
	case "refusal":
		return textPart(p.get("refusal"))
	case "image_url":
		url := p.get("image_url")
		if url.IsObject() {
			url = url.object().get("url")
		}
		return imagePart(url)
	case "input_audio":
		return audioPart(p.get("input_audio").needed().object())
	case "file":
		return filePart(p.get("file").needed().object())
	default:
		return unknownPart(kind)
	}
}
