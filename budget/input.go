package budget

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// A claim's input is corrected in two ways by what providers have counted, on any replica:
// down to the count of an earlier question that it continues, and up by its assistant's allowance.
const (
	// searchedQuestions is how many of a person's last questions a count is looked for in.
	searchedQuestions = 200
	// allowanceLasts is how long an allowance stays after its last rise.
	allowanceLasts = 30 * 24 * time.Hour
)

// Allowance is what an assistant's overruns have shown.
type Allowance struct {
	// Hidden is the tokens that its provider adds to every question, and WithTools to one with tools.
	Hidden, WithTools int64
	WritesCache       bool
}

// RaiseAllowance raises an assistant's allowance to at least this, for claims with the same SetUp.
func (l *Ledger) RaiseAllowance(assistant, setUp string, to Allowance) error {
	ctx, cancel := postgres.WithTimeout(l.open, awayWait)
	defer cancel()
	now := l.config.Now()
	return l.config.DB.WhileUp(ctx, func(ctx context.Context) error {
		return l.config.DB.RaiseAllowance(ctx, queries.RaiseAllowanceParams{
			Assistant: assistant, SetUp: setUp, HiddenTokens: to.Hidden, ToolTokens: to.WithTools, WritesCache: to.WritesCache,
			Now: now, Since: now.Add(-allowanceLasts),
		})
	})
}

// inputs are the counts and allowances that a batch has read for its admissions.
type inputs struct {
	counts     []queries.FindCountsRow
	allowances []queries.Allowance
}

func (in *inputs) read(ctx context.Context, q *queries.Queries, admissions []*entry, now time.Time) (err error) {
	find, assistants := queries.FindCountsParams{Most: searchedQuestions}, []string(nil)
	for place, e := range admissions {
		c := e.claim
		if c.SetUp != "" && !slices.Contains(assistants, c.Assistant) {
			assistants = append(assistants, c.Assistant)
		}
		if len(c.Prefixes.Turns) == 0 {
			continue
		}
		find.FirstKeys = append(find.FirstKeys, int32(len(find.Keys)+1))
		for _, prefix := range c.Prefixes.Turns {
			find.Keys = append(find.Keys, uuid.UUID(prefix.Key))
		}
		find.LastKeys, find.Openings = append(find.LastKeys, int32(len(find.Keys))), append(find.Openings, uuid.UUID(c.Prefixes.Opening.Key))
		find.Places, find.Subjects = append(find.Places, int32(place)), append(find.Subjects, e.subject)
	}
	if len(find.Places) > 0 {
		in.counts, err = q.FindCounts(ctx, find)
	}
	if err == nil && len(assistants) > 0 {
		in.allowances, err = q.ReadAllowances(ctx, assistants, now.Add(-allowanceLasts))
	}
	return err
}

// correct returns the claim of the admission at a place, with its input corrected.
func (in *inputs) correct(c Claim, place int) Claim {
	for _, a := range in.allowances {
		if a.Assistant == c.Assistant && a.SetUp == c.SetUp {
			if c.allowance = a.HiddenTokens; c.UsesTools {
				c.allowance = max(a.HiddenTokens, a.ToolTokens)
			}
			c.Input, c.LikelyInput, c.LeastInput = c.Input+c.allowance, c.LikelyInput+c.allowance, c.LeastInput+a.HiddenTokens
			c.NoCacheWrites = c.NoCacheWrites && !a.WritesCache
		}
	}
	for _, count := range in.counts {
		if int(count.Place) != place {
			continue
		}
		prefix, whole := c.Prefixes.Opening, false
		if i := slices.IndexFunc(c.Prefixes.Turns, func(p llm.Prefix) bool { return uuid.UUID(p.Key) == count.Key }); i >= 0 {
			prefix, whole = c.Prefixes.Turns[i], true
		}
		if bound := count.InputTokens + prefix.Rest; bound < c.Input {
			if c.Input = bound; whole {
				c.LikelyInput = count.InputTokens + prefix.Rest/4
			}
		}
	}
	return c
}
