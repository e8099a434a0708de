package compat

import (
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

const threadField = "thread"

var messagesFields = map[string]string{"effort": "output_config.effort", "response_schema_json": "output_config.format", "stop": "stop_sequences"}

// readMessages reads a request for Messages. The later API version only takes fields away, so one reader serves both.
func readMessages(body []byte) *asked {
	a := &asked{fieldAt: messagesFields}
	o := a.readCommon(body)
	o.get("service_tier").unserved(noTiers, "auto", "standard_only")
	o.get("speed").unserved(noTiers, "standard")
	o.get("inference_geo").unserved("Where a question runs is set by its assistant's host.", "global")
	for _, key := range [...]string{"container", "mcp_servers"} {
		if hosted := o.get(key); hosted.isSet() {
			hosted.refuse(refusal.NotSupported, noHosted, key)
		}
	}
	// A request that starts a thread is whole. One that continues it has only its last turn.
	if thread := o.get(threadField); thread.Exists() && !thread.Get("type").Is("create") {
		thread.unserved("Stipend stores no threads. Send the whole conversation in messages.")
	}
	o.get("resumption").object().get("token").unserved("Stipend resumes no answers.")
	o.get("compaction").unserved("Stipend compacts no conversations. Ask for a summary.")
	o.ignore("top_k", "context_management", "fallbacks")
	o.ignore("max_completion_tokens", "max_output_tokens", "reasoning_effort", "response_format", "stop") // of the other routes
	a.readSampling(o)
	a.MaxOutput, a.Controls.Stop = o.get("max_tokens").positive(), o.get("stop_sequences").texts()
	a.readAnthropicTools(o)

	config, thinking := o.get("output_config").object(), o.get("thinking").object()
	if format := config.get("format").or(o.get("output_format")); format.Exists() {
		a.Controls.Schema = format.object().get("schema").needed().objectText()
	}
	a.readThinking(thinking)
	a.readEffort(config.get("effort"))

	var system systemText
	system.add(o.get("system"), messagesPart)
	for item := range o.get("messages").needed().items() {
		m := item.needed().object()
		switch role, content := m.get("role").needed(), m.get("content").needed(); string(role.Word()) {
		case "system":
			system.add(content, messagesPart)
		case "user":
			a.addBlocks(content)
		case "assistant":
			a.addContent(llm.Assistant, content, answerBlock)
		default:
			role.is(false, "user, assistant or system")
		}
	}
	a.System = system.String()

	// An app that has not asked for thinking takes the first block for the text.
	kind := thinking.get("type")
	thinks := !kind.Is("disabled") && (kind.Exists() || config.get("effort").Exists())
	omitted := thinking.get("display").Is("omitted")
	a.reply = func(r *answering) format {
		r.turn.noReasoning = !thinks
		return &messagesReply{answering: r, omitted: omitted}
	}
	return a
}

func (a *asked) readAnthropicTools(o object) {
	for item := range o.get("tools").items() {
		tool := item.needed().object()
		if kind := tool.get("type"); kind.Is("function") {
			kind.refuse(refusal.Malformed, "This is OpenAI's form. Here a tool has name, description and input_schema.")
		} else if kind.isSet("custom") {
			kind.refuse(refusal.NotSupported, noHosted, kind.name())
		}
		a.addTool(tool.at, tool, "input_schema", "parameters")
	}
	if !o.get("tool_choice").Exists() {
		return
	}
	choice := o.get("tool_choice").object()
	a.Controls.OneCall = choice.get("disable_parallel_tool_use").flag()
	switch kind := choice.get("type").needed(); string(kind.Word()) {
	case "any":
		a.Controls.ToolChoice = llm.RequiredTool
	case "none":
		a.Controls.ToolChoice = llm.NoTool
	case "tool":
		a.chooseTool(choice.get("name"))
	default:
		kind.is(kind.Is("auto"), "auto, any, tool or none")
	}
}

// readThinking picks the nearest effort, since Stipend's assistants have no budgets for thinking.
func (a *asked) readThinking(thinking object) {
	kind, tokens := thinking.get("type"), thinking.get("budget_tokens").positive()
	switch a.Thinks = kind.Exists() && !kind.Is("disabled"); {
	case kind.Is("disabled"):
		a.NearEffort = true
	case tokens == nil:
	case *tokens < 8192:
		a.Effort, a.NearEffort = llm.Low, true
	case *tokens < 16384:
		a.Effort, a.NearEffort = llm.Medium, true
	default:
		a.Effort, a.NearEffort = llm.High, true
	}
}

// addBlocks adds a person's content, in which tool results stand among the other blocks.
func (a *asked) addBlocks(content value) {
	a.addContent(llm.User, content, func(p object) llm.Part {
		if !p.get("type").Is("tool_result") {
			return messagesPart(p)
		}
		a.addResult(p.get("tool_use_id"), p.get("content"), messagesPart).IsError = p.get("is_error").flag()
		return llm.Part{}
	})
}

func answerBlock(p object) llm.Part {
	switch string(p.get("type").Word()) {
	case "tool_use":
		return callPart(p.get("id"), p.get("name"), p.get("input").objectText())
	case "thinking":
		return reasoningPart(p.get("signature"), llm.Anthropic, p.raw)
	case "redacted_thinking":
		return reasoningPart(p.get("data"), llm.Anthropic, p.raw)
	}
	return messagesPart(p)
}

func messagesPart(p object) llm.Part {
	kind := p.get("type")
	if kind.Is("text") {
		return textPart(p.get("text"))
	} else if !kind.Is("image") && !kind.Is("document") {
		return unknownPart(kind)
	}
	if p.get("citations").Get("enabled").IsTrue() {
		p.ignore("citations")
	}
	source := p.get("source").needed().object()
	switch form := source.get("type").needed(); string(form.Word()) {
	case "base64":
		mediaType, data := source.get("data").needed().inline(source.get("media_type").needed().text())
		if kind.Is("image") {
			return llm.Part{Kind: llm.ImagePart, Image: &llm.Image{MediaType: mediaType, Data: data}}
		}
		return mediaPart(mediaType, data, p.get("title").text())
	case "text":
		return document(p, source.get("data").needed().text())
	case "content":
		var texts systemText
		texts.add(source.get("content").needed(), func(p object) llm.Part { return textPart(p.get("text")) })
		return document(p, texts.String())
	case "url":
		form.unserved(noFetch)
	case "file":
		form.unserved(noFiles)
	default:
		form.is(false, "base64 or text")
	}
	return llm.Part{}
}

// document returns a document of plain text, after its title and context.
func document(p object, text string) llm.Part {
	head := strings.TrimSpace(p.get("title").text() + "\n" + p.get("context").text())
	if head != "" {
		text = head + "\n\n" + text
	}
	return llm.Part{Kind: llm.TextPart, Text: text}
}
