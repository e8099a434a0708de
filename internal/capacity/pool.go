// Package capacity divides a replica among those who call it, so that no one
// can take what another needs: calls at once, calls a second, bytes in memory,
// bytes a second, and connections.
//
// Every call has a Share from its first byte until its reply is written. It is
// anonymous until its token is checked. A person past a limit is refused at once,
// with a wait. Anonymous calls are never refused for their number, or a flood
// could fail the health probes: the oldest is ended instead.
package capacity

import (
	"cmp"
	"container/list"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stipend/stipend/internal/pace"
	"github.com/stipend/stipend/internal/refusal"
)

// Limits are a replica's, and those of each person on it. Zero is the default.
type Limits struct {
	// Open bounds the questions, turns and watches, and apart from them all other calls.
	Open int64
	// Bytes bounds the requests, answers and replies in memory.
	Bytes int64
	// Anonymous bounds the calls without a token, and the connections that have carried no token.
	Anonymous   int64
	Connections int64

	// QuestionsEach is a person's questions in flight, from which their streams follow.
	QuestionsEach                            int64
	CallsEach, CallRate, BytesEach, ByteRate int64
}

// The defaults lie well above what an app does for one person.
const (
	defaultOpen        = 20_000
	defaultBytes       = 512 << 20
	defaultAnonymous   = 1024 // each has stacks, which every garbage collection scans while questions wait
	defaultConnections = 30_000
	defaultQuestions   = 4
	defaultCallsEach   = 64
	defaultCallRate    = 100
	defaultByteRate    = 8 << 20
	// bytesPerQuestion, times a person's questions in flight, is their default for bytes.
	bytesPerQuestion = 32 << 20
)

const (
	// spareStreams is how many more streams than questions a person may have open.
	spareStreams = 60
	// A person who has been quiet may use so many seconds' worth of a rate at once.
	callBurstSeconds, byteBurstSeconds = 10, 32
	// operatorFactor multiplies a person's limits for an operator's calls.
	operatorFactor = 10
	// retryAfter is the wait advised where it depends on other calls' end.
	retryAfter = time.Second
)

func (l Limits) withDefaults() Limits {
	questions := cmp.Or(l.QuestionsEach, defaultQuestions)
	return Limits{
		Open: cmp.Or(l.Open, defaultOpen), Bytes: cmp.Or(l.Bytes, defaultBytes),
		Anonymous: cmp.Or(l.Anonymous, defaultAnonymous), Connections: cmp.Or(l.Connections, defaultConnections),
		QuestionsEach: questions, CallsEach: cmp.Or(l.CallsEach, defaultCallsEach), CallRate: cmp.Or(l.CallRate, defaultCallRate),
		BytesEach: cmp.Or(l.BytesEach, questions*bytesPerQuestion), ByteRate: cmp.Or(l.ByteRate, defaultByteRate),
	}
}

// Owner is whose limits a call counts against. An operator's calls are apart from those they make as a person.
type Owner struct {
	Subject  string
	Operator bool
}

// Pool is one replica's capacity.
type Pool struct {
	limits                   Limits
	borrowed, borrowedLittle *semaphore.Weighted

	mu sync.Mutex
	// streams and calls count the shares that have an owner.
	streams, calls int64
	// bytes is the size of all shares. Of that, excess is past the limit, and one lone request's.
	bytes, excess int64
	// lent is what is borrowed. It has a bound of its own, and refuses no one.
	lent     int64
	accounts map[Owner]*account
	// heavyRate has the bytes that people move beyond what they are sure of, and burstRate those of their bursts.
	heavyRate, burstRate pace.Bucket
	// sweepAt is the number of accounts at which idle ones are dropped.
	sweepAt int
	// anonymous has the shares without an owner, oldest first, and nobody is their account.
	anonymous list.List
	nobody    account
	// connections has all, oldest first.
	connections list.List
	// closing is closed when no more streams are taken, and idle when none is open after that.
	closing, idle chan struct{}
}

// An account is what one owner has of the pool.
type account struct {
	owner  Owner
	factor int64
	// unread counts the calls that have ended, and whose replies their client has not taken.
	streams, calls, unread int64
	// bytes includes copies, which are held only while something is decoded.
	bytes, copies                int64
	callRate, byteRate, sureRate pace.Bucket
	connections                  list.List
}

// NewPool returns an empty pool.
func NewPool(limits Limits) *Pool {
	limits = limits.withDefaults()
	return &Pool{
		limits: limits, borrowed: semaphore.NewWeighted(limits.Bytes / 8), borrowedLittle: semaphore.NewWeighted(limits.Bytes / 32),
		accounts: map[Owner]*account{}, closing: make(chan struct{}), idle: make(chan struct{}),
	}
}

// accountOf returns an owner's account. One that holds nothing is kept for as
// long as its rates remember anything.
func (p *Pool) accountOf(owner Owner, now time.Time) *account {
	a := p.accounts[owner]
	if a != nil {
		return a
	}
	if len(p.accounts) >= p.sweepAt {
		maps.DeleteFunc(p.accounts, func(_ Owner, a *account) bool {
			return a.streams+a.calls+a.unread == 0 && a.connections.Len() == 0 && a.callRate.Full(now) && a.byteRate.Full(now) && a.sureRate.Full(now)
		})
		p.sweepAt = 2*len(p.accounts) + 1024
	}
	a = &account{owner: owner, factor: 1}
	if owner.Operator {
		a.factor = operatorFactor
	}
	p.accounts[owner] = a
	return a
}

// Streams returns the number of open questions, turns and watches.
func (p *Pool) Streams() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.streams
}

// Bytes returns the size of all shares, and of what is borrowed.
func (p *Pool) Bytes() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bytes + p.lent
}

// Close takes no more streams, and returns a channel that is closed once none is open.
func (p *Pool) Close() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.Closed() {
		close(p.closing)
		if p.streams == 0 {
			close(p.idle)
		}
	}
	return p.idle
}

// Closing is closed when Close is called.
func (p *Pool) Closing() <-chan struct{} { return p.closing }

// Closed reports whether Close was called.
func (p *Pool) Closed() bool {
	select {
	case <-p.closing:
		return true
	default:
		return false
	}
}

func busy() error {
	return refusal.New(refusal.ReplicaBusy, "This replica has all the questions that it can carry. Ask again shortly.").After(retryAfter)
}

// tooMany refuses a person who is past one of their own limits.
func tooMany(limit string, wait time.Duration, sentence string) error {
	return refusal.New(refusal.TooManyAtOnce, "%s", sentence).With("limit", limit).After(wait)
}

// MaxCalls returns the most calls of all kinds that can be open.
func (p *Pool) MaxCalls() int64 { return p.limits.Open + p.maxShortCalls() + p.limits.Anonymous }

// maxShortCalls bounds the calls that are no streams. A low limit on questions does not lower it.
func (p *Pool) maxShortCalls() int64 { return max(p.limits.Open, defaultOpen) }
