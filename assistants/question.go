package assistants

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
	"github.com/stipend/stipend/internal/stream"
	"github.com/stipend/stipend/internal/tracing"
)

// Question is one model call that was admitted, and holds budget. One goroutine at a time may use it.
type Question struct {
	// ID names the question to its client, in logs and in the ledger.
	ID      uuid.UUID
	Account uuid.UUID
	// Assistant is the one that it goes to: Asked, or one of its fallbacks.
	Assistant, Asked *Assistant
	// Effort and Ceiling, the most output tokens, are those in force.
	Effort  llm.Effort
	Ceiling int64
	// Waited says that it had to wait for holds to end.
	Waited bool
	// Ignored names the asker's controls that it goes without.
	Ignored []string

	admitter *admitter
	// call is the span of the call that asked.
	call     *tracing.Span
	prepared llm.Question
	// prefixes and bound are those of the question as it was admitted.
	prefixes llm.Prefixes
	bound    int64
	// hold is nil once the question was run or cancelled.
	hold *budget.Hold
	turn *route.Turn
	// These two are nil without fallbacks. Logged is its claim without a size.
	detour *detour
	logged *budget.Claim
	// current is shared with the questions that take this one's place, and has the latest of those.
	current *atomic.Pointer[Question]
	// asked is when the question came, and zero once its first text has.
	asked time.Time
	// sent is set where its prices depend on that.
	sent time.Time
}

// Current returns the question itself, or the one with a fallback that Run has put in its place. Any goroutine may call it.
func (q *Question) Current() *Question { return cmp.Or(q.current.Load(), q) }

// Answer is what a question gave, and what was counted for it.
type Answer struct {
	llm.Answer
	budget.Receipt
	QuestionID uuid.UUID
	// Assistant answered. It is Asked, or one of its fallbacks.
	Assistant, Asked *Assistant
	Account          uuid.UUID
	// Ignored is as in Question.
	Ignored []string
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
	if q.Assistant.PricesAt != nil {
		q.sent = q.admitter.now()
	}
	ctx := q.call.Asking(q.admitter.running, q.ID, q.Assistant.ID, q.Assistant.Host(), &q.Assistant.Endpoint)
	answer, err := q.turn.Ask(ctx, q.Assistant.client, &q.prepared, &observer{next: sink, question: q})
	if t := q.detour; t != nil && len(t.left) > 0 && q.turn.MayGoOn(answer, err) && q.admitter.running.Err() == nil {
		return q.fallBack(answer, err, sink)
	}
	return q.settle(answer, err)
}

// settle counts an answer, whole or failed. One that cost nothing may have no hold left.
func (q *Question) settle(answer *llm.Answer, err error) (*Answer, error) {
	a, hold := q.Assistant, q.hold
	budgetsCeiling := hold != nil && hold.Lowered && q.prepared.MaxOutput == hold.Ceiling
	dropped, badJSON, end := q.prepared.Dropped, llm.BadJSON(&q.prepared, answer), q.endingOf(answer, err)
	if hold != nil {
		q.learn(hold, answer.Charge)
	}
	q.hold, q.prepared = nil, llm.Question{}
	if failure, ok := errors.AsType[*llm.Failure](err); ok {
		err = q.detour.explain(q.admitter.refusalOf(a, failure, answer.Evidence, q.ID.String()))
	}
	if end.Failure = refusal.ReasonOf(err); a.PricesAt != nil {
		end.Prices = []*budget.Prices{a.PricesAt(q.sent), a.PricesAt(q.admitter.now())}
	}
	var receipt budget.Receipt
	if hold != nil {
		receipt = hold.SettleAs(answer.Charge, end)
	}
	answer.Usage = receipt.Counted
	u := &answer.Usage
	a.metrics.Settled(metrics.Settlement{
		Input: u.Input, Output: u.Output, Cached: u.Cached, CacheWrite: u.CacheWrite, Reasoning: u.Reasoning,
		CostMicros: receipt.CostMicros, Estimated: u.Estimated, Overrun: receipt.Overrun,
	})
	q.admitter.count(a, err)
	return &Answer{
		Answer: *answer, Receipt: receipt, QuestionID: q.ID, Assistant: a, Asked: q.Asked, Account: q.Account, Ignored: q.Ignored,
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
		q.turn.Return()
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
	if o.next.Put(e); e.Kind != stream.Progress {
		o.question.turn.Answered()
	}
	switch q := o.question; {
	case e.Kind == stream.Progress:
		q.hold.Follow(e)
	case e.Kind == stream.Text && !q.asked.IsZero():
		q.Assistant.metrics.FirstText(time.Since(q.asked))
		q.asked = time.Time{}
	}
}
