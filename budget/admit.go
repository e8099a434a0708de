package budget

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/refusal"
)

// Claim is a question's request for a hold.
type Claim struct {
	// The person must be granted Assistant, and have agreed to Host.
	Subject, Assistant, Host string
	// Granted, where set, is the assistant whose fallback this is. Its grant counts, and GrantedHost needs agreement too.
	Granted, GrantedHost string
	// Handover, where set, has the id for the hold.
	Handover *Handover
	// Cooling, where set, is the refusal of a claim that passes every check before those of questions at once and the budget.
	Cooling error
	// Preferred are the assistants to ask instead. The person must be granted none of them.
	Preferred []string
	// Mode, which may be empty, and a system prompt of their own must be allowed by the person's plan.
	Mode      string
	OwnSystem bool
	// Model, Label and AskedBy, a backend's subject, are for the log.
	Model, Label, AskedBy string
	// RequestID, where set, must be that of no other question of theirs that is in flight or cost something.
	RequestID string
	// Token is what their token says of their plan and group, or nil.
	Token  *people.Claims
	Prices *Prices
	// Input is the most input tokens that the question can have, and LikelyInput
	// a realistic guess. LeastInput is the Input of a one-word question.
	Input, LikelyInput, LeastInput int64
	// Ceiling is the output ceiling wanted, and LeastCeiling the lowest that the provider takes.
	Ceiling, LeastCeiling int64
	// MinOutput is the lowest ceiling that the budget may leave, or 0 for the usual one.
	MinOutput int64
	// NotChat says that it is an embedding or a transcription. Its ceiling cannot be lowered, LeastCeiling is that
	// of the smallest one, and a plan's rules for chat do not apply.
	NotChat bool
	// Audio is the part of Input that is.
	Audio llm.Audio
	// Prefixes let the input be held at what the provider counted for an earlier question.
	Prefixes llm.Prefixes
	// SetUp stands for the assistant's settings, under which its Allowance is kept. Empty: it has none.
	SetUp     string
	UsesTools bool
	// NoCacheWrites says that no input can be billed as written to a cache.
	NoCacheWrites bool
	// Speed is the output tokens a second to count if the question's replica dies before its first progress.
	Speed float64
	// Wait is nil for a question that is refused where holds are in its way.
	Wait *Wait
	// CanCount says that the caller can ask the provider for the input's true
	// size. Where that could let more through, Admit returns ErrCountFirst. So it
	// does in any case for an input of llm.NoBound.
	CanCount bool
	// CountInput, if set, has Admit do that counting itself, at most once.
	//
	// Deprecated: Set CanCount.
	CountInput func(context.Context) (int64, error)

	// allowance is the part of Input that the ledger has added.
	allowance int64
}

// Placeholder returns a claim that takes a place among the person's questions at
// once, and nothing of their budget. Its hold counts as no request if it lapses.
func (c Claim) Placeholder() Claim {
	return Claim{
		Subject: c.Subject, Assistant: c.Assistant, Host: c.Host, Granted: c.Granted, GrantedHost: c.GrantedHost, Preferred: c.Preferred,
		Mode: c.Mode, OwnSystem: c.OwnSystem, NotChat: c.NotChat, Model: c.Model, Label: c.Label, AskedBy: c.AskedBy,
	}
}

// ErrNotAllowed says that the person is not known, or lacks the grant or the agreement.
var ErrNotAllowed = errors.New("not granted or not agreed")

// ErrCountFirst asks the caller to count the input, and to claim again with that count.
var ErrCountFirst = errors.New("the input must be counted first")

// Access is the ids of the assistants that a person is granted, and the hosts that they have agreed to.
type Access struct{ Granted, Agreed []string }

// NotAllowedError is ErrNotAllowed for a person who has called before, with what they do have.
type NotAllowedError struct{ Access }

func (*NotAllowedError) Error() string { return ErrNotAllowed.Error() }
func (*NotAllowedError) Unwrap() error { return ErrNotAllowed }

// Admit stores a hold for the claim, with a lower ceiling if no more fits. The
// caller must settle or release it. The error is or wraps ErrNotAllowed, or is
// ErrCountFirst, a refusal, or the database's.
func (l *Ledger) Admit(ctx context.Context, c Claim) (*Hold, error) {
	if c.CountInput != nil {
		return l.admitCounting(ctx, c)
	}
	for {
		hold, err := l.admit(ctx, &c)
		switch {
		case errors.Is(err, errNewClaims):
			c.Token = nil
		case !c.Wait.outlasts(err):
			return hold, err
		default:
			if err := c.Wait.pause(ctx); err != nil {
				return nil, err
			}
		}
	}
}

func (l *Ledger) admit(ctx context.Context, c *Claim) (*Hold, error) {
	var abandoned *Hold
	for retried := false; ; retried = true {
		if !l.config.DB.Up() {
			return nil, postgres.ErrAway
		}
		e := &entry{subject: c.Subject, claim: c, ctx: ctx, key: keyOf(questionKey, c.Subject, c.RequestID)}
		err := l.batcher.do(e)
		if e.hold != nil && c.Handover != nil {
			c.Handover.id = uuid.Nil
		}
		if r, ok := errors.AsType[*refusal.Error](e.refused); ok && abandoned != nil && r.Facts["question_id"] == abandoned.ID.String() {
			return nil, postgres.ErrAway // it repeats only the try before, which never went out
		}
		if err == nil {
			if e.hold != nil {
				l.track(e.hold)
			}
			return e.hold, e.refused
		}
		if e.hold != nil {
			// The hold may have been stored, and only the acknowledgement lost.
			abandoned = e.hold
			abandoned.abandon()
		}
		if retried || postgres.Locked(err) || ctx.Err() != nil {
			return nil, err
		}
	}
}

func (l *Ledger) admitCounting(ctx context.Context, c Claim) (*Hold, error) {
	count := c.CountInput
	c.CountInput, c.CanCount = nil, true
	hold, err := l.Admit(ctx, c)
	if !errors.Is(err, ErrCountFirst) {
		return hold, err
	}
	if input, err := count(ctx); err == nil {
		c.Input, c.LikelyInput = input, input
	}
	c.CanCount = false
	return l.Admit(ctx, c)
}
