package schema

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

func TestCloseAddsOnlyWhatAVendorNeeds(t *testing.T) {
	const shut = `"additionalProperties":false`
	rules := Strict{Closed: true, AllRequired: true, Refuses: []string{"minimum", "minItems"}}
	for text, want := range map[string]string{
		`{"properties":{"minimum":{"items":{"properties":{}},"minItems":1}},"required":["minimum"]}`: `{"properties":{"minimum":{"items":{"properties":{},` + shut + `},"minItems":1}},"required":["minimum"],` + shut + `}`,
		`{"$defs":{"a":{"anyOf":[true,{"properties":{}}]}},"const":{"properties":{}}}`:               `{"$defs":{"a":{"anyOf":[true,{"properties":{},` + shut + `}]}},"const":{"properties":{}}}`,
		`{"items":{"minimum":9223372036854775807}}`:                                                  "has the keyword minimum",
		`{"properties":{"a":{}}}`:                       errOptional.Error(),
		`{"type":"object"}`:                             errOpen.Error(),
		`{"properties":{},"additionalProperties":true}`: errOpen.Error(),
	} {
		got, err := Close(text, rules)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %s", text, got)
		}
	}
}

func FuzzClose(f *testing.F) {
	f.Add(`{"type":"object","properties":{"a":{"anyOf":[{"properties":{}},true]}},"required":["a"],"$defs":{}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if !rawjson.IsValidObject([]byte(text)) || rawjson.Depth([]byte(text)) > 64 {
			return
		}
		closed, err := Close(strings.TrimSpace(text), Strict{Closed: true})
		if again, _ := Close(closed, Strict{Closed: true}); err == nil && (!json.Valid([]byte(closed)) || again != closed) {
			t.Errorf("%s gave %s, and then %s", text, closed, again)
		}
	})
}
