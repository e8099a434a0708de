package responses

import (
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// decoder reads a response. Each item is sent up to three times: in deltas, when
// it is done, and in the last event. A later form is used only for what the
// earlier ones left out.
type decoder struct {
	acc *llm.Accumulator
	// open has the calls and reasoning that are not done. Servers name them by
	// id, by index or by both, so each is here under the JSON of either.
	open map[string]*item
	// thought gathers the visible reasoning.
	thought rawjson.Text
	// sawText says that deltas came for the latest message, sawThought that
	// any came for reasoning, and sawItem that any item or delta came.
	sawText, sawThought, sawItem bool
}

// item is a call or, where call is nil, reasoning.
type item struct {
	call  *llm.Call
	block string
	done  bool
}

func (codec) Decoder(acc *llm.Accumulator) func(rawjson.Value) {
	d := &decoder{acc: acc, open: map[string]*item{}}
	return d.event
}

func (d *decoder) event(event rawjson.Value) {
	var kind, delta, index, id rawjson.Value
	for key, value := range event.Fields() {
		switch string(key) {
		case "type":
			kind = value
		case "delta":
			delta = value
		case "output_index":
			index = value
		case "item_id":
			id = value
		}
	}
	acc := d.acc
	switch string(kind.Word()) {
	case "response.refusal.delta":
		acc.Stop(llm.StopRefusal)
		fallthrough
	case "response.output_text.delta":
		d.sawText, d.sawItem = true, true
		acc.Text(delta)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta", "response.reasoning.delta":
		d.sawThought = true
		acc.Reasoning(&d.thought, delta)
	case "response.function_call_arguments.delta":
		if it := d.find(id, index, true); it != nil {
			acc.Arguments(it.call, delta)
		}
	case "response.function_call_arguments.done":
		if it := d.find(id, index, true); it != nil {
			acc.WholeArguments(it.call, event.Get("arguments"))
		}
	case "response.output_item.added":
		d.added(event.Get("item"), index)
	case "response.output_item.done":
		d.done(event.Get("item"), index)
	case "response.created":
		d.identify(event.Get("response"))
	case "response.completed", "response.incomplete", "response.failed", "response.done":
		d.end(event, event.Get("response"), kind)
	case "error", "response.error", "":
		if !kind.Exists() && event.Get("output").IsArray() && isOver(event.Get("status")) {
			d.end(nil, event, nil) // from a server that answers all at once
		} else if kind.Exists() || event.Get("error").Exists() {
			acc.Fail(event)
		}
	}
}

func isOver(status rawjson.Value) bool { return !status.Is("queued") && !status.Is("in_progress") }

// find returns the open call or reasoning that an event names, or nil.
func (d *decoder) find(id, index rawjson.Value, isCall bool) *item {
	for _, key := range [...]rawjson.Value{id, index} {
		if it := d.open[string(key)]; it != nil && !it.done && isCall == (it.call != nil) {
			return it
		}
	}
	return nil
}

// added reserves an item's position in the answer. It returns nil for a message, and
// for the provider's own tools.
func (d *decoder) added(v, index rawjson.Value) *item {
	acc, it := d.acc, &item{}
	d.sawItem = true
	switch string(v.Get("type").Word()) {
	case "function_call":
		it.call = acc.Call()
		acc.Name(it.call, v.Get("call_id"), v.Get("name"))
	case "reasoning":
		acc.Block(func() string { return it.block })
	case "message":
		d.sawText = false
		acc.EndText("")
		return nil
	default:
		return nil
	}
	for _, key := range [...]rawjson.Value{v.Get("id"), index} {
		if key.Exists() {
			d.open[acc.Retain(string(key))] = it
		}
	}
	return it
}

func (d *decoder) done(v, index rawjson.Value) {
	acc, kind := d.acc, v.Get("type")
	if kind.Is("message") {
		d.message(v)
		return
	}
	isCall := kind.Is("function_call")
	if !isCall && !kind.Is("reasoning") {
		return
	}
	it := d.find(v.Get("id"), index, isCall)
	if it == nil {
		it = d.added(v, index)
	}
	it.done = true
	if isCall {
		acc.Name(it.call, v.Get("call_id"), v.Get("name"))
		acc.WholeArguments(it.call, v.Get("arguments"))
		it.call.Truncated = v.Get("status").Is("incomplete")
		return
	}
	it.block = acc.Retain(reasoningBlock(v))
	if !d.sawThought {
		for _, list := range [...]string{"summary", "content"} {
			for part := range v.Get(list).Items() {
				acc.Reasoning(&d.thought, part.Get("text"))
			}
		}
	}
	acc.Signed(it.block)
}

func (d *decoder) message(v rawjson.Value) {
	d.sawItem = true
	hasText := d.sawText
	for part := range v.Get("content").Items() {
		refusal := part.Get("refusal")
		if refusal.HasText() {
			d.acc.Stop(llm.StopRefusal)
		}
		if text := part.Get("text").Or(refusal); !d.sawText && text.HasText() {
			d.acc.Text(text)
			hasText = true
		}
	}
	if hasText {
		d.acc.EndText(phaseExtra(v))
	}
}

func (d *decoder) identify(response rawjson.Value) {
	d.acc.ID(response.Get("id"))
	d.acc.Model(response.Get("model"))
	d.acc.Lane(response.Get("provider"))
}

func (d *decoder) end(event, response, kind rawjson.Value) {
	acc := d.acc
	d.identify(response)
	if !d.sawItem {
		for v := range response.Get("output").Items() {
			d.done(v, nil)
		}
	}
	switch status := response.Get("status"); {
	case kind.Is("response.failed"), status.Is("failed"), status.Is("cancelled"):
		acc.Fail(response.Get("error"))
	case response.Get("incomplete_details", "reason").Is("content_filter"):
		acc.Stop(llm.StopRefusal)
	case kind.Is("response.incomplete"), status.Is("incomplete"):
		acc.Stop(llm.StopMaxTokens)
	}
	acc.Report(llm.ReadReport(response.Get("usage").Or(event.Get("usage"))))
	acc.End()
}
