package stream

import (
	"errors"
	"math"
	"sync"
	"time"
)

const (
	// mergeWindow is the longest that a delta waits for others to be sent with.
	mergeWindow = 30 * time.Millisecond
	// framing is more than a message takes on the wire beside its content.
	framing = 16
)

// ErrStalled ends a stream whose client has stopped reading.
var ErrStalled = errors.New("the client stopped reading")

// Format is how a front puts an answer into its own messages, of type M.
type Format[M any] struct {
	Delta     func(Event) M
	Heartbeat M
	Size      func(M) int
}

// Outbox stands between a provider, which is read at its own pace, and a client,
// which may be slow or gone. Putting never waits for the client. What cannot be
// sent yet is merged, and a silent stream gets heartbeats.
//
// It has no goroutine of its own. As long as a send cannot block, whoever puts
// also sends; past that, and when a wait is over, its timer starts one.
type Outbox[M any] struct {
	format    *Format[M]
	send      func(M) error
	heartbeat time.Duration
	// afterSends may be nil.
	afterSends func() error

	mu    sync.Mutex
	queue Merger[M]
	// credit is how many more bytes the stream takes without blocking, whatever the client does.
	credit int
	timer  *time.Timer
	// due is when the queue must be sent, and lastDelta when the last delta came.
	due, lastDelta time.Time
	// sending says that a flush is running, and urgent that it must not pause.
	sending, urgent bool
	// seen has the kinds of delta that were put; the first of each never waits.
	seen [Progress]bool
	// closed says that nothing more is put, and failed that nothing more is sent.
	closed bool
	failed error
	// drained is closed when a closed outbox has no more to do.
	drained chan struct{}
}

// NewOutbox returns an outbox for a stream that takes credit bytes before a send can block.
func NewOutbox[M any](format *Format[M], send func(M) error, credit int, heartbeat time.Duration) *Outbox[M] {
	return &Outbox[M]{format: format, send: send, credit: credit, heartbeat: heartbeat, drained: make(chan struct{})}
}

// Buffer is for a front whose sends only gather. Flush is then called after each
// run of them, but for the last. It also starts the heartbeats, with nothing sent yet.
func (o *Outbox[M]) Buffer(flush func() error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.afterSends = flush
	o.setTimer(o.heartbeat)
}

// Add queues a whole message. It is sent within the merge window, or at Close.
func (o *Outbox[M]) Add(message M) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failed == nil {
		o.add(message)
	}
}

// Put queues a delta, merged with the one before it if that still waits. It ignores other events.
func (o *Outbox[M]) Put(e Event) {
	if !e.IsDelta() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failed == nil && o.put(&e) {
		o.sendNow()
	}
}

// put reports whether the delta is to be sent at once.
func (o *Outbox[M]) put(e *Event) bool {
	now := time.Now()
	o.openWindow(now)
	if o.credit -= len(e.Text); !o.queue.AddDelta(*e) {
		if o.credit -= framing; e.Call != nil {
			o.credit -= framing + len(e.Call.ID) + len(e.Call.Name)
		}
	}

	// At this pace the next delta would come too late to be merged, so waiting gains nothing.
	tooSlow := now.Add(now.Sub(o.lastDelta)).After(o.due)
	first := !o.seen[e.Kind]
	o.lastDelta, o.seen[e.Kind] = now, true
	return first || tooSlow
}

func (o *Outbox[M]) add(message M) {
	o.openWindow(time.Now())
	o.queue.Add(message)
	o.credit -= framing + o.format.Size(message)
}

// openWindow starts the merge window if the queue is empty.
func (o *Outbox[M]) openWindow(now time.Time) {
	if o.queue.Len() == 0 {
		if o.due = now.Add(mergeWindow); !o.sending {
			o.setTimer(mergeWindow)
		}
	}
}

// sendNow has the queue sent at once.
func (o *Outbox[M]) sendNow() {
	already := o.urgent || o.sending
	switch o.urgent = true; {
	case already:
	case o.credit >= 0:
		o.flush()
	default:
		o.setTimer(0)
	}
}

func (o *Outbox[M]) setTimer(after time.Duration) {
	if o.timer == nil {
		o.timer = time.AfterFunc(after, o.onTimer)
	} else {
		o.timer.Reset(after)
	}
}

// onTimer sends what waits, or a heartbeat if nothing does.
func (o *Outbox[M]) onTimer() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sending || o.failed != nil || o.closed && o.queue.Len() == 0 {
		return
	}
	if o.queue.Len() == 0 {
		o.add(o.format.Heartbeat)
	}
	o.flush()
}

// flush sends the queue. It releases the lock while it does.
func (o *Outbox[M]) flush() {
	o.sending = true
	for again := true; again; again = o.failed == nil && o.urgent && o.queue.Len() > 0 {
		messages, last := o.queue.Drain(o.format.Delta), o.closed
		o.urgent = false
		o.mu.Unlock()
		var err error
		for message := range messages {
			if err = o.send(message); err != nil {
				break
			}
		}
		if err == nil && !last && o.afterSends != nil {
			err = o.afterSends()
		}
		o.mu.Lock()
		if err != nil {
			o.fail(err)
		}
	}
	o.sending, o.urgent = false, false
	switch {
	case o.closed:
		close(o.drained)
	case o.queue.Len() > 0:
		o.setTimer(time.Until(o.due))
	case o.failed == nil:
		o.setTimer(o.heartbeat)
	}
}

func (o *Outbox[M]) fail(err error) { o.failed, o.queue = err, Merger[M]{} }

// MayBlock lets the caller's own goroutine send from now on. It is for a front whose
// provider has been read to the end, and whose sends time out by themselves.
func (o *Outbox[M]) MayBlock() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.credit = math.MaxInt
}

// Close waits until all is sent, but no longer than stall. The front must then
// end the stream, which also ends a send that is stuck.
func (o *Outbox[M]) Close(stall time.Duration) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	unsent := func() bool { return o.sending || o.queue.Len() > 0 }
	if o.closed = true; unsent() {
		o.sendNow()
	}
	if unsent() {
		o.mu.Unlock()
		select {
		case <-o.drained:
		case <-time.After(stall):
		}
		o.mu.Lock()
	}
	if unsent() {
		o.fail(ErrStalled)
	}
	if o.timer != nil {
		o.timer.Stop()
	}
	return o.failed
}
