package llm

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/llm/schema"
	"github.com/stipend/stipend/internal/refusal"
)

// Limits on the controls.
const (
	maxSchemaBytes = 256 << 10
	maxStops       = 4
	maxStopBytes   = 256
	maxTemperature = 2
)

// JSONHint asks for JSON where a protocol has no field for that, or wants the word in the question.
const JSONHint = "Answer with one JSON object, and nothing else."

// The tool choices that are no tool's name.
const (
	AutoTool     = "auto"
	NoTool       = "none"
	RequiredTool = "required"
)

// Controls are what an asker says of the answer's form. The zero value says nothing.
type Controls struct {
	// Schema is a JSON Schema for the answer. JSON asks for an object without one.
	Schema string
	JSON   bool
	// Enforced says, in a prepared question, that the provider can hold the answer to the schema.
	Enforced bool
	// ToolChoice is one of the three choices or a tool's name. In a prepared question, auto is empty.
	ToolChoice           string
	OneCall, StrictTools bool

	Temperature, TopP *float64
	Stop              []string
	Seed              *int64
	// Overridden are those of these that the asker set, and a mode has replaced.
	Overridden Options
}

// Abilities are the controls that a model takes. The zero value takes all.
type Abilities struct {
	NoSchema, NoStrictTools, NoForcedTool, NoDimensions bool
	// Strict is what a schema must be like to be enforced. With Loose, another is taken as a wish.
	Strict schema.Strict
	Loose  bool
	// Rejects are always left out, and RejectsThinking in a question with an effort.
	Rejects, RejectsThinking Options
	// OneSampler says that top_p is rejected beside a temperature.
	OneSampler     bool
	MaxTemperature float64
}

func unsupported(format string, args ...any) *refusal.Error {
	return refusal.New(refusal.NotSupported, format, args...)
}

// Forces reports whether the model must call a tool.
func (o *Controls) Forces() bool {
	return o.ToolChoice != "" && o.ToolChoice != AutoTool && o.ToolChoice != NoTool
}

// Names reports whether the choice is one tool's name.
func (o *Controls) Names() bool { return o.Forces() && o.ToolChoice != RequiredTool }

// Check refuses what is wrong for any model. It leaves out whether the chosen tool exists.
func (o *Controls) Check() *refusal.Error {
	outside := func(n *float64, most float64) bool { return n != nil && (*n < 0 || *n > most || math.IsNaN(*n)) }
	switch {
	case len(o.Schema) > maxSchemaBytes:
		return overLimit("max_schema_bytes", maxSchemaBytes, "A schema may have at most %d KiB.", maxSchemaBytes>>10).At("response_schema_json")
	case o.Schema != "" && !isObject(o.Schema):
		return malformed("A schema must be valid JSON, and an object.").At("response_schema_json")
	case o.Schema != "" && !schema.Constrains(o.Schema):
		return malformed(`This is no JSON Schema, or allows anything. Give one such as {"type":"object","properties":{...}}, and no example or wrapper.`).At("response_schema_json")
	case outside(o.Temperature, maxTemperature):
		return malformed("The temperature must be from 0 to %d.", maxTemperature).At("temperature")
	case outside(o.TopP, 1):
		return malformed("top_p must be from 0 to 1.").At("top_p")
	case len(o.Stop) > maxStops:
		return malformed("Give at most %d texts to stop at.", maxStops).At("stop")
	}
	if i := slices.IndexFunc(o.Stop, func(text string) bool { return text == "" || len(text) > maxStopBytes }); i >= 0 {
		return malformed("A text to stop at has 1 to %d bytes.", maxStopBytes).At("stop[%d]", i)
	}
	return nil
}

// Under returns the controls with those that a mode fixes. It refuses a schema or a tool choice that it would have to drop.
func (o Controls) Under(fixed Controls) (Controls, error) {
	switch {
	case o.Schema != "" && fixed.Schema != "" && o.Schema != fixed.Schema:
		return o, unsupported("The mode has a schema of its own.").At("response_schema_json")
	case o.ToolChoice != "" && fixed.ToolChoice != "" && o.ToolChoice != fixed.ToolChoice:
		return o, unsupported("The mode has a tool choice of its own.").At("tool_choice")
	}
	overridden := fixed.sampling() & o.sampling()
	if len(fixed.Stop) > 0 {
		o.Stop = fixed.Stop
	}
	return Controls{
		Schema: cmp.Or(fixed.Schema, o.Schema), JSON: fixed.JSON || o.JSON, ToolChoice: cmp.Or(fixed.ToolChoice, o.ToolChoice),
		OneCall: fixed.OneCall || o.OneCall, StrictTools: fixed.StrictTools || o.StrictTools,
		Temperature: cmp.Or(fixed.Temperature, o.Temperature), TopP: cmp.Or(fixed.TopP, o.TopP), Stop: o.Stop, Seed: cmp.Or(fixed.Seed, o.Seed),
		Overridden: overridden,
	}, nil
}

var samplingNames = []struct {
	option Options
	name   string
}{{Temperature, "temperature"}, {TopP, "top_p"}, {StopTexts, "stop"}, {Seed, "seed"}}

func namesOf(options Options) (names []string) {
	for _, s := range samplingNames {
		if options&s.option != 0 {
			names = append(names, s.name)
		}
	}
	return names
}

// sampling returns the options that are set.
func (o *Controls) sampling() (set Options) {
	for i, isSet := range [...]bool{o.Temperature != nil, o.TopP != nil, len(o.Stop) > 0, o.Seed != nil} {
		if isSet {
			set |= samplingNames[i].option
		}
	}
	return set
}

// prepareControls checks a question's controls against its prepared tools and the model, and notes those to omit.
func (c *Client) prepareControls(q *Question) error {
	o, takes := &q.Controls, &c.traits.Takes
	if err := o.Check(); err != nil {
		return err
	}
	if q.Omit = takes.rejected(q.Effort); takes.OneSampler && o.Temperature != nil {
		q.Omit |= TopP
	}
	q.Omit &= o.sampling()
	switch most := cmp.Or(takes.MaxTemperature, maxTemperature); {
	case o.Temperature != nil && q.Omit&Temperature == 0 && *o.Temperature > most:
		return malformed("The temperature for this assistant must be from 0 to %v.", most).At("temperature")
	case o.Names() && !slices.ContainsFunc(q.Tools, func(t Tool) bool { return t.Name == o.ToolChoice }):
		return malformed("The tool choice must be auto, none, required, or the name of one of the question's tools.").At("tool_choice")
	case o.Forces() && len(q.Tools) == 0:
		return malformed("A tool is required, and the question has none.").At("tool_choice")
	case o.Forces() && takes.NoForcedTool:
		return unsupported("This assistant cannot be made to call a tool. Ask for the call in words, or use a schema.").At("tool_choice")
	case o.Schema != "" && takes.NoSchema:
		return unsupported("This assistant takes no schema. Ask for JSON without one.").At("response_schema_json")
	}
	if o.ToolChoice == AutoTool || len(q.Tools) == 0 {
		o.ToolChoice = ""
	}
	if o.Schema == "" {
		return nil
	}
	o.Schema, o.JSON = rawjson.Repair(strings.TrimSpace(o.Schema)), false
	closed, err := schema.Close(o.Schema, takes.Strict)
	if o.Enforced = err == nil; o.Enforced {
		o.Schema = closed
	} else if !takes.Loose || schema.IsFatal(err) {
		return unsupported("This assistant cannot follow the schema, which %v.", err).At("response_schema_json")
	}
	return nil
}

func (a *Abilities) rejected(effort Effort) Options {
	if effort != 0 {
		return a.Rejects | a.RejectsThinking
	}
	return a.Rejects
}

// SetSampling adds a prepared question's sampling options to a request, under the protocol's names.
func SetSampling(body rawjson.Object, q *Question, temperature, topP, stop, seed string) {
	o := &q.Controls
	set := o.sampling() &^ q.Omit
	if set == 0 {
		return
	}
	values := [...]any{o.Temperature, o.TopP, o.Stop, o.Seed}
	for i, name := range [...]string{temperature, topP, stop, seed} {
		if set&samplingNames[i].option != 0 {
			body[name] = values[i]
		}
	}
}

// Ignored names the asker's controls that a prepared question goes without.
func Ignored(q *Question) []string {
	o := &q.Controls
	names := namesOf(o.sampling()&q.Omit | o.Overridden)
	if o.Schema != "" && !o.Enforced {
		names = append(names, "strict")
	}
	return names
}

// SystemWithHint returns a question's system prompt, with JSONHint if it asks for JSON without a schema.
func SystemWithHint(q *Question) string {
	if !q.Controls.JSON {
		return q.System
	}
	return strings.TrimLeft(q.System+"\n\n"+JSONHint, "\n")
}

// BadJSON reports whether an answer that was to be JSON, and calls no tool, is none.
func BadJSON(q *Question, a *Answer) bool {
	if q.Controls.Schema == "" && !q.Controls.JSON || a.Stop == StopToolCalls || a.Stop == 0 {
		return false
	}
	return !json.Valid([]byte(a.Text()))
}

// Text returns all the text of an answer.
func (a *Answer) Text() string {
	var text strings.Builder
	for _, p := range a.Parts {
		text.WriteString(p.Text)
	}
	return text.String()
}

// Offer is what an assistant takes, in the API's names.
type Offer struct {
	Options, ToolChoices []string
	// MaxTemperature is 0 where it takes none.
	MaxTemperature float64
}

// Offer returns what the model takes in a question of that effort.
func (c *Client) Offer(effort Effort) (o Offer) {
	takes := &c.traits.Takes
	unless := func(no bool, names ...string) []string {
		if no {
			return nil
		}
		return names
	}
	switch c.job {
	case Embedding:
		return Offer{Options: unless(takes.NoDimensions, "dimensions")}
	case Transcription:
		return Offer{Options: []string{"language"}}
	case Chat:
	}
	omitted := takes.rejected(effort) | c.Omitted()
	o.Options = slices.Concat(unless(takes.NoSchema, "response_schema_json"), []string{"response_json_object", "tool_choice", "parallel_tool_calls"},
		unless(takes.NoStrictTools, "strict_tools"), namesOf(^omitted))
	if o.ToolChoices = append([]string{AutoTool, NoTool}, unless(takes.NoForcedTool, RequiredTool, "name")...); omitted&Temperature == 0 {
		o.MaxTemperature = cmp.Or(takes.MaxTemperature, maxTemperature)
	}
	return o
}
