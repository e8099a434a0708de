package gemini

import (
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

type decoder struct {
	turn    *llm.Turn
	thought rawjson.Text
}

func (*codec) Decoder(t *llm.Turn) func(rawjson.Value) {
	d := &decoder{turn: t}
	return d.event
}

// event takes a chunk, or the list of them that a proxy sends if it drops alt=sse.
func (d *decoder) event(event rawjson.Value) {
	d.chunk(event)
	for chunk := range event.Items() {
		d.chunk(chunk)
	}
}

func (d *decoder) chunk(chunk rawjson.Value) {
	t := d.turn
	var usage rawjson.Value
	for key, value := range chunk.Fields() {
		switch string(key) {
		case "candidates":
			d.candidate(value.First())
		case "usageMetadata":
			usage = value
		case "modelVersion":
			t.Model(value)
		case "responseId":
			t.ID(value)
		case "promptFeedback":
			if value.Get("blockReason").HasText() {
				t.Stop(llm.StopRefusal)
				t.MayEnd()
			}
		case "error":
			if value.Exists() {
				t.Fail(chunk)
			}
		}
	}
	d.usage(usage)
}

func (d *decoder) candidate(candidate rawjson.Value) {
	for key, value := range candidate.Fields() {
		switch string(key) {
		case "content":
			for part := range value.Get("parts").Items() {
				d.part(part)
			}
		case "finishReason":
			d.stop(value)
		}
	}
}

func (d *decoder) part(part rawjson.Value) {
	var text, function rawjson.Value
	var thought, signed bool
	for key, value := range part.Fields() {
		switch string(key) {
		case "text":
			text = value
		case "functionCall":
			function = value
		case "thought":
			thought = value.IsTrue()
		case signature:
			signed = value.HasText()
		}
	}
	switch t := d.turn; {
	case function.IsObject():
		call := t.Call()
		t.Name(call, function.Get("id"), function.Get("name"))
		t.WholeArguments(call, function.Get("args").Or(rawjson.Value("{}")))
		call.Extra = t.Keep(signatureExtra(part))
	case thought:
		t.Reasoning(&d.thought, text)
		if signed {
			block := t.Keep(thoughtBlock(part))
			t.Block(func() string { return block })
		}
	case signed:
		t.StartText()
		t.Text(text)
		t.EndText(signatureExtra(part))
	default:
		t.Text(text)
	}
}

func (d *decoder) stop(reason rawjson.Value) {
	switch string(reason.Word()) {
	case "", "FINISH_REASON_UNSPECIFIED":
		return
	case "STOP":
		d.turn.Stop(llm.StopEnd)
	case "MAX_TOKENS", "CONTINUATION":
		d.turn.Stop(llm.StopMaxTokens)
	case "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR",
		"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "ESCALATION":
		d.turn.Stop(llm.StopRefusal)
	default:
		d.turn.FailAs(reason)
	}
	d.turn.MayEnd()
}

func (d *decoder) usage(usage rawjson.Value) {
	// Gemini leaves out a count that is zero.
	r := llm.Report{Output: llm.Count{Known: true}}
	var toolInput llm.Count
	counted := false
	for key, value := range usage.Fields() {
		switch string(key) {
		case "promptTokenCount":
			r.Input, counted = llm.CountOf(value), true
		case "candidatesTokenCount":
			r.Output, counted = llm.CountOf(value), true
		case "toolUsePromptTokenCount":
			toolInput = llm.CountOf(value)
		case "cachedContentTokenCount":
			r.Cached = llm.CountOf(value)
		case "thoughtsTokenCount":
			r.Reasoning = llm.CountOf(value)
		case "totalTokenCount":
			r.Total = llm.CountOf(value)
		}
	}
	if counted { // Vertex's early chunks have none
		r.Input, r.Output = r.Input.Plus(toolInput), r.Output.Plus(r.Reasoning)
		if r.Output.N == 0 && d.turn.Began() {
			r.Output = llm.Count{} // beside output, a count that is left out cannot mean 0
		}
		d.turn.Report(r)
	}
}
