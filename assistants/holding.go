package assistants

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
)

// A holding is a prepared question on its way to a hold.
type holding struct {
	*admitter
	assistant *Assistant
	question  llm.Question
	claim     budget.Claim
	// picked says that the question's effort is the asker's.
	picked bool
}

func (d *admitter) newHolding(caller people.Name, a *Assistant, r Request, q llm.Question, wait *budget.Wait) *holding {
	claim := budget.Claim{
		Subject: caller.Subject, Assistant: a.ID, Host: a.Host(), Prices: a.Prices, Ceiling: q.MaxOutput, MinOutput: q.MinOutput,
		LeastInput: a.leastInput, LeastCeiling: a.leastCeiling, NotChat: !a.Chats(), Mode: r.Mode, OwnSystem: r.OwnSystem, Token: caller.Claims,
		Model: a.Endpoint.Model, Label: r.Label, AskedBy: caller.By, RequestID: r.RequestID,
		SetUp: a.setUp, NoCacheWrites: !a.writesCache(), Speed: a.client.Speed(), Wait: wait,
	}
	var cooling *route.Cooling
	q.Key, cooling = a.keys.Peek(caller.Subject)
	claim.Cooling = a.coolingRefusal(cooling)
	return &holding{admitter: d, assistant: a, question: q, claim: claim, picked: r.Effort != 0}
}

// admit returns the question with its hold, and its turn at a key.
func (h *holding) admit(ctx context.Context) (*Question, error) {
	hold, err := h.hold(ctx)
	if err != nil {
		return nil, err
	}
	// Only now is a probe taken, so that none waits with a question, or goes to one that is refused.
	a, q := h.assistant, h.question
	turn, cooling := a.keys.Take(h.claim.Subject)
	if cooling != nil {
		if again := hold.HandOver(); again != nil && h.claim.Handover != nil {
			*h.claim.Handover = *again
		}
		return nil, a.coolingRefusal(cooling)
	}
	q.MaxOutput, q.Pseudonym, q.LikelyInput, q.HeldInput = hold.Ceiling, h.Pseudonym(hold.Account), hold.LikelyInput, hold.Input
	if hold.Lowered && !h.picked {
		q.Effort = min(q.Effort, a.effortWithin(hold.Ceiling))
	}
	admitted := &Question{
		ID: hold.ID, Account: hold.Account, Assistant: a, Asked: a, Effort: q.Effort, Ceiling: hold.Ceiling, Waited: h.claim.Wait.Paused(), Ignored: llm.Ignored(&q),
		admitter: h.admitter, prepared: q, hold: hold, turn: turn, prefixes: h.claim.Prefixes, bound: h.claim.Input, current: new(atomic.Pointer[Question]),
	}
	if len(a.fallbacks) > 0 || h.claim.Granted != "" {
		admitted.logged = new(h.claim.Placeholder())
	}
	return admitted, nil
}

// hold admits the question, without its oldest turns if that is allowed and needed.
func (h *holding) hold(ctx context.Context) (*budget.Hold, error) {
	for {
		hold, err := h.holdWhole(ctx)
		refused, ok := errors.AsType[*refusal.Error](err)
		if !ok {
			return hold, err
		}
		// A quarter of the room is left for the answer to pass its least.
		room, tooLong := strconv.ParseInt(refused.Facts["max_input_tokens"], 10, 64)
		if tooLong != nil || !llm.DropTurns(&h.question, h.assistant.client.Bound, room*3/4) {
			return nil, h.explain(refused)
		}
	}
}

// holdWhole admits the question as it is. Where its bound is in the way, it has the
// question measured more exactly: by the model's tokenizer, and then by the provider.
func (h *holding) holdWhole(ctx context.Context) (*budget.Hold, error) {
	client, q, claim := h.assistant.client, &h.question, &h.claim
	for {
		claim.Input, claim.LikelyInput, claim.UsesTools = client.Bound(*q), client.Estimate(*q), llm.UsesTools(*q)
		claim.Prefixes = client.PrefixesOf(*q, append([]byte(claim.Subject+"\x00"), *h.pseudonymKey.Load()...))
		claim.Audio, claim.CanCount = llm.AudioOf(*q), client.CanTokenize(*q) || client.CanCount()
		hold, err := h.ledger.Admit(ctx, *claim)
		switch {
		case !errors.Is(err, budget.ErrCountFirst):
			return hold, err
		case !client.CanTokenize(*q):
			return h.countAndAdmit(ctx, *claim, h.assistant, *q)
		}
		client.Tokenize(q, func(bytes int) bool { return h.mayTokenize(claim.Subject, bytes) })
	}
}

var bulkAdvice = map[llm.Bulk]string{
	llm.BulkText:    "Its text takes the most: shorten it.",
	llm.BulkImages:  "Its images take the most: send fewer, or smaller ones to a model that bills them by size.",
	llm.BulkResults: "Its tool results take the most.",
	llm.BulkHistory: "The history of the conversation takes the most: start a new one, or leave out old turns.",
	llm.BulkSystem:  "Its system prompt takes the most.",
	llm.BulkTools:   "Its tools take the most.",
	llm.BulkFiles:   "Its files take the most: send fewer or shorter ones.",
	llm.BulkSchema:  "Its schema takes the most.",
	llm.BulkInputs:  "Send fewer or shorter inputs.",
	llm.BulkAudio:   "Send a shorter recording, since its audio sets the cost.",
	// The ledger finds this one.
	"min_output_tokens": "Not even a one-word question would leave room for that much output: lower min_output_tokens.",
}

// explain has the refusal of a question that does not fit its budget name what is in the way.
func (h *holding) explain(refused *refusal.Error) error {
	switch q := h.question; {
	case refused.Reason != refusal.QuestionOverBudget:
	case h.claim.Input == q.Window && llm.HasPDF(q):
		refused.With("cause", string(llm.BulkFiles)).Message += " Its PDF could not be counted, so it needs room for the model's whole context window."
	default:
		cause := cmp.Or(llm.Bulk(refused.Facts["cause"]), h.assistant.client.Largest(q))
		refused.With("cause", string(cause)).Message += " " + bulkAdvice[cause]
	}
	return refused
}
