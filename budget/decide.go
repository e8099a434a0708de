package budget

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// errNewClaims says that the batch stored a token's claims, and so read the person's plan too early.
var errNewClaims = errors.New("the token names another plan or group")

// A lockedPerson is someone as a batch has read them, with the holds that it has added since.
type lockedPerson struct {
	*queries.ReadBalancesRow
	balances balances
}

// lockedPeople are by subject.
type lockedPeople map[string]*lockedPerson

// byAccount returns nil for someone who is not among them, or was deleted.
func (all lockedPeople) byAccount(account *uuid.UUID) *lockedPerson {
	for _, person := range all {
		if account != nil && person.Account == *account {
			return person
		}
	}
	return nil
}

// allow makes the checks of an admission that come before the budget, in their order. The
// refusal of a repeat is nil for a new question. It may be called on nil, for a person who is not known.
func (s *lockedPerson) allow(c *Claim, repeat error, config *Config) error {
	granted := func(id string) bool { return slices.Contains(s.Granted, id) }
	agreed := func(host string) bool { return slices.Contains(s.Agreed, host) }
	switch {
	case s == nil:
		return ErrNotAllowed
	case config.Currency != "" && config.Currency != s.Currency:
		return fmt.Errorf("ASSISTANT_CURRENCY is %s, but another replica has changed the database's to %s", config.Currency, s.Currency)
	case s.Blocked:
		return refusal.PersonBlocked()
	case repeat != nil:
		return repeat
	case !granted(cmp.Or(c.Granted, c.Assistant)) || slices.ContainsFunc(c.Preferred, granted) || !agreed(c.Host) || !agreed(cmp.Or(c.GrantedHost, c.Host)):
		if !s.Welcomed {
			return ErrNotAllowed // the default grant may still come
		}
		return &NotAllowedError{Access{s.Granted, s.Agreed}}
	}
	if err := (people.ModeRule{Plan: s.PlanID, Modes: s.Modes, Only: s.ModesOnly}).Check(c.Mode, c.OwnSystem); err != nil && !c.NotChat {
		return err
	}
	if s.Paused {
		return refusal.AllPaused()
	}
	if c.Input+c.Ceiling > 0 && slices.Contains(s.PausedAssistants, c.Assistant) {
		return refusal.New(refusal.Paused, "The operator has paused this assistant for now.").With("assistant", c.Assistant)
	}
	return c.Cooling
}

// decide checks questions at once and the budget, and returns the claim as the person's
// plan leaves it, with the output ceiling that fits. A refused claim that is to wait joins the line.
func (s *lockedPerson) decide(c Claim, waiting *line, config *Config) (Claim, int64, error) {
	if s.MaxOutputTokens > 0 && !c.NotChat {
		if c.Ceiling = min(c.Ceiling, max(s.MaxOutputTokens, c.LeastCeiling)); c.MinOutput > c.Ceiling {
			return c, 0, refusal.New(refusal.NotInPlan, "Your plan allows answers of at most %d tokens.", c.Ceiling).At("min_output_tokens").
				With("plan", s.PlanID).With("max_output_tokens", strconv.FormatInt(c.Ceiling, 10))
		}
	}
	if s.Questions >= int64(config.MaxAtOnce) {
		refused := refusal.New(refusal.TooManyAtOnce, "At most %d questions can be in flight at once. Ask again when one has ended.", config.MaxAtOnce)
		waiting.stay(c.Wait, s.Account, refused, figures.Use{})
		return c, 0, refused.After(heldRetry)
	}
	all := waiting.behind(c.Wait, s.Account, s.balances)
	if c.Input >= llm.NoBound {
		if c.Input = c.LeastInput; fitsIfShort(c, all) {
			return c, 0, ErrCountFirst
		}
	}
	ceiling, refused := fit(&c, all)
	switch {
	case c.CanCount && (refused != nil || ceiling < c.Ceiling) && fitsIfShort(c, all):
		return c, 0, ErrCountFirst
	case refused != nil:
		waiting.stay(c.Wait, s.Account, refused, c.worstCase(c.Input, ceiling))
		return c, 0, refused
	}
	waiting.leave(c.Wait)
	return c, ceiling, nil
}

// add counts a new hold, so that the batch's later admissions see it.
func (s *lockedPerson) add(h *Hold) {
	s.Questions++
	for _, b := range s.balances {
		b.held += b.of(h.reserved)
	}
}

func (s *lockedPerson) storedClaims() people.StoredClaims {
	return people.StoredClaims{Plans: s.ClaimedPlans, Groups: s.ClaimedGroups, IssuedAt: s.ClaimedAt, Expires: s.ClaimedUntil}
}
