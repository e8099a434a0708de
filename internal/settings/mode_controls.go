package settings

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/llm"
)

// controlFields are a mode's fields that fix those of a question, under the same names.
var controlFields = []string{"response_schema_json", "response_json_object", "tool_choice", "parallel_tool_calls", "strict_tools", "temperature", "top_p", "stop", "seed"}

// controls needs the mode's tools.
func (m *modesReader) controls(mode *agent.Mode, f map[string]*yaml.Node) llm.Controls {
	on := func(field, fallback string) bool {
		on, err := parseSwitch(cmp.Or(m.scalar(f[field]), fallback))
		if err != nil {
			m.at(f[field], "%v", err)
		}
		return on
	}
	decimal := func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
	o := llm.Controls{
		Schema: m.jsonOf(f["response_schema_json"]), JSON: on("response_json_object", "off"), ToolChoice: m.scalar(f["tool_choice"]),
		OneCall: !on("parallel_tool_calls", "on"), StrictTools: on("strict_tools", "off"),
		Temperature: numberIn(m, f["temperature"], decimal), TopP: numberIn(m, f["top_p"], decimal),
		Seed: numberIn(m, f["seed"], func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }),
	}
	if m.is(f["stop"], yaml.SequenceNode, "a list, such as [END],") {
		for _, item := range f["stop"].Content {
			o.Stop = append(o.Stop, item.Value)
		}
	}
	if fault := o.Check(); fault != nil {
		field, _, _ := strings.Cut(fault.Field, "[")
		m.at(f[field], "%s", fault.Message)
	}
	if i := slices.IndexFunc(mode.Tools, func(t agent.ModeTool) bool { return t.Name == o.ToolChoice || t.Alias == o.ToolChoice }); o.Names() && i >= 0 {
		o.ToolChoice = mode.Tools[i].Alias
	} else if o.Names() {
		m.at(f["tool_choice"], "write auto, none, required, or the name of one of the mode's tools")
	}
	return o
}

func numberIn[T any](m *modesReader, node *yaml.Node, parse func(string) (T, error)) *T {
	text := m.scalar(node)
	if text == "" {
		return nil
	}
	n, err := parse(text)
	if err != nil {
		m.at(node, "write a plain number here, with a point for a fraction")
	}
	return &n
}

// jsonOf takes JSON as text, or YAML that it turns into JSON.
func (m *modesReader) jsonOf(node *yaml.Node) string {
	if node == nil || node.Kind == yaml.ScalarNode {
		return m.scalar(node)
	}
	var text strings.Builder
	m.writeJSON(&text, node, 0)
	return text.String()
}

// writeJSON keeps the order of keys, which is the order in which a model writes them.
func (m *modesReader) writeJSON(text *strings.Builder, node *yaml.Node, depth int) {
	const deepest, longest = 64, 1 << 20 // aliases can go in circles
	var value any
	switch {
	case depth > deepest || text.Len() > longest:
	case node.Kind == yaml.AliasNode:
		m.writeJSON(text, node.Alias, depth+1)
	case node.Kind == yaml.ScalarNode:
		if node.Tag == "!!timestamp" || node.Decode(&value) != nil {
			value = node.Value
		}
		encoded, _ := json.Marshal(value) // what has no JSON leaves a schema that is refused
		text.Write(encoded)
	default:
		marks := map[bool]string{true: "{:}", false: "[,]"}[node.Kind == yaml.MappingNode]
		text.WriteByte(marks[0])
		for i, child := range node.Content {
			if i%2 == 1 {
				text.WriteByte(marks[1])
			} else if i > 0 {
				text.WriteByte(',')
			}
			m.writeJSON(text, child, depth+1)
		}
		text.WriteByte(marks[2])
	}
}
