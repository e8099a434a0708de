package assistants

import (
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
	"github.com/stipend/stipend/internal/stream"
)

// Question is one model call that was admitted, and holds budget. One goroutine at a time may use it.
type Question struct {
	// ID names the question to its client, in logs and in the ledger.
	ID        uuid.UUID
	Account   uuid.UUID
	Assistant *Assistant
	// Effort and Ceiling, the most output tokens, are those in force.
	Effort  llm.Effort
	Ceiling int64
	// Waited says that it had to wait for holds to end.
	Waited bool
	// Ignored names the asker's controls that it goes without.
	Ignored []string

	admitter *admitter
	prepared llm.Question
	// prefixes and bound are those of the question as it was admitted.
	prefixes llm.Prefixes
	bound    int64
	// hold is nil once the question was run or cancelled.
	hold *budget.Hold
	// asked is when the question came, and zero once its first text has.
	asked time.Time
}

// Answer is what a question gave, and what was counted for it.
type Answer struct {
	llm.Answer
	budget.Receipt
	QuestionID uuid.UUID
	Assistant  *Assistant
	Account    uuid.UUID
	// OutOfBudget says that the answer hit a ceiling that the budget had lowered.
	OutOfBudget bool
	// DroppedTurns is how many of the oldest turns were left out.
	DroppedTurns int
	// BadJSON says that its text is no JSON, though that was asked for.
	BadJSON bool
}

// Run forwards the question, gives the sink the answer as it comes, and counts it.
// The client's leaving changes nothing: the answer is read to its end. Beside an
// error, the answer still has the question's id, usage and receipt.
func (q *Question) Run(sink stream.Sink) (*Answer, error) {
	defer func() {
		if hold := q.hold; hold != nil { // a panic must not leave a hold that is renewed for ever
			q.hold = nil
			hold.SettleAs(hold.Estimated(), budget.Ending{Failure: refusal.Interrupted})
		}
	}()
	answer, err := route.Ask(q.admitter.running, q.Assistant.client, &q.prepared, &observer{next: sink, question: q})
	return q.settle(answer, err)
}

// settle counts an answer, whole or failed.
func (q *Question) settle(answer *llm.Answer, err error) (*Answer, error) {
	a, hold := q.Assistant, q.hold
	budgetsCeiling := hold.Lowered && q.prepared.MaxOutput == hold.Ceiling
	dropped, badJSON, end := q.prepared.Dropped, llm.BadJSON(&q.prepared, answer), q.endingOf(answer, err)
	q.learn(hold, answer.Charge)
	q.hold, q.prepared = nil, llm.Question{}
	if failure, ok := errors.AsType[*llm.Failure](err); ok {
		err = q.admitter.refusalOf(a, failure, answer.Evidence, q.ID.String())
	}
	end.Failure = refusal.ReasonOf(err)
	receipt := hold.SettleAs(answer.Charge, end)
	answer.Usage = receipt.Counted
	u := &answer.Usage
	a.metrics.Settled(metrics.Settlement{
		Input: u.Input, Output: u.Output, Cached: u.Cached, CacheWrite: u.CacheWrite, Reasoning: u.Reasoning,
		CostMicros: receipt.CostMicros, Estimated: u.Estimated, Overrun: receipt.Overrun,
	})
	q.admitter.count(a, err)
	return &Answer{
		Answer: *answer, Receipt: receipt, QuestionID: q.ID, Assistant: a, Account: q.Account,
		OutOfBudget: budgetsCeiling && answer.Stop == llm.StopMaxTokens, DroppedTurns: dropped, BadJSON: badJSON,
	}, err
}

// endingOf keeps the provider's count for later questions, unless this one was shortened on its way.
func (q *Question) endingOf(answer *llm.Answer, err error) budget.Ending {
	end := budget.Ending{ProviderRequestID: answer.Evidence.RequestID}
	if err == nil && len(q.prefixes.Turns) > 0 && q.Assistant.client.Bound(q.prepared) == q.bound && llm.Believable(q.prepared, answer.Charge) {
		if end.Prefix = q.prefixes.Turns[0].Key; len(q.prepared.Messages) == 1 {
			end.Opening = q.prefixes.Opening.Key
		}
	}
	return end
}

// Cancel gives back the hold of a question that is not to go out, for that cause.
// After Run it does nothing, so it can be deferred.
func (q *Question) Cancel(cause error) {
	if hold := q.hold; hold != nil {
		q.hold = nil
		hold.Release()
		q.admitter.count(q.Assistant, cause)
	}
}

// An observer passes an answer on, and keeps its hold's estimate up to date.
type observer struct {
	next     stream.Sink
	question *Question
}

func (o *observer) Put(e stream.Event) {
	o.next.Put(e)
	switch q := o.question; {
	case e.Kind == stream.Progress:
		q.hold.Follow(e)
	case e.Kind == stream.Text && !q.asked.IsZero():
		q.Assistant.metrics.FirstText(time.Since(q.asked))
		q.asked = time.Time{}
	}
}

var failureWords = map[refusal.Reason]string{
	refusal.ProviderKey:     "cannot answer: its provider refuses the key, or the credit has run out. Tell the operator.",
	refusal.ProviderBusy:    "is busy. Ask again in a while.",
	refusal.ProviderRefused: "cannot answer: its provider would not take this question.",
	refusal.ContextOverflow: "cannot read a conversation this long. Shorten it, or start a new one.",
}

// refusalOf puts a provider's failure in our own words.
func (d *admitter) refusalOf(a *Assistant, failure *llm.Failure, evidence llm.Evidence, questionID string) error {
	if d.running.Err() != nil {
		return refusal.ShutDown()
	}
	var setting string
	words, ok := failureWords[failure.Reason]
	switch {
	case failure.Setting != "":
		setting = a.Setting(failure.Setting)
		words = "cannot answer: " + failure.Cause + ". Tell the operator to check " + setting + "."
	case failure.Reason == refusal.ContextOverflow && !a.Chats():
		words = "cannot take an input this long. Split it."
	case !ok:
		words = "could not answer: " + failure.Cause + "."
	}
	d.log.Warn("a provider failed", "assistant", a.ID, "reason", failure.Reason, "cause", failure.Cause,
		"status", failure.Status, "type", failure.Type, "request_id", evidence.RequestID, "question", questionID, "setting", setting)
	refused := refusal.New(failure.Reason, "%s %s", a.Name, words).After(failure.RetryAfter).With("setting", setting).
		With("assistant", a.ID).With("provider_error", failure.Type).With("provider_request_id", evidence.RequestID).With("question_id", questionID)
	if failure.Status != 0 {
		refused = refused.With("provider_status", strconv.Itoa(failure.Status))
	}
	return refused
}
