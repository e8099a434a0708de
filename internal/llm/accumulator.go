package llm

import (
	"strings"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/stream"
)

// Limits on an answer. They apply to what is retained and to each event, not to
// the stream: the framing of a long answer alone can exceed them.
const (
	maxAnswerBytes = 16 << 20
	maxAnswerParts = 4096
)

// Accumulator collects an answer as it streams in. A codec's decoder feeds it,
// and it gathers the deltas, tracks usage, and builds the parts.
type Accumulator struct {
	// deltas are those that were decoded since the last emit.
	deltas []pendingDelta
	pieces []piece
	// text is the latest text part, and textOpen says that more may join it.
	text     *textPiece
	textOpen bool
	// calls counts the tool calls that have a name, and oneCall keeps only the first.
	calls   int
	oneCall bool
	vectors vectors

	retained int // in bytes
	entries  int
	reasoned bool
	meter    meter
	evidence Evidence

	stop          Stop
	stopSequence  string
	mayEnd, ended bool
	fault         *fault
}

type pendingDelta struct {
	kind stream.Kind
	text string
	call *stream.Call
}

// StopAt notes the stop sequence that ended the answer.
func (acc *Accumulator) StopAt(sequence rawjson.Value) { acc.stopSequence = sequence.String() }

// emit gives the sink the deltas of one read. Called from within a decoder, a
// sink that sends would double the stack that each open stream keeps.
func (acc *Accumulator) emit(sink stream.Sink) {
	for _, d := range acc.deltas {
		sink.Put(stream.Event{Kind: d.kind, Text: d.text, Call: d.call})
	}
	clear(acc.deltas)
	acc.deltas = acc.deltas[:0]
}

// piece is an unfinished part. One of its fields is set.
type piece struct {
	text  *textPiece
	call  *Call
	block func() string
}

type textPiece struct {
	rawjson.Text
	extra string
}

// Reserve counts one more entry that a decoder tracks, and reports whether the
// answer is still within maxAnswerParts. An answer over that limit fails.
func (acc *Accumulator) Reserve() bool {
	acc.entries++
	return acc.entries <= maxAnswerParts
}

func (acc *Accumulator) tooLong() bool {
	return acc.retained-acc.vectors.bytes > maxAnswerBytes || acc.vectors.bytes > maxVectorBytes || acc.entries > maxAnswerParts
}

func (acc *Accumulator) add(p piece) {
	if acc.Reserve() {
		acc.pieces = append(acc.pieces, p)
	}
}

// countOutput counts text that the model produced.
func (acc *Accumulator) countOutput(text string) {
	acc.retained += len(text)
	acc.meter.written.add(text)
}

// Text adds a string to the answer's text.
func (acc *Accumulator) Text(v rawjson.Value) {
	if !v.HasText() {
		return
	}
	if !acc.textOpen {
		acc.StartText()
	}
	if acc.tooLong() {
		return
	}
	if delta := acc.text.Add(v); delta != "" {
		acc.countOutput(delta)
		acc.deltas = append(acc.deltas, pendingDelta{kind: stream.Text, text: delta})
	}
}

// StartText begins a text part. One that gets no text and no extra is left out.
func (acc *Accumulator) StartText() {
	acc.text, acc.textOpen = &textPiece{}, true
	acc.add(piece{text: acc.text})
}

// EndText ends the latest text part, with an extra or "".
func (acc *Accumulator) EndText(extra string) {
	if acc.text != nil && extra != "" {
		acc.text.extra = acc.Retain(extra)
	}
	acc.textOpen = false
}

// Reasoning adds a string to the visible reasoning, and appends it to into.
func (acc *Accumulator) Reasoning(into *rawjson.Text, v rawjson.Value) {
	if delta := into.Add(v); delta != "" {
		acc.reasoned = true
		acc.countOutput(delta)
		acc.deltas = append(acc.deltas, pendingDelta{kind: stream.Reasoning, text: delta})
	}
}

// Retain returns s, and counts it toward the answer's size. It is for what a
// decoder stores besides the model's output, such as a signature.
func (acc *Accumulator) Retain(s string) string {
	acc.retained += len(s)
	return s
}

// Block reserves the position of a block. When the answer ends, build gives its
// JSON, or "" to leave it out.
func (acc *Accumulator) Block(build func() string) { acc.add(piece{block: build}) }

// Signed tells the sink of a block that is whole, unless it is "".
func (acc *Accumulator) Signed(block string) {
	if block != "" {
		acc.deltas = append(acc.deltas, pendingDelta{kind: stream.Signed, text: block})
	}
}

// Call begins a tool call.
func (acc *Accumulator) Call() *Call {
	call := &Call{}
	acc.add(piece{call: call})
	acc.textOpen = false
	return call
}

// Name gives a call its id and its name, each unless it has one already.
func (acc *Accumulator) Name(call *Call, id, name rawjson.Value) {
	call.named = name.HasText()
	if call.ID == "" {
		call.ID = acc.Retain(id.String())
	}
	if call.Name == "" {
		call.Name = name.String()
		acc.countOutput(call.Name)
		acc.announce(call)
	}
}

// announce starts the deltas of a call that has got its name.
func (acc *Accumulator) announce(call *Call) {
	const longestID = 256
	if call.Name == "" || acc.oneCall && acc.calls > 0 {
		return
	}
	call.streamed = &stream.Call{Index: acc.calls, Name: sanitizeToolName(call.Name)}
	if acc.calls++; len(call.ID) <= longestID {
		call.streamed.ID = call.ID
	}
	acc.deltas = append(acc.deltas, pendingDelta{stream.ToolCall, call.arguments.text.String(), call.streamed})
}

func (acc *Accumulator) streamArguments(call *Call, piece string) {
	if call.streamed != nil && piece != "" {
		acc.deltas = append(acc.deltas, pendingDelta{stream.ToolCall, piece, call.streamed})
	}
}

// Arguments adds a string to a call's arguments.
func (acc *Accumulator) Arguments(call *Call, v rawjson.Value) {
	fresh, grown := call.arguments.add(v, call.named)
	call.named = false
	acc.retained += grown
	acc.meter.written.add(fresh)
	acc.streamArguments(call, fresh)
}

// WholeArguments replaces a call's arguments with a string, or with JSON itself.
func (acc *Accumulator) WholeArguments(call *Call, v rawjson.Value) {
	whole := v.String()
	if v.Exists() && !v.IsString() {
		whole = strings.ToValidUTF8(string(v), "\uFFFD")
	}
	if whole != "" {
		acc.countOutput(whole[min(call.arguments.text.Len(), len(whole)):])
		if rest, continues := strings.CutPrefix(whole, call.arguments.text.String()); continues {
			acc.streamArguments(call, rest)
		}
		call.arguments.set(whole)
	}
}

// Model records the model that answers. Here and in Lane and ID, the first value wins.
func (acc *Accumulator) Model(v rawjson.Value) { setOnce(&acc.evidence.Model, v) }

// Lane records who serves the request for a router.
func (acc *Accumulator) Lane(v rawjson.Value) { setOnce(&acc.evidence.Lane, v) }

// ID records the answer's id, which is used where no header has a request id.
func (acc *Accumulator) ID(v rawjson.Value) { setOnce(&acc.evidence.RequestID, v) }

func setOnce(field *string, v rawjson.Value) {
	if *field == "" && len(v) <= 2*maxEvidenceLen {
		*field = v.String()
	}
}

// Stop records why the model stopped. A later reason does not undo a refusal or a
// stop at the output ceiling.
func (acc *Accumulator) Stop(stop Stop) { acc.stop = max(acc.stop, stop) }

// MayEnd says that the answer is complete if the stream now closes cleanly, or
// brings nothing more.
func (acc *Accumulator) MayEnd() {
	if !acc.mayEnd {
		acc.mayEnd, acc.meter.atStop = true, acc.meter.written
	}
}

// End says that the protocol's last event came.
func (acc *Accumulator) End() { acc.ended = true }

// Fail records an error that the provider sent in the stream. The first one wins.
func (acc *Accumulator) Fail(event rawjson.Value) {
	if acc.fault == nil {
		acc.fault = classify(event, 0)
	}
}

// FailAs records that the provider gave an error as its reason to stop.
func (acc *Accumulator) FailAs(reason rawjson.Value) {
	acc.Fail(rawjson.Value(rawjson.Object{"type": reason.String()}.String()))
}

// finish returns the answer's parts and its stop, which is 0 unless it is complete.
func (acc *Accumulator) finish(traits *Traits, complete bool) ([]Part, Stop) {
	var parts []Part
	stop := max(acc.stop, StopEnd)
	ids, cut := map[string]bool{}, !complete || stop == StopMaxTokens
	resolveCalls(acc.pieces, cut)
	for i, p := range acc.pieces {
		var part Part
		switch {
		case p.text != nil && (p.text.Len() > 0 || p.text.extra != ""):
			part = Part{Kind: TextPart, Text: p.text.String(), Extra: p.text.extra}
		case p.block != nil:
			if block := p.block(); block != "" {
				part = Part{Kind: BlockPart, Block: &Block{traits.Name, block}}
			}
		case p.call != nil && stop != StopRefusal && (!acc.oneCall || len(ids) == 0):
			if call := p.call.finish(ids, cut, i == len(acc.pieces)-1); call != nil {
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
	if !complete {
		stop = 0
	}
	return parts, stop
}
