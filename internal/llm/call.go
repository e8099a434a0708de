package llm

import (
	"cmp"
	"crypto/rand"
	"regexp"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/stream"
)

// GeneratedCallIDPrefix begins the id of a call to which the provider gave none.
const GeneratedCallIDPrefix = "stipend_"

// Call is a tool call that is still streaming in.
type Call struct {
	ID, Name, Extra string
	// Truncated says that the provider marked the call as unfinished.
	Truncated bool
	arguments arguments
	// named says that the piece being decoded has the call's name.
	named bool
	// input is the resolved arguments, and meaning their canonical form once it is needed.
	input, meaning string
	// repeats says that the call is an earlier one, sent again.
	repeats bool
	// streamed is what its deltas are under, or nil while it has none.
	streamed *stream.Call
}

// resolveCalls settles each call's arguments, and marks the calls that repeat an
// earlier one: same id, same name, and arguments that do not disagree.
func resolveCalls(pieces []piece, cut bool) {
	first := map[[2]string]*Call{}
	for _, p := range pieces {
		c := p.call
		if c == nil {
			continue
		}
		c.input = c.arguments.resolve(cut)
		if key := [2]string{c.ID, c.Name}; first[key] != nil {
			c.repeats = first[key].absorb(c)
		} else if c.ID != "" {
			first[key] = c
		}
	}
}

// absorb reports whether again is the same call, and then takes what only that has.
func (c *Call) absorb(again *Call) bool {
	if c.meaning == "" {
		c.meaning = cmp.Or(canonical(c.input), "{}")
	}
	input := unquoted(again.input)
	switch meaning := canonical(input); {
	case input == "", meaning == "{}", meaning == c.meaning:
	case meaning != "" && c.meaning == "{}":
		c.input, c.meaning, c.Truncated = input, meaning, again.Truncated
	default:
		return false
	}
	c.Extra = cmp.Or(c.Extra, again.Extra)
	return true
}

// finish returns the call in a form that may be sent again, with an id that is
// not among ids yet. It returns nil for a call that was cut off or sent
// again, which nobody should run.
func (c *Call) finish(ids map[string]bool, truncated, last bool) *ToolCall {
	input := c.input
	none := input == "" || input == "null"
	bad := !none && (!isObject(input) || rawjson.Depth([]byte(input)) > maxDepth)
	if c.repeats || c.Truncated || truncated && (bad || none && last) {
		return nil
	}
	call := &ToolCall{ID: c.ID, Name: sanitizeToolName(c.Name), Input: input, BadInput: bad}
	if none || bad {
		call.Input = "{}"
	}
	if call.ID == "" || ids[call.ID] {
		call.ID = GeneratedCallIDPrefix + rand.Text()
	}
	ids[call.ID] = true
	return call
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// sanitizeToolName turns a name that the model invented into a valid tool name.
func sanitizeToolName(name string) string {
	const longest = 64
	name = notInName.ReplaceAllString(name[:min(len(name), longest)], "_")
	if !toolName.MatchString(name) {
		name = "_" + name[:min(len(name), longest-1)]
	}
	return name
}
