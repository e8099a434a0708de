package schema

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

// Strict is what a vendor needs of a schema that it is to enforce. The zero value needs nothing.
type Strict struct {
	// Closed: each object must say that it has no other properties.
	Closed bool
	// AllRequired: each property must be required. ObjectRoot: so must the root be one, even for a schema that is not enforced.
	AllRequired, ObjectRoot bool
	// Refuses are keywords that the vendor does not take.
	Refuses []string
}

// Each of these continues the word "which".
var (
	errNoObject = errors.New(`lacks the type "object" at its root`)
	errOpen     = errors.New("has an object that allows properties which it does not name")
	errOptional = errors.New("has a property that is not required")
)

// Constrains reports whether a JSON object says at its root what values it allows, as an example of a value does not.
func Constrains(text string) bool {
	root, _ := rawjson.Parse([]byte(text))
	if kind := root.Get("type"); kind.IsString() {
		return slices.ContainsFunc([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, kind.Is)
	}
	return slices.ContainsFunc([]string{"type", "properties", "items", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}, func(key string) bool { return root.Get(key).Exists() })
}

// IsFatal reports whether a vendor would not take the schema even as a wish.
func IsFatal(err error) bool { return errors.Is(err, errNoObject) }

// Close returns a schema, which must be a valid JSON object of bounded depth, as a vendor can enforce it. It
// only adds `"additionalProperties":false`, so what follows the result follows the original too. The
// work is its size times its depth. The error's text continues the word "which".
func Close(text string, rules Strict) (string, error) {
	root, _ := rawjson.Parse([]byte(text))
	if rules.ObjectRoot && !root.Get("type").Is("object") {
		return "", errNoObject
	}
	if !rules.Closed {
		return text, nil
	}
	c := closer{rules: rules}
	c.schema(root)
	return string(c.out), c.err
}

type closer struct {
	rules Strict
	out   []byte
	err   error
}

func (c *closer) schema(v rawjson.Value) {
	if v.IsArray() {
		c.out = append(c.out, '[')
		for item := range v.Items() {
			c.out = comma(c.out)
			c.schema(item)
		}
		c.out = append(c.out, ']')
		return
	}
	if !v.IsObject() {
		c.out = append(c.out, v...)
		return
	}
	c.out = append(c.out, '{')
	for key, value := range v.Fields() {
		name := string(key)
		if c.out = member(c.out, name, nil); slices.Contains(c.rules.Refuses, name) && !isNeedless(name, value) {
			c.err = fmt.Errorf("has the keyword %s", name)
		}
		switch {
		case value.IsObject() && (name == "properties" || name == "$defs" || name == "definitions"):
			c.out = append(c.out, '{')
			for key, value := range value.Fields() {
				c.out = member(c.out, string(key), nil)
				c.schema(value)
			}
			c.out = append(c.out, '}')
		case name == "items", name == "prefixItems", name == "anyOf", name == "oneOf", name == "allOf":
			c.schema(value)
		default:
			c.out = append(c.out, value...)
		}
	}
	c.object(v)
	c.out = append(c.out, '}')
}

// isNeedless reports whether a keyword is in the one form that all vendors take.
func isNeedless(name string, value rawjson.Value) bool {
	n, ok := value.Int()
	return name == "minItems" && ok && n <= 1
}

// object closes a schema, if it is an object's.
func (c *closer) object(v rawjson.Value) {
	properties, others := v.Get("properties"), v.Get("additionalProperties")
	switch {
	case !properties.IsObject() && !v.Get("type").Is("object"):
		return
	case others == nil && properties.IsObject():
		c.out = member(c.out, "additionalProperties", []byte("false"))
	case string(others) != "false":
		c.err = errOpen
	}
	if !c.rules.AllRequired {
		return
	}
	required := map[string]bool{}
	for name := range v.Get("required").Items() {
		required[string(name.Word())] = true
	}
	for name := range properties.Fields() {
		if !required[string(name)] {
			c.err = errOptional
		}
	}
}
