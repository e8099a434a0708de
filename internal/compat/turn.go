package compat

import (
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/reasoning"
	"github.com/stipend/stipend/internal/stream"
)

// A block is one piece of an answer as a client gets it: text, reasoning or a tool call.
type block struct {
	kind  stream.Kind
	index int
	// text is the arguments of a call.
	text strings.Builder
	// signed is the provider's block for reasoning, or "".
	signed string
	// A call has its place among the calls, and is cut if its arguments never came whole.
	id, name string
	place    int
	cut      bool
}

// A blockWriter streams blocks. Each is closed before the next opens.
type blockWriter interface {
	open(*block)
	add(b *block, text string)
	close(*block)
}

// A turn makes blocks of a model's deltas.
//
// These clients build a tool call from its deltas alone, while providers repeat, interleave
// and cut theirs. So one call streams at a time, and the brace that ends its arguments is
// held back until they are known to be right. Any other call comes whole, at the end.
type turn struct {
	// writer is nil for a whole reply.
	writer      blockWriter
	noReasoning bool

	key    reasoning.Key
	blocks []*block
	// last is the block that is open, or nil. If it is a call, live is that call.
	last *block
	live *seenCall
	// seen has the calls in the order in which they began, and calls counts those with a block.
	seen  []*seenCall
	calls int
	// late says that no further call streams. Held are the other events that wait behind the live one.
	late bool
	held []stream.Event
}

// A seenCall is a call as its deltas came.
type seenCall struct {
	*stream.Call
	arguments strings.Builder
	scan      objectScanner
	block     *block
}

func (t *turn) put(e stream.Event) {
	switch {
	case e.Kind == stream.ToolCall:
		t.putCall(e)
	case e.Kind != stream.Text && t.noReasoning:
	case len(t.held) > 0 || !t.endLive():
		t.held, t.late = append(t.held, e), true
	case e.Kind == stream.Signed:
		if t.last == nil || t.last.kind != stream.Reasoning {
			t.open(&block{kind: stream.Reasoning, signed: e.Text})
		}
		t.last.signed = e.Text
		t.close()
	default:
		if t.last == nil || t.last.kind != e.Kind {
			t.open(&block{kind: e.Kind})
		}
		t.add(e.Text)
	}
}

func (t *turn) putCall(e stream.Event) {
	for len(t.seen) <= e.Call.Index {
		t.seen = append(t.seen, &seenCall{})
	}
	c := t.seen[e.Call.Index]
	if c.Call == nil {
		again := e.Call.ID != "" && slices.ContainsFunc(t.seen, func(s *seenCall) bool { return s.Call != nil && s.ID == e.Call.ID })
		c.Call = e.Call
		if t.late = t.late || t.writer == nil || again || !t.endLive(); !t.late {
			c.block = t.openCall(c.ID, c.Name)
			t.live = c
		}
	}
	if c.arguments.WriteString(e.Text); c == t.live {
		t.add(c.scan.before(e.Text))
	}
}

// endLive ends the live call, if there is one and its arguments are whole. An empty object may yet be replaced.
func (t *turn) endLive() bool {
	if t.live == nil {
		return true
	}
	if t.late || !t.live.scan.filled || !rawjson.IsValidObject([]byte(t.live.arguments.String())) {
		return false
	}
	t.add("}")
	t.close()
	return true
}

func (t *turn) openCall(providerID, name string) *block {
	if t.calls == 0 {
		t.key = reasoning.NewKey()
	}
	t.open(&block{kind: stream.ToolCall, id: t.key.CallID(providerID, t.calls), name: name, place: t.calls})
	t.calls++
	return t.last
}

func (t *turn) open(b *block) {
	t.close()
	b.index, t.last = len(t.blocks), b
	if t.blocks = append(t.blocks, b); t.writer != nil {
		t.writer.open(b)
	}
}

func (t *turn) add(text string) {
	if t.last.text.WriteString(text); t.writer != nil && text != "" {
		t.writer.add(t.last, text)
	}
}

func (t *turn) close() {
	if t.last != nil && t.writer != nil {
		t.writer.close(t.last)
	}
	t.last, t.live = nil, nil
}

// finish adds what the whole answer has and the deltas had not. It returns the client's ids of its calls.
func (t *turn) finish(parts []llm.Part) (ids []string) {
	var calls []*llm.ToolCall
	for _, p := range parts {
		if p.Call != nil {
			calls = append(calls, p.Call)
		}
	}
	seen := t.match(calls)
	if live := t.live; live != nil {
		sent, whole := t.last.text.String(), ""
		if i := slices.Index(seen, live); i >= 0 {
			whole = live.wholeArguments(calls[i])
		}
		rest, continues := strings.CutPrefix(whole, sent)
		if t.last.cut = whole == "" || !continues; !t.last.cut {
			t.add(rest)
		}
		t.close()
	}
	held := t.held
	t.held = nil
	for _, e := range held {
		t.put(e)
	}
	for i, call := range calls {
		if c := seen[i]; c.block == nil {
			providerID := call.ID
			if strings.HasPrefix(providerID, llm.GeneratedCallIDPrefix) {
				providerID = ""
			}
			c.block = t.openCall(providerID, call.Name)
			t.add(c.wholeArguments(call))
		}
		ids = append(ids, seen[i].block.id)
	}
	t.close()
	return ids
}

// match returns, for each of the answer's calls, the one that was seen of it, or else an empty one.
func (t *turn) match(calls []*llm.ToolCall) []*seenCall {
	rest, matched := slices.Clone(t.seen), make([]*seenCall, len(calls))
	for i, call := range calls {
		j := slices.IndexFunc(rest, func(c *seenCall) bool {
			return c != nil && c.Call != nil && c.Name == call.Name && (c.ID == "" || c.ID == call.ID)
		})
		if matched[i] = (&seenCall{}); j >= 0 {
			matched[i], rest[j] = rest[j], nil
		}
	}
	return matched
}

// wholeArguments returns a call's arguments. Bad ones stay bad, so that no client runs the tool with none.
func (c *seenCall) wholeArguments(call *llm.ToolCall) string {
	written := strings.TrimSpace(c.arguments.String())
	switch {
	case !call.BadInput:
		return call.Input
	case rawjson.IsValidObject([]byte(written)): // it nests too deep
		return strings.TrimSuffix(written, "}")
	case written == "":
		return "{"
	}
	return written
}

// An objectScanner finds the end of a JSON object that comes in pieces.
type objectScanner struct {
	depth             int
	inString, escaped bool
	// ended says that the object has closed, or that the text is none. Filled says that it has a key.
	ended, filled bool
}

// before returns the part of a piece that is within the object, without the brace that closes it.
func (s *objectScanner) before(piece string) string {
	if s.depth == 0 && !s.ended {
		piece = strings.TrimLeft(piece, " \t\r\n")
		s.ended = piece != "" && piece[0] != '{'
	}
	if s.ended {
		return ""
	}
	for i := range len(piece) {
		switch c := piece[i]; {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.escaped, s.inString = c == '\\', c != '"'
		case c == '"':
			s.inString, s.filled = true, true
		case c == '{' || c == '[':
			s.depth++
		case c == '}' || c == ']':
			if s.depth--; s.depth == 0 {
				s.ended = true
				return piece[:i]
			}
		}
	}
	return piece
}
