package fakeprovider

import "fmt"

type anthropic struct {
	call *Call
	// block is the kind of block that is open, and index its number.
	block  string
	index  int
	called bool
}

func (a *anthropic) Begin(u Usage) {
	a.call.Event(fmt.Sprintf(`{"type":"message_start","message":{"id":"msg_1","type":"message","role":"assistant","model":%s,"content":[],`+
		`"usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":1}}}`, quote(a.call.Get("model").String()), u.Input-u.Cached, u.Cached))
}

func (a *anthropic) Text(piece string) {
	a.enter("text", `{"type":"text","text":""}`)
	a.delta(`{"type":"text_delta","text":` + quote(piece) + `}`)
}

func (a *anthropic) Reasoning(piece, signature string) {
	a.enter("thinking", `{"type":"thinking","thinking":"","signature":""}`)
	a.delta(`{"type":"thinking_delta","thinking":` + quote(piece) + `}`)
	if signature != "" {
		a.delta(`{"type":"signature_delta","signature":` + quote(signature) + `}`)
		a.enter("", "")
	}
}

func (a *anthropic) ToolCall(id, name, arguments string) {
	a.enter("tool_use "+id, fmt.Sprintf(`{"type":"tool_use","id":%s,"name":%s,"input":{}}`, quote(id), quote(name)))
	a.delta(`{"type":"input_json_delta","partial_json":` + quote(arguments) + `}`)
	a.called = true
}

func (a *anthropic) End(stop Stop, u Usage) {
	reason := "end_turn"
	if stop == MaxTokens {
		reason = "max_tokens"
	} else if a.called {
		reason = "tool_use"
	}
	a.enter("", "")
	a.call.Event(fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":%q},"usage":{"output_tokens":%d}}`, reason, u.Output))
	a.call.Event(`{"type":"message_stop"}`)
}

// enter ends the open block unless it is of this kind, and starts one.
func (a *anthropic) enter(kind, start string) {
	if a.block == kind {
		return
	}
	if a.block != "" {
		a.call.Event(fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, a.index))
	}
	if a.block = kind; kind != "" {
		a.index++
		a.call.Event(fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, a.index, start))
	}
}

func (a *anthropic) delta(delta string) {
	a.call.Event(fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":%s}`, a.index, delta))
}
