package budget

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// Claim is a question's request for a hold.
type Claim struct {
	// The person must be granted Assistant, and have agreed to Host.
	Subject, Assistant, Host string
	// Preferred are the assistants to ask instead. The person must be granted none of them.
	Preferred []string
	Prices    *Prices
	// Input is the most input tokens that the question can have, and LikelyInput
	// a realistic guess. LeastInput is the Input of a one-word question.
	Input, LikelyInput, LeastInput int64
	// Ceiling is the output ceiling wanted.
	Ceiling int64
	// CanCount says that the caller can ask the provider for the input's true
	// size. Where that could let more through, Admit returns ErrCountFirst.
	CanCount bool
	// CountInput, if set, has Admit do that counting itself, at most once.
	CountInput func(context.Context) (int64, error)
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
	for retried := false; ; retried = true {
		if !l.config.DB.Up() {
			return nil, postgres.ErrAway
		}
		e := &entry{subject: c.Subject, claim: &c}
		err := l.batcher.do(e)
		if err == nil {
			if e.hold != nil {
				l.track(e.hold)
			}
			return e.hold, e.refused
		}
		if e.hold != nil {
			// The hold may have been stored, and only the acknowledgement lost.
			e.hold.abandon()
		}
		if retried || postgres.Locked(err) {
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

// A standing is a locked person as a batch has read them, with the holds that it has added since.
type standing struct {
	*queries.ReadBalancesRow
	// balances share the instance's with the batch's other people.
	balances balances
}

func standingsOf(rows []queries.ReadBalancesRow, cal figures.Calendar) map[string]*standing {
	standings := make(map[string]*standing, len(rows))
	var shared balances
	for i := range rows {
		if i == 0 {
			shared = instanceBalances(&rows[i], cal)
		}
		all := append(ownBalances(&rows[i], cal), shared...)
		// A month's come first: where both refuse, waiting for the next day would not help.
		slices.SortStableFunc(all, func(a, b *balance) int { return -cmp.Compare(a.period, b.period) })
		standings[rows[i].Subject] = &standing{&rows[i], all}
	}
	return standings
}

// decide makes an admission's checks in their order, and returns the output
// ceiling. The standing is nil for a person who is not known.
func (s *standing) decide(c *Claim, maxAtOnce int) (int64, error) {
	granted := func(id string) bool { return slices.Contains(s.Granted, id) }
	switch {
	case s == nil:
		return 0, ErrNotAllowed
	case !granted(c.Assistant) || slices.ContainsFunc(c.Preferred, granted) || !slices.Contains(s.Agreed, c.Host):
		if !s.Welcomed {
			return 0, ErrNotAllowed // the default grant may still come
		}
		return 0, &NotAllowedError{Access{s.Granted, s.Agreed}}
	case s.Paused:
		return 0, refusal.AllPaused()
	case s.Questions >= int64(maxAtOnce):
		return 0, refusal.New(refusal.TooManyAtOnce,
			"At most %d questions can be on their way at once. Ask again when one has ended.", maxAtOnce).After(heldRetry)
	}
	ceiling, refused := fit(c, s.balances)
	switch {
	case c.CanCount && ceiling < c.Ceiling && fitsIfShort(*c, s.balances):
		return 0, ErrCountFirst
	case refused != nil:
		return 0, refused
	}
	return ceiling, nil
}

// add counts a new hold, so that the batch's later admissions see it.
func (s *standing) add(h *Hold) {
	s.Questions++
	for _, b := range s.balances {
		b.held += b.of(h.reserved)
	}
}
