package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v4"
	"golang.org/x/net/http/httpguts"

	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/textfile"
	"github.com/stipend/stipend/internal/weburl"
)

const modesSetting = "STIPEND_MODES_FILE"

// modesReader walks the modes file, and names the line of each fault.
type modesReader struct {
	*reader
	file string
	agent.Modes
}

func readModes(r *reader) agent.Modes {
	m := &modesReader{reader: r, file: r.text(modesSetting, "")}
	if m.file == "" {
		return agent.Modes{}
	}
	r.env.Files[m.file], _ = os.Stat(m.file)
	root, err := loadYAML(m.file)
	if err != nil {
		r.fault(modesSetting, "%s: %s", m.file, strings.TrimPrefix(err.Error(), "yaml: "))
		return agent.Modes{}
	}
	top := m.fields(root, "servers", "modes")
	for name, node := range m.entries(top["servers"]) {
		m.Servers = append(m.Servers, m.server(name, node))
	}
	for name, node := range m.entries(top["modes"]) {
		m.Modes.Modes = append(m.Modes.Modes, m.mode(name, node))
	}
	if top["modes"] == nil {
		m.at(root, "there are no `modes`")
	}
	return m.Modes
}

var tabbed = regexp.MustCompile(`(?m)^ *\t`)

func loadYAML(file string) (*yaml.Node, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	// Text copied from a web page has no-break spaces, which YAML takes for letters.
	text = strings.ReplaceAll(text, "\u00a0", " ")
	var document, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty")
	} else if err != nil && tabbed.MatchString(text) {
		return nil, fmt.Errorf("%w; YAML is indented with spaces, not tabs", err)
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(&second); err == nil && second.Content[0].Tag != "!!null" {
		return nil, errors.New("line " + strconv.Itoa(second.Line) + ": a second document starts; put all modes in one")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return document.Content[0], nil
}

func (m *modesReader) at(node *yaml.Node, format string, args ...any) {
	m.fault(modesSetting, "%s, line %d: "+format, append([]any{m.file, node.Line}, args...)...)
}

// is reports whether a node is there and of a kind, and else says what to write.
func (m *modesReader) is(node *yaml.Node, kind yaml.Kind, write string) bool {
	if node == nil || node.Tag == "!!null" {
		return false
	}
	if node.Kind == yaml.AliasNode {
		*node = *node.Alias
	}
	if node.Kind != kind {
		m.at(node, "write %s here", write)
	}
	return node.Kind == kind
}

// entries yields a mapping's keys and values in order.
func (m *modesReader) entries(node *yaml.Node) func(func(key, value *yaml.Node) bool) {
	return func(yield func(key, value *yaml.Node) bool) {
		if !m.is(node, yaml.MappingNode, "lines of `name: value`, without dashes,") {
			return
		}
		lines := map[string]int{}
		for pair := range slices.Chunk(node.Content, 2) {
			key := pair[0]
			if line, twice := lines[key.Value]; twice {
				m.at(key, "%q is on line %d too", key.Value, line)
			} else if lines[key.Value] = key.Line; !yield(key, pair[1]) {
				return
			}
		}
	}
}

func (m *modesReader) fields(node *yaml.Node, known ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for key, value := range m.entries(node) {
		if name := strings.ReplaceAll(strings.ToLower(key.Value), "-", "_"); !slices.Contains(known, name) {
			m.at(key, "%.40q is not known here; write one of %s", key.Value, strings.Join(known, ", "))
		} else if fields[name] != nil {
			m.at(key, "%s is given twice", name)
		} else {
			fields[name] = value
		}
	}
	return fields
}

func (m *modesReader) scalar(node *yaml.Node) string {
	if !m.is(node, yaml.ScalarNode, "text, in quotes if it has a colon or starts with a bracket,") {
		return ""
	}
	return strings.TrimSpace(node.Value)
}

var variable = regexp.MustCompile(`\$\{(\w+)\}`)

// expanded is a scalar with each ${NAME} replaced by that setting, so that the file needs no secret.
func (m *modesReader) expanded(node *yaml.Node) string {
	return variable.ReplaceAllStringFunc(m.scalar(node), func(match string) string {
		name := match[2 : len(match)-1]
		value := m.secret(name)
		if value == "" {
			m.at(node, "%s is not set", name)
		}
		return value
	})
}

var headerValue = regexp.MustCompile(`^[ -~]+$`)

func (m *modesReader) server(name, node *yaml.Node) *agent.ToolServer {
	f := m.fields(node, "url", "headers", "timeout", "send_subject")
	s := &agent.ToolServer{Name: name.Value, Header: http.Header{}}
	if s.URL = weburl.Parse(m.expanded(f["url"])); s.URL == nil {
		m.at(cmp.Or(f["url"], name), "the server %q needs a `url` that starts with https:// or http://", s.Name)
	}
	for key, value := range m.entries(f["headers"]) {
		text := m.expanded(value)
		if !httpguts.ValidHeaderFieldName(key.Value) || !headerValue.MatchString(text) {
			m.at(key, "a header needs a name without spaces, and a value of plain ASCII")
		}
		s.Header.Set(key.Value, text)
	}
	var err error
	if s.Timeout, err = parseDuration(cmp.Or(m.scalar(f["timeout"]), "30s"), time.Millisecond); err != nil {
		m.at(f["timeout"], "%v", err)
	}
	if s.SendSubject, err = parseSwitch(cmp.Or(m.scalar(f["send_subject"]), "off")); err != nil {
		m.at(f["send_subject"], "%v", err)
	}
	return s
}

const (
	mostModeTools = 100
	mostToolCalls = 100
)

func (m *modesReader) mode(name, node *yaml.Node) *agent.Mode {
	f := m.fields(node, append([]string{"prompt", "suggestions", "tools", "max_tool_calls"}, controlFields...)...)
	mode := &agent.Mode{Name: name.Value, Prompt: m.scalar(f["prompt"])}
	if mode.Name == "" || len(mode.Name) > 64 || strings.ContainsFunc(mode.Name, unicode.IsControl) {
		m.at(name, "a mode's name is one line of 1 to 64 bytes")
	}
	if m.is(f["suggestions"], yaml.SequenceNode, "a list, with a dash before each line,") {
		for _, item := range f["suggestions"].Content {
			if text := m.scalar(item); text != "" {
				mode.Suggestions = append(mode.Suggestions, text)
			}
		}
	}
	var err error
	mode.MaxToolCalls, err = strconv.Atoi(cmp.Or(m.scalar(f["max_tool_calls"]), "10"))
	if err != nil || mode.MaxToolCalls < 1 || mode.MaxToolCalls > mostToolCalls {
		m.at(f["max_tool_calls"], "write a whole number from 1 to %d, without a sign", mostToolCalls)
	}
	for server, tools := range m.entries(f["tools"]) {
		i := slices.IndexFunc(m.Servers, func(s *agent.ToolServer) bool { return s.Name == server.Value })
		if i < 0 {
			m.at(server, "%.40q is not under `servers`; list tools as `server:` and below it `tool: allow`", server.Value)
			continue
		}
		for tool, permission := range m.entries(tools) {
			m.addTool(mode, m.Servers[i], tool, permission)
		}
	}
	if len(mode.Tools) > mostModeTools {
		m.at(name, "a mode has at most %d tools", mostModeTools)
	}
	mode.Controls = m.controls(mode, f)
	return mode
}

// unfit is what some provider refuses in a tool's name, though MCP allows it.
var unfit = regexp.MustCompile(`^[^A-Za-z_]|[^A-Za-z0-9_-]`)

func (m *modesReader) addTool(mode *agent.Mode, server *agent.ToolServer, name, permission *yaml.Node) {
	alias := unfit.ReplaceAllString(cmp.Or(name.Value, "_"), "_")
	tool := agent.ModeTool{Server: server, Name: name.Value, Alias: alias[:min(len(alias), 64)]}
	word := strings.ToLower(m.scalar(permission))
	if tool.Ask = word == "ask"; !tool.Ask && word != "allow" {
		m.at(name, "say whether %q is `allow` or `ask`", name.Value)
	}
	if slices.ContainsFunc(mode.Tools, func(other agent.ModeTool) bool { return other.Alias == tool.Alias }) {
		m.at(name, "the mode has another tool that models would know as %q", tool.Alias)
	}
	mode.Tools = append(mode.Tools, tool)
}
