package stream

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// Messages in these tests are events too: a whole one has the kind Progress.
var testFormat = &Format[Event]{
	Delta:     func(e Event) Event { return e },
	Heartbeat: Event{Kind: Progress, Text: "heartbeat"},
	Size:      func(e Event) int { return len(e.Text) },
}

func text(s string) Event      { return Event{Kind: Text, Text: s} }
func reasoning(s string) Event { return Event{Kind: Reasoning, Text: s} }
func whole(s string) Event     { return Event{Kind: Progress, Text: s} }

func TestNeighbouringDeltasOfOneKindAreMerged(t *testing.T) {
	var m Merger[Event]
	for _, e := range []Event{reasoning("a"), reasoning("b"), text("c"), text("d")} {
		m.AddDelta(e)
	}
	m.Add(whole("tool"))
	m.Add(whole("tool"))
	if m.AddDelta(text("e")) || !m.AddDelta(text("f")) {
		t.Error("AddDelta does not say what it merged")
	}
	drained := m.Drain(testFormat.Delta)
	m.AddDelta(text("later"))
	if got, want := slices.Collect(drained), []Event{reasoning("ab"), text("cd"), whole("tool"), whole("tool"), text("ef")}; !slices.Equal(got, want) || m.Len() != 1 {
		t.Errorf("got %v with %d left, want %v with 1", got, m.Len(), want)
	}
}

func TestMergingLosesAndReordersNothingAndSplitsNoCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m Merger[Event]
		var put, got []Event
		for range rapid.IntRange(0, 12).Draw(t, "events") {
			e := Event{
				Kind: rapid.SampledFrom([]Kind{Text, Text, Reasoning, Progress}).Draw(t, "kind"),
				Text: strings.Repeat(rapid.SampledFrom([]string{"a", "猫", "😀"}).Draw(t, "letter"), rapid.SampledFrom([]int{1, 5, maxDelta / 3}).Draw(t, "times")),
			}
			if put = append(put, e); e.IsDelta() {
				m.AddDelta(e)
			} else {
				m.Add(e)
			}
			if rapid.IntRange(0, 4).Draw(t, "drain") == 0 {
				got = slices.AppendSeq(got, m.Drain(testFormat.Delta))
			}
		}
		got = slices.AppendSeq(got, m.Drain(testFormat.Delta))
		if slices.ContainsFunc(got, func(e Event) bool {
			return e.IsDelta() && (len(e.Text) > maxDelta || e.Text == "" || !utf8.ValidString(e.Text))
		}) {
			t.Fatal("a delta is empty, too long, or cut inside a character")
		}
		if !slices.Equal(joined(got), joined(put)) {
			t.Fatal("the text differs")
		}
	})
}

func joined(events []Event) (all []Event) {
	for _, e := range events {
		if n := len(all); n > 0 && e.IsDelta() && all[n-1].Kind == e.Kind {
			all[n-1].Text += e.Text
		} else {
			all = append(all, e)
		}
	}
	return all
}

// A client notes what it is sent. While paused is set and open, it takes nothing.
type client struct {
	mu     sync.Mutex
	got    []Event
	paused chan struct{}
}

func (c *client) send(e Event) error {
	if c.paused != nil {
		<-c.paused
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.got = append(c.got, e)
	return nil
}

func (c *client) hasGot(t *testing.T, want ...Event) {
	t.Helper()
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.got, want) {
		t.Fatalf("got %v, want %v", c.got, want)
	}
	c.got = nil
}

func TestTheFirstDeltaNeverWaitsAndLaterOnesWaitOneWindowAtMost(t *testing.T) {
	for _, credit := range []int{0, 1 << 10} {
		synctest.Test(t, func(t *testing.T) {
			c := &client{}
			out := NewOutbox(testFormat, c.send, credit, time.Minute)
			out.Add(whole("started"))
			out.Put(text("a"))
			c.hasGot(t, whole("started"), text("a"))

			out.Put(text("b"))
			out.Put(Event{Kind: Progress, Bytes: 2})
			out.Put(text("c"))
			time.Sleep(mergeWindow - time.Nanosecond)
			c.hasGot(t)
			time.Sleep(time.Nanosecond)
			c.hasGot(t, text("bc"))

			time.Sleep(time.Second)
			out.Put(text("at a slow pace"))
			c.hasGot(t, text("at a slow pace"))
			time.Sleep(time.Minute)
			c.hasGot(t, testFormat.Heartbeat)

			out.Add(whole("finished"))
			if err := out.Close(time.Second); err != nil {
				t.Error(err)
			}
			time.Sleep(time.Hour)
			c.hasGot(t, whole("finished"))
		})
	}
}

func TestAClientThatDoesNotReadNeverBlocksTheProvider(t *testing.T) {
	for _, comesBack := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			c := &client{paused: make(chan struct{})}
			out := NewOutbox(testFormat, c.send, 0, time.Hour)
			for range 1000 {
				out.Put(text("a"))
				time.Sleep(time.Second)
			}
			if comesBack {
				close(c.paused)
			}
			if err := out.Close(time.Minute); comesBack != (err == nil) || !comesBack && !errors.Is(err, ErrStalled) {
				t.Fatalf("Close returned %v", err)
			}
			if comesBack {
				c.hasGot(t, text("a"), text(strings.Repeat("a", 999)))
			} else {
				close(c.paused)
				c.hasGot(t, text("a"))
			}
		})
	}
}
