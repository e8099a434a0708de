package llm

import (
	"crypto/rand"
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/stream"
)

// The most that an answer may hold. The limit is on what is kept and on each
// event, not on the stream: the framing of a long answer alone can pass it.
const (
	mostAnswerBytes = 16 << 20
	mostAnswerParts = 4096
)

// MadeCallID begins the id of a call to which the provider gave none.
const MadeCallID = "stipend_"

// Turn is the model's turn while it streams in. A protocol's decoder says what
// came; the Turn emits the deltas, keeps count, and builds the parts.
type Turn struct {
	sink   stream.Sink
	pieces []piece
	// text is the latest text part, and textOpen says that more may join it.
	text     *textPiece
	textOpen bool

	kept     int // in bytes
	entries  int
	reasoned bool
	meter    meter
	evidence Evidence

	stop          Stop
	mayEnd, ended bool
	fault         *fault
}

// piece is a part in the making. One of its fields is set.
type piece struct {
	text  *textPiece
	call  *Call
	block func() string
}

type textPiece struct {
	rawjson.Text
	extra string
}

// Call is a tool call in the making.
type Call struct {
	ID, Name, Extra string
	// Cut says that the provider marked the call as unfinished.
	Cut       bool
	arguments rawjson.Text
}

// Room counts one more thing that a decoder keeps track of, and reports whether
// the answer has room for it. An answer that runs out of room fails.
func (t *Turn) Room() bool {
	t.entries++
	return t.entries <= mostAnswerParts
}

func (t *Turn) tooLong() bool { return t.kept > mostAnswerBytes || t.entries > mostAnswerParts }

func (t *Turn) add(p piece) {
	if t.Room() {
		t.pieces = append(t.pieces, p)
	}
}

// wrote counts text that the model produced.
func (t *Turn) wrote(text string) {
	t.kept += len(text)
	t.meter.written.add(text)
}

// Text adds a string to the answer's text.
func (t *Turn) Text(v rawjson.Value) {
	if !v.HasText() {
		return
	}
	if !t.textOpen {
		t.StartText()
	}
	if t.tooLong() {
		return
	}
	if delta := t.text.Add(v); delta != "" {
		t.wrote(delta)
		t.sink.Put(stream.Event{Kind: stream.Text, Text: delta})
	}
}

// StartText begins a text part. One that gets no text and no extra is left out.
func (t *Turn) StartText() {
	t.text, t.textOpen = &textPiece{}, true
	t.add(piece{text: t.text})
}

// EndText ends the latest text part, with an extra or "".
func (t *Turn) EndText(extra string) {
	if t.text != nil && extra != "" {
		t.text.extra = t.Keep(extra)
	}
	t.textOpen = false
}

// Reasoning adds a string to the visible reasoning, which gathers in into.
func (t *Turn) Reasoning(into *rawjson.Text, v rawjson.Value) {
	if delta := into.Add(v); delta != "" {
		t.reasoned = true
		t.wrote(delta)
		t.sink.Put(stream.Event{Kind: stream.Reasoning, Text: delta})
	}
}

// Keep returns s, and counts it toward the answer's size. It is for what a
// decoder holds on to beside the model's words, such as a signature.
func (t *Turn) Keep(s string) string {
	t.kept += len(s)
	return s
}

// Block keeps the place of a block. When the turn is over, build gives its
// JSON, or "" to leave it out.
func (t *Turn) Block(build func() string) { t.add(piece{block: build}) }

// Call begins a tool call.
func (t *Turn) Call() *Call {
	call := &Call{}
	t.add(piece{call: call})
	t.textOpen = false
	return call
}

// Name gives a call its id and its name, each unless it has one already.
func (t *Turn) Name(call *Call, id, name rawjson.Value) {
	if call.ID == "" {
		call.ID = t.Keep(id.String())
	}
	if call.Name == "" {
		call.Name = name.String()
		t.wrote(call.Name)
	}
}

// Arguments adds a string to a call's arguments.
func (t *Turn) Arguments(call *Call, v rawjson.Value) { t.wrote(call.arguments.Add(v)) }

// WholeArguments replaces a call's arguments with a string, or with JSON itself.
func (t *Turn) WholeArguments(call *Call, v rawjson.Value) {
	whole := v.String()
	if v.Exists() && !v.IsString() {
		whole = strings.ToValidUTF8(string(v), "\uFFFD")
	}
	if whole != "" {
		t.wrote(whole[min(call.arguments.Len(), len(whole)):])
		call.arguments.Set(whole)
	}
}

// Model notes the model that answers. Here and in Lane and ID, the first stands.
func (t *Turn) Model(v rawjson.Value) { note(&t.evidence.Model, v) }

// Lane notes who serves the request for a router.
func (t *Turn) Lane(v rawjson.Value) { note(&t.evidence.Lane, v) }

// ID notes the answer's id, which stands in where no header names the request.
func (t *Turn) ID(v rawjson.Value) { note(&t.evidence.RequestID, v) }

func note(field *string, v rawjson.Value) {
	if *field == "" && len(v) <= 2*mostEvidence {
		*field = v.String()
	}
}

// Stop notes why the model stopped. A later reason does not undo a refusal or a
// hit ceiling.
func (t *Turn) Stop(stop Stop) { t.stop = max(t.stop, stop) }

// MayEnd says that the answer is whole if the stream now closes cleanly.
func (t *Turn) MayEnd() { t.mayEnd = true }

// End says that the protocol's last event came.
func (t *Turn) End() { t.ended = true }

// Fail notes an error that the provider sent in the stream. The first stands.
func (t *Turn) Fail(event rawjson.Value) {
	if t.fault == nil {
		t.fault = faultOf(event, 0)
	}
}

// FailAs notes that the provider gave a fault as its reason to stop.
func (t *Turn) FailAs(reason rawjson.Value) {
	t.Fail(rawjson.Value(rawjson.Object{"type": reason.String()}.String()))
}

// finish returns the turn's parts and its stop, which is 0 unless it is whole.
func (t *Turn) finish(traits *Traits, whole bool) ([]Part, Stop) {
	var parts []Part
	stop := max(t.stop, StopEnd)
	ids := map[string]bool{}
	for i, p := range t.pieces {
		var part Part
		switch {
		case p.text != nil && (p.text.Len() > 0 || p.text.extra != ""):
			part = Part{Kind: TextPart, Text: p.text.String(), Extra: p.text.extra}
		case p.block != nil:
			if block := p.block(); block != "" {
				part = Part{Kind: BlockPart, Block: &Block{traits.Name, block}}
			}
		case p.call != nil && stop != StopRefusal:
			if call := p.call.finish(ids, !whole || stop == StopMaxTokens, i == len(t.pieces)-1); call != nil {
				part = Part{Kind: CallPart, Call: call, Extra: p.call.Extra}
				stop = max(stop, StopToolCalls)
			}
		}
		if part.Block != nil || part.Extra != "" {
			part.Origin = traits.Host
		}
		if part.Kind != 0 {
			parts = append(parts, part)
		}
	}
	if !whole {
		stop = 0
	}
	return parts, stop
}

// finish returns the call in a form that may be sent again, with an id that is
// not among ids yet. It returns nil for a call that was cut off, which nobody
// should run.
func (c *Call) finish(ids map[string]bool, turnCut, last bool) *ToolCall {
	input := strings.TrimSpace(c.arguments.String())
	none := input == "" || input == "null"
	bad := !none && (!isObject(input) || rawjson.Depth([]byte(input)) > mostDepth)
	if c.Cut || turnCut && (bad || none && last) {
		return nil
	}
	call := &ToolCall{ID: c.ID, Name: fitName(c.Name), Input: input, BadInput: bad}
	if none || bad {
		call.Input = "{}"
	}
	if call.ID == "" || ids[call.ID] {
		call.ID = MadeCallID + rand.Text()
	}
	ids[call.ID] = true
	return call
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// fitName makes a name that the model invented into one that a tool could have.
func fitName(name string) string {
	const longest = 64
	name = notInName.ReplaceAllString(name[:min(len(name), longest)], "_")
	if !toolName.MatchString(name) {
		name = "_" + name[:min(len(name), longest-1)]
	}
	return name
}
