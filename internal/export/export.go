// Package export writes one large JSON document in pieces, without holding it whole.
package export

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// pieceBytes is the most that one piece has.
const pieceBytes = 1 << 20

// Document is a JSON document in the making, with a line to each field and item. After
// an error it takes nothing more, and Err has that.
type Document struct {
	send    func(piece string) error
	pending bytes.Buffer
	// open has the bracket that closes each open object and list, and empty says that the last has nothing yet.
	open  []byte
	empty bool
	err   error
}

// New starts a document that is an object. Each piece is whole characters.
func New(send func(piece string) error) *Document {
	d := &Document{send: send}
	d.begin("{}")
	return d
}

// Add adds a field, or with an empty name an item of a list. The value is a message of the API, or what encoding/json takes.
func (d *Document) Add(name string, value any) {
	if message, ok := value.(proto.Message); ok && d.err == nil {
		var text json.RawMessage
		text, d.err = protojson.Marshal(message)
		value = text
	}
	if d.next(name); d.err == nil {
		encoder := json.NewEncoder(&d.pending)
		encoder.SetEscapeHTML(false)
		if d.err = encoder.Encode(value); d.err == nil {
			d.pending.Truncate(d.pending.Len() - 1) // its line break
		}
	}
	d.flush(pieceBytes)
}

// List starts a list, and Object an object, where Add would put a value. Each lasts until End.
func (d *Document) List(name string) {
	d.next(name)
	d.begin("[]")
}

// Object is described with List.
func (d *Document) Object(name string) {
	d.next(name)
	d.begin("{}")
}

// End ends the last list or object. The last End is the document's, and sends the rest.
func (d *Document) End() {
	last := len(d.open) - 1
	bracket := d.open[last]
	if d.open = d.open[:last]; !d.empty {
		d.newLine()
	}
	d.pending.WriteByte(bracket)
	if d.empty = false; last == 0 {
		d.pending.WriteByte('\n')
		d.flush(1)
	}
}

// Err returns the first error.
func (d *Document) Err() error { return d.err }

// AddList adds a whole list.
func AddList[T any](d *Document, name string, items []T) {
	d.List(name)
	for _, item := range items {
		d.Add("", item)
	}
	d.End()
}

func (d *Document) begin(brackets string) {
	d.pending.WriteByte(brackets[0])
	d.open, d.empty = append(d.open, brackets[1]), true
}

// next starts a field or an item. Names are the program's own, and need no escaping.
func (d *Document) next(name string) {
	if !d.empty {
		d.pending.WriteByte(',')
	}
	d.newLine()
	if d.empty = false; name != "" {
		d.pending.WriteString(`"` + name + `": `)
	}
}

func (d *Document) newLine() {
	d.pending.WriteByte('\n')
	d.pending.Write(bytes.Repeat([]byte("  "), len(d.open)))
}

// flush sends pieces for as long as so many bytes are pending.
func (d *Document) flush(least int) {
	for d.err == nil && d.pending.Len() >= least {
		size := min(d.pending.Len(), pieceBytes)
		for size < d.pending.Len() && !utf8.RuneStart(d.pending.Bytes()[size]) {
			size--
		}
		d.err = d.send(string(d.pending.Next(size)))
	}
	if d.pending.Cap() > 4*pieceBytes { // one large value must not keep its memory
		d.pending = *bytes.NewBuffer(bytes.Clone(d.pending.Bytes()))
	}
}
