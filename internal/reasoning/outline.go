package reasoning

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stipend/stipend/internal/llm"
)

// An outline is what a model's turn has beside the text and the arguments, which its client keeps.
type outline []entry

// An entry stands for a block, a call or else text.
type entry struct {
	Block *llm.Block `json:",omitempty"`
	// CallID is the client's, and ProviderID the provider's.
	CallID     string `json:",omitempty"`
	ProviderID string `json:",omitempty"`
	TextBytes  int    `json:",omitempty"`
	Extra      string `json:",omitempty"`
	Origin     string `json:",omitempty"`
}

// outlineOf returns nil for a turn that has nothing to keep. The ids are the client's, for its calls in order.
func outlineOf(parts []llm.Part, ids []string) (o outline) {
	if len(ids) == 0 || !slices.ContainsFunc(parts, func(p llm.Part) bool { return p.Block != nil || p.Extra != "" }) {
		return nil
	}
	for _, p := range parts {
		e := entry{Block: p.Block, TextBytes: len(p.Text), Extra: p.Extra, Origin: p.Origin}
		if p.Call != nil {
			e.CallID, e.ProviderID, ids = ids[0], p.Call.ID, ids[1:]
		}
		o = append(o, e)
	}
	return o
}

func (e entry) isText() bool { return e.Block == nil && e.CallID == "" }

// fill returns the turn that a client sent back, with the outline's blocks and extras in their places.
// The client's text and calls are what counts: one that it left out stays out.
func (o outline) fill(sent []llm.Part) (parts []llm.Part) {
	var joined strings.Builder
	calls := map[string]*llm.ToolCall{}
	for _, p := range sent {
		if joined.WriteString(p.Text); p.Call != nil && calls[p.Call.ID] == nil {
			calls[p.Call.ID] = p.Call
		}
	}
	text := joined.String()
	same := o.divides(text)
	putText := func() {
		if text != "" {
			parts, text = append(parts, llm.Part{Kind: llm.TextPart, Text: text}), ""
		}
	}
	for _, e := range o {
		part := llm.Part{Extra: e.Extra, Origin: e.Origin}
		if !same && e.Block == nil {
			putText()
		}
		switch {
		case e.Block != nil:
			part.Kind, part.Block = llm.BlockPart, e.Block
		case e.isText() && same:
			part.Kind, part.Text, text = llm.TextPart, text[:e.TextBytes], text[e.TextBytes:]
		case !e.isText() && calls[e.CallID] != nil:
			part.Kind, part.Call = llm.CallPart, calls[e.CallID]
			delete(calls, e.CallID)
		default:
			continue
		}
		parts = append(parts, part)
	}
	for _, p := range sent {
		if p.Call != nil && calls[p.Call.ID] == p.Call {
			parts = append(parts, p)
		}
	}
	return parts
}

// divides reports whether a text can be cut into the outline's pieces.
func (o outline) divides(text string) bool {
	for _, e := range o {
		if e.TextBytes > len(text) || !utf8.ValidString(text[:e.TextBytes]) {
			return false
		}
		text = text[e.TextBytes:]
	}
	return text == ""
}
