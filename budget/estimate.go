package budget

import (
	"sync"
	"time"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/stream"
)

// A runningEstimate is a hold's last progress, and when that came.
type runningEstimate struct {
	mu   sync.Mutex
	last stream.Event
	at   time.Time
}

// Estimate notes what to count if this replica dies now or later.
func (h *Hold) Estimate(input, output int64) {
	h.Follow(stream.Event{InputTokens: input, OutputTokens: output})
}

// Follow notes what to count if this replica dies now, and how that grows.
func (h *Hold) Follow(progress stream.Event) {
	e := &h.estimate
	e.mu.Lock()
	defer e.mu.Unlock()
	e.last, e.at = progress, time.Now()
}

// Estimated returns the running estimate.
func (h *Hold) Estimated() llm.Usage {
	u, _ := h.growingEstimate()
	return u
}

// growingEstimate also returns the tokens a second by which its output grows.
func (h *Hold) growingEstimate() (_ llm.Usage, speed float64) {
	e := &h.estimate
	e.mu.Lock()
	defer e.mu.Unlock()
	if h.ledger.config.CountWholeHolds && !h.ended.Load() {
		return h.whole(llm.Usage{}), 0
	}
	since, speed := time.Since(e.at), e.last.Speed
	if e.last.For > 0 && since > e.last.For {
		since, speed = e.last.For, 0
	}
	grown := min(e.last.OutputTokens+int64(since.Seconds()*e.last.Speed), h.Ceiling)
	return llm.Usage{Input: e.last.InputTokens, Output: max(grown, e.last.OutputTokens), Estimated: true}, speed
}

// whole raises a usage to the most that the hold allows for, all at the plain prices.
func (h *Hold) whole(u llm.Usage) llm.Usage {
	return llm.Usage{Input: max(u.Input, h.Input), Output: max(u.Output, h.Ceiling), Seconds: u.Seconds, BilledMicros: u.BilledMicros, Estimated: true}
}

// costOf returns what to count for a usage.
func (h *Hold) costOf(u llm.Usage, prices *Prices) int64 {
	cost := prices.Cost(h.withAudio(u))
	if u.Estimated && h.ledger.config.CountWholeHolds && u.Input >= h.Input && u.Output >= h.Ceiling {
		return max(cost, h.reserved.CostMicros)
	}
	return cost
}

// A storedEstimate is a hold's estimate as another replica would go on from it.
type storedEstimate struct {
	input, output, costMicros, room int64
	speed                           float64
}

func (h *Hold) storedEstimate() storedEstimate {
	u, speed := h.growingEstimate()
	return storedEstimate{u.Input, u.Output, h.costOf(u, h.prices), max(h.Ceiling-u.Output, 0), speed}
}
