package console

import (
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

// A count is a number of tokens. The script sums them by Key.
type count struct {
	Key, Label string
	N          int64
}

// Counts returns only the counts that the provider reported.
func (t *turn) Counts() (counts []count) {
	u := t.Result.GetUsage()
	if u == nil {
		return nil
	}
	if !u.GetEstimated() {
		counts = append(counts, count{"input", "Input", u.GetInputTokens()}, count{"output", "Output", u.GetOutputTokens()})
	}
	// Some servers send 0 whatever the model did.
	if u.ReasoningTokens != nil && (u.GetReasoningTokens() > 0 || !t.has("reasoning")) {
		counts = append(counts, count{"reasoning", "Reasoning", u.GetReasoningTokens()})
	}
	if u.CachedTokens != nil {
		counts = append(counts, count{"cached", "Cached", u.GetCachedTokens()})
	}
	if u.TotalTokens != nil {
		counts = append(counts, count{"total", "Total", u.GetTotalTokens()})
	} else if !u.GetEstimated() {
		counts = append(counts, count{"sum", "Input + output", t.Tokens()})
	}
	return counts
}

// Uncounted says that the turn was charged, or may have been, and has no counts to show for it.
func (t *turn) Uncounted() bool {
	return t.State == stopped || t.Lost || t.Repeated() || t.Result.GetUsage().GetEstimated()
}

// Tokens is what the turn took from the budget.
func (t *turn) Tokens() int64 {
	return t.Result.GetUsage().GetInputTokens() + t.Result.GetUsage().GetOutputTokens()
}

// Context is how full the model's window is, or nil where none is set.
func (t *turn) Context() *gauge {
	window := t.Result.GetEvidence().GetContextWindow()
	if window == 0 {
		return nil
	}
	g := newGauge("Context", t.Tokens(), window, amount.Count)
	if t.Result.GetUsage().GetEstimated() {
		g.Used = "about " + g.Used
	} else if t.has("tool") {
		g.Used = "at most " + g.Used // the usage is the sum of several model calls
	}
	return &g
}

// Cut says why a finished answer is not whole, or is empty.
func (t *turn) Cut() string {
	return map[pb.Stop]string{
		pb.Stop_STOP_MAX_TOKENS: "Cut short at the output ceiling.",
		pb.Stop_STOP_BUDGET:     "Cut short: your budget could pay for no more.",
		pb.Stop_STOP_REFUSAL:    "The model or its provider declined.",
	}[t.Result.GetStop()]
}
