package route

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/stream"
)

// maxKeysTried bounds what one question can send.
const maxKeysTried = 4

// Keys gives out an assistant's keys in turn, and leaves alone those that fail. It is safe for concurrent use.
type Keys struct {
	now func() time.Time
	// mu is shared with the Keys that these were carried over from.
	mu   *sync.Mutex
	keys []*key
	next int
}

// NewKeys returns so many keys, none of which has failed.
func NewKeys(n int, now func() time.Time) *Keys {
	return (&Keys{now: now, mu: new(sync.Mutex)}).Carry(slices.Repeat([]int{-1}, n))
}

// Carry returns new Keys. Each goes on as the one at that place of these, or starts afresh for -1.
func (k *Keys) Carry(places []int) *Keys {
	carried := &Keys{now: k.now, mu: k.mu}
	for _, i := range places {
		if i < 0 {
			carried.keys = append(carried.keys, &key{})
		} else {
			carried.keys = append(carried.keys, k.keys[i])
		}
	}
	return carried
}

// Cooling says that all keys are left alone, for Wait more, after Failure.
type Cooling struct {
	Wait    time.Duration
	Failure *llm.Failure
}

// find returns the next key that a person may use, other than those tried. It needs the lock.
func (k *Keys) find(person string, tried []int) (int, *Cooling) {
	var soonest Cooling
	for n := range k.keys {
		i := (k.next + n) % len(k.keys)
		if slices.Contains(tried, i) {
			continue
		}
		wait := k.keys[i].wait(person, k.now)
		if wait == 0 {
			return i, nil
		}
		if soonest.Failure == nil || wait < soonest.Wait {
			soonest = Cooling{wait, k.keys[i].last}
		}
	}
	return 0, new(soonest)
}

// Peek returns the key that Take would, and takes nothing.
func (k *Keys) Peek(person string) (int, *Cooling) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.find(person, nil)
}

// Take returns a question's turn at the next key. The question must Ask or Return it.
func (k *Keys) Take(person string) (*Turn, *Cooling) {
	t := &Turn{keys: k, person: person}
	if cooling := t.take(); cooling != nil {
		return nil, cooling
	}
	return t, nil
}

// Health is how an assistant's keys stand for everyone.
type Health struct {
	// FailingKeys are in a cool-down, or have had no answer since one.
	Keys, FailingKeys int
	// Place counts from 1. It and the rest are of the key that is tried again first, and are set if any is failing.
	Place          int
	Failure        *llm.Failure
	Since, RetryAt time.Time
}

// Failing reports whether all keys are.
func (h Health) Failing() bool { return h.FailingKeys == h.Keys }

// Health returns how the keys stand.
func (k *Keys) Health() Health {
	k.mu.Lock()
	defer k.mu.Unlock()
	h := Health{Keys: len(k.keys)}
	for i, key := range k.keys {
		if !key.failing() {
			continue
		}
		if h.FailingKeys++; h.Failure == nil || key.all.until.Before(h.RetryAt) {
			h.Place, h.Failure, h.Since, h.RetryAt = i+1, key.last, key.since, key.all.until
		}
	}
	return h
}

// Turn is one question's use of the keys.
type Turn struct {
	keys   *Keys
	person string
	// tried ends with the key in use.
	tried []int
	round int
	// probe is the key's probing, if this question is that probe.
	probe time.Time
	// answered says that output has come.
	answered bool
}

func (t *Turn) key() *key { return t.keys.keys[t.tried[len(t.tried)-1]] }

func (t *Turn) take() *Cooling {
	k := t.keys
	k.mu.Lock()
	defer k.mu.Unlock()
	i, cooling := k.find(t.person, t.tried)
	if cooling != nil {
		return cooling
	}
	t.tried, k.next, t.round = append(t.tried, i), i+1, k.keys[i].round
	if k.keys[i].failing() {
		t.probe = k.now().Add(probeTime)
		k.keys[i].probing = t.probe
	}
	return nil
}

// Return ends a turn that has shown nothing, so that the next question can probe.
func (t *Turn) Return() {
	if t.probe.IsZero() {
		return
	}
	t.keys.mu.Lock()
	defer t.keys.mu.Unlock()
	if key := t.key(); key.probing.Equal(t.probe) {
		key.probing = time.Time{}
	}
	t.probe = time.Time{}
}

// Answered notes that output has come, which ends a cool-down without waiting for the rest.
func (t *Turn) Answered() {
	if t.answered {
		return
	}
	t.keys.mu.Lock()
	defer t.keys.mu.Unlock()
	t.answered = true
	t.key().succeeded(t.round)
}

// Ask is the package's Ask, with the next key after an outage that cost nothing. The sink must call Answered at each delta.
func (t *Turn) Ask(ctx context.Context, client *llm.Client, q *llm.Question, sink stream.Sink) (*llm.Answer, error) {
	for {
		q.Key = t.tried[len(t.tried)-1]
		answer, err := ask(ctx, client, q, sink, t.retries())
		if t.note(ctx, q, err); !t.MayGoOn(answer, err) || len(t.tried) == maxKeysTried || ctx.Err() != nil || t.take() != nil {
			return answer, err
		}
	}
}

// retries returns none for a probe, and none where another key can be tried at once.
func (t *Turn) retries() int {
	if !t.probe.IsZero() {
		return 0
	}
	if k := t.keys; len(k.keys) > len(t.tried) && len(t.tried) < maxKeysTried {
		k.mu.Lock()
		defer k.mu.Unlock()
		if _, cooling := k.find(t.person, t.tried); cooling == nil {
			return 0
		}
	}
	return maxRetries
}

// note tells the key how its question ended.
func (t *Turn) note(ctx context.Context, q *llm.Question, err error) {
	defer t.Return()
	f, failed := err.(*llm.Failure) //nolint:errorlint // ask wraps none
	if !failed {
		t.Answered()
	} else if !t.answered && Outage(f.Reason) && ctx.Err() == nil {
		t.keys.mu.Lock()
		defer t.keys.mu.Unlock()
		t.key().failed(t.person, t.round, f, isCertain(f, q), t.keys.now())
	}
}

// MayGoOn reports whether a question may be sent elsewhere: it met an outage before any output, and nothing was billed.
func (t *Turn) MayGoOn(answer *llm.Answer, err error) bool {
	f, failed := err.(*llm.Failure) //nolint:errorlint // ask wraps none
	return failed && Outage(f.Reason) && !t.answered && answer.Charge.Input+answer.Charge.Output+answer.Charge.BilledMicros == 0
}
