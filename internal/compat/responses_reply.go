package compat

import (
	"cmp"
	"strconv"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/stream"
)

// reasoningItem begins the id of one.
const reasoningItem = "rs_"

var (
	itemPrefixes      = map[stream.Kind]string{stream.Text: "msg_", stream.Reasoning: reasoningItem, stream.ToolCall: "fc_"}
	incompleteReasons = map[llm.Stop]string{llm.StopMaxTokens: "max_output_tokens", llm.StopRefusal: "content_filter"}
)

// responsesReply writes Responses.
type responsesReply struct {
	*answering
	instructions string
	// events counts those that were sent.
	events int64
}

// response returns one that has begun. It repeats the request's settings, as the API's schema demands.
func (r *responsesReply) response() obj {
	c, tools := &r.asked.Controls, []obj{}
	for _, tool := range r.asked.Tools {
		tools = append(tools, obj{"type": "function", "name": tool.Name, "description": tool.Description, "parameters": rawjson.Raw(oneLine(tool.Schema)), "strict": tool.Strict})
	}
	var choice any = cmp.Or(c.ToolChoice, llm.AutoTool)
	if c.Names() {
		choice = obj{"type": "function", "name": c.ToolChoice}
	}
	format := obj{"type": "text"}
	if c.Schema != "" {
		format = obj{"type": "json_schema", "name": "response", "schema": rawjson.Raw(oneLine(c.Schema))}
	} else if c.JSON {
		format["type"] = "json_object"
	}
	return obj{
		"id": "resp_" + r.id, "object": "response", "created_at": r.created, "model": r.question.Current().Assistant.ID,
		"status": "in_progress", "error": nil, "incomplete_details": nil, "output": []obj{},
		"instructions": textOrNull(r.instructions), "tools": tools, "tool_choice": choice, "parallel_tool_calls": !c.OneCall,
		"temperature": orNull(c.Temperature), "top_p": orNull(c.TopP), "max_output_tokens": r.question.Current().Ceiling, "text": obj{"format": format},
		"reasoning": obj{"effort": textOrNull(r.question.Current().Effort.String()), "summary": nil}, "metadata": obj{}, "store": false,
	}
}

func (r *responsesReply) whole() obj {
	response, u, items := r.response(), &r.answer.Usage, []obj{}
	for _, b := range r.turn.blocks {
		items = append(items, r.item(b, true))
	}
	response["status"], response["output"], response["stipend"] = "completed", items, r.receipt()
	if reason := incompleteReasons[r.answer.Stop]; reason != "" {
		response["status"], response["incomplete_details"] = "incomplete", obj{"reason": reason}
	}
	response["usage"] = obj{
		"input_tokens": u.Input, "output_tokens": u.Output, "total_tokens": u.Input + u.Output,
		"input_tokens_details":  obj{"cached_tokens": orZero(u.Cached), "cache_write_tokens": orZero(u.CacheWrite)},
		"output_tokens_details": obj{"reasoning_tokens": orZero(u.Reasoning)},
	}
	return response
}

func (r *responsesReply) itemID(b *block) string {
	return itemPrefixes[b.kind] + r.id + "_" + strconv.Itoa(b.index)
}

func (r *responsesReply) item(b *block, done bool) obj {
	item, parts := obj{"id": r.itemID(b), "status": "in_progress"}, []obj{}
	if done {
		if item["status"] = "completed"; b.cut {
			item["status"] = "incomplete"
		}
		if b.text.Len() > 0 {
			parts = append(parts, partOf(b))
		}
	}
	switch b.kind {
	case stream.ToolCall:
		item["type"], item["call_id"], item["name"], item["arguments"] = "function_call", b.id, b.name, b.text.String()
	case stream.Reasoning:
		// It has no status, which OpenAI's own API refuses to take back.
		if item = (obj{"type": "reasoning", "id": r.itemID(b), "summary": parts}); done {
			item["encrypted_content"] = r.signature(b)
		}
	default:
		item["type"], item["role"], item["content"] = "message", "assistant", parts
	}
	return item
}

// partOf returns the one part of a message or of a summary.
func partOf(b *block) obj {
	if b.kind == stream.Reasoning {
		return obj{"type": "summary_text", "text": b.text.String()}
	}
	return obj{"type": "output_text", "text": b.text.String(), "annotations": []obj{}, "logprobs": []obj{}}
}

func (r *responsesReply) event(kind string, data obj) {
	data["sequence_number"] = r.events
	r.events++
	r.out.event(kind, data)
}

// within sends an event about the inside of a block.
func (r *responsesReply) within(b *block, kind string, data obj) {
	data["item_id"], data["output_index"] = r.itemID(b), int64(b.index)
	switch b.kind {
	case stream.Text:
		data["content_index"] = int64(0)
	case stream.Reasoning:
		data["summary_index"] = int64(0)
	default:
	}
	r.event(kind, data)
}

func (r *responsesReply) begin() { r.event("response.created", obj{"response": r.response()}) }

func (r *responsesReply) open(b *block) {
	r.event("response.output_item.added", obj{"output_index": int64(b.index), "item": r.item(b, false)})
	switch {
	case b.kind == stream.Text:
		r.within(b, "response.content_part.added", obj{"part": partOf(b)})
	case b.kind == stream.Reasoning && b.signed == "": // or it has no text
		r.within(b, "response.reasoning_summary_part.added", obj{"part": partOf(b)})
	}
}

func (r *responsesReply) add(b *block, text string) {
	switch b.kind {
	case stream.ToolCall:
		r.within(b, "response.function_call_arguments.delta", obj{"delta": text})
	case stream.Reasoning:
		r.within(b, "response.reasoning_summary_text.delta", obj{"delta": text})
	default:
		r.within(b, "response.output_text.delta", obj{"delta": text, "logprobs": []obj{}})
	}
}

func (r *responsesReply) close(b *block) {
	switch text := b.text.String(); {
	case b.kind == stream.ToolCall:
		r.within(b, "response.function_call_arguments.done", obj{"name": b.name, "arguments": text})
	case b.kind == stream.Text:
		r.within(b, "response.output_text.done", obj{"text": text, "logprobs": []obj{}})
		r.within(b, "response.content_part.done", obj{"part": partOf(b)})
	case text != "":
		r.within(b, "response.reasoning_summary_text.done", obj{"text": text})
		r.within(b, "response.reasoning_summary_part.done", obj{"part": partOf(b)})
	}
	r.event("response.output_item.done", obj{"output_index": int64(b.index), "item": r.item(b, true)})
}

func (r *responsesReply) end() {
	response := r.whole()
	r.event("response."+response["status"].(string), obj{"response": response})
}

// fail has the documented fields, and the nested error without which OpenAI's SDKs raise nothing.
func (r *responsesReply) fail(f *failure) {
	r.event("error", obj{"error": f.detail, "code": f.detail["code"], "message": f.detail["message"], "param": f.detail["param"]})
}
