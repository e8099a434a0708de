package assistants

import (
	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
)

const (
	// maxLearned bounds an allowance that rises by itself. More is rather a search's results than a
	// prompt, and one person's question must not keep everyone's small budgets from being used.
	maxLearned = 4096
	// A bound hides some of a prompt, so an allowance goes by the estimate, up to maxGuessed above what is certain.
	maxGuessed, allowanceMargin = 2048, 32
)

// learn raises the assistant's allowance, where a question's reported usage shows that its hold lacked something.
func (q *Question) learn(hold *budget.Hold, u llm.Usage) {
	a, log := q.Assistant, q.admitter.log
	var to budget.Allowance
	if u.Estimated {
		return
	}
	to.WritesCache = hold.NoCacheWrites && u.CacheWrite != nil && *u.CacheWrite > 0 && a.Prices != nil
	if u.Input > hold.Input {
		excess := a.client.Unexplained(q.prepared, hold.Input, u.Input)
		certain := hold.Allowance + excess
		tokens := min(max(u.Input-a.client.Estimate(q.prepared), certain), certain+maxGuessed, maxLearned) + allowanceMargin
		switch {
		case excess == 0:
		case certain > maxLearned:
			log.Warn("a provider counted far more input than was held; if it always does, raise the setting",
				"assistant", a.ID, "setting", a.Setting("HIDDEN_TOKENS"), "excess", excess, "question", q.ID)
		case llm.UsesTools(q.prepared):
			to.WithTools = tokens
		default:
			to.Hidden = tokens
		}
	}
	if to == (budget.Allowance{}) {
		return
	}
	if err := q.admitter.ledger.RaiseAllowance(a.ID, a.setUp, to); err != nil {
		return // the next overrun tries again
	}
	log.Warn("raised an assistant's holds after an overrun; a change of the setting undoes that", "assistant", a.ID, "setting", a.Setting("HIDDEN_TOKENS"),
		"hidden_tokens", to.Hidden, "with_tools", to.WithTools, "cache_writes", to.WritesCache, "question", q.ID)
}
