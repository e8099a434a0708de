// Package textfile reads text as editors and spreadsheets save it.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file's text with "\n" for every line end. It reads UTF-8 and
// UTF-16, with or without a byte order mark. It refuses the old code pages,
// since nothing in a file says which one it is in.
func Decode(data []byte) (string, error) {
	fallback := encoding.Nop
	switch {
	case len(data) >= 2 && data[0] != 0 && data[1] == 0:
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(data) >= 2 && data[0] == 0 && data[1] != 0:
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	// Without a byte order mark, UTF-8 is passed through, and invalid bytes are not replaced.
	data, _, err := transform.Bytes(unicode.BOMOverride(fallback.NewDecoder()), bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not a text file; save it as UTF-8 text")
	}
	// DOS ends a file with Ctrl-Z.
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimSuffix(string(data), "\x1a"))
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) {
			return "", fmt.Errorf("line %d is not UTF-8; save the file with the encoding UTF-8", i+1)
		}
	}
	return text, nil
}
