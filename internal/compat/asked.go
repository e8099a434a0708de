package compat

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wire"
)

// The headers of a request.
const (
	labelHeader = "Stipend-Label"
	keyHeader   = "Idempotency-Key"
	waitHeader  = "Stipend-Wait"
)

// Why something is refused on more than one route.
const (
	noTiers  = "Stipend serves only the default tier, since its budgets are held at that tier's prices."
	noFetch  = "Stipend has no URL fetched, since what that costs cannot be held. Send the content itself, in base64."
	noFiles  = "Stipend stores no files. Send the content itself, in base64."
	noHosted = "Stipend serves only tools that the app runs, and not %s, whose cost cannot be held."
)

// asked is a question as it was read from a request.
type asked struct {
	assistants.Request
	reading
	stream bool
	// reply makes the route's reply to a chat.
	reply func(*answering) format

	// These have the client's names for the question's fields, for errors.
	partsAt [][]*place
	toolsAt []*place
	fieldAt map[string]string
}

// readCommon reads what all JSON routes have.
func (a *asked) readCommon(body []byte) object {
	o := a.parse(body)
	a.Assistant, a.OrModel, a.stream = o.get("model").text(), true, o.get("stream").flag()
	return o
}

func (a *asked) readHeaders(header http.Header) error {
	a.Label, a.RequestID, a.Wait = header.Get(labelHeader), header.Get(keyHeader), new(wire.UsualWait)
	if given := header.Get(waitHeader); given != "" {
		seconds, err := strconv.ParseFloat(strings.TrimSuffix(given, "s"), 64)
		if err != nil || !(seconds >= 0) {
			return refusal.New(refusal.Malformed, "Give a number of seconds, such as 30 or 0.").At(waitHeader)
		}
		*a.Wait = time.Duration(min(seconds, budget.MaxWait.Seconds()) * float64(time.Second))
	}
	return nil
}

// add adds a part to the last turn, or to a new one if that is the other side's.
func (a *asked) add(role llm.Role, at *place, part llm.Part) {
	last := len(a.Messages) - 1
	if last < 0 || a.Messages[last].Role != role {
		a.Messages, a.partsAt, last = append(a.Messages, llm.Message{Role: role}), append(a.partsAt, nil), last+1
	}
	a.Messages[last].Parts, a.partsAt[last] = append(a.Messages[last].Parts, part), append(a.partsAt[last], at)
}

// addContent adds a string, or a list whose parts read turns into ours.
func (a *asked) addContent(role llm.Role, content value, read partReader) {
	eachPart(content, read, func(at value, part llm.Part) {
		if role == llm.User || part.Kind != llm.TextPart || part.Text != "" {
			a.add(role, at.place(), part)
		}
	})
}

// addResult adds a tool's result.
func (a *asked) addResult(callID, content value, read partReader) *llm.ToolResult {
	result := &llm.ToolResult{CallID: callID.needed().text()}
	a.add(llm.User, callID.at.parent, llm.Part{Kind: llm.ResultPart, Result: result})
	var texts []string
	eachPart(content, read, func(at value, part llm.Part) {
		switch part.Kind {
		case llm.TextPart:
			texts = append(texts, part.Text)
		case llm.ImagePart:
			result.Images = append(result.Images, part.Image)
		default: // a file follows its result
			a.add(llm.User, at.place(), part)
		}
	})
	result.Text = strings.Join(texts, "\n")
	return result
}

// systemText gathers a system prompt, wherever its pieces stand.
type systemText []string

func (s *systemText) add(content value, read partReader) {
	eachPart(content, read, func(at value, part llm.Part) {
		if at.is(part.Kind == llm.TextPart, "text in a system message") && part.Text != "" {
			*s = append(*s, part.Text)
		}
	})
}

func (s systemText) String() string { return strings.Join(s, "\n\n") }

func (a *asked) addTool(at *place, tool object, schemaKey, otherVendors string) {
	if misplaced := tool.get(otherVendors); misplaced.Exists() && !tool.get(schemaKey).Exists() {
		misplaced.refuse(refusal.Malformed, "On this route it is called %s.", schemaKey)
	}
	a.toolsAt = append(a.toolsAt, at)
	a.Tools = append(a.Tools, llm.Tool{
		Name: tool.get("name").needed().text(), Description: tool.get("description").text(), Strict: tool.get("strict").flag(),
		Schema: cmp.Or(tool.get(schemaKey).objectText(), `{"type":"object","properties":{}}`),
	})
}

// keepTools leaves only the tools with these names.
func (a *asked) keepTools(names []string) {
	allowed, kept := map[string]bool{}, 0
	for _, name := range names {
		allowed[name] = true
	}
	for i, tool := range a.Tools {
		if allowed[tool.Name] {
			a.Tools[kept], a.toolsAt[kept], kept = tool, a.toolsAt[i], kept+1
		}
	}
	a.Tools, a.toolsAt = a.Tools[:kept], a.toolsAt[:kept]
}

var toolChoices = []string{llm.AutoTool, llm.NoTool, llm.RequiredTool}

// chooseTool makes the model call one tool, even one that has the name of a choice.
func (a *asked) chooseTool(name value) {
	a.Controls.ToolChoice = name.needed().text()
	if name.is(name.HasText(), "a tool's name") && slices.Contains(toolChoices, a.Controls.ToolChoice) {
		a.keepTools([]string{a.Controls.ToolChoice})
		a.Controls.ToolChoice = llm.RequiredTool
	}
}

func (a *asked) readEffort(effort value) {
	switch word := effort.text(); word {
	case "":
	case "none", "minimal":
		a.Effort, a.NearEffort = 0, true
	default:
		picked, known := llm.ParseEffort(word)
		effort.is(known, "none, minimal, low, medium, high, xhigh or max")
		a.Effort, a.NearEffort = picked, false
	}
}

func (a *asked) readSampling(o object) {
	a.Controls.Temperature, a.Controls.TopP = o.get("temperature").number(), o.get("top_p").number()
}
