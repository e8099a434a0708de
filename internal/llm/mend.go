package llm

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

// What mending says in the person's place.
const (
	trimmedText     = "(The start of this conversation is left out.)"
	interruptedText = "The tool call was interrupted and has no result."
	failedText      = "The tool failed."
)

// mend returns a checked question in the one form that every provider takes:
//
//   - Turns alternate, and the first and the last are the person's.
//   - The turn after tool calls begins with one result for each, in their order.
//   - No two calls have the same id.
//   - No text is blank, unless it carries an extra.
//   - Blocks and extras are this provider's own, and rebuilt.
func (c *Client) mend(q Question) (Question, error) {
	h := history{traits: &c.traits}
	for i, m := range q.Messages {
		if m.Role == User {
			if err := h.addPersonTurn(m.Parts, i); err != nil {
				return Question{}, err
			}
			continue
		}
		parts, err := c.modelParts(m.Parts, i)
		if err != nil {
			return Question{}, err
		}
		h.addModelTurn(parts)
	}
	q.Messages = h.turns
	if isBlank(q.System) {
		q.System = ""
	}
	q.Tools = slices.Clone(q.Tools)
	for i := range q.Tools {
		q.Tools[i].Schema = withType(q.Tools[i].Schema)
	}
	return q, nil
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

func parse(object string) rawjson.Value {
	v, _ := rawjson.Parse([]byte(object))
	return v
}

// withType makes a schema say that it is of an object, as providers insist.
func withType(schema string) string {
	if len(parse(schema).Get("type")) > 0 {
		return schema
	}
	rest := strings.TrimSpace(strings.TrimSpace(schema)[1:])
	if rest != "}" {
		rest = "," + rest
	}
	return `{"type":"object"` + rest
}

// modelParts returns what the provider should see again of a model's turn.
func (c *Client) modelParts(parts []Part, index int) ([]Part, error) {
	kept := make([]Part, 0, len(parts))
	said := 0 // the length of kept up to its last part that is no block
	for j, p := range parts {
		ours := p.Origin == "" || strings.EqualFold(p.Origin, c.Host())
		switch KindOf(p) {
		case TextPart, CallPart: // kept below
		case BlockPart:
			if ours && p.Block.Protocol == c.traits.Name {
				if block := c.codec.KeepBlock(parse(p.Block.JSON)); block != "" {
					kept = append(kept, Part{Kind: BlockPart, Block: &Block{c.traits.Name, block}, Origin: p.Origin})
				}
			}
			continue
		default:
			return nil, inPart(unknownPart(), index, j)
		}
		if ours && p.Extra != "" {
			p.Extra = c.codec.KeepExtra(parse(p.Extra), p)
		} else {
			p.Extra = ""
		}
		if p.Kind == CallPart || !isBlank(p.Text) || p.Extra != "" {
			kept = append(kept, p)
			said = len(kept)
		}
	}
	if said == 0 || c.traits.BlocksLead {
		return kept[:said], nil
	}
	return kept, nil
}

// history builds the turns of a mended question.
type history struct {
	traits *Traits
	turns  []Message
	// results answer the calls of the model's last turn, and say "interrupted"
	// until a real result comes. open finds those by the client's id of the call.
	results []Part
	open    map[string][]*ToolResult
	// used has every id that is to be sent, and made counts those that we made.
	used map[string]bool
	made int
}

// turn returns the last turn, after starting a new one unless that is role's.
func (h *history) turn(role Role) *Message {
	if n := len(h.turns); n == 0 || h.turns[n-1].Role != role {
		next := Message{Role: role}
		if role == User {
			next.Parts, h.results = h.results, nil
		} else {
			h.open = nil
		}
		h.turns = append(h.turns, next)
	}
	return &h.turns[len(h.turns)-1]
}

func (h *history) addModelTurn(parts []Part) {
	if len(parts) == 0 {
		return
	}
	if len(h.turns) == 0 {
		h.turn(User).Parts = []Part{{Kind: TextPart, Text: trimmedText}}
	}
	turn := h.turn(Assistant)
	for _, p := range parts {
		if p.Kind == CallPart {
			p.Call = h.addCall(*p.Call)
		}
		turn.Parts = append(turn.Parts, p)
	}
}

// addCall returns the call as it is to be sent, and makes room for its result.
func (h *history) addCall(call ToolCall) *ToolCall {
	if h.used == nil {
		h.used = map[string]bool{}
	}
	if h.open == nil {
		h.open = map[string][]*ToolResult{}
	}
	given := call.ID
	for call.ID == "" || h.used[call.ID] || !h.traits.TakesCallID(call.ID) {
		// The same history gets the same ids, so the provider's cache still fits.
		h.made++
		call.ID = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, h.made)))[:9]
	}
	h.used[call.ID] = true
	result := &ToolResult{CallID: call.ID, Text: interruptedText, IsError: true}
	h.results = append(h.results, Part{Kind: ResultPart, Result: result})
	h.open[given] = append(h.open[given], result)
	return &call
}

func (h *history) addPersonTurn(parts []Part, index int) error {
	turn, empty := h.turn(User), true
	for j, p := range parts {
		switch KindOf(p) {
		case ResultPart:
			if !h.answer(p.Result) {
				err := malformed("A tool result must answer a call in the model's turn before it, and only once.")
				return inPart(err.At("tool_result.call_id"), index, j)
			}
		case ImagePart:
			turn.Parts = append(turn.Parts, Part{Kind: ImagePart, Image: p.Image})
		case TextPart:
			if isBlank(p.Text) {
				continue
			}
			turn.Parts = append(turn.Parts, Part{Kind: TextPart, Text: p.Text})
		default:
			return inPart(unknownPart(), index, j)
		}
		empty = false
	}
	if empty {
		return malformed("A person's turn needs more than blank text.").At("messages[%d].parts", index)
	}
	return nil
}

// answer puts a result in its call's place, and reports whether it has one.
func (h *history) answer(result *ToolResult) bool {
	waiting := h.open[result.CallID]
	if len(waiting) == 0 {
		return false
	}
	h.open[result.CallID] = waiting[1:]
	waiting[0].Text, waiting[0].IsError = result.Text, result.IsError
	if result.IsError && isBlank(result.Text) {
		waiting[0].Text = failedText
	}
	return true
}

// WithoutSignatures returns a prepared question without its blocks and extras,
// and whether it had any.
func (c *Client) WithoutSignatures(q Question) (Question, bool) {
	had := false
	q.Messages = slices.Clone(q.Messages)
	for i, m := range q.Messages {
		parts := slices.Clone(m.Parts)
		for j, p := range parts {
			had = had || p.Kind == BlockPart || p.Extra != ""
			parts[j].Extra = ""
		}
		q.Messages[i].Parts = slices.DeleteFunc(parts, func(p Part) bool { return KindOf(p) == BlockPart })
	}
	q, err := c.mend(q)
	return q, had && err == nil
}
