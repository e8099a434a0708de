package budget

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/stream"
	"github.com/stipend/stipend/internal/wait"
)

const (
	// awayWait is how long an answer waits to be counted while the database is away.
	awayWait = 3 * time.Second
	// settleRetry is the pause between tries to settle.
	settleRetry = 100 * time.Millisecond
)

// Hold reserves the most that an admitted question can take of its person's budget.
type Hold struct {
	// ID is also the question's.
	ID      uuid.UUID
	Account uuid.UUID
	// Ceiling is the output ceiling in force. Lowered says that the budget set it.
	Ceiling int64
	Lowered bool
	// Input is the input tokens that it holds, with the Allowance that overruns added, and LikelyInput a realistic guess.
	Input, Allowance, LikelyInput int64
	// NoCacheWrites says that it holds nothing for those.
	NoCacheWrites bool

	ledger             *Ledger
	subject, assistant string
	prices             *Prices
	reserved           figures.Use
	audio              llm.Audio
	day                time.Time
	// blocked says that its settlement has met a lock from outside, and stays out of the batches.
	blocked atomic.Bool
	// ended says that its usage is known, and is what estimate has.
	ended    atomic.Bool
	estimate runningEstimate
}

func (l *Ledger) newHold(c *Claim, ceiling int64, account uuid.UUID, day time.Time) *Hold {
	h := &Hold{
		// Ids that rise keep the index's busy part small.
		ID: uuid.Must(uuid.NewV7()), Account: account, Ceiling: ceiling, Lowered: ceiling < c.Ceiling,
		Input: c.Input, Allowance: c.allowance, LikelyInput: min(c.LikelyInput, c.Input), NoCacheWrites: c.NoCacheWrites,
		ledger: l, subject: c.Subject, assistant: c.Assistant, prices: c.Prices, reserved: c.worstCase(c.Input, ceiling), day: day, audio: c.Audio,
	}
	if c.Handover != nil && c.Handover.id != uuid.Nil {
		h.ID = c.Handover.id
	}
	h.Follow(stream.Event{InputTokens: llm.CutInput(h.LikelyInput, h.Input), Speed: c.Speed})
	return h
}

// Receipt is what was counted for a question.
type Receipt struct {
	CostMicros int64
	// Counted is the usage that it was counted at.
	Counted llm.Usage
	// Overrun says that the question took more than was held for it.
	Overrun bool
	// Used is the person's use with this question, or nil if it is not counted yet.
	Used *figures.Used
}

// Settle is SettleAs for a whole answer.
func (h *Hold) Settle(u llm.Usage) Receipt { return h.SettleAs(u, Ending{}) }

// SettleAs turns the hold into figures and a row of the log. It returns when they are
// committed, or after a short wait if the database is away; it then keeps trying by itself.
func (h *Hold) SettleAs(u llm.Usage, end Ending) Receipt {
	if u.Estimated && h.ledger.config.CountWholeHolds {
		u = h.whole(u)
	}
	prices, heard := h.prices, h.withAudio(u)
	if len(end.Prices) > 0 {
		prices = slices.MaxFunc(end.Prices, func(a, b *Prices) int { return cmp.Compare(a.Cost(heard), b.Cost(heard)) })
	}
	counts := settlement{
		outcome: cmp.Or(string(end.Failure), answered), providerRequestID: end.ProviderRequestID, prices: prices.logged(u.Input),
		prefix: end.Prefix, opening: end.Opening,
	}
	counts.Counts = figures.Counts{
		Requests: 1, InputTokens: u.Input, OutputTokens: u.Output, CostMicros: h.costOf(u, prices),
		CachedTokens: orZero(u.Cached), CacheWriteTokens: orZero(u.CacheWrite), ReasoningTokens: orZero(u.Reasoning),
	}
	counts.audio = llm.Audio{Tokens: orZero(heard.Audio), Seconds: orZero(heard.Seconds)}
	counts.rejected = end.Failure != "" && u.Input+u.Output+counts.CostMicros == 0
	if u.Estimated {
		counts.EstimatedRequests = 1
	}
	h.Estimate(u.Input, u.Output)
	h.ended.Store(true)
	return Receipt{
		CostMicros: counts.CostMicros,
		Counted:    u,
		Overrun:    counts.CostMicros > h.reserved.CostMicros || u.Input+u.Output > h.reserved.Tokens,
		Used:       h.settle(counts),
	}
}

// Release gives back the hold of a question that never went out.
func (h *Hold) Release() { h.settle(release) }

// Handover is the id of a hold that was released, for one further hold of the same question.
type Handover struct{ id uuid.UUID }

// HandOver is Release for a question that is to be admitted again. It returns nil unless
// the release is known to be committed: a late one would take the next hold with it.
func (h *Hold) HandOver() *Handover {
	if h.settle(release) == nil {
		return nil
	}
	return &Handover{h.ID}
}

func (h *Hold) settle(counts settlement) *figures.Used {
	l := h.ledger
	if used, _ := h.settleOnce(counts); used != nil {
		l.untrack(h)
		return used
	}
	stored := make(chan *figures.Used, 1)
	l.pending.Go(func() {
		used := h.settleLate(counts)
		l.untrack(h)
		stored <- used
	})
	select {
	case used := <-stored:
		return used
	case <-time.After(awayWait):
		return nil
	}
}

// settleOnce returns the person's use after the settlement, or nil if it failed or the hold was gone.
func (h *Hold) settleOnce(counts settlement) (*figures.Used, error) {
	e := &entry{subject: h.subject, hold: h, settlement: &counts}
	if h.blocked.Load() {
		h.ledger.runApart(e)
	} else {
		h.blocked.Store(postgres.Locked(h.ledger.batcher.do(e)))
	}
	return e.used, e.err
}

// settleLate settles a hold that may have lapsed, or be settled already by a
// try whose acknowledgement was lost. It retries through any outage.
func (h *Hold) settleLate(counts settlement) *figures.Used {
	l := h.ledger
	for {
		used, err := h.settleOnce(counts)
		if err == nil && used == nil {
			err = l.replaceEstimate(h, counts)
		}
		if err == nil {
			return used
		}
		if !postgres.Unavailable(err) || !wait.For(l.open, settleRetry) {
			l.config.Log.Error("could not settle a question; its hold will lapse and count by estimate",
				"question", h.ID, "account", h.Account, "assistant", h.assistant, "day", h.day.Format(time.DateOnly),
				"input_tokens", counts.InputTokens, "output_tokens", counts.OutputTokens, "error", err)
			return nil
		}
	}
}

// abandon releases, in the background, a hold that may or may not be stored.
func (h *Hold) abandon() {
	l := h.ledger
	// The first release comes before the caller's next try, so that the hold does not block that.
	if used, _ := h.settleOnce(release); used != nil {
		return
	}
	l.pending.Go(func() {
		if h.settleLate(release) != nil {
			return
		}
		// An admission stuck in the network could still commit: look again after the
		// time in which it would have lapsed.
		l.workers.Go(func() {
			if wait.For(l.open, l.config.Lease) {
				h.settleLate(release)
			}
		})
	})
}
