// Package sse reads the server-sent events that LLM providers stream.
//
// The events do not depend on where the reads happen to end. Beyond the
// standard, the reader takes what real servers send: events with no blank line
// between or after them, an "error:" field, and JSON outside any field. It skips
// data that is not JSON, unless the event is an error. Its buffer starts small,
// since thousands of streams may be open.
package sse

import (
	"bytes"
	"errors"
	"io"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

// Errors in a stream.
var (
	ErrTooLarge = errors.New("sse: an event is over the limit")
	ErrBroken   = errors.New("sse: an event's JSON is cut off")
)

const (
	initialBuffer = 1 << 10
	// maxPerRead is also how far the buffer grows only because data comes fast.
	maxPerRead = 32 << 10
)

// Event is one event. Its data is valid only until the handler returns.
type Event struct {
	// Data is an object or an array; [DONE] counts as one. An error's can be any text.
	Data rawjson.Value
	// IsError says that the server named the event "error".
	IsError bool
}

// Reader splits a stream into events.
type Reader struct {
	source io.Reader
	limit  int
	handle func(Event)

	buf     []byte // begins with a line that has not ended yet
	filled  bool   // the last read filled the buffer
	afterCR bool   // so a line feed that comes next ends no line
	begun   bool   // a line was seen, so no byte order mark can come

	data    []byte // the lines of an event that is not whole yet
	bare    bool   // data came outside any field
	isError bool
}

// NewReader returns a reader that gives handle each event of up to limit bytes.
func NewReader(source io.Reader, limit int, handle func(Event)) *Reader {
	return &Reader{source: source, limit: limit, handle: handle, buf: make([]byte, 0, initialBuffer)}
}

// Read reads once from the source and handles the events which that completes.
// It returns io.EOF after the last one.
func (r *Reader) Read() error {
	if len(r.buf) == cap(r.buf) || r.filled && cap(r.buf) < maxPerRead {
		r.buf = append(make([]byte, 0, min(2*cap(r.buf), r.limit+maxPerRead)), r.buf...)
	}
	old := len(r.buf)
	free := r.buf[old:min(cap(r.buf), old+maxPerRead)]
	n, readErr := r.source.Read(free)
	r.buf, r.filled = r.buf[:old+n], n == len(free)

	if err := r.lines(old); err != nil {
		return err
	}
	if errors.Is(readErr, io.EOF) {
		if err := r.line(r.buf); err != nil {
			return err
		}
		r.buf = r.buf[:0]
		if err := r.endEvent(); err != nil {
			return err
		}
	}
	return readErr
}

// lines takes each whole line out of the buffer. None ends before the offset from.
func (r *Reader) lines(from int) error {
	start := 0
	for from < len(r.buf) {
		if r.afterCR && r.buf[from] == '\n' {
			from++
			start = from
		}
		r.afterCR = false
		length := lineEnd(r.buf[from:])
		if length < 0 {
			break
		}
		end := from + length
		if err := r.line(r.buf[start:end]); err != nil {
			return err
		}
		r.afterCR = r.buf[end] == '\r'
		start, from = end+1, end+1
	}
	if start > 0 {
		r.buf = r.buf[:copy(r.buf, r.buf[start:])]
	}
	if len(r.buf)+len(r.data) > r.limit {
		return ErrTooLarge
	}
	return nil
}

// lineEnd is bytes.IndexAny(b, "\r\n"), but many times faster.
func lineEnd(b []byte) int {
	lf := bytes.IndexByte(b, '\n')
	if lf >= 0 {
		b = b[:lf]
	}
	if cr := bytes.IndexByte(b, '\r'); cr >= 0 {
		return cr
	}
	return lf
}

func (r *Reader) line(line []byte) error {
	if len(line)+len(r.data) > r.limit {
		return ErrTooLarge
	}
	if !r.begun {
		line, r.begun = bytes.TrimPrefix(line, []byte("\uFEFF")), true
	}
	if line = bytes.TrimRight(line, " \t"); len(line) == 0 {
		return r.endEvent()
	}
	field, value, _ := bytes.Cut(line, []byte(":"))
	switch string(field) {
	case "": // a comment
	case "event":
		r.isError = string(bytes.TrimSpace(value)) == "error"
	case "error":
		r.isError = true
		r.add(value)
	case "data":
		if r.bare {
			if err := r.endEvent(); err != nil {
				return err
			}
		}
		r.add(value)
	default:
		if r.bare || len(r.data) == 0 && (line[0] == '{' || line[0] == '[') {
			r.add(line)
			r.bare = len(r.data) > 0
		}
	}
	return nil
}

// add takes a line of data. Nearly every event is whole in one line, and is
// handled in place.
func (r *Reader) add(line []byte) {
	if len(r.data) == 0 {
		value, whole := rawjson.Parse(line)
		if whole {
			r.handle(Event{Data: value, IsError: r.isError})
			r.isError = false
		}
		if whole || len(value) == 0 {
			return
		}
	}
	r.data = append(append(r.data, line...), '\n')
}

func (r *Reader) endEvent() error {
	value, whole := rawjson.Parse(r.data)
	isError := r.isError
	r.data, r.bare, r.isError = r.data[:0], false, false
	switch {
	case whole || isError:
		r.handle(Event{Data: value, IsError: isError})
	case value.IsObject():
		return ErrBroken
	}
	return nil
}
