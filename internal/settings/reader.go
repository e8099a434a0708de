package settings

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/stipend/stipend/internal/weburl"
)

// A reader reads settings by name. It goes on after a fault, so that all are
// reported at once, and notes each name, so that reading a setting is all it
// takes to declare it.
type reader struct {
	env   Env
	known map[string]bool
	// seen has the text of each that was read, a file's too.
	seen     map[string]string
	faults   []error
	warnings []string
}

func newReader(env Env) *reader {
	return &reader{env: env, known: map[string]bool{}, seen: map[string]string{}}
}

func (r *reader) fault(name, format string, args ...any) {
	r.faults = append(r.faults, fmt.Errorf("%s: %s", name, fmt.Sprintf(format, args...)))
}

func (r *reader) warn(sentence string) { r.warnings = append(r.warnings, sentence) }

func (r *reader) err() error { return errors.Join(r.faults...) }

func (r *reader) text(name, fallback string) string {
	r.known[name] = true
	value := r.env.Get(name)
	if r.seen[name] = value; !utf8.ValidString(value) {
		r.fault(name, "it is not valid UTF-8")
		return fallback
	}
	if value == "" {
		return fallback
	}
	return value
}

// secret reads a setting that may also come from a file. No fault quotes its value.
func (r *reader) secret(name string) string {
	value, file := r.text(name, ""), r.text(name+"_FILE", "")
	if file == "" {
		return value
	}
	if value != "" {
		r.fault(name, "set either it or %s_FILE, not both", name)
		return value
	}
	value, err := r.env.readFile(file)
	if value = clean(value); err == nil && value == "" {
		err = errors.New("the file is empty")
	}
	if err != nil {
		r.fault(name+"_FILE", "%v", err)
	}
	r.seen[name] = value
	return value
}

// parsed reads a setting that is no secret with a parser.
func parsed[T any](r *reader, name string, fallback T, parse func(string) (T, error)) T {
	text := r.text(name, "")
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		r.fault(name, "%.40q won't do: %v", text, err)
		return fallback
	}
	return value
}

func (r *reader) flag(name string) bool {
	return parsed(r, name, false, parseSwitch)
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "on", "true", "yes", "1":
		return true, nil
	case "off", "false", "no", "0":
		return false, nil
	}
	return false, errors.New("write on or off")
}

func (r *reader) count(name string, fallback int64) int64 { return r.countFrom(name, fallback, 1) }

func (r *reader) countFrom(name string, fallback, least int64) int64 {
	return parsed(r, name, fallback, func(text string) (int64, error) {
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil || n < least {
			return 0, fmt.Errorf("write a whole number from %d to 2147483647, in digits alone", least)
		}
		return n, nil
	})
}

func (r *reader) duration(name string, fallback, least time.Duration) time.Duration {
	return parsed(r, name, fallback, func(text string) (time.Duration, error) { return parseDuration(text, least) })
}

func parseDuration(text string, least time.Duration) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d < least || d > 24*time.Hour {
		return 0, fmt.Errorf("write a time with its unit, such as 30s or 5m, from %v to 24h", least)
	}
	return d, nil
}

func (r *reader) oneOf(name, fallback string, choices ...string) string {
	return parsed(r, name, fallback, func(text string) (string, error) {
		if text = strings.ToLower(text); slices.Contains(choices, text) {
			return text, nil
		}
		return "", fmt.Errorf("write one of %s", strings.Join(choices, ", "))
	})
}

func (r *reader) address(name, fallback string) string {
	return parsed(r, name, fallback, func(text string) (string, error) {
		_, port, err := net.SplitHostPort(text)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
			return "", errors.New("write a host and a port, such as 127.0.0.1:8000, or :8000 for every address")
		}
		return text, nil
	})
}

func (r *reader) webURL(name string) string {
	return r.checkURL(name, r.text(name, ""))
}

func (r *reader) checkURL(name, text string) string {
	if text != "" && weburl.Parse(text) == nil {
		r.fault(name, "write a URL that starts with https:// or http://")
	}
	return text
}

// words splits a list at spaces and commas.
func words(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

// unread returns the names that have a value, and that nothing has read.
func (r *reader) unread() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.env.values)), func(name string) bool {
		return r.known[name] || r.env.Get(name) == "" || fromKubernetes(name)
	})
}

// otherWords are what other programs call the ends of our names.
var otherWords = strings.NewReplacer("_API_KEY$", "_KEY$", "_PRICE_IN$", "_PRICE_INPUT$", "_PRICE_OUT$", "_PRICE_OUTPUT$")

// nearest returns the setting that a name most likely means, or "", and how many edits away it is.
func (r *reader) nearest(name string) (nearest string, distance int) {
	name, distance = strings.TrimSuffix(otherWords.Replace(strings.ToUpper(name)+"$"), "$"), 4
	for _, known := range slices.Sorted(maps.Keys(r.known)) {
		if d := levenshtein.ComputeDistance(name, known); d < distance {
			nearest, distance = known, d
		}
	}
	return nearest, distance
}

// unknown warns of each name that looks like ours, and that nothing has read.
func (r *reader) unknown() []string {
	var warnings []string
	for _, name := range r.unread() {
		nearest, distance := r.nearest(name)
		ours := r.env.inFile[name] || strings.HasPrefix(name, "STIPEND_") || strings.HasPrefix(name, "ASSISTANT")
		// An id that has a protocol is an assistant that is not listed, and no typing mistake.
		unlisted := "ASSISTANT_" + idOf(name) + "_PROTOCOL"
		switch {
		case idOf(name) != "" && slices.Contains(r.unread(), unlisted):
			if name == unlisted {
				warnings = append(warnings, fmt.Sprintf("%s is not in ASSISTANTS, so its settings are ignored.", strings.ToLower(idOf(name))))
			}
		case nearest != "" && (ours || distance < 2):
			warning := fmt.Sprintf("%s is no setting, and is ignored. Did you mean %s?", name, nearest)
			if id := idOf(name); id != "" && id != idOf(nearest) {
				warning += " Or is its id missing from ASSISTANTS?"
			}
			warnings = append(warnings, warning)
		case ours && strings.HasPrefix(name, "ASSISTANT_"):
			warnings = append(warnings, name+" is no setting of an id in ASSISTANTS, and is ignored.")
		case ours:
			warnings = append(warnings, name+" is no setting, and is ignored.")
		}
	}
	return warnings
}

// idOf returns the first word of the id in an assistant's setting, or "" for another name.
func idOf(name string) string {
	if words := strings.Split(strings.ToUpper(name), "_"); len(words) > 2 && words[0] == "ASSISTANT" {
		return words[1]
	}
	return ""
}

// fromKubernetes reports whether a name is one that pods get for a Service named stipend.
func fromKubernetes(name string) bool {
	return strings.HasPrefix(name, "STIPEND_SERVICE_") || strings.HasPrefix(name, "STIPEND_PORT")
}
