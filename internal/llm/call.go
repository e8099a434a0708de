package llm

import (
	"crypto/rand"
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

// GeneratedCallIDPrefix begins the id of a call to which the provider gave none.
const GeneratedCallIDPrefix = "stipend_"

// Call is a tool call that is still streaming in.
type Call struct {
	ID, Name, Extra string
	// Truncated says that the provider marked the call as unfinished.
	Truncated bool
	arguments rawjson.Text
}

// finish returns the call in a form that may be sent again, with an id that is
// not among ids yet. It returns nil for a call that was cut off, which nobody
// should run.
func (c *Call) finish(ids map[string]bool, truncated, last bool) *ToolCall {
	input := strings.TrimSpace(c.arguments.String())
	none := input == "" || input == "null"
	bad := !none && (!isObject(input) || rawjson.Depth([]byte(input)) > maxDepth)
	if c.Truncated || truncated && (bad || none && last) {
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
