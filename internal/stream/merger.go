package stream

import (
	"iter"
	"unicode/utf8"
)

// maxDelta keeps a merged delta well under the 4 MiB that gRPC clients accept.
const maxDelta = 256 << 10

// Merger is a queue of a front's messages, of type M, in which neighbouring
// deltas of one kind become one. The zero value is empty. It is not safe for
// concurrent use.
type Merger[M any] struct{ queue []queued[M] }

// queued is a whole message or, where kind is set, the text of a delta.
type queued[M any] struct {
	message M
	kind    Kind
	call    *Call
	text    []byte
}

// Len returns the number of queued messages and merged deltas.
func (m *Merger[M]) Len() int { return len(m.queue) }

// Add queues a whole message.
func (m *Merger[M]) Add(message M) { m.queue = append(m.queue, queued[M]{message: message}) }

// AddDelta queues a delta, and reports whether it joined the one before it.
func (m *Merger[M]) AddDelta(delta Event) (merged bool) {
	if merged = len(m.queue) > 0 && m.queue[len(m.queue)-1].kind == delta.Kind && m.queue[len(m.queue)-1].call == delta.Call; !merged {
		m.queue = append(m.queue, queued[M]{kind: delta.Kind, call: delta.Call})
	}
	last := &m.queue[len(m.queue)-1]
	last.text = append(last.text, delta.Text...)
	return merged
}

// Drain empties the queue, and returns what was in it. The sequence shares no
// memory with the Merger, so it can be read outside the caller's lock. Long
// deltas are split between characters, and encode makes a message of each.
func (m *Merger[M]) Drain(encode func(Event) M) iter.Seq[M] {
	queue := m.queue
	m.queue = nil
	return func(yield func(M) bool) {
		for _, q := range queue {
			if q.kind == 0 && !yield(q.message) {
				return
			}
			for text, more := q.text, q.kind != 0; more; more = len(text) > 0 {
				n := min(len(text), maxDelta)
				for n < len(text) && !utf8.RuneStart(text[n]) {
					n--
				}
				if !yield(encode(Event{Kind: q.kind, Call: q.call, Text: string(text[:n])})) {
					return
				}
				text = text[n:]
			}
		}
	}
}
