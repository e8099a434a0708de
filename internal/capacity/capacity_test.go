package capacity

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/stipend/stipend/internal/refusal"
)

func claimed(p *Pool, subject string) (*Share, error) {
	s := p.Open(nil, nil)
	return s, s.Claim(Owner{Subject: subject}, false)
}

func TestWhateverIsTakenComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := NewPool(Limits{Bytes: 8 << 20, BytesEach: 2 << 20, CallsEach: 4, ByteRate: 1 << 40})
		sizes := rapid.SampledFrom([]int{1, 5000, 300 << 10, 3 << 20, 20 << 20})
		var open []*Share
		var unsent []func()
		pick := func(t *rapid.T) (int, *Share) {
			if len(open) == 0 {
				t.Skip("none is open")
			}
			i := rapid.IntRange(0, len(open)-1).Draw(t, "share")
			return i, open[i]
		}
		t.Repeat(map[string]func(*rapid.T){
			"open": func(t *rapid.T) {
				s := p.Open(nil, nil)
				_ = s.Reserve(100)
				_ = s.Claim(Owner{Subject: rapid.SampledFrom([]string{"ada", "ben"}).Draw(t, "owner")}, rapid.Bool().Draw(t, "stream"))
				open = append(open, s)
			},
			"reserve": func(t *rapid.T) {
				_, s := pick(t)
				if n := sizes.Draw(t, "size"); s.Reserve(n) == nil && rapid.Bool().Draw(t, "free") {
					s.Free(n)
				}
			},
			"copy":        func(t *rapid.T) { _, s := pick(t); _ = s.ReserveCopy(sizes.Draw(t, "size")) },
			"free copies": func(t *rapid.T) { _, s := pick(t); s.FreeCopies() },
			"answer":      func(t *rapid.T) { _, s := pick(t); s.SetAnswer(sizes.Draw(t, "size")) },
			"queue": func(t *rapid.T) {
				_, s := pick(t)
				n := sizes.Draw(t, "size")
				s.Queue(n)
				unsent = append(unsent, func() { s.Sent(n) })
			},
			"release": func(t *rapid.T) {
				i, s := pick(t)
				s.Release()
				open = append(open[:i], open[i+1:]...)
			},
		})
		for _, s := range open {
			s.Release()
		}
		for _, sent := range unsent {
			sent()
		}
		left := []int64{p.bytes, p.excess, p.streams, p.calls, p.nobody.bytes, p.nobody.copies, p.nobody.unread}
		for _, a := range p.accounts {
			left = append(left, a.bytes, a.copies, a.streams, a.calls, a.unread)
		}
		for _, n := range left {
			if n != 0 {
				t.Fatalf("left over: %v", left)
			}
		}
	})
}

func TestThoseWhoTakeAllTheyCanLeaveEnoughForSmallQuestions(t *testing.T) {
	for _, limit := range []int64{64 << 20, 512 << 20} {
		p := NewPool(Limits{Bytes: limit, ByteRate: 1 << 40})
		for noisy := range 20 {
			for size := 64 << 20; size >= 16<<10; {
				s, err := claimed(p, fmt.Sprint(noisy))
				if err != nil || s.Reserve(size) != nil {
					s.Release()
					size /= 2
				}
			}
		}
		s, err := claimed(p, "ben")
		if err == nil {
			err = s.Reserve(2 << 10)
		}
		if err != nil || p.bytes-p.excess > limit {
			t.Errorf("with %d of %d bytes taken, a small question got %v", p.bytes, limit, err)
		}
	}
}

func TestSixWhoTakeAllTheyCanLeaveEnoughForAPhoto(t *testing.T) {
	p := NewPool(Limits{Bytes: 256 << 20, CallsEach: 256, ByteRate: 1 << 40})
	for i := range 6 {
		for range 256 {
			s, _ := claimed(p, fmt.Sprint("greedy-", i))
			_ = s.Reserve(1 << 20)
		}
	}
	s, err := claimed(p, "ada")
	if err != nil || s.Reserve(4<<20) != nil {
		t.Fatalf("a photo was refused beside %d bytes: %v", p.Bytes(), err)
	}
}

func TestARateAllowsItsBurstThenItsPaceAndForgetsThoseWhoAreQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(Limits{CallRate: 5})
		passing := func(subject string) (n int) {
			for ; ; n++ {
				s, err := claimed(p, subject)
				if s.Release(); refusal.ReasonOf(err) == refusal.TooManyAtOnce {
					return n
				}
			}
		}
		burst := passing("ada")
		time.Sleep(2 * time.Second)
		if later, other := passing("ada"), passing("ben"); burst != 50 || later != 10 || other != 50 {
			t.Errorf("%d calls passed at first, %d after two seconds, and %d of someone else", burst, later, other)
		}
		for i := range 100_000 {
			s, _ := claimed(p, fmt.Sprint(i))
			s.Release()
			time.Sleep(time.Millisecond)
		}
		if len(p.accounts) > 2000 {
			t.Errorf("%d accounts are kept", len(p.accounts))
		}
	})
}

func TestBurstsTakeTurnsAndAnyoneElsesLargeRequestWaitsForNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := NewPool(Limits{}), time.Now()
		reserve := func(subject string) time.Duration {
			s, _ := claimed(p, subject)
			defer s.Release()
			if err := s.Reserve(16 << 20); err != nil {
				t.Error(err)
			}
			return time.Since(start).Round(time.Second / 2)
		}
		turns := make(chan time.Duration)
		for _, subject := range []string{"a", "a", "a", "b", "b", "b"} {
			go func() { turns <- reserve(subject) }()
			synctest.Wait()
		}
		got := []time.Duration{reserve("newcomer")}
		for range 6 {
			got = append(got, <-turns)
		}
		if want := "[0s 0s 0s 0s 500ms 1s 1.5s]"; fmt.Sprint(got) != want {
			t.Errorf("they began after %v, want %s", got, want)
		}
	})
}

func TestHeavySendersShareOneRateAndEachIsSureOfAnEighth(t *testing.T) {
	// mibPerSecond is what each of some senders gets once their bursts are spent.
	mibPerSecond := func(senders ...string) (each []int) {
		synctest.Test(t, func(t *testing.T) {
			p, sent := NewPool(Limits{}), make([]int, len(senders))
			for tick := range 2000 {
				for i, subject := range senders {
					s, _ := claimed(p, subject)
					if s.Reserve(2<<20) == nil && tick >= 1000 {
						sent[i] += 2
					}
					s.Release()
				}
				time.Sleep(100 * time.Millisecond)
			}
			for _, mib := range sent {
				each = append(each, (mib+50)/100)
			}
			s, _ := claimed(p, "newcomer")
			if err := s.Reserve(30 << 20); err != nil {
				t.Errorf("beside %d heavy senders, a large request gets %v", len(senders), err)
			}
		})
		return each
	}
	if alone := mibPerSecond("ada"); alone[0] != 8 {
		t.Errorf("a lone sender gets %d MiB a second, want 8", alone[0])
	}
	each, sum := mibPerSecond("a", "b", "c", "d", "e", "f"), 0
	for _, rate := range each {
		sum += rate
	}
	if slices.Min(each) < 1 || sum > 6+8+1 {
		t.Errorf("six senders get %v MiB a second, want 1 each and 8 among them", each)
	}
}
