package compat

import (
	"slices"

	"github.com/stipend/stipend/internal/refusal"
)

// OpenAI's two chat routes share their tools, choices and formats. Chat Completions puts
// each one's fields under the name of its type, and Responses beside that name.

// fieldsOf returns the fields of such an object, in either form.
func fieldsOf(o object, kind string) object {
	if nested := o.get(kind); nested.Exists() {
		return nested.object()
	}
	return o
}

// readOpenAI reads what both routes have under the same names.
func (a *asked) readOpenAI(o object) {
	o.get("service_tier").unserved(noTiers, "auto", "default")
	if n := o.get("n").positive(); n != nil && *n > 1 {
		o.get("n").refuse(refusal.NotSupported, "Stipend gives one answer to a question. Leave n out, or ask several times.")
	}
	a.readSampling(o)
	parallel := o.get("parallel_tool_calls")
	a.Controls.OneCall = !parallel.flag() && parallel.Exists()
	for item := range o.get("tools").items() {
		if tool := item.needed().object(); isFunction(tool) {
			a.addTool(tool.at, fieldsOf(tool, "function"), "parameters", "input_schema")
		}
	}
	a.readToolChoice(o.get("tool_choice"))
	o.ignore("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs", "top_k", "verbosity", "prediction", "moderation")
}

func isFunction(o object) bool {
	kind := o.get("type")
	if kind.Exists() && !kind.Is("function") {
		kind.refuse(refusal.NotSupported, noHosted, kind.name())
	}
	return o.reading.fault == nil
}

func (a *asked) readToolChoice(choice value) {
	if !choice.IsObject() {
		a.Controls.ToolChoice = choice.String()
		choice.is(slices.Contains(toolChoices, a.Controls.ToolChoice), "auto, none, required, or an object that names a function")
		return
	}
	o := choice.object()
	if !o.get("type").Is("allowed_tools") {
		if isFunction(o) {
			a.chooseTool(fieldsOf(o, "function").get("name"))
		}
		return
	}
	o = fieldsOf(o, "allowed_tools")
	var names []string
	for tool := range o.get("tools").needed().items() {
		names = append(names, fieldsOf(tool.object(), "function").get("name").needed().text())
	}
	a.keepTools(names)
	mode := o.get("mode")
	a.Controls.ToolChoice = mode.String()
	mode.is(mode.Is("auto") || mode.Is("required"), "auto or required")
}

func (a *asked) readFormat(format value) {
	if !format.Exists() {
		return
	}
	o := format.object()
	switch kind := o.get("type").needed(); {
	case kind.Is("json_object"):
		a.Controls.JSON = true
	case kind.Is("json_schema"):
		o = fieldsOf(o, "json_schema")
		a.Controls.Schema = o.get("schema").needed().objectText()
		o.ignore("description")
	default:
		kind.is(kind.Is("text"), "text, json_object or json_schema")
	}
}
