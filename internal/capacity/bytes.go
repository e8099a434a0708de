package capacity

import (
	"context"
	"time"

	"github.com/stipend/stipend/internal/pace"
)

const (
	// A call of up to smallCall bytes, and a person with up to smallAccount in all,
	// needs only to fit the replica. The last eighth of it is kept for them.
	smallCall    = 4 << 10
	smallAccount = 256 << 10
	// Less than unmetered passes also when the owner's bytes a second are used up.
	unmetered = 64 << 10
	// A person is sure of one part in sureBytes of their bytes a second, and of a quarter of their burst.
	// Past that they are a heavy sender, and all of those together get one person's rate.
	sureBytes = 8
	// All bursts together are read at burstSpeed times one person's rate.
	burstSpeed = 4
	// workRate is how many bytes a second of work counts as: about what ordinary gzip unpacks in that time.
	workRate = 100 << 20
)

// Reserve counts bytes that are about to be read into memory, from a client, the
// database or a tool server, or refuses them. They count until Free or Release.
// In a burst it first waits its turn.
func (s *Share) Reserve(n int) error {
	turn, err := s.reserve(int64(n))
	if turn > 0 {
		select {
		case <-time.After(turn):
		case <-s.pool.closing:
		}
	}
	return err
}

func (s *Share) reserve(size int64) (turn time.Duration, err error) {
	p, now := s.pool, time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	a := s.account
	if a != &p.nobody {
		if wait := s.byteWait(now); wait > 0 && s.bytes+size >= unmetered {
			return 0, tooFast(wait)
		}
		// A person's only request may pass their limit, or it could never be served.
		if others := a.bytes - a.copies - (s.bytes - s.copies); others > smallAccount && s.bytes+size > smallCall &&
			a.bytes-a.copies+size > a.factor*p.limits.BytesEach {
			return 0, tooManyStreams("buffered_bytes")
		}
	}
	if err := s.take(size); err != nil {
		return 0, err
	}
	turn = s.joinBursts(size, now)
	s.meter(size, now)
	return turn, nil
}

// joinBursts returns how long a large call waits whose owner is more than a second ahead of their rate.
// At full speed a few bursts would take every core, and everyone's questions would queue behind them.
func (s *Share) joinBursts(size int64, now time.Time) (turn time.Duration) {
	p, a := s.pool, s.account
	if s.bytes < unmetered || a.owner.Operator || a.byteRate.Wait(pace.Rate{Burst: time.Second}, now) == 0 {
		return 0
	}
	all := pace.Rate{PerSecond: float64(burstSpeed * p.limits.ByteRate), Burst: 10 * time.Millisecond}
	if s.bytes >= 2*s.paced { // so what comes in small pieces does not queue for each
		turn, s.paced = p.burstRate.Wait(all, now), s.bytes
	}
	p.burstRate.Take(all, size, now)
	return turn
}

// Spend counts time on the CPU against the owner's bytes a second, for work whose cost
// its size does not tell. It refuses once those are used up, and the work must then stop.
func (s *Share) Spend(work time.Duration) error {
	now := time.Now()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.meter(int64(work.Seconds()*workRate), now)
	if wait := s.byteWait(now); wait > 0 {
		return tooFast(wait)
	}
	return nil
}

func tooFast(wait time.Duration) error {
	return tooMany("bytes_per_second", max(wait, retryAfter), "You are sending or reading too much. Wait a moment.")
}

// Free gives back reserved bytes before the call ends.
func (s *Share) Free(n int) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.keepers > 0 {
		s.grow(-int64(n))
	}
}

// ReserveCopy counts memory that decoding takes for a moment, until FreeCopies or
// Release. It must fit the replica, and is within no limit of the owner's.
func (s *Share) ReserveCopy(n int) error {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	err := s.take(int64(n))
	if err == nil {
		s.copies, s.account.copies = s.copies+int64(n), s.account.copies+int64(n)
	}
	return err
}

// FreeCopies gives back all copies.
func (s *Share) FreeCopies() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.grow(-s.copies)
	s.copies, s.account.copies = 0, s.account.copies-s.copies
}

// Borrow counts memory that work on the CPU alone takes for a moment, until it calls
// done. It is never refused: large ones wait their turn for an eighth of the replica,
// which also keeps them from taking all its cores. Those of a photo's size have a line of their own.
func (s *Share) Borrow(n int) (done func()) {
	if n <= smallAccount {
		return func() {}
	}
	p, size := s.pool, int64(n)
	weight, line := min(size, p.limits.Bytes/8), p.borrowed
	if size <= p.limits.Bytes/64 {
		line = p.borrowedLittle
	}
	_ = line.Acquire(context.Background(), weight) // only a context can fail it
	count := func(n int64) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.lent += n
	}
	count(size)
	return func() {
		count(-size)
		line.Release(weight)
	}
}

// SetAnswer sets the size of what a question has gathered. That is paid for, and never refused.
func (s *Share) SetAnswer(n int) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.keepers > 0 {
		s.grow(int64(n) - s.answer)
		s.answer = int64(n)
	}
}

// Queue counts a reply until Sent, also past Release.
func (s *Share) Queue(n int) {
	if n == 0 {
		return
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.keepers == 0 && s.unsent == 0 {
		s.account.unread++
	}
	s.unsent += int64(n)
	s.grow(int64(n))
	s.meter(int64(n), time.Now())
}

// Sent says that queued bytes were written, or never will be.
func (s *Share) Sent(n int) {
	if n == 0 {
		return
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.grow(-int64(n))
	if s.unsent -= int64(n); s.unsent == 0 && s.keepers == 0 {
		s.account.unread--
		s.dequeue()
	}
}

// take adds bytes if the replica has them to give. No owner gets more than would
// then be left for large calls, so each further one who takes all they can leaves some for the next.
func (s *Share) take(size int64) error {
	p, a := s.pool, s.account
	if s.keepers == 0 {
		return busy() // the call is over, and nothing would free them
	}
	used, own := p.bytes-p.excess+size, a.bytes+size
	large := p.limits.Bytes - p.limits.Bytes/8
	switch {
	case s.bytes+size <= smallCall || own <= smallAccount:
		if used > p.limits.Bytes {
			return busy()
		}
	case a == &p.nobody && own > p.limits.Bytes/16:
		return busy()
	case own <= large-used && (own <= p.limits.Bytes/32 || used <= large-p.limits.Bytes/8):
		// The eighth before the last is kept for those who hold little, such as a photo.
	case p.bytes-s.bytes <= p.limits.Bytes/16:
		// Nearly alone, a request may pass the limit, or it could never be served.
		past := max(used-large, 0)
		s.excess, p.excess = s.excess+past, p.excess+past
	default:
		return busy()
	}
	s.grow(size)
	return nil
}

// grow changes the share's size. What it frees comes off its excess first.
func (s *Share) grow(n int64) {
	p := s.pool
	s.bytes, s.account.bytes, p.bytes = s.bytes+n, s.account.bytes+n, p.bytes+n
	freed := min(max(-n, 0), s.excess)
	s.excess, p.excess = s.excess-freed, p.excess-freed
}

func (s *Share) byteRate() pace.Rate {
	return pace.Rate{PerSecond: float64(s.account.factor * s.pool.limits.ByteRate), Burst: byteBurstSeconds * time.Second}
}

func (s *Share) sureRate() pace.Rate {
	own := s.byteRate()
	return pace.Rate{PerSecond: own.PerSecond / sureBytes, Burst: own.Burst / 4 * sureBytes}
}

// byteWait returns how long it is until the owner may move more bytes, or 0.
func (s *Share) byteWait(now time.Time) time.Duration {
	a, rate := s.account, s.byteRate()
	return max(a.byteRate.Wait(rate, now), min(a.sureRate.Wait(s.sureRate(), now), s.pool.heavyRate.Wait(rate, now)))
}

func (s *Share) meter(size int64, now time.Time) {
	a := s.account
	if a == &s.pool.nobody {
		return
	}
	a.byteRate.Take(s.byteRate(), size, now)
	switch {
	case a.owner.Operator:
	case a.sureRate.Wait(s.sureRate(), now) > 0:
		s.pool.heavyRate.Take(s.byteRate(), size, now)
	default:
		a.sureRate.Take(s.sureRate(), size, now)
	}
}
