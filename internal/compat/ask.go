package compat

import (
	"cmp"
	"context"
	"encoding/hex"
	"sync"

	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/stream"
)

// A format writes one route's replies to a chat.
type format interface {
	// whole returns the reply that is no stream.
	whole() obj
	// A stream has begin, its blocks, and then end or fail.
	begin()
	blockWriter
	end()
	fail(*failure)
}

// answering is a chat that was admitted.
type answering struct {
	*exchange
	turn turn
	// id is the question's, as it stands in the reply's ids, and created is in Unix seconds.
	id      string
	created int64
	format  format

	// mu is held while the outbox sends. Once ended, it sends no more.
	mu    sync.Mutex
	ended bool
}

// asking returns the handler of a route whose requests read reads.
func asking(read func([]byte) *asked) func(*exchange, context.Context) error {
	return func(x *exchange, ctx context.Context) error {
		if err := x.read(true, read); err != nil {
			return err
		}
		if err := x.Reasoning.Restore(ctx, x.call.Person.Subject, x.call.Share, x.asked.Messages); err != nil {
			return err
		}
		question, err := x.Assistants.Admit(ctx, x.call.Person, x.asked.Request)
		if err != nil {
			return err
		}
		defer question.Cancel(context.Canceled)
		x.question = question
		r := &answering{exchange: x, id: hex.EncodeToString(question.ID[:]), created: x.Now().Unix()}
		if r.format = x.asked.reply(r); x.asked.stream {
			return r.streamed(ctx)
		}
		return r.atOnce(ctx)
	}
}

// read reads the request's body and headers.
func (x *exchange) read(json bool, read func([]byte) *asked) error {
	err := x.out.client.ReadBody(x.call, json, func(body []byte) error {
		a := read(body)
		if a.fault == nil {
			x.asked = a
		}
		return a.err()
	})
	if err != nil {
		return err
	}
	return x.asked.readHeaders(x.request.Header)
}

func (r *answering) atOnce(ctx context.Context) error {
	if err := r.run(r.turn.put); err != nil {
		return err
	}
	r.finish(ctx)
	r.setHeaders()
	r.out.json().object(r.format.whole())
	return nil
}

var eventFormat = &stream.Format[stream.Event]{
	Delta: func(e stream.Event) stream.Event { return e },
	Size:  func(e stream.Event) int { return len(e.Text) },
}

// streamed sends nothing before the first delta or heartbeat, so that an early failure still has its status.
func (r *answering) streamed(ctx context.Context) error {
	r.turn.writer = r.format
	outbox := stream.NewOutbox(eventFormat, func(e stream.Event) error { return r.locked(func() error { return r.send(e) }) }, 0, r.Heartbeat)
	outbox.Buffer(func() error { return r.locked(r.out.flush) })
	defer r.endSending()
	err := r.run(func(e stream.Event) {
		if outbox.Put(e); e.Kind == stream.Signed {
			outbox.Add(e)
		}
	})
	outbox.MayBlock()
	if err = cmp.Or(err, outbox.Close(r.Stall)); err != nil {
		return err
	}
	r.beginStream()
	r.finish(ctx)
	r.format.end()
	return nil
}

// run reads the answer to its end. Its share counts it twice: the turn has a copy.
func (r *answering) run(put func(stream.Event)) (err error) {
	counted := 0
	answer, err := r.question.Run(stream.SinkFunc(func(e stream.Event) {
		if e.Kind != stream.Progress {
			put(e)
		} else if e.Bytes>>10 != counted>>10 { // in steps, since all shares have one lock
			counted = e.Bytes
			r.call.Share.SetAnswer(2 * counted)
		}
	}))
	r.answer = answer
	return err
}

func (r *answering) locked(write func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return gate.ErrClientGone
	}
	return write()
}

// send writes a delta, or a heartbeat for an event of no kind.
func (r *answering) send(e stream.Event) error {
	if r.beginStream(); e.Kind == 0 {
		r.out.raw(": heartbeat\n\n")
	} else {
		r.turn.put(e)
	}
	return r.out.err
}

func (r *answering) beginStream() {
	if r.failStream == nil {
		r.failStream = r.format.fail
		r.identify(r.question.Current().ID, r.question.Current().Assistant)
		r.out.events()
		r.format.begin()
	}
}

// endSending makes sure that the outbox writes nothing once the handler goes on.
func (r *answering) endSending() {
	if !r.mu.TryLock() {
		r.out.client.Abort() // a send is stuck on a client that has stopped reading
		r.mu.Lock()
	}
	defer r.mu.Unlock()
	r.ended = true
}

// finish completes the turn. Its reasoning is stored before the client can send it back, to any replica.
func (r *answering) finish(ctx context.Context) {
	ids := r.turn.finish(r.answer.Parts)
	if err := r.Reasoning.Keep(ctx, r.answer.Account, r.turn.key, r.answer.Parts, ids); err != nil && ctx.Err() == nil {
		r.Log.Warn("could not keep an answer's signed reasoning; its tool loop goes on without", "question", r.question.ID, "error", err)
	}
}

// signature returns what a client is to send back with a block of reasoning.
func (r *answering) signature(b *block) string {
	a := r.question.Current().Assistant
	return wrap(a.Endpoint.Protocol, a.Host(), b.signed)
}
