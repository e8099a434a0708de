package llm

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"slices"
	"strconv"
)

const (
	// maxPrefixes is how many of a history's last turns may have ended an earlier question.
	maxPrefixes = 8
	// A question with less content than worthKeeping gains too little from its count.
	worthKeeping = 200
	// A count below one part in leastBelieved of the estimate may leave something out, as a cache or a cut history does.
	leastBelieved = 4
)

// Key stands for all that a question sends up to some point. Zero is none.
type Key [16]byte

// Prefix is a start of a question. Where a provider has counted a question
// that had this start, that count and Rest together are a bound too.
type Prefix struct {
	Key  Key
	Rest int64
}

// Prefixes are a question's starts.
type Prefixes struct {
	// Turns end with one of the person's last turns, the latest first. The first is the whole question.
	Turns []Prefix
	// Opening is the system prompt and the tools alone. Its key is zero where those are short.
	Opening Prefix
}

// PrefixesOf returns a prepared question's prefixes. Keys depend on the secret and on
// the provider's key, so no one can try guesses against them without both.
func (c *Client) PrefixesOf(q Question, secret []byte) (p Prefixes) {
	if size, _ := c.content(q); size < worthKeeping || c.job != Chat {
		return p
	}
	h := prefixHash{Hash: hmac.New(sha256.New, secret)}
	h.texts(c.setUp, q.System)
	h.numbers(int(min(q.Effort, 1)), len(q.Tools)) // thinking brings a prompt of its own
	h.texts(q.Controls.Schema, q.Controls.ToolChoice, fmt.Sprint(q.Controls.JSON, q.Controls.OneCall))
	for _, tool := range q.Tools {
		h.texts(tool.Name, tool.Description, tool.Schema, strconv.FormatBool(tool.Strict))
	}
	if size, _ := c.content(Question{System: q.System, Tools: q.Tools}); size >= worthKeeping {
		p.Opening = Prefix{h.key(), c.restOf(q, 0)}
	}
	for i, m := range q.Messages {
		if h.message(m); m.Role == User && i >= len(q.Messages)-2*maxPrefixes {
			p.Turns = append(p.Turns, Prefix{h.key(), c.restOf(q, i+1)})
		}
	}
	slices.Reverse(p.Turns)
	return p
}

// restOf returns the most that a question's messages from one on add to a count of all before it.
func (c *Client) restOf(q Question, from int) int64 {
	rest, shape := c.content(Question{Messages: q.Messages[from:], tokenized: q.tokenized})
	if shape.toolUses > 0 && len(q.Tools) == 0 {
		rest += c.traits.ToolTokens
	}
	return rest + perQuestion
}

// Believable reports whether a provider's count of a question is one to hold later questions at.
func Believable(q Question, u Usage) bool {
	var text weight
	walk(q, func(s string, prose bool) {
		if prose {
			text.add(s)
		}
	})
	return !u.Estimated && u.Input > text.tokens()/leastBelieved
}

// A prefixHash takes each text with its length, so that no two questions give the same bytes.
type prefixHash struct {
	hash.Hash
	buffer [1024]byte
}

func (h *prefixHash) key() Key { return Key(h.Sum(h.buffer[:0])) }

func (h *prefixHash) numbers(numbers ...int) {
	for _, n := range numbers {
		h.Write(binary.BigEndian.AppendUint64(h.buffer[:0], uint64(n)))
	}
}

func (h *prefixHash) texts(texts ...string) {
	for _, text := range texts {
		for h.numbers(len(text)); text != ""; { // in pieces, so that a long one is not copied whole
			n := copy(h.buffer[:], text)
			h.Write(h.buffer[:n])
			text = text[n:]
		}
	}
}

func (h *prefixHash) message(m Message) {
	h.numbers(int(m.Role), len(m.Parts))
	for _, p := range m.Parts {
		h.numbers(int(p.Kind))
		h.texts(p.Text, p.Extra)
		switch KindOf(p) {
		case TextPart:
		case ImagePart:
			h.numbers(len(p.Image.Data))
			h.Write(p.Image.Data)
			h.texts(p.Image.CallID)
		case FilePart:
			h.numbers(len(p.File.Data))
			h.Write(p.File.Data)
			h.texts(p.File.Name)
		case BlockPart:
			h.texts(p.Block.JSON)
		case CallPart:
			h.texts(p.Call.ID, p.Call.Name, p.Call.Input)
		case ResultPart:
			h.texts(p.Result.CallID, p.Result.Text, strconv.FormatBool(p.Result.IsError))
		default:
			panic(ErrUnknownPart) // Prepare has refused it
		}
	}
}
