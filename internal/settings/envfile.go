package settings

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/textfile"
)

// Env is the settings as text, by name.
type Env struct {
	values map[string]string
	// inFile has the names that a file gave, which must all be ours.
	inFile map[string]bool
	// Files gathers those that are read.
	Files Files
	// Now decides which of the listed prices are in force.
	Now time.Time
}

// Load returns the settings in an environment of NAME=value entries, laid over
// those in the file, if one is named.
func Load(environ []string, file string) (Env, error) {
	env := Env{values: map[string]string{}, inFile: map[string]bool{}, Files: Files{}, Now: time.Now()}
	if file != "" {
		env.Files[file], _ = os.Stat(file)
		data, err := os.ReadFile(file)
		if err != nil {
			return env, fmt.Errorf("reading the settings: %w", err)
		}
		if env.values, err = parseFile(file, data); err != nil {
			return env, err
		}
		for name := range env.values {
			env.inFile[name] = true
		}
	}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if value = clean(value); value != "" {
			env.values[name] = value
		}
	}
	return env, nil
}

// Get returns a setting's text, or "" if it is not set.
func (e Env) Get(name string) string { return e.values[name] }

// Set sets a setting; an empty value unsets it.
func (e Env) Set(name, value string) { e.values[name] = value }

// closers are the quotes that can stand around a value, also as word processors type them.
var closers = map[string]string{`"`: `"`, `'`: `'`, "“": "”", "‘": "’", "„": "“"}

// clean takes off the space and the quotes that `docker --env-file` and copying leave on a value.
func clean(value string) string {
	value = strings.TrimSpace(value)
	if inner, rest, quoted := cutQuoted(value); quoted && rest == "" {
		return strings.TrimSpace(inner)
	}
	return value
}

// cutQuoted splits text that starts with a quoted value into that value and what follows.
func cutQuoted(text string) (inner, rest string, quoted bool) {
	for opener, closer := range closers {
		body, ok := strings.CutPrefix(text, opener)
		if !ok {
			continue
		}
		var value strings.Builder
		for i := 0; i < len(body); i++ {
			if after, ok := strings.CutPrefix(body[i:], closer); ok {
				return value.String(), strings.TrimSpace(after), true
			}
			if opener == `"` && body[i] == '\\' && i+1 < len(body) && strings.IndexByte(`"\$`, body[i+1]) >= 0 {
				i++
			}
			value.WriteByte(body[i])
		}
	}
	return "", "", false
}

var (
	assignment = regexp.MustCompile(`^(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)[\s\x{a0}]*=(.*)$`)
	comment    = regexp.MustCompile(`\s#.*$`)
)

// parseFile reads lines of NAME=value. It expands nothing, so a key may hold any
// character, and its errors quote no line, which could hold one.
func parseFile(file string, data []byte) (map[string]string, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	values, lineOf := map[string]string{}, map[string]int{}
	var faults []error
	for i, line := range strings.Split(text, "\n") {
		fault := func(format string, args ...any) {
			faults = append(faults, fmt.Errorf("%s, line %d: %s", file, i+1, fmt.Sprintf(format, args...)))
		}
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		match := assignment.FindStringSubmatch(line)
		if match == nil {
			fault("write a setting as NAME=value, on one line")
			continue
		}
		name := strings.ToUpper(match[1])
		value, err := fileValue(match[2])
		if earlier, twice := values[name]; err == nil && twice && earlier != value {
			err = fmt.Errorf("line %d gave it another value", lineOf[name])
		}
		if err != nil {
			fault("%s: %v", name, err)
		}
		values[name], lineOf[name] = value, i+1
	}
	return values, errors.Join(faults...)
}

func fileValue(text string) (string, error) {
	trimmed := strings.TrimSpace(text)
	inner, rest, quoted := cutQuoted(trimmed)
	switch {
	case quoted && (rest == "" || rest[0] == '#'):
		return strings.TrimSpace(inner), nil
	case quoted:
		return "", errors.New("there is text after the closing quote")
	case strings.HasPrefix(trimmed, `"`) || strings.HasPrefix(trimmed, "'"):
		return "", errors.New("the quote is not closed")
	}
	return strings.TrimSpace(comment.ReplaceAllString(text, "")), nil
}
