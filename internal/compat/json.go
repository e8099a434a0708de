package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

// A place is where a value stands in a request: under a key, or else at an index.
type place struct {
	parent *place
	key    string
	index  int
}

func (p *place) String() string {
	switch {
	case p == nil:
		return ""
	case p.key == "":
		return p.parent.String() + "[" + strconv.Itoa(p.index) + "]"
	}
	return strings.TrimPrefix(p.parent.String()+"."+p.key, ".")
}

// A reading gathers what there is to say of a request. Only its first fault counts, so a reader need not stop at one.
type reading struct {
	fault *refusal.Error
	// ignored names the options that would have changed the answer, and are left out.
	ignored []string
}

func (r *reading) err() error {
	if r.fault == nil {
		return nil
	}
	return r.fault
}

// A value is a piece of a request. One that is absent or null reads as empty, and one of another type is a fault.
type value struct {
	rawjson.Value
	reading *reading
	at      place
}

// An object is a value whose fields have been found.
type object struct {
	raw     rawjson.Value
	reading *reading
	at      *place
	fields  []field
}

type field struct {
	key   []byte
	value rawjson.Value
}

// parse returns a body's object.
func (r *reading) parse(body []byte) object {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if rawjson.IsValidObject(body) {
		return r.object(bytes.TrimSpace(body), nil)
	}
	r.fault = refusal.New(refusal.Malformed, "The body must be one JSON object.")
	if broken, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, &struct{}{})); ok && len(body) > 0 {
		r.fault = refusal.New(refusal.Malformed, "The body is not valid JSON, at byte %d of %d.", broken.Offset, len(body))
	} else if !utf8.Valid(body) {
		r.fault = refusal.New(refusal.Malformed, "The body is not valid UTF-8.")
	}
	return object{reading: r}
}

func (r *reading) object(v rawjson.Value, at *place) object {
	o := object{v, r, at, make([]field, 0, 4)}
	for key, value := range v.Fields() {
		o.fields = append(o.fields, field{key, value})
	}
	return o
}

// get takes the last of two equal keys, as JavaScript and Python do.
func (o object) get(key string) value {
	v := value{reading: o.reading, at: place{parent: o.at, key: key}}
	for _, f := range o.fields {
		if string(f.key) == key {
			v.Value = f.value
		}
	}
	return v
}

// or returns v if it exists, and else other.
func (v value) or(other value) value {
	if v.Exists() {
		return v
	}
	return other
}

func (v value) place() *place { return new(v.at) }

func (v value) refuse(reason refusal.Reason, format string, args ...any) {
	if v.reading.fault == nil {
		v.reading.fault = refusal.New(reason, format, args...).At("%s", v.place())
	}
}

// is reports whether v exists and is as wanted. It is a fault if it exists and is not.
func (v value) is(wanted bool, what string) bool {
	if v.Exists() && !wanted {
		v.refuse(refusal.Malformed, "It must be %s.", what)
	}
	return v.Exists() && wanted
}

// needed returns v, which is a fault if it is absent.
func (v value) needed() value {
	if !v.Exists() {
		v.refuse(refusal.Malformed, "It is missing.")
	}
	return v
}

func (v value) text() string {
	v.is(v.IsString(), "a string")
	return v.String()
}

func (v value) flag() bool { return v.is(v.IsTrue() || v.isFalse(), "true or false") && v.IsTrue() }

func (v value) isFalse() bool { return string(v.Value) == "false" }

// longestNumber keeps a long value of another type from being copied.
const longestNumber = 64

func (v value) digits() string { return string(v.Value[:min(len(v.Value), longestNumber)]) }

func (v value) number() *float64 {
	if !v.Exists() {
		return nil
	}
	n, err := strconv.ParseFloat(v.digits(), 64)
	if !v.is(err == nil && len(v.Value) <= longestNumber, "a number") {
		return nil
	}
	return &n
}

func (v value) integer() *int64 {
	if !v.Exists() {
		return nil
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(v.digits(), ".0"), 10, 64)
	if !v.is(err == nil, "a whole number") {
		return nil
	}
	return &n
}

func (v value) positive() *int64 {
	n := v.integer()
	if n == nil || !v.is(*n > 0, "at least 1") {
		return nil
	}
	return n
}

func (v value) object() object {
	if !v.is(v.IsObject(), "an object") {
		return object{reading: v.reading, at: v.place()}
	}
	return v.reading.object(v.Value, v.place())
}

// objectText returns an object's JSON, or "".
func (v value) objectText() string {
	if !v.is(v.IsObject(), "an object") {
		return ""
	}
	return string(v.Value)
}

// items walks a list until the first fault.
func (v value) items() iter.Seq[value] {
	return func(yield func(value) bool) {
		if !v.is(v.IsArray(), "a list") {
			return
		}
		at := place{parent: v.place()}
		for item := range v.Items() {
			if v.reading.fault != nil || !yield(value{item, v.reading, at}) {
				return
			}
			at.index++
		}
	}
}

// texts reads a string, or a list of them.
func (v value) texts() (all []string) {
	if v.IsString() {
		return []string{v.String()}
	}
	v.is(v.IsArray(), "a string or a list of strings")
	for item := range v.items() {
		all = append(all, item.needed().text())
	}
	return all
}

var plainName = regexp.MustCompile(`^[\w.-]{1,64}$`)

// name returns a value in a form that an error may repeat.
func (v value) name() string {
	if plainName.Match(v.Word()) {
		return string(v.Word())
	}
	return "this kind"
}

// isSet reports whether v says anything: it is not null, false, zero or empty, and none of the usual words.
func (v value) isSet(usual ...string) bool {
	switch {
	case !v.Exists(), v.isFalse(), slices.ContainsFunc(usual, v.Is):
		return false
	case v.IsArray():
		return v.First() != nil
	case v.IsString():
		return v.HasText()
	case v.IsObject():
		return len(bytes.TrimSpace(v.Value[1:len(v.Value)-1])) > 0
	}
	n, err := strconv.ParseFloat(v.digits(), 64)
	return err != nil || n != 0
}

// ignore notes those of the keys that are set.
func (o object) ignore(keys ...string) {
	for _, key := range keys {
		if o.get(key).isSet() && !slices.Contains(o.reading.ignored, key) {
			o.reading.ignored = append(o.reading.ignored, key)
		}
	}
}

// unserved refuses a value if it is set, to something else than the usual words.
func (v value) unserved(why string, usual ...string) {
	if v.isSet(usual...) {
		v.refuse(refusal.NotSupported, "%s", why)
	}
}
