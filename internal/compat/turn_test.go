package compat

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/stream"
)

// A listener builds blocks from their deltas alone, as clients do.
type listener struct {
	t      *testing.T
	opened *block
	texts  map[*block]string
}

func (l *listener) open(b *block) {
	if l.opened != nil {
		l.t.Fatal("a block opens within another")
	}
	l.opened = b
}

func (l *listener) add(b *block, text string) {
	if b != l.opened {
		l.t.Fatal("a delta is outside its block")
	}
	l.texts[b] += text
}

func (l *listener) close(b *block) {
	l.add(b, "")
	l.opened = nil
}

// drawAnswer returns an answer's deltas, with its calls and text cut up and maybe interleaved, and its parts.
func drawAnswer(r *rand.Rand) (events []stream.Event, parts []llm.Part) {
	arguments := []string{`{}`, `{"a":"}"}`, `{"a":{"b":["\"}\\"]},"c":1}`, ` {"a":1}`, `{"a":"cut`, `[1]`}
	// A whole object is sent on once anything else begins, so what trails it is seen only if it comes before that.
	mixed := r.IntN(2) == 0
	if !mixed {
		arguments = append(arguments, `{"a":1}}`)
	}
	var lanes [][]stream.Event
	for calls := 0; len(lanes) == 0 || r.IntN(4) > 0; {
		e, text := stream.Event{Kind: stream.Text}, "Some text. "
		if r.IntN(3) == 0 {
			parts = append(parts, llm.Part{Kind: llm.TextPart, Text: text})
		} else {
			text = arguments[r.IntN(len(arguments))]
			call := &llm.ToolCall{ID: fmt.Sprint("call_", calls), Name: "f", Input: strings.TrimSpace(text)}
			if call.BadInput = !json.Valid([]byte(text)) || text[0] == '['; call.BadInput {
				call.Input = "{}"
			}
			e, calls = stream.Event{Kind: stream.ToolCall, Call: &stream.Call{Index: calls, ID: call.ID, Name: call.Name}}, calls+1
			parts = append(parts, llm.Part{Kind: llm.CallPart, Call: call})
		}
		var lane []stream.Event
		for text != "" {
			n := 1 + r.IntN(len(text))
			e.Text, text = text[:n], text[n:]
			lane = append(lane, e)
		}
		lanes = append(lanes, lane)
	}
	for begun := 1; len(lanes) > 0; {
		i := 0
		if mixed { // a lane begins only after the one before it
			i = r.IntN(min(begun+1, len(lanes)))
		}
		events, begun = append(events, lanes[i][0]), max(begun, i+1)
		if lanes[i] = lanes[i][1:]; len(lanes[i]) == 0 {
			lanes, begun = slices.Delete(lanes, i, i+1), begun-1
		}
	}
	return events, parts
}

func TestHoweverDeltasComeAClientGetsAllTextAndEachCallOnceAndNoBadCallAsAGoodOne(t *testing.T) {
	r := rand.New(rand.NewPCG(19, 19))
	for range 5000 {
		events, parts := drawAnswer(r)
		l := &listener{t: t, texts: map[*block]string{}}
		for _, answer := range []*turn{{writer: l}, {}} {
			var sent, heard strings.Builder
			for _, e := range events {
				if answer.put(e); e.Kind == stream.Text {
					sent.WriteString(e.Text)
				}
			}
			ids := answer.finish(parts)
			calls := map[string]string{}
			for _, b := range answer.blocks {
				if answer.writer != nil && l.texts[b] != b.text.String() {
					t.Fatalf("%q was streamed of %q", l.texts[b], b.text.String())
				}
				if b.kind == stream.Text {
					heard.WriteString(b.text.String())
				} else {
					calls[b.id] = b.text.String()
				}
			}
			if heard.String() != sent.String() || len(calls) != len(ids) || l.opened != nil {
				t.Fatalf("%+v came as %q and %q", events, heard.String(), calls)
			}
			for i, p := range slices.DeleteFunc(slices.Clone(parts), func(p llm.Part) bool { return p.Call == nil }) {
				got := calls[ids[i]]
				if isObject := json.Unmarshal([]byte(got), &map[string]any{}) == nil; isObject == p.Call.BadInput || isObject && got != p.Call.Input {
					t.Fatalf("%+v: %+v came as %q", events, p.Call, got)
				}
			}
		}
	}
}
