package compat

import (
	"io"
	"strings"

	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// obj is a JSON object of a reply.
type obj = rawjson.Object

// writeEvery is the most of a reply that is gathered before it is written.
const writeEvery = 32 << 10

// An output gathers a reply's small pieces into few writes. After a write has failed it drops all.
type output struct {
	client Client
	buffer []byte
	err    error
}

func (o *output) Write(p []byte) (int, error) {
	o.buffer = append(o.buffer, p...)
	o.spill()
	return len(p), o.err
}

func (o *output) spill() {
	if len(o.buffer) >= writeEvery {
		_ = o.write() // the error stays
	}
}

// raw adds JSON, or other text that needs no escapes.
func (o *output) raw(texts ...string) {
	for _, text := range texts {
		o.buffer = append(o.buffer, text...)
	}
	o.spill()
}

// quoted adds a JSON string.
func (o *output) quoted(text string) {
	o.buffer = rawjson.AppendString(o.buffer, text)
}

func (o *output) object(data obj) {
	_, _ = io.Copy(o, rawjson.Encode(data).Reader()) // the error stays
}

// event adds a server-sent event that is named for its data's type.
func (o *output) event(kind string, data obj) {
	data["type"] = kind
	o.raw("event: ", kind, "\n")
	o.data(data)
}

// data adds an event without a name.
func (o *output) data(data obj) {
	o.raw("data: ")
	o.object(data)
	o.raw("\n\n")
}

// json starts a whole reply.
func (o *output) json() *output {
	o.client.Header().Set("Content-Type", "application/json")
	return o
}

// events starts a stream.
func (o *output) events() {
	o.client.Header().Set("Content-Type", "text/event-stream")
	o.client.Header().Set("X-Accel-Buffering", "no") // or nginx holds it back
}

// write hands what was gathered to net/http, which sends it when the handler ends.
func (o *output) write() error {
	if len(o.buffer) > 0 && o.err == nil {
		if _, err := o.client.Write(o.buffer); err != nil {
			o.err = gate.ErrClientGone
		}
	}
	if o.buffer = o.buffer[:0]; cap(o.buffer) > 2*writeEvery {
		o.buffer = nil
	}
	return o.err
}

func (o *output) flush() error {
	if o.write() == nil && o.client.FlushError() != nil {
		o.err = gate.ErrClientGone
	}
	return o.err
}

func orNull[T any](v *T) any {
	if v == nil {
		return nil
	}
	return *v
}

func orZero(n *int64) int64 {
	if n == nil {
		return 0
	}
	return *n
}

// textOrNull returns nil for "".
func textOrNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// oneLine returns valid JSON without its line breaks, which would end an event. Within a string it has none.
var oneLine = strings.NewReplacer("\n", "", "\r", "").Replace
