package rawjson

import (
	"bytes"
	"encoding/base64"
	"io"
)

// Body is encoded JSON with gaps where base64 and long strings belong. The gaps
// are filled as it is read, so an image or a document is never held a second time.
type Body struct {
	text []byte
	gaps []gap
	// depth is that of the value being written.
	depth int
	err   error
}

type gap struct {
	// at is an offset in text, and size the number of bytes that fill gives.
	at, size int
	fill     func() io.Reader
}

func (b *Body) leaveGap(size int, fill func() io.Reader) {
	b.gaps = append(b.gaps, gap{len(b.text), size, fill})
}

// Err returns why a value has no JSON form, as NaN, a channel and a cycle have
// none. The body is then incomplete.
func (b *Body) Err() error { return b.err }

// Len returns the number of bytes that a Reader gives.
func (b *Body) Len() int64 {
	n := len(b.text)
	for _, g := range b.gaps {
		n += g.size
	}
	return int64(n)
}

// Reader returns a new reader of the whole body. Without gaps it is a
// *bytes.Reader, which net/http sends in the same write as the headers.
func (b *Body) Reader() io.Reader {
	if len(b.gaps) == 0 {
		return bytes.NewReader(b.text)
	}
	var pieces []io.Reader
	from := 0
	for _, g := range b.gaps {
		pieces = append(pieces, bytes.NewReader(b.text[from:g.at]), g.fill())
		from = g.at
	}
	return io.MultiReader(append(pieces, bytes.NewReader(b.text[from:]))...)
}

// textPiece is how much of a long string is escaped at a time.
const textPiece = 16 << 10

// textReader gives the inside of a JSON string.
type textReader struct {
	text string
	// spill is the part of piece that has not been read.
	piece, spill []byte
}

func (r *textReader) Read(p []byte) (int, error) {
	if len(r.spill) == 0 {
		if r.text == "" {
			r.piece = nil
			return 0, io.EOF
		}
		n := min(textPiece, len(r.text))
		r.piece, r.text = appendEscaped(r.piece[:0], r.text[:n]), r.text[n:]
		r.spill = r.piece
	}
	n := copy(p, r.spill)
	r.spill = r.spill[n:]
	return n, nil
}

// base64Reader encodes data straight into the buffers that it is given.
type base64Reader struct {
	data []byte
	// spill is the rest of a group of four that did not fit the last buffer.
	spill []byte
}

func (r *base64Reader) Read(p []byte) (int, error) {
	if len(r.spill) == 0 {
		if len(r.data) == 0 {
			return 0, io.EOF
		}
		if groups := len(p) / 4; groups > 0 {
			return len(base64.StdEncoding.AppendEncode(p[:0], r.take(groups))), nil
		}
		r.spill = base64.StdEncoding.AppendEncode(nil, r.take(1))
	}
	n := copy(p, r.spill)
	r.spill = r.spill[n:]
	return n, nil
}

// take removes up to that many groups of three bytes from the data.
func (r *base64Reader) take(groups int) []byte {
	taken := r.data[:min(3*groups, len(r.data))]
	r.data = r.data[len(taken):]
	return taken
}
