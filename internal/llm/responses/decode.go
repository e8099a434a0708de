package responses

import (
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/openai"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// decoder reads a response. Each item is said up to three times: in deltas, when
// it is done, and in the last event. A later form is used only for what the
// earlier ones left out.
type decoder struct {
	turn *llm.Turn
	// open has the calls and reasoning that are not done. Servers name them by
	// id, by index or by both, so each is here under the JSON of either.
	open map[string]*item
	// thought gathers the visible reasoning.
	thought rawjson.Text
	// heardText says that deltas came for the latest message, heardThought that
	// any came for reasoning, and heardItem that any item or delta came.
	heardText, heardThought, heardItem bool
}

// item is a call or, where call is nil, reasoning.
type item struct {
	call  *llm.Call
	block string
	done  bool
}

func (codec) Decoder(t *llm.Turn) func(rawjson.Value) {
	d := &decoder{turn: t, open: map[string]*item{}}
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
	t := d.turn
	switch string(kind.Word()) {
	case "response.refusal.delta":
		t.Stop(llm.StopRefusal)
		fallthrough
	case "response.output_text.delta":
		d.heardText, d.heardItem = true, true
		t.Text(delta)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta", "response.reasoning.delta":
		d.heardThought = true
		t.Reasoning(&d.thought, delta)
	case "response.function_call_arguments.delta":
		if it := d.find(id, index, true); it != nil {
			t.Arguments(it.call, delta)
		}
	case "response.function_call_arguments.done":
		if it := d.find(id, index, true); it != nil {
			t.WholeArguments(it.call, event.Get("arguments"))
		}
	case "response.output_item.added":
		d.added(event.Get("item"), index)
	case "response.output_item.done":
		d.done(event.Get("item"), index)
	case "response.created":
		d.identify(event.Get("response"))
	case "response.completed", "response.incomplete", "response.failed", "response.done":
		d.end(event.Get("response"), kind)
	case "error", "response.error", "":
		if kind.Exists() || event.Get("error").Exists() {
			t.Fail(event)
		}
	}
}

// find returns the open call or reasoning that an event names, or nil.
func (d *decoder) find(id, index rawjson.Value, isCall bool) *item {
	for _, key := range [...]rawjson.Value{id, index} {
		if it := d.open[string(key)]; it != nil && !it.done && isCall == (it.call != nil) {
			return it
		}
	}
	return nil
}

// added keeps an item's place in the turn. It returns nil for a message, and
// for the provider's own tools.
func (d *decoder) added(v, index rawjson.Value) *item {
	t, it := d.turn, &item{}
	d.heardItem = true
	switch string(v.Get("type").Word()) {
	case "function_call":
		it.call = t.Call()
		t.Name(it.call, v.Get("call_id"), v.Get("name"))
	case "reasoning":
		t.Block(func() string { return it.block })
	case "message":
		d.heardText = false
		t.EndText("")
		return nil
	default:
		return nil
	}
	for _, key := range [...]rawjson.Value{v.Get("id"), index} {
		if key.Exists() {
			d.open[t.Keep(string(key))] = it
		}
	}
	return it
}

func (d *decoder) done(v, index rawjson.Value) {
	t, kind := d.turn, v.Get("type")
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
		t.Name(it.call, v.Get("call_id"), v.Get("name"))
		t.WholeArguments(it.call, v.Get("arguments"))
		it.call.Cut = v.Get("status").Is("incomplete")
		return
	}
	it.block = t.Keep(reasoningBlock(v))
	if !d.heardThought {
		for _, list := range [...]string{"summary", "content"} {
			for part := range v.Get(list).Items() {
				t.Reasoning(&d.thought, part.Get("text"))
			}
		}
	}
}

func (d *decoder) message(v rawjson.Value) {
	d.heardItem = true
	said := d.heardText
	for part := range v.Get("content").Items() {
		refusal := part.Get("refusal")
		if refusal.HasText() {
			d.turn.Stop(llm.StopRefusal)
		}
		if text := part.Get("text").Or(refusal); !d.heardText && text.HasText() {
			d.turn.Text(text)
			said = true
		}
	}
	if said {
		d.turn.EndText(phaseExtra(v))
	}
}

func (d *decoder) identify(response rawjson.Value) {
	d.turn.ID(response.Get("id"))
	d.turn.Model(response.Get("model"))
	d.turn.Lane(response.Get("provider"))
}

func (d *decoder) end(response, kind rawjson.Value) {
	t := d.turn
	d.identify(response)
	if !d.heardItem {
		for v := range response.Get("output").Items() {
			d.done(v, nil)
		}
	}
	switch status := response.Get("status"); {
	case kind.Is("response.failed"), status.Is("failed"), status.Is("cancelled"):
		t.Fail(response.Get("error"))
	case response.Get("incomplete_details", "reason").Is("content_filter"):
		t.Stop(llm.StopRefusal)
	case kind.Is("response.incomplete"), status.Is("incomplete"):
		t.Stop(llm.StopMaxTokens)
	}
	usage := response.Get("usage")
	t.Report(openai.WithReasoning(llm.Report{
		Input:      llm.CountOf(usage.Get("input_tokens")),
		Cached:     llm.CountOf(usage.Get("input_tokens_details", "cached_tokens")),
		CacheWrite: llm.CountOf(usage.Get("input_tokens_details", "cache_write_tokens")),
		Output:     llm.CountOf(usage.Get("output_tokens")),
		Reasoning:  llm.CountOf(usage.Get("output_tokens_details", "reasoning_tokens")),
		Total:      llm.CountOf(usage.Get("total_tokens")),
	}))
	t.End()
}
