package server

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/refusal"
)

// A bodyFormat is how a request's body holds its message.
type bodyFormat struct {
	json bool
	// enveloped says that a flag and a length come first, as in gRPC.
	enveloped bool
	// text says that the whole body is in base64, as in gRPC-Web's text form.
	text bool
	// gzipHeader is the header which says that the message may be in gzip, or "".
	gzipHeader string
}

func formatOf(r *http.Request, m *method) bodyFormat {
	kind := strings.ToLower(r.Header.Get("Content-Type"))
	f, encoding := bodyFormat{text: strings.HasPrefix(kind, webText)}, "Content-Encoding"
	switch {
	case strings.HasPrefix(kind, "application/connect"):
		f.enveloped, encoding = true, "Connect-Content-Encoding"
	case strings.HasPrefix(kind, "application/grpc"):
		f.enveloped, encoding = true, "Grpc-Encoding"
	}
	f.json = strings.Contains(kind, "json") || m.stream != nil && !f.enveloped
	if strings.EqualFold(r.Header.Get(encoding), gzipName) {
		f.gzipHeader = encoding
	}
	return f
}

// maxBody returns the size of the largest body of a call. JSON carries images as base64.
func maxBody(rule gate.Rule) int { return rule.MaxRequest/3*4 + min(rule.MaxRequest, 1<<20) }

// receive reads the body here and not in connect-go, which would hold it three
// times over, and could not count it from its length.
func (x *httpExchange) receive(call *gate.Call, request proto.Message) error {
	data, err := x.read()
	if err == nil && x.rewrite != nil {
		data, err = x.rewrite(data)
	}
	if err != nil {
		return err
	}
	return decode(call, data, x.format.json, request)
}

// read returns the body's one message, unpacked and counted in the call's share.
func (x *httpExchange) read() ([]byte, error) {
	data, packed, err := x.readBody()
	if err == nil && packed && len(data) > 0 {
		data, err = gunzip(x.call, data, x.format.json)
	}
	switch {
	case err == nil, refusal.ReasonOf(err) != "":
		return data, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, gate.ErrUploadStalled
	}
	return nil, badFraming()
}

// readBody returns the body's one message, and whether that is in gzip.
func (x *httpExchange) readBody() (data []byte, packed bool, err error) {
	body, size := io.Reader(x.client.request.Body), x.client.request.ContentLength
	if x.format.text {
		body = newWebTextReader(x.call, body)
	}
	if packed = x.format.gzipHeader != ""; x.format.enveloped {
		var header [5]byte
		if _, err := io.ReadFull(body, header[:]); err != nil {
			return nil, false, err
		}
		size, packed = int64(binary.BigEndian.Uint32(header[1:])), packed && header[0] == compressedFlag
		if header[0] != 0 && !packed {
			return nil, false, badFraming()
		}
	}
	data, err = x.readMessage(body, size)
	return data, packed, err
}

// readMessage reads the rest of a body. Its size is negative if it is not known.
func (x *httpExchange) readMessage(body io.Reader, size int64) ([]byte, error) {
	if size < 0 {
		return io.ReadAll(&reservingReader{from: body, x: x})
	}
	if err := reserve(x.call, x.format.json, size, size); err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(body, data); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(body, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, oneRequestOnly())
	}
	return data, nil
}

// A reservingReader counts a body that has not said its length, as it comes.
type reservingReader struct {
	from  io.Reader
	x     *httpExchange
	total int64
}

func (r *reservingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.total += int64(n)
	return n, cmp.Or(reserve(r.x.call, r.x.format.json, int64(n), r.total), err)
}
