package fakeprovider

import (
	"fmt"
	"strings"
)

type responses struct {
	call *Call
	// item is the type of the item that is open, index its number, and text all its deltas.
	item  string
	index int
	text  strings.Builder
}

func (r *responses) Begin(Usage) {
	r.call.Event(`{"type":"response.created","response":{"id":"resp_1","model":"scripted","status":"in_progress"}}`)
}

func (r *responses) Text(piece string) {
	r.enter("message", `"role":"assistant","content":[]`)
	r.delta("output_text", piece)
}

func (r *responses) Reasoning(piece, signature string) {
	r.enter("reasoning", `"summary":[]`)
	if r.delta("reasoning_summary_text", piece); signature != "" {
		r.done(`"summary":[{"type":"summary_text","text":` + quote(r.text.String()) + `}],"encrypted_content":` + quote(signature))
	}
}

func (r *responses) ToolCall(id, name, arguments string) {
	named := `"call_id":` + quote(id) + `,"name":` + quote(name)
	r.enter("function_call", named)
	r.delta("function_call_arguments", arguments)
	r.done(named + `,"status":"completed","arguments":` + quote(arguments))
}

func (r *responses) End(stop Stop, u Usage) {
	status := "completed"
	if stop == MaxTokens {
		status = "incomplete"
	}
	r.leave()
	r.call.Event(fmt.Sprintf(`{"type":"response.%s","response":{"id":"resp_1","status":%[1]q,`+
		`"usage":{"input_tokens":%d,"output_tokens":%d,"input_tokens_details":{"cached_tokens":%d}}}}`, status, u.Input, u.Output, u.Cached))
}

// enter ends the open item unless it is of this type, and adds one.
func (r *responses) enter(item, fields string) {
	if r.item != item {
		r.leave()
		r.item, r.index = item, r.index+1
		r.itemEvent("added", fields)
	}
}

func (r *responses) leave() {
	switch r.item {
	case "message":
		r.done(`"role":"assistant","content":[{"type":"output_text","text":` + quote(r.text.String()) + `}]`)
	case "reasoning":
		r.done(`"summary":[{"type":"summary_text","text":` + quote(r.text.String()) + `}]`)
	}
}

func (r *responses) done(fields string) {
	r.itemEvent("done", fields)
	r.item = ""
	r.text.Reset()
}

func (r *responses) itemEvent(when, fields string) {
	r.call.Event(fmt.Sprintf(`{"type":"response.output_item.%s","output_index":%d,"item":{"id":"item_%[2]d","type":%q,%s}}`, when, r.index, r.item, fields))
}

func (r *responses) delta(of, piece string) {
	r.text.WriteString(piece)
	r.call.Event(fmt.Sprintf(`{"type":"response.%s.delta","output_index":%d,"item_id":"item_%[2]d","delta":%s}`, of, r.index, quote(piece)))
}
