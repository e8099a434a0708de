// Package inert makes text that others chose safe to show: it cannot control a
// terminal, break a line or reorder what stands beside it. Letters of any script,
// combining marks and joiners stay as they are.
package inert

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// Mark stands in for a character that is not shown.
const Mark = unicode.ReplacementChar

func isActive(c rune) bool {
	return unicode.In(c, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Line is for a name or a title: control characters, bidirectional controls, and
// line and paragraph separators become Mark.
func Line(text string) string {
	return strings.Map(func(c rune) rune {
		if isActive(c) {
			return Mark
		}
		return c
	}, text)
}

// Text is Line for prose. It keeps line feeds, tabs and the directional marks,
// which do no more than a letter does, and drops carriage returns.
func Text(text string) string {
	return strings.Map(func(c rune) rune {
		switch {
		case c == '\r':
			return -1
		case isActive(c) && !strings.ContainsRune("\n\t\u200e\u200f\u061c", c):
			return Mark
		}
		return c
	}, text)
}

// Escaping returns a writer for JSON or log lines, whose encoders leave some of
// those characters as they are. It writes them as \u202e, so nothing is lost.
// Each write must be of whole characters.
func Escaping(w io.Writer) io.Writer { return escaping{w} }

type escaping struct{ w io.Writer }

func (e escaping) Write(p []byte) (int, error) {
	var out strings.Builder
	out.Grow(len(p))
	for _, c := range string(p) {
		if c > '~' && isActive(c) {
			fmt.Fprintf(&out, `\u%04x`, c)
		} else {
			out.WriteRune(c)
		}
	}
	if _, err := io.WriteString(e.w, out.String()); err != nil {
		return 0, err
	}
	return len(p), nil
}
