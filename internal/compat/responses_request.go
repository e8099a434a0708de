package compat

import (
	"bytes"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

const noStore = "Stipend stores no responses, so send the whole conversation in input, with store: false. " +
	"In the AI SDK, set providerOptions: { openai: { store: false } }."

var responsesFields = map[string]string{"effort": "reasoning.effort", "response_schema_json": "text.format", "system": "instructions", "messages": "input"}

// readResponses reads a request for Responses.
func readResponses(body []byte) *asked {
	a := &asked{fieldAt: responsesFields}
	o := a.readCommon(body)
	o.get("previous_response_id").unserved(noStore)
	o.get("conversation").unserved(noStore)
	o.get("prompt").unserved("Stipend uses no stored prompts, whose cost cannot be held. Send the text as instructions.")
	o.get("background").unserved("Stipend runs nothing in the background. Stream the answer.")
	a.readOpenAI(o)
	text, thinking := o.get("text").object(), o.get("reasoning").object()
	a.readFormat(text.get("format"))
	a.readEffort(thinking.get("effort"))
	thinking.get("mode").unserved(noTiers, "standard")
	text.ignore("verbosity")
	o.ignore("context_management", "max_tool_calls")
	o.ignore("system", "max_tokens", "max_completion_tokens", "reasoning_effort", "response_format", "stop", "seed") // of the other routes
	a.MaxOutput, a.MayDrop = o.get("max_output_tokens").positive(), o.get("truncation").Is("auto")

	var system systemText
	instructions := o.get("instructions").text()
	if instructions != "" {
		system = append(system, instructions)
	}
	if input := o.get("input").needed(); input.IsString() {
		a.addContent(llm.User, input, responsesPart)
	} else if input.is(input.IsArray(), "a string or a list of items") {
		for item := range input.items() {
			a.addItem(item.needed().object(), &system)
		}
	}
	a.System = system.String()
	a.reply = func(r *answering) format { return &responsesReply{answering: r, instructions: instructions} }
	return a
}

func (a *asked) addItem(item object, system *systemText) {
	kind := item.get("type")
	switch {
	case kind.Is("item_reference") && bytes.HasPrefix(item.get("id").Word(), []byte(reasoningItem)):
		// Where it matters, it comes back by the ids of its turn's calls.
	case kind.Is("item_reference"), !kind.Exists() && !item.get("role").Exists() && item.get("id").Exists():
		kind.refuse(refusal.NotSupported, "An item_reference cannot be looked up. %s", noStore)
	case kind.Is("message"), !kind.Exists():
		a.addMessageItem(item, system)
	case kind.Is("function_call"):
		a.add(llm.Assistant, item.at, callPart(item.get("call_id"), item.get("name"), item.get("arguments").text()))
	case kind.Is("function_call_output"):
		a.addResult(item.get("call_id"), item.get("output"), responsesPart)
	case kind.Is("reasoning"):
		if part := reasoningPart(item.get("encrypted_content"), llm.Responses, item.raw); part.Kind != 0 {
			a.add(llm.Assistant, item.at, part)
		}
	default:
		kind.refuse(refusal.NotSupported, "Stipend reads no item of the type %s.", kind.name())
	}
}

func (a *asked) addMessageItem(m object, system *systemText) {
	switch role, content := m.get("role").needed(), m.get("content"); string(role.Word()) {
	case "system", "developer":
		system.add(content, responsesPart)
	case "user":
		a.addContent(llm.User, content.needed(), responsesPart)
	case "assistant":
		before := a.lastPart()
		a.addContent(llm.Assistant, content, responsesPart)
		if last, phase := a.lastPart(), m.get("phase"); last != before && plainName.Match(phase.Word()) {
			last.Extra = `{"phase":` + string(phase.Value) + `}`
		}
	default:
		role.is(false, "system, developer, user or assistant")
	}
}

func (a *asked) lastPart() *llm.Part {
	if len(a.Messages) == 0 {
		return nil
	}
	parts := a.Messages[len(a.Messages)-1].Parts
	return &parts[len(parts)-1]
}

func responsesPart(p object) llm.Part {
	switch kind := p.get("type"); string(kind.Word()) {
	case "input_text", "output_text", "text":
		return textPart(p.get("text"))
	case "refusal":
		return textPart(p.get("refusal"))
	case "input_image":
		p.get("file_id").unserved(noFiles)
		return imagePart(p.get("image_url"))
	case "input_audio":
		return audioPart(fieldsOf(p, "input_audio"))
	case "input_file":
		return filePart(p)
	default:
		return unknownPart(kind)
	}
}
