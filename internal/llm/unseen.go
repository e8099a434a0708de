package llm

import (
	"math"
	"sync"
	"time"

	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/stream"
)

// A provider bills what its model produced, and a cut stream shows only a part of that.
// So the count of a cut answer adds the time in which the model may have worked unseen.
const (
	// defaultSpeed is in tokens a second.
	defaultSpeed = 100
	// Once text has come, a model seldom falls silent to think. A longer silence than maxPause is a stall.
	maxPause = 10 * time.Second
	// Of the time before the first text, so much at most went into that text.
	maxFirstPiece = 200 * time.Millisecond
	// An error that ends a stream after less than minWork came before any work.
	minWork = time.Second
	// Estimates of text run low about as often as high, so these parts of them are added.
	inputMargin, outputMargin = 5, 8

	// Shorter answers than these say little of a model's speed.
	minTimed, minTimedTokens = 200 * time.Millisecond, 16
	// speedMemory is the output tokens after which older answers have a third of their say.
	speedMemory = 20_000
)

// speedometer has a model's mean speed over whole answers, each weighed by its tokens.
type speedometer struct {
	mu          sync.Mutex
	sum, weight float64
}

func (s *speedometer) note(tokens int64, took time.Duration) {
	if tokens < minTimedTokens || took < minTimed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n := float64(tokens)
	kept := math.Exp(-n / speedMemory)
	s.sum, s.weight = s.sum*kept+n*n/took.Seconds(), s.weight*kept+n
}

// Speed returns the output tokens a second that this replica has seen of the model, or a default.
func (c *Client) Speed() float64 {
	s := &c.speed
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.weight == 0 {
		return defaultSpeed
	}
	return s.sum / s.weight
}

// CutInput returns the input to count for a question that is cut before its provider has told.
func CutInput(likely, held int64) int64 { return min(likely+likely/inputMargin, held) }

// A stopwatch follows one attempt's silences.
type stopwatch struct {
	speed float64
	// mostInput is the most that an estimate of the input may be.
	mostInput int64
	// began is when the request went out, and advanced when the answer last grew.
	began, advanced time.Time
	// answering says that text has come. Of the thinking before it, thought tokens were not seen, and shown ones were.
	answering      bool
	thought, shown int64
}

func (w *stopwatch) tokensIn(d time.Duration) int64 { return int64(d.Seconds() * w.speed) }

// advance notes that the answer grew.
func (a *attempt) advance(now time.Time) {
	w := &a.watch
	switch w.advanced = now; {
	case w.answering:
	case a.acc.text != nil && a.acc.text.Len() > 0:
		_, seen, _ := a.acc.count(cutOff)
		w.answering, w.thought = true, max(w.tokensIn(now.Sub(w.began))-min(seen, w.shown+w.tokensIn(maxFirstPiece)), 0)
	default:
		_, w.shown, _ = a.acc.count(cutOff)
	}
}

func (a *attempt) reportProgress(sink stream.Sink) {
	now := time.Now()
	a.advance(now)
	sink.Put(a.progress(now))
}

// progress returns what to count if the answer were cut now, and how that grows.
func (a *attempt) progress(now time.Time) stream.Event {
	m, w := &a.acc.meter, &a.watch
	e := stream.Event{Kind: stream.Progress, Bytes: a.acc.retained}
	if e.InputTokens, e.OutputTokens, _ = a.acc.count(cutOff); m.Input.N == 0 {
		e.InputTokens = CutInput(e.InputTokens, w.mostInput)
	}
	if e.OutputTokens >= m.ceiling || m.afterStop && m.Output.N > 0 && m.covered == m.written {
		return e
	}
	output := e.OutputTokens + (m.written-m.covered).tokens()/outputMargin + w.thought
	switch {
	case !w.answering:
		output, e.Speed = max(output, w.tokensIn(now.Sub(w.began))), w.speed
	case !a.acc.mayEnd:
		output, e.Speed = output+w.tokensIn(min(now.Sub(w.advanced), maxPause)), w.speed
		e.For = max(maxPause-now.Sub(w.advanced), 1)
	}
	e.OutputTokens = min(output, m.ceiling)
	return e
}

// charge returns what to count for an attempt that ended so, with the usage that was seen.
func (a *attempt) charge(seen Usage, end ending) Usage {
	acc, now := &a.acc, time.Now()
	took := now.Sub(a.watch.began)
	switch {
	case end == answered && !seen.Estimated:
		a.client.speed.note(seen.Output, took)
		return seen
	case end == answered:
		if a.thinks && acc.meter.Output.N+acc.meter.Total.N == 0 {
			seen.Output = min(seen.Output+a.watch.thought, acc.meter.ceiling)
		}
		return seen
	case end == declined && !acc.Began() && !a.failedAtWork(took):
		return seen
	}
	cut := a.progress(now)
	seen.Estimated = seen.Estimated || acc.meter.Input.N == 0 || cut.Speed > 0 || cut.OutputTokens != seen.Output
	seen.Input, seen.Output = cut.InputTokens, cut.OutputTokens
	return seen
}

// failedAtWork reports whether the provider's error ended a stream that it had begun some time before.
func (a *attempt) failedAtWork(took time.Duration) bool {
	acc := &a.acc
	return acc.fault.reason == refusal.ProviderFailed && took >= minWork && (acc.meter.Report != Report{} || acc.evidence.Model != "")
}
