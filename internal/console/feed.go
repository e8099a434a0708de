package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"html/template"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
)

// A frame is one line of a chat stream: what has changed of a turn.
type frame struct {
	Conversation string `json:"conversation,omitempty"`
	Turn         string `json:"turn"`
	State        string `json:"state"`
	After        int64  `json:"after"`
	// Parts replace the turn's elements, starting at From.
	From  int             `json:"from"`
	Parts []template.HTML `json:"parts"`
	// History is for a page that holds it.
	History []historyChange `json:"history,omitempty"`
	// Seen is the number of the last stored event that the turn has.
	Seen int64 `json:"seen,omitempty"`
}

// A historyChange replaces the messages from an index on. They are in JSON.
type historyChange struct {
	From     int      `json:"from"`
	Messages []string `json:"messages"`
}

// A feed folds events into turns, and streams those as HTML.
type feed struct {
	views
	api          api
	w            http.ResponseWriter
	conversation string
	// assistant is the name of the one that is chosen on the page.
	assistant string
	// names holds assistants' names by id, for turns that were asked earlier.
	names   map[string]string
	history []historyChange
	seen    int64

	turn  *turn
	sent  []template.HTML
	dirty bool
	// err is the first failure to write.
	err   error
	begun bool
}

// stream serves a chat stream. Once it has begun, an error only cuts it short,
// which the script sees from a turn that has not ended.
func (c *console) stream(serve func(*feed, *http.Request) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := c.readForm(w, r, maxChatForm); err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/x-ndjson")
		w.Header().Set("X-Accel-Buffering", "no")
		f := &feed{views: c.views, api: c.api, w: w, conversation: r.PostForm.Get("conversation"), assistant: r.PostForm.Get("name")}
		err := serve(f, r)
		if f.flush(); !f.begun {
			return cmp.Or(f.err, err)
		}
		return nil
	}
}

func (f *feed) apply(e *pb.Event) {
	if f.turn == nil || f.turn.ID != e.GetTurnId() {
		f.flush()
		name := cmp.Or(f.names[e.GetAssistant()], e.GetAssistant(), f.assistant)
		f.turn, f.sent = &turn{ID: e.GetTurnId(), State: streaming, Assistant: name, After: max(0, e.GetNumber()-1)}, nil
	}
	f.turn.apply(e)
	f.dirty, f.seen = true, max(f.seen, e.GetNumber())
}

// happen applies an event that no conversation has stored.
func (f *feed) happen(turnID string, e *pb.Event) {
	e.TurnId, e.Time = turnID, timestamppb.Now()
	f.apply(e)
}

// refuse ends a turn with a call's error.
func (f *feed) refuse(turnID string, err error) {
	reason, message := explain(err)
	f.happen(turnID, &pb.Event{Kind: &pb.Event_TurnFailed{TurnFailed: &pb.TurnFailed{Reason: string(reason), Message: message, Retryable: reason.Passing()}}})
}

// follow makes a streaming call, hands each of its messages to take, and sends
// frames at a pace that slows as they grow. It returns the call's error.
func follow[T proto.Message](ctx context.Context, f *feed, path string, request proto.Message, take func(T)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages, ended := make(chan T), make(chan error, 1)
	go func() {
		ended <- f.api.stream(ctx, path, request, func(message proto.Message) error {
			select {
			case messages <- message.(T):
				return nil
			case <-ctx.Done():
				return gate.ErrClientGone
			}
		})
	}()
	var due <-chan time.Time
	var size int
	for f.err == nil {
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case message := <-messages:
			if take(message); due == nil {
				due = time.After(40*time.Millisecond + time.Duration(size)*5*time.Microsecond)
			}
		case <-due:
			if due, size = nil, f.flush(); size == 0 {
				f.write(nil) // a heartbeat
			}
		}
	}
	return f.err
}

// flush sends what has changed, and returns its size.
func (f *feed) flush() int {
	if !f.dirty || f.err != nil {
		return 0
	}
	f.dirty = false
	render := func(name string, data any) template.HTML {
		html, err := f.render(name, data)
		f.err = errors.Join(f.err, err)
		return html
	}
	t := f.turn
	if t.promptHTML == "" {
		t.promptHTML = render("prompt", t)
	}
	parts := []template.HTML{t.promptHTML}
	for _, s := range t.Steps {
		if s.html == "" {
			s.html = render(s.Kind, s)
		}
		parts = append(parts, s.html)
	}
	parts = append(parts, render("ending", t))
	same := 0
	for same < min(len(parts), len(f.sent)) && parts[same] == f.sent[same] {
		same++
	}
	line, _ := json.Marshal(frame{f.conversation, t.ID, t.State, t.After, same, parts[same:], f.history, f.seen})
	f.sent, f.history = parts, nil
	f.write(line)
	return len(line)
}

func (f *feed) write(line []byte) {
	if f.err != nil {
		return
	}
	f.begun = true
	if _, f.err = f.w.Write(append(line, '\n')); f.err == nil {
		f.err = http.NewResponseController(f.w).Flush()
	}
}
