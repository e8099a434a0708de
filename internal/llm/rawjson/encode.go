package rawjson

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxNesting stops a value that contains itself before it overflows the stack.
const maxNesting = 1000

var errTooDeep = errors.New("rawjson: a value is cyclic or nested too deeply")

// Object is a JSON object to write, with its keys sorted. A value is a Raw, a
// Base64, or anything that encoding/json can marshal.
type Object map[string]any

// Raw is valid JSON, written as it is.
type Raw string

// MarshalJSON is for a Raw inside a type that Encode leaves to encoding/json.
func (r Raw) MarshalJSON() ([]byte, error) { return []byte(r), nil }

// Base64 is a string made of Prefix and then Data in standard base64.
type Base64 struct {
	Prefix string
	Data   []byte
}

// MarshalJSON is for a Base64 inside a type that Encode leaves to encoding/json.
func (b Base64) MarshalJSON() ([]byte, error) {
	return json.Marshal(b.Prefix + base64.StdEncoding.EncodeToString(b.Data))
}

// SetText sets key to text, unless that is empty.
func (o Object) SetText(key, text string) {
	if text != "" {
		o[key] = text
	}
}

// Merge adds the fields of a valid JSON object, or of "" none.
func (o Object) Merge(object string) {
	for key, value := range Value(object).Fields() {
		o[string(key)] = Raw(value)
	}
}

// String returns the object as JSON, or "" if it cannot be encoded.
func (o Object) String() string {
	body := Encode(o)
	if body.Err() != nil {
		return ""
	}
	var text strings.Builder
	_, _ = io.Copy(&text, body.Reader()) // neither side can fail
	return text.String()
}

// Encode writes o. The Body refers to each Base64 and each long string, and copies
// none. Check its Err before reading it.
func Encode(o Object) *Body {
	b := &Body{text: make([]byte, 0, 512)}
	b.object(o)
	return b
}

func (b *Body) value(v any) {
	if b.depth == maxNesting {
		b.err = errTooDeep
	}
	if b.err != nil {
		return
	}
	b.depth++
	switch v := v.(type) {
	case nil:
		b.text = append(b.text, "null"...)
	case bool:
		b.text = strconv.AppendBool(b.text, v)
	case int64:
		b.text = strconv.AppendInt(b.text, v, 10)
	case string:
		b.string(v)
	case Raw:
		b.text = append(b.text, v...)
	case Base64:
		b.text = appendEscaped(append(b.text, '"'), v.Prefix)
		b.leaveGap(base64.StdEncoding.EncodedLen(len(v.Data)), func() io.Reader { return &base64Reader{data: v.Data} })
		b.text = append(b.text, '"')
	case Object:
		b.object(v)
	case map[string]any:
		b.object(v)
	case []string:
		writeArray(b, v, b.string)
	case []Object:
		writeArray(b, v, b.object)
	case []any:
		writeArray(b, v, b.value)
	default:
		var text []byte
		text, b.err = json.Marshal(v)
		b.text = append(b.text, text...)
	}
	b.depth--
}

func (b *Body) object(o Object) {
	keys := make([]string, 0, 16)
	for key := range o {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	b.text = append(b.text, '{')
	for i, key := range keys {
		if i > 0 {
			b.text = append(b.text, ',')
		}
		b.string(key)
		b.text = append(b.text, ':')
		b.value(o[key])
	}
	b.text = append(b.text, '}')
}

func writeArray[T any](b *Body, items []T, write func(T)) {
	b.text = append(b.text, '[')
	for i, item := range items {
		if i > 0 {
			b.text = append(b.text, ',')
		}
		write(item)
	}
	b.text = append(b.text, ']')
}

func (b *Body) string(s string) {
	if !utf8.ValidString(s) {
		s = string([]rune(s)) // turns each stray byte into U+FFFD
	}
	b.text = append(b.text, '"')
	if len(s) <= textPiece {
		b.text = appendEscaped(b.text, s)
	} else {
		size, _ := io.Copy(io.Discard, &textReader{text: s})
		b.leaveGap(int(size), func() io.Reader { return &textReader{text: s} })
	}
	b.text = append(b.text, '"')
}

// AppendString appends valid UTF-8 as a JSON string.
func AppendString(out []byte, s string) []byte {
	return append(appendEscaped(append(out, '"'), s), '"')
}

// appendEscaped appends the inside of a JSON string. It may be cut at any byte.
func appendEscaped(out []byte, s string) []byte {
	plain := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		out = append(out, s[plain:i]...)
		plain = i + 1
		switch c {
		case '"', '\\':
			out = append(out, '\\', c)
		case '\n':
			out = append(out, `\n`...)
		case '\t':
			out = append(out, `\t`...)
		default:
			const hex = "0123456789abcdef"
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xF])
		}
	}
	return append(out, s[plain:]...)
}
