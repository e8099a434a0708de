package anthropic

import (
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

type decoder struct {
	acc *llm.Accumulator
	// calls and thoughts are the content blocks that deltas add to, by index.
	// Text needs no entry, and the blocks of the provider's own tools get none.
	calls    map[int64]*toolUse
	thoughts map[int64]*thought
	reports  llm.PartialReports
}

type toolUse struct {
	call *llm.Call
	// given says that the input came with the block's start, as from some gateways.
	given bool
}

type thought struct {
	text, signature rawjson.Text
	ended           bool
}

func (*codec) Decoder(acc *llm.Accumulator) func(rawjson.Value) {
	d := &decoder{acc: acc, calls: map[int64]*toolUse{}, thoughts: map[int64]*thought{}}
	return d.event
}

func (d *decoder) event(event rawjson.Value) {
	var kind, delta rawjson.Value
	var index int64
	for key, value := range event.Fields() {
		switch string(key) {
		case "type":
			kind = value
		case "index":
			index, _ = value.Int()
		case "delta":
			delta = value
		}
	}
	switch string(kind.Word()) {
	case "content_block_delta":
		d.delta(index, delta)
	case "content_block_start":
		d.start(index, event.Get("content_block"))
	case "content_block_stop":
		d.end(index)
	case "message_start":
		d.begin(event.Get("message"))
	case "message":
		d.whole(event)
	case "message_delta":
		d.stop(delta.Get("stop_reason"))
		d.acc.StopAt(delta.Get("stop_sequence"))
		d.usage(event.Get("usage").Or(delta.Get("usage")))
	case "message_stop":
		d.usage(event.Get("usage"))
		d.acc.End()
	case "error", "":
		if kind.Exists() || event.Get("error").Exists() {
			d.acc.Fail(event)
		}
	}
}

func (d *decoder) begin(message rawjson.Value) {
	d.acc.ID(message.Get("id"))
	d.acc.Model(message.Get("model"))
	d.acc.Lane(message.Get("provider"))
	d.usage(message.Get("usage"))
}

// whole takes the message of a server that answers all at once.
func (d *decoder) whole(message rawjson.Value) {
	for block := range message.Get("content").Items() {
		d.start(0, block)
		d.end(0)
	}
	d.stop(message.Get("stop_reason"))
	d.begin(message)
	d.acc.End()
}

func (d *decoder) start(index int64, block rawjson.Value) {
	acc := d.acc
	acc.EndText("")
	delete(d.calls, index)
	delete(d.thoughts, index)
	switch string(block.Get("type").Word()) {
	case "text":
		acc.Text(block.Get("text"))
	case "thinking":
		d.think(index, block.Get("thinking"), block.Get("signature"))
	case "redacted_thinking":
		kept := acc.Retain(block.Strings("type", "data").String())
		acc.Block(func() string { return kept })
		acc.Signed(kept)
	case "tool_use":
		use := &toolUse{call: acc.Call()}
		d.calls[index] = use
		acc.Name(use.call, block.Get("id"), block.Get("name"))
		for range block.Get("input").Fields() {
			acc.WholeArguments(use.call, block.Get("input"))
			use.given = true
			break
		}
	}
}

func (d *decoder) delta(index int64, delta rawjson.Value) {
	for key, value := range delta.Fields() {
		switch string(key) {
		case "text":
			d.acc.Text(value)
		case "thinking":
			d.think(index, value, nil)
		case "signature":
			d.think(index, nil, value)
		case "partial_json":
			if use := d.calls[index]; use != nil && !use.given {
				d.acc.Arguments(use.call, value)
			}
		}
	}
}

func (d *decoder) think(index int64, text, signature rawjson.Value) {
	th := d.thoughts[index]
	if th == nil {
		th = &thought{}
		d.thoughts[index] = th
		d.acc.Block(func() string { return thinkingBlock(th.text.String(), th.signature.String()) })
	}
	d.acc.Reasoning(&th.text, text)
	d.acc.Retain(th.signature.Add(signature))
}

func (d *decoder) end(index int64) {
	if th := d.thoughts[index]; th != nil && !th.ended {
		th.ended = true
		d.acc.Signed(thinkingBlock(th.text.String(), th.signature.String()))
	}
}

func (d *decoder) stop(reason rawjson.Value) {
	switch string(reason.Word()) {
	case "":
		return
	case "max_tokens", "model_context_window_exceeded":
		d.acc.Stop(llm.StopMaxTokens)
	case "refusal":
		d.acc.Stop(llm.StopRefusal)
	default:
		d.acc.Stop(llm.StopEnd)
	}
	// Some gateways send no message_stop.
	d.acc.MayEnd()
}

func (d *decoder) usage(usage rawjson.Value) {
	if usage.IsObject() {
		d.acc.Report(d.reports.Add(usage))
	}
}
