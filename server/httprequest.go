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
}

func formatOf(r *http.Request, m *method) bodyFormat {
	kind := strings.ToLower(r.Header.Get("Content-Type"))
	enveloped := strings.HasPrefix(kind, "application/connect") || strings.HasPrefix(kind, "application/grpc")
	return bodyFormat{enveloped: enveloped, json: strings.Contains(kind, "json") || m.stream != nil && !enveloped}
}

// maxBody returns the size of the largest body of a call. JSON carries images as base64.
func maxBody(rule gate.Rule) int { return rule.MaxRequest/3*4 + min(rule.MaxRequest, 1<<20) }

// receive reads the body here and not in connect-go, which would hold it three
// times over, and could not count it from its length.
func (x *httpExchange) receive(call *gate.Call, request proto.Message) error {
	data, err := x.readBody()
	switch {
	case err == nil:
	case refusal.ReasonOf(err) != "":
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return gate.ErrUploadStalled
	default:
		return badFraming()
	}
	if x.rewrite != nil {
		if data, err = x.rewrite(data); err != nil {
			return err
		}
	}
	return decode(call, data, x.format.json, request)
}

func (x *httpExchange) readBody() ([]byte, error) {
	body, size := x.client.request.Body, x.client.request.ContentLength
	if x.format.enveloped {
		var header [5]byte
		if _, err := io.ReadFull(body, header[:]); err != nil {
			return nil, err
		}
		if size = int64(binary.BigEndian.Uint32(header[1:])); header[0] != 0 {
			return nil, badFraming()
		}
	}
	if size < 0 {
		return io.ReadAll(&reservingReader{from: body, x: x})
	}
	if err := x.reserve(size, size); err != nil {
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

// reserve counts more of a message that will then have total bytes.
func (x *httpExchange) reserve(more, total int64) error {
	call := x.call
	if !x.format.json {
		if total > int64(call.Rule.MaxRequest) {
			return call.TooLarge()
		}
		return call.Share.Reserve(int(more))
	}
	if total > int64(maxBody(call.Rule)) {
		return call.TooLarge()
	}
	// Limits are in bytes of protobuf, and a quarter of base64 is gone once it is decoded.
	if err := call.Share.Reserve(int(more - more/4)); err != nil {
		return err
	}
	return call.Share.ReserveCopy(int(more / 4))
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
	return n, cmp.Or(r.x.reserve(int64(n), r.total), err)
}
