package assistants

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
	"github.com/stipend/stipend/internal/stream"
)

// Request is a question as a person asks it.
type Request struct {
	// Assistant is an id, or empty for the first one offered to the person.
	Assistant string
	System    string
	Messages  []llm.Message
	Tools     []llm.Tool
	// MaxOutput and Effort are the person's picks, where set.
	MaxOutput *int64
	Effort    llm.Effort
	// Account is set for a question that goes on with earlier work. If that person
	// was deleted meanwhile, it must not make them known again.
	Account uuid.UUID
}

// Listener follows an admitted question. Its methods must not block: the
// provider is read at its own pace.
type Listener interface {
	// Started comes first, with the effort and the output ceiling in force. Its
	// error keeps the question from going out, and it alone may block.
	Started(a *Assistant, effort llm.Effort, ceiling int64) error
	Text(delta string)
	Reasoning(delta string)
	// Kept tells how many bytes of the answer are in memory.
	Kept(bytes int)
}

// Answer is a whole answer, and what was counted for it.
type Answer struct {
	llm.Answer
	budget.Receipt
	Assistant *Assistant
	Account   uuid.UUID
	// OutOfBudget says that the answer hit a ceiling that the budget had lowered.
	OutOfBudget bool
}

// An admission is a question that may go out.
type admission struct {
	assistant *Assistant
	question  llm.Question
	hold      *budget.Hold
}

// Ask is the path of a question: check, hold, forward, count. Nothing reaches
// the provider unless every check passes. Once it has, the end of ctx changes
// nothing: the answer is read to its end and counted.
func (s *Service) Ask(ctx context.Context, caller people.Name, r Request, listener Listener) (_ Answer, err error) {
	asked := time.Now()
	admitted, err := s.admit(ctx, caller, r)
	defer func() { s.count(ctx, cmp.Or(admitted.assistant, s.find(r.Assistant)), err) }()
	if err != nil {
		return Answer{}, err
	}
	a, q, hold := admitted.assistant, admitted.question, admitted.hold
	q.MaxOutput, q.Pseudonym = hold.Ceiling, s.pseudonym(hold.Account)

	ended := false
	defer func() {
		if !ended { // a panic must not leave a hold that is renewed for ever
			hold.Settle(hold.Estimated())
		}
	}()
	if err = ctx.Err(); err == nil {
		err = listener.Started(a, q.Effort, q.MaxOutput)
	}
	if err != nil {
		ended = true
		hold.Release()
		return Answer{}, err
	}
	answer, err := route.Ask(s.running, a.client, q, &progress{Listener: listener, hold: hold, assistant: a, asked: asked})
	ended = true

	receipt := hold.Settle(answer.Usage)
	a.metrics.Settled(answer.Usage, receipt.CostMicros, receipt.Overrun)
	if err != nil {
		return Answer{}, s.failed(a, answer.Evidence, err)
	}
	return Answer{Answer: answer, Receipt: receipt, Assistant: a, Account: hold.Account, OutOfBudget: hold.Lowered && answer.Stop == llm.StopMaxTokens}, nil
}

// admit makes the checks in their order. Nearly every question is allowed and
// well formed, so it is first simply tried, which takes one trip to the
// database. Only if that fails are the grant and the agreement read beforehand,
// since their refusals come first.
func (s *Service) admit(ctx context.Context, caller people.Name, r Request) (admission, error) {
	likely := s.find(r.Assistant)
	if r.Assistant == "" && len(s.set) > 0 {
		likely = s.set[0]
	}
	if likely != nil {
		if q, err := likely.prepare(r); err == nil {
			if admitted, err := s.hold(ctx, caller, likely, q); !errors.Is(err, budget.ErrNotAllowed) {
				return admitted, err
			}
		}
	}
	for {
		a, err := s.allowed(ctx, caller, r)
		if err != nil {
			return admission{}, err
		}
		q, err := a.prepare(r)
		if err != nil {
			return admission{}, err
		}
		// It is not allowed only if a revoke came in between; the next read finds that.
		if admitted, err := s.hold(ctx, caller, a, q); !errors.Is(err, budget.ErrNotAllowed) {
			return admitted, err
		}
	}
}

func (s *Service) hold(ctx context.Context, caller people.Name, a *Assistant, q llm.Question) (admission, error) {
	hold, err := s.config.Ledger.Admit(ctx, budget.Claim{
		Subject: caller.Subject, Assistant: a.ID, Host: a.Host(), Prices: a.Prices,
		Input: a.client.Bound(q), LikelyInput: a.client.Estimate(q), LeastInput: a.leastInput, Ceiling: q.MaxOutput,
		CountInput: func(ctx context.Context) (int64, error) { return a.client.Count(ctx, q) },
	})
	return admission{a, q, hold}, err
}

// progress passes an answer on, and keeps its hold's estimate up to date.
type progress struct {
	Listener
	hold      *budget.Hold
	assistant *Assistant
	// asked is when the question came, and zero once its first text has.
	asked time.Time
}

func (p *progress) Put(e stream.Event) {
	switch e.Kind {
	case stream.Text:
		p.Text(e.Text)
		if !p.asked.IsZero() {
			p.assistant.metrics.FirstText(time.Since(p.asked))
			p.asked = time.Time{}
		}
	case stream.Reasoning:
		p.Reasoning(e.Text)
	case stream.Progress:
		p.hold.Estimate(e.InputTokens, e.OutputTokens)
		p.Kept(e.Bytes)
	}
}

// count tells the metrics how a question ended. The assistant may be nil.
func (s *Service) count(ctx context.Context, a *Assistant, err error) {
	outcome := string(refusal.ReasonOf(err))
	switch {
	case err == nil:
		outcome = "OK"
	case outcome != "":
	case ctx.Err() != nil:
		outcome = "CANCELLED"
	case postgres.Unavailable(err):
		outcome = string(refusal.StoreUnavailable)
	default:
		outcome = "INTERNAL"
	}
	s.config.Metrics.Question(cmp.Or(a, &Assistant{}).ID, outcome)
}

var failureWords = map[refusal.Reason]string{
	refusal.ProviderKey:     "cannot answer: its provider refuses the key, or the credit has run out. Tell the operator.",
	refusal.ProviderBusy:    "is busy. Ask again in a while.",
	refusal.ProviderRefused: "cannot answer: its provider would not take this question.",
	refusal.ContextOverflow: "cannot read a conversation this long. Shorten it, or start a new one.",
}

// failed puts a provider's failure in our own words.
func (s *Service) failed(a *Assistant, evidence llm.Evidence, err error) error {
	failure, ok := errors.AsType[*llm.Failure](err)
	if !ok {
		return err
	}
	if s.running.Err() != nil {
		return refusal.ShutDown()
	}
	s.config.Log.Warn("a provider failed", "assistant", a.ID, "reason", failure.Reason, "cause", failure.Cause,
		"status", failure.Status, "type", failure.Type, "request_id", evidence.RequestID)
	words, ok := failureWords[failure.Reason]
	if !ok {
		words = "could not answer: " + failure.Cause + "."
	}
	refused := refusal.New(failure.Reason, "%s %s", a.Name, words).After(failure.RetryAfter).
		With("assistant", a.ID).With("provider_error", failure.Type).With("provider_request_id", evidence.RequestID)
	if failure.Status != 0 {
		refused = refused.With("provider_status", strconv.Itoa(failure.Status))
	}
	return refused
}
