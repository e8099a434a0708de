package compat

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/figures"
)

// ReplyHeaders are those that a browser must let its page read.
const ReplyHeaders = "Stipend-Question-Id, Stipend-Assistant, Stipend-Cost-Micros, Stipend-Ignored-Options, X-Request-Id, Request-Id, X-Should-Retry"

// identify sets the headers of a question that was admitted.
func (x *exchange) identify(question uuid.UUID, a *assistants.Assistant) {
	header, id := x.out.client.Header(), question.String()
	header.Set("Stipend-Question-Id", id)
	header.Set("Stipend-Assistant", a.ID)
	// Each vendor's SDKs show this one, on replies and on errors.
	if x.anthropic {
		header.Set("Request-Id", id)
	} else {
		header.Set("X-Request-Id", id)
	}
	if ignored := x.ignored(); len(ignored) > 0 {
		header.Set("Stipend-Ignored-Options", strings.Join(ignored, ", "))
	}
}

// ignored names the options that the route left out, and those that the assistant goes without.
func (x *exchange) ignored() []string {
	if x.question == nil {
		return x.asked.ignored
	}
	q := x.question.Current()
	names := slices.Concat(x.asked.ignored, q.Ignored)
	if x.asked.Thinks && q.Effort == 0 {
		return append(names, "thinking")
	}
	return names
}

// setHeaders is for a reply whose headers go after its question has ended.
func (x *exchange) setHeaders() {
	if x.identify(x.answer.QuestionID, x.answer.Assistant); x.answer.Assistant.Prices != nil {
		x.out.client.Header().Set("Stipend-Cost-Micros", strconv.FormatInt(x.answer.CostMicros, 10))
	}
}

// receipt returns the field that is added to a reply, for a question that has ended.
func (x *exchange) receipt() obj {
	a := x.answer
	o := obj{"question_id": a.QuestionID.String(), "assistant": a.Assistant.ID, "estimated": a.Usage.Estimated}
	if a.Assistant.Prices != nil {
		o["cost_micros"], o["currency"] = a.CostMicros, x.Currency
	}
	if a.Used != nil {
		o["used_today"], o["used_this_month"] = useOf(a.Used.Today), useOf(a.Used.Month)
	}
	if ignored := x.ignored(); len(ignored) > 0 {
		o["ignored_options"] = ignored
	}
	if x.question != nil {
		o["max_output_tokens"] = x.question.Current().Ceiling
	}
	if a.OutOfBudget {
		o["out_of_budget"] = true
	}
	if a.BadJSON {
		o["bad_json"] = true
	}
	if a.DroppedTurns > 0 {
		o["dropped_turns"] = int64(a.DroppedTurns)
	}
	return o
}

func useOf(u figures.Use) obj { return obj{"cost_micros": u.CostMicros, "tokens": u.Tokens} }
