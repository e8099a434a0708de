package capacity

import (
	"container/list"
	"time"

	"github.com/stipend/stipend/internal/pace"
	"github.com/stipend/stipend/internal/refusal"
)

// Client is the other end of a call.
type Client interface {
	// Abort ends the call without waiting for anything. It may be called after the call has ended.
	Abort()
}

// Share is one call's part of the replica. It is safe for concurrent use.
type Share struct {
	pool   *Pool
	client Client
	conn   *Conn

	// The pool's lock guards these.
	account *account
	// queued is the share's place among the anonymous ones, while it has one.
	queued *list.Element
	// stream says which of its owner's counts it is in.
	stream bool
	// keepers counts those who have yet to release it.
	keepers int
	// bytes includes copies, the answer and unsent replies; excess is its part of the pool's.
	bytes, copies, answer, unsent, excess int64
	// paced is its size when it last took a turn among the bursts.
	paced int64
}

// Open returns an anonymous share for a call that has just come, which must be
// released. Client and connection are nil for a call from within the process.
func (p *Pool) Open(client Client, conn *Conn) *Share {
	s := &Share{pool: p, client: client, conn: conn, account: &p.nobody, keepers: 1}
	if client == nil {
		return s
	}
	var oldest *Share
	p.mu.Lock()
	conn.calls++
	if s.queued = p.anonymous.PushBack(s); int64(p.anonymous.Len()) > p.limits.Anonymous {
		oldest = p.anonymous.Front().Value.(*Share)
		oldest.dequeue()
	}
	p.mu.Unlock()
	if oldest != nil {
		oldest.client.Abort()
	}
	return s
}

func (s *Share) dequeue() {
	if s.queued != nil {
		s.pool.anonymous.Remove(s.queued)
		s.queued = nil
	}
}

// Claim makes an anonymous share an owner's, or refuses. A stream is a question,
// a turn or a watch: it may last long, and a replica that stops waits for it.
func (s *Share) Claim(owner Owner, stream bool) error {
	p, now := s.pool, time.Now()
	var surplus *Conn
	p.mu.Lock()
	a := p.accountOf(owner, now)
	if s.conn != nil {
		surplus = s.conn.assign(a)
	}
	err := s.claim(a, stream, now)
	p.mu.Unlock()
	if surplus != nil {
		_ = surplus.Conn.Close()
	}
	return err
}

// Owner returns whose the share is. The subject is empty for an anonymous one.
func (s *Share) Owner() Owner {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.account.owner
}

func (s *Share) claim(a *account, stream bool, now time.Time) error {
	p := s.pool
	rate := pace.Rate{PerSecond: float64(a.factor * p.limits.CallRate), Burst: callBurstSeconds * time.Second}
	switch wait := a.callRate.Wait(rate, now); {
	case stream && p.Closed():
		return refusal.ShutDown()
	case stream && (p.streams >= p.limits.Open || p.bytes-p.excess >= p.limits.Bytes):
		return busy()
	case stream && a.streams+a.unread >= p.limits.QuestionsEach+spareStreams:
		return tooManyStreams("streams")
	case !stream && a.calls+a.unread >= a.factor*p.limits.CallsEach:
		return tooMany("calls_at_once", retryAfter, "You have too many calls open. Call again when one has ended.")
	case !stream && p.calls >= p.maxShortCalls():
		return busy()
	case wait > 0:
		return tooMany("calls_per_second", max(wait, retryAfter), "You are calling too often. Wait a moment.")
	}
	a.callRate.Take(rate, 1, now)
	s.dequeue()
	s.account.bytes, a.bytes = s.account.bytes-s.bytes, a.bytes+s.bytes
	s.account.copies, a.copies = s.account.copies-s.copies, a.copies+s.copies
	s.account, s.stream = a, stream
	s.count(1)
	return nil
}

func tooManyStreams(limit string) error {
	return tooMany(limit, retryAfter, "You have too many streams open. Ask again when one has ended.")
}

// count adds to the open calls of the share's kind.
func (s *Share) count(n int64) {
	p, a := s.pool, s.account
	if a == &p.nobody {
		return
	}
	if !s.stream {
		p.calls, a.calls = p.calls+n, a.calls+n
	} else if p.streams, a.streams = p.streams+n, a.streams+n; p.streams == 0 && p.Closed() {
		close(p.idle)
	}
}

// Keep keeps the share for work that outlives its call, until that releases it too.
func (s *Share) Keep() (release func()) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.keepers++
	return s.Release
}

// Release gives back all of the share but the replies that are not sent yet.
func (s *Share) Release() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.keepers--; s.keepers > 0 {
		return
	}
	if s.count(-1); s.conn != nil {
		s.conn.calls--
	}
	s.account.copies -= s.copies
	s.grow(s.unsent - s.bytes)
	if s.copies, s.answer = 0, 0; s.unsent > 0 {
		s.account.unread++
	} else {
		s.dequeue()
	}
}
