// Package rawjson reads and writes the JSON of provider traffic without the
// copies that encoding/json makes.
//
// Reading walks the bytes in place and allocates nothing. It is forgiving: a
// value that is absent, null or of another type reads as empty, and no input
// makes it panic or recurse. Every string it returns is a copy and valid UTF-8.
//
// Writing gives the same bytes for the same value, which prompt caches need,
// and encodes images only as the request is read.
package rawjson

import (
	"bytes"
	"encoding/json"
	"iter"
	"unicode/utf8"
)

// Value is the text of one JSON value, with no space around it. It shares the
// memory that it was read from. The empty Value is an absent one.
type Value []byte

// Parse returns data as a Value, and whether that is one object or array whose
// strings and brackets all close. It checks no more than that; see IsValidObject.
func Parse(data []byte) (Value, bool) {
	v := Value(bytes.TrimSpace(data))
	if !v.IsObject() && !v.IsArray() {
		return v, false
	}
	end, _ := nestEnd(v, 0)
	return v, end == len(v)
}

// IsValidObject reports whether data is one strictly valid JSON object.
func IsValidObject(data []byte) bool {
	return Value(bytes.TrimSpace(data)).IsObject() && utf8.Valid(data) && json.Valid(data)
}

// Depth returns how deep the objects and arrays of data nest: 1 for {}.
func Depth(data []byte) int {
	_, depth := nestEnd(data, 0)
	return depth
}

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return len(v) > 0 && v[0] == '{' }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return len(v) > 0 && v[0] == '[' }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return len(v) > 1 && v[0] == '"' }

// IsTrue reports whether v is true.
func (v Value) IsTrue() bool { return string(v) == "true" }

// Exists reports whether v is there and not null.
func (v Value) Exists() bool { return len(v) > 0 && v[0] != 'n' }

// HasText reports whether v is a string other than "".
func (v Value) HasText() bool { return len(v) > 2 && v[0] == '"' }

// Word returns what stands between a string's quotes, with no escape undone. It
// is for comparing with a known name: switch string(v.Word()) makes no copy.
func (v Value) Word() []byte {
	if !v.IsString() {
		return nil
	}
	return v[1 : len(v)-1]
}

// Is reports whether v is the string word, which must need no escapes.
func (v Value) Is(word string) bool { return v.IsString() && string(v.Word()) == word }

// String returns the text of a string, and "" for any other value.
func (v Value) String() string {
	var t Text
	return t.Add(v)
}

// Int returns a whole number of at most 18 digits that is not negative.
func (v Value) Int() (n int64, ok bool) {
	digits := bytes.TrimSuffix(v, []byte(".0"))
	if len(digits) == 0 || len(digits) > 18 {
		return 0, false
	}
	for _, c := range digits {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, true
}

// Or returns v if it exists, and else other.
func (v Value) Or(other Value) Value {
	if v.Exists() {
		return v
	}
	return other
}

// Get follows keys down through objects. Of two equal keys it takes the first.
func (v Value) Get(keys ...string) Value {
	for _, want := range keys {
		var found Value
		for key, value := range v.Fields() {
			if string(key) == want {
				found = value
				break
			}
		}
		v = found
	}
	return v
}

// Fields walks an object once, giving each key as Word does, and its value.
func (v Value) Fields() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		if !v.IsObject() {
			return
		}
		for at := 1; ; {
			var key, value Value
			key, at = v.next(at)
			value, at = v.next(at)
			if len(value) == 0 || !yield(key.Word(), value) {
				return
			}
		}
	}
}

// Items walks an array.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !v.IsArray() {
			return
		}
		for at := 1; ; {
			var item Value
			if item, at = v.next(at); len(item) == 0 || !yield(item) {
				return
			}
		}
	}
}

// First returns the first item of an array.
func (v Value) First() Value {
	if !v.IsArray() {
		return nil
	}
	item, _ := v.next(1)
	return item
}

// Strings returns those of the keys that hold a string in the object v. It is
// how untrusted JSON is rebuilt: nothing nested, repeated or unnamed gets through.
func (v Value) Strings(keys ...string) Object {
	kept := Object{}
	for _, key := range keys {
		if value := v.Get(key); value.IsString() {
			kept[key] = value.String()
		}
	}
	return kept
}

// next returns the key or value that follows the offset at, and the offset
// after it. It returns nothing at a closing bracket, and for what is cut off.
func (v Value) next(at int) (Value, int) {
	for at < len(v) && isGap(v[at]) {
		at++
	}
	if at >= len(v) {
		return nil, at
	}
	end := at
	switch v[at] {
	case '"':
		end = stringEnd(v, at)
	case '{', '[':
		end, _ = nestEnd(v, at)
	default:
		for end < len(v) && !isGap(v[end]) && v[end] != '}' && v[end] != ']' {
			end++
		}
	}
	if end < 0 {
		return nil, len(v)
	}
	return v[at:end:end], end
}

func isGap(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

// stringEnd returns the offset after the string that opens at the offset at, or -1.
func stringEnd(data []byte, at int) int {
	for i := at + 1; i < len(data); i++ {
		switch data[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return -1
}

// nestEnd returns the offset after the first object or array from the offset
// at on, or -1, and the greatest depth on the way.
func nestEnd(data []byte, at int) (end, deepest int) {
	depth := 0
	for i := at; i < len(data); i++ {
		switch data[i] {
		case '"':
			if i = stringEnd(data, i) - 1; i < 0 {
				return -1, deepest
			}
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1, deepest
			}
		}
	}
	return -1, deepest
}
