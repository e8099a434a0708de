// Package capacity divides a replica among its calls.
package capacity

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/stipend/stipend/internal/refusal"
)

// Pool is what a replica carries: its open questions and their bytes. Past
// either cap it refuses new questions; those that it has taken always go on.
type Pool struct {
	maxOpen, maxBytes int64
	// maxEach and maxEachBytes keep one person from taking the replica with streams
	// that never ask anything, or whose answers they never read.
	maxEach      int
	maxEachBytes int64
	bytes        atomic.Int64

	mu   sync.Mutex
	open int64
	each map[string]*portion
	// closing is closed when no more is taken, and idle when none is open after that.
	closing, idle chan struct{}
}

// A portion is one person's open streams, and the bytes of their requests.
type portion struct {
	open  int
	bytes atomic.Int64
}

// spareStreams is how many more streams than questions a person may have open.
const spareStreams = 60

// NewPool returns an empty pool.
func NewPool(maxOpen, maxBytes int64, maxAtOnce int) *Pool {
	return &Pool{
		maxOpen: maxOpen, maxBytes: maxBytes, maxEach: maxAtOnce + spareStreams, maxEachBytes: int64(maxAtOnce) * 32 << 20,
		each: map[string]*portion{}, closing: make(chan struct{}), idle: make(chan struct{}),
	}
}

// Share is one stream's or turn's part of the load. One goroutine at a time sizes it.
type Share struct {
	load            *Pool
	subject         string
	portion         *portion
	request, answer int64
	// keepers counts those who must release it beside its handler.
	keepers atomic.Int32
}

// Take opens a share for a person.
func (l *Pool) Take(subject string) (*Share, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Closed() {
		return nil, refusal.ShutDown()
	}
	if l.open >= l.maxOpen || l.bytes.Load() >= l.maxBytes {
		return nil, busy()
	}
	own := l.each[subject]
	if own == nil {
		own = &portion{}
		l.each[subject] = own
	}
	if own.open >= l.maxEach {
		return nil, tooManyStreams()
	}
	l.open++
	own.open++
	return &Share{load: l, subject: subject, portion: own}, nil
}

func tooManyStreams() error {
	return refusal.New(refusal.TooManyAtOnce, "You have too many streams open. Ask again when one has ended.").After(time.Second)
}

// Bytes returns the size of all shares.
func (l *Pool) Bytes() int64 { return l.bytes.Load() }

// Closing is closed when the pool takes no more.
func (l *Pool) Closing() <-chan struct{} { return l.closing }

// Open returns the number of shares.
func (l *Pool) Open() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open
}

func busy() error {
	return refusal.New(refusal.ReplicaBusy, "This replica has all the questions that it can carry. Ask again shortly.").After(time.Second)
}

// Reserve counts a request's bytes, or refuses them.
func (s *Share) Reserve(size int) error {
	s.request += int64(size)
	total, own := s.load.bytes.Add(int64(size)), s.portion.bytes.Add(int64(size))
	// A lone request may pass a cap, or it could never be served.
	switch {
	case own > s.load.maxEachBytes && own > s.request:
		return tooManyStreams()
	case total > s.load.maxBytes && total > s.request:
		return busy()
	}
	return nil
}

// SetAnswer sets the size of the answer.
func (s *Share) SetAnswer(size int) {
	s.load.bytes.Add(int64(size) - s.answer)
	s.answer = int64(size)
}

// Keep keeps the share for a turn that outlives its call.
func (s *Share) Keep() (release func()) {
	s.keepers.Add(1)
	return s.Release
}

// Release ends the share, unless it is kept.
func (s *Share) Release() {
	if s.keepers.Add(-1) >= 0 {
		return
	}
	l := s.load
	l.bytes.Add(-s.request - s.answer)
	s.portion.bytes.Add(-s.request)
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.portion.open--; s.portion.open == 0 {
		delete(l.each, s.subject)
	}
	if l.open--; l.open == 0 && l.Closed() {
		close(l.idle)
	}
}

// Close takes no more, and returns a channel that is closed once none is open.
func (l *Pool) Close() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.Closed() {
		close(l.closing)
		if l.open == 0 {
			close(l.idle)
		}
	}
	return l.idle
}

// Closed reports whether the pool takes no more.
func (l *Pool) Closed() bool {
	select {
	case <-l.closing:
		return true
	default:
		return false
	}
}
