package llm

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

// Text that normalizing inserts into the person's turns.
const (
	trimmedText     = "(The start of this conversation is left out.)"
	interruptedText = "The tool call was interrupted and has no result."
	failedText      = "The tool failed."
	imagesText      = "(The images that the tool call %s gave follow.)"
)

// history builds the turns of a normalized question.
type history struct {
	traits *Traits
	turns  []Message
	// results answer the calls of the model's last turn, and say "interrupted"
	// until a real result comes. open finds those by the client's id of the call.
	results []Part
	open    map[string][]*ToolResult
	// used has every id that is to be sent, and generated counts those that we generated.
	used      map[string]bool
	generated int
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

// addCall returns the call as it is to be sent, and adds a placeholder for its result.
func (h *history) addCall(call ToolCall) *ToolCall {
	if h.used == nil {
		h.used = map[string]bool{}
	}
	if h.open == nil {
		h.open = map[string][]*ToolResult{}
	}
	given := call.ID
	call.Input = rawjson.Repair(call.Input)
	for call.ID == "" || h.used[call.ID] || !h.traits.AcceptsCallID(call.ID) {
		// The same history gets the same ids, so the provider's prompt cache still hits.
		h.generated++
		call.ID = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, h.generated)))[:9]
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
			id, ok := h.answer(p.Result)
			if !ok {
				err := malformed("A tool result must answer a call in the model's turn before it, and only once.")
				return inPart(err.At("tool_result.call_id"), index, j)
			}
			turn.Parts = append(turn.Parts, h.imagesOf(p.Result, id)...)
		case FilePart:
			turn.Parts = append(turn.Parts, Part{Kind: FilePart, File: p.File})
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

// imagesOf returns a result's images as parts: for the codec to put into it, or else after a line that says whose they are.
func (h *history) imagesOf(result *ToolResult, id string) (parts []Part) {
	if len(result.Images) > 0 && !h.traits.ImagesInResults {
		parts, id = []Part{{Kind: TextPart, Text: fmt.Sprintf(imagesText, id)}}, ""
	}
	for _, image := range result.Images {
		parts = append(parts, Part{Kind: ImagePart, Image: &Image{MediaType: image.MediaType, Data: image.Data, CallID: id}})
	}
	return parts
}

// ImagesIn returns the images of a prepared turn that belong into a call's result.
func ImagesIn(turn []Part, result *ToolResult) (images []*Image) {
	for _, p := range turn {
		if p.InResult() && p.Image.CallID == result.CallID {
			images = append(images, p.Image)
		}
	}
	return images
}

// InResult reports whether a part is one of those.
func (p Part) InResult() bool { return KindOf(p) == ImagePart && p.Image.CallID != "" }

// answer fills in the placeholder of a result's call, if there is one, and returns the id that it is sent with.
func (h *history) answer(result *ToolResult) (id string, ok bool) {
	waiting := h.open[result.CallID]
	if len(waiting) == 0 {
		return "", false
	}
	h.open[result.CallID] = waiting[1:]
	waiting[0].Text, waiting[0].IsError = strings.ReplaceAll(result.Text, "\x00", "\uFFFD"), result.IsError
	if result.IsError && isBlank(result.Text) {
		waiting[0].Text = failedText
	}
	return waiting[0].CallID, true
}
