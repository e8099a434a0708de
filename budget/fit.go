package budget

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	// MinOutput is the smallest ceiling worth lowering a question to, unless it says otherwise.
	MinOutput = 256
	// heldRetry is the wait advised to someone whose other questions are in the way.
	heldRetry = 2 * time.Second
)

// worstCase returns the most that a question of that size can take of a budget.
func (c *Claim) worstCase(input, output int64) figures.Use {
	return figures.Use{CostMicros: c.Prices.maxCost(input, output, !c.NoCacheWrites) + c.Prices.maxAudioCost(c.audioWithin(input)), Tokens: input + output}
}

// Least returns what fit needs of a budget for the smallest question of this kind.
func (c *Claim) Least() figures.Use {
	if c.NotChat {
		return c.worstCase(c.LeastInput, c.LeastCeiling)
	}
	return c.worstCase(c.LeastInput, MinOutput)
}

// fit is the one rule of budgets. It returns the highest ceiling, up to the claim's own, that
// is within what every balance has left, or the refusal that says why there is none. Where
// holds are in the way of that ceiling, it returns both. Of several balances that refuse, it names the first.
func fit(c *Claim, all balances) (int64, *refusal.Error) {
	whole := c.worstCase(c.Input, c.Ceiling)
	if !slices.ContainsFunc(all, func(b *balance) bool { return !b.covers(whole) }) {
		return c.Ceiling, nil
	}
	// lacking returns the first balance that has too little left for a question of that size, whatever is held.
	lacking := func(input, output int64) *balance {
		needed := c.worstCase(input, output)
		if i := slices.IndexFunc(all, func(b *balance) bool { return b.of(needed) > b.left() }); i >= 0 {
			return all[i]
		}
		return nil
	}
	oneWord, least := min(c.LeastInput, c.Input), min(cmp.Or(c.MinOutput, MinOutput), c.Ceiling)
	shortest := min(least, MinOutput)
	smallest := fmt.Sprintf("a one-word question with an answer of up to %d output tokens", shortest)
	if c.NotChat {
		shortest, smallest = min(c.LeastCeiling, least), "the smallest request"
	}
	if b := lacking(oneWord, shortest); b != nil {
		return 0, b.usedUp(c.worstCase(oneWord, shortest), smallest)
	}
	if b := cmp.Or(lacking(oneWord, least), lacking(c.Input, least)); b != nil {
		needed := b.of(c.worstCase(c.Input, least))
		answer := fmt.Sprintf(" with an answer of %d tokens", least)
		if c.NotChat {
			answer = ""
		}
		refused := b.refuse(refusal.QuestionOverBudget, "This question needs up to %s%s, and the %s has %s left.",
			b.format(needed), answer, b, b.format(b.left())).With("needed", strconv.FormatInt(needed, 10)).With("left", strconv.FormatInt(b.left(), 10))
		room := int64(sort.Search(int(c.Input), func(input int) bool { return lacking(int64(input)+1, least) != nil }))
		if room < oneWord && !c.NotChat {
			return 0, refused.With("cause", "min_output_tokens")
		}
		return 0, refused.With("max_input_tokens", strconv.FormatInt(max(room-c.allowance, 0), 10))
	}
	ceiling := int64(sort.Search(int(c.Ceiling), func(output int) bool { return lacking(c.Input, int64(output)+1) != nil }))
	wanted := c.worstCase(c.Input, ceiling)
	for _, b := range all {
		if !b.covers(wanted) {
			return ceiling, b.blame(refusal.New(refusal.BudgetHeld,
				"Other questions have set aside too much of the %s. Ask again when they have ended.", b)).After(heldRetry)
		}
	}
	return ceiling, nil
}

// fitsIfShort reports whether the claim would be admitted with a one-word input.
func fitsIfShort(c Claim, all balances) bool {
	c.Input = min(c.Input, c.LeastInput)
	_, refused := fit(&c, all)
	return refused == nil
}

// usedUp refuses the smallest question, which has that name. It promises a reset only where that would help.
func (b *balance) usedUp(smallest figures.Use, name string) *refusal.Error {
	const tooLittle = "%s needs %s."
	needed, opens := b.format(b.of(smallest)), b.resets.Format(time.RFC3339)
	switch wouldFit := b.of(smallest) <= b.limit+b.credit; {
	case wouldFit && b.left() == 0:
		return b.refuse(refusal.LimitReached, "The %s is used up. It opens again at %s.", b, opens)
	case wouldFit:
		return b.refuse(refusal.LimitReached, "Too little is left of the %s: "+tooLittle+" It opens again at %s.", b, name, needed, opens)
	case b.scope == ownScope && b.unit == money:
		return b.refuse(refusal.LimitReached, "The %s is too low for a question, and there is not enough credit: "+tooLittle, b, name, needed)
	}
	return b.refuse(refusal.LimitReached, "The %s is too low for a question: "+tooLittle, b, name, needed)
}

func (b *balance) format(n int64) string {
	if b.unit == money {
		return amount.Money(n)
	}
	return amount.Count(n) + " tokens"
}

func (b *balance) refuse(reason refusal.Reason, format string, args ...any) *refusal.Error {
	return b.blame(refusal.New(reason, format, args...)).With("resets_at", b.resets.Format(time.RFC3339))
}
