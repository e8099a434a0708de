package route

import (
	"cmp"
	"net/http"
	"time"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	// Without a wait that is named, a cool-down starts after failuresInARow, and doubles from firstRest to longestRest.
	failuresInARow         = 3
	firstRest, longestRest = 2 * time.Second, 30 * time.Second
	// longestNamed keeps one odd header from taking a provider out for a day.
	longestNamed = 15 * time.Minute
	// probeTime is how long a probe that shows nothing keeps the next one back.
	probeTime = 10 * time.Second
	// probeWait is the wait advised meanwhile.
	probeWait = time.Second
	// A question that holds more than largeInput tokens can pass a rate limit, or the credit, by itself.
	largeInput = 32_000

	statusOverloaded = 529
)

// Outage reports whether a failure may be the provider's or the account's, so that another could answer.
func Outage(reason refusal.Reason) bool {
	return reason == refusal.ProviderBusy || reason == refusal.ProviderFailed || reason == refusal.ProviderKey
}

// isCertain reports whether no question can have caused an outage. Only the status counts, since an error's words can echo the question.
func isCertain(f *llm.Failure, q *llm.Question) bool {
	switch f.Status {
	case http.StatusUnauthorized:
		return true
	case http.StatusPaymentRequired, http.StatusTooManyRequests, http.StatusServiceUnavailable, statusOverloaded:
		return q.HeldInput <= largeInput && !f.BySize
	}
	return f.Unreached
}

// A rest is a cool-down, and the time after it until a probe succeeds. The zero value is none.
type rest struct {
	count int
	until time.Time
}

func (r *rest) extend(now time.Time, named time.Duration) {
	r.until = now.Add(cmp.Or(min(named, longestNamed), min(firstRest<<min(r.count, 8), longestRest)))
	r.count++
}

// A key is how one credential has fared lately.
//
// A failure that a question may have caused starts or extends a cool-down only if
// the failure before it was someone else's.
type key struct {
	// failures are those since the last success. Last is the latest, and person whose it was.
	failures int
	last     *llm.Failure
	person   string
	// all is everyone's rest, which began at since, and own keeps that person from taking every probe.
	all, own rest
	since    time.Time
	// probing is when the probe in flight stops keeping others back.
	probing time.Time
	// round changes with each rest, so that questions that left before it say nothing of the time after.
	round int
}

// failing reports whether the key is resting, or waits for a probe.
func (k *key) failing() bool { return k.all.count > 0 }

// wait returns how long a person must leave the key alone, or 0.
func (k *key) wait(person string, clock func() time.Time) time.Duration {
	if !k.failing() {
		return 0
	}
	now := clock()
	wait := max(k.all.until.Sub(now), 0)
	if person == k.person {
		wait = max(wait, k.own.until.Sub(now))
	}
	if wait == 0 && k.probing.After(now) {
		return probeWait
	}
	return wait
}

func (k *key) succeeded(round int) {
	if round == k.round && k.failures > 0 {
		*k = key{round: k.round}
	}
}

func (k *key) failed(person string, round int, f *llm.Failure, certain bool, now time.Time) {
	if round != k.round {
		if until := now.Add(min(f.RetryAfter, longestNamed)); certain && k.failing() && until.After(k.all.until) {
			k.all.until = until
		}
		return
	}
	another := k.failures > 0 && person != k.person
	if another {
		k.own = rest{}
	}
	k.failures, k.last, k.person = k.failures+1, f, person
	switch {
	case f.RetryAfter == 0 && k.failures < failuresInARow && !k.failing():
	case certain || another:
		if !k.failing() {
			k.since = now
		}
		k.all.extend(now, f.RetryAfter)
		k.round++
	case k.failing():
		k.own.extend(now, 0)
	}
}
