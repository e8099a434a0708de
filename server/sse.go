package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/refusal"
)

// serveEvents serves a stream as server-sent events: each is named for the kind
// of event that it is, and its data is the response in JSON. A refusal before the
// first is an HTTP status, and one after it an event named error, with the same JSON.
// Clients take `unfinished` for turns to append, so one that is only a receipt is a field of that error.
func (x *httpExchange) serveEvents(w http.ResponseWriter, r *http.Request) {
	watching := x.method.path == pb.Conversations_WatchEvents_FullMethodName
	if r.Method != http.MethodPost && (r.Method != http.MethodGet || !watching) {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "Send the request as JSON, by POST.", http.StatusMethodNotAllowed)
		return
	}
	begun := false
	send := func(head string, data []byte) error {
		if !begun {
			begun = true
			w.Header().Set("Content-Type", "text/event-stream")
		}
		if _, err := fmt.Fprintf(w, "%s\ndata: %s\n\n", head, data); err != nil {
			return err
		}
		return x.client.FlushError()
	}
	if watching {
		x.rewrite = func(body []byte) ([]byte, error) { return watchRequest(r, body) }
	}
	var receipt []byte
	x.write = func(m proto.Message) error {
		data, err := protojson.Marshal(m)
		if err != nil {
			return err
		}
		if answer, _ := m.(*pb.AskResponse); answer.GetUnfinished() != nil && len(answer.GetUnfinished().GetMessages()) == 0 {
			receipt = data
			return nil
		}
		return send(eventHead(m), data)
	}
	switch _, err := x.handle(r.Context()); {
	case err == nil:
	case !begun:
		_ = connectErrors.Write(w, r, err)
	default:
		body := bodyWriter{header: http.Header{}}
		_ = connectErrors.Write(&body, r, err)
		data := body.Bytes()
		if receipt != nil { // both are JSON objects
			data = slices.Concat(data[:bytes.LastIndexByte(data, '}')], []byte(","), receipt[1:])
		}
		_ = send("event: error", data)
	}
}

// watchRequest returns the JSON of a watch as an EventSource asks for it: in the
// query, and after a break with the last number in a header.
func watchRequest(r *http.Request, body []byte) ([]byte, error) {
	if r.Method == http.MethodGet {
		fields := map[string]any{}
		for name, values := range r.URL.Query() {
			fields[name] = cmp.Or(map[string]any{"true": true, "false": false}[values[0]], any(values[0]))
		}
		body, _ = json.Marshal(fields) // strings and booleans always marshal
	}
	req := &pb.WatchEventsRequest{}
	err := decodeJSON(body, req)
	if last := r.Header.Get("Last-Event-ID"); err == nil && last != "" {
		if req.After, err = strconv.ParseInt(last, 10, 64); err != nil {
			err = refusal.New(refusal.Malformed, "Last-Event-ID is an event's number.").At("after")
		}
	}
	if err != nil {
		return nil, err
	}
	return protojson.Marshal(req)
}

// eventHead returns the lines before an event's data. A stored event has its number as its id.
func eventHead(m proto.Message) string {
	if watched, ok := m.(*pb.WatchEventsResponse); ok && watched.GetEvent() != nil {
		return fmt.Sprintf("id: %d\nevent: %s", watched.GetEvent().GetNumber(), eventName(watched.GetEvent().ProtoReflect()))
	}
	return "event: " + eventName(m.ProtoReflect())
}

// eventName returns the name of the field that is set in a message's oneof, or of its only field.
func eventName(m protoreflect.Message) string {
	if m.Descriptor().Oneofs().Len() == 0 {
		return string(m.Descriptor().Fields().Get(0).Name())
	}
	if field := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); field != nil {
		return string(field.Name())
	}
	return "unknown" // stored by a newer replica
}

// bodyWriter keeps only the body of a response.
type bodyWriter struct {
	bytes.Buffer
	header http.Header
}

func (b *bodyWriter) Header() http.Header { return b.header }
func (b *bodyWriter) WriteHeader(int)     {}
