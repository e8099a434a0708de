package api_test

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// schemaNames has the names in OpenAI's file of a route's whole reply and of its events.
var schemaNames = map[string][2]string{
	"/v1/chat/completions":     {"CreateChatCompletionResponse", "CreateChatCompletionStreamResponse"},
	"/v1/responses":            {"Response", "ResponseStreamEvent"},
	"/v1/embeddings":           {"CreateEmbeddingResponse"},
	"/v1/audio/transcriptions": {"CreateTranscriptionResponseJson", "CreateTranscriptionResponseStreamEvent"},
	"verbose_json":             {"CreateTranscriptionResponseVerboseJson"},
	"/v1/models":               {"ListModelsResponse"},
	"/v1/models/":              {"Model"},
	"error":                    {"ErrorResponse"},
}

// openAPI compiles those schemas from the file that STIPEND_TEST_OPENAPI names, which is not in the repository.
var openAPI = sync.OnceValues(func() (map[string]*jsonschema.Schema, error) {
	data, err := os.ReadFile(os.Getenv("STIPEND_TEST_OPENAPI"))
	if err != nil {
		return nil, err
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(gjson.GetBytes(data, "components.schemas").Raw))
	if err != nil {
		return nil, err
	}
	compiler, schemas := jsonschema.NewCompiler(), map[string]*jsonschema.Schema{}
	if err := compiler.AddResource("openapi.json", map[string]any{"components": map[string]any{"schemas": withNulls(document)}}); err != nil {
		return nil, err
	}
	for _, names := range schemaNames {
		for _, name := range names {
			if name == "" {
				continue
			}
			if schemas[name], err = compiler.Compile("openapi.json#/components/schemas/" + name); err != nil {
				return nil, err
			}
		}
	}
	return schemas, nil
})

// withNulls rewrites OpenAPI 3.0's nullable, which the file still uses, as JSON Schema.
func withNulls(node any) any {
	switch n := node.(type) {
	case []any:
		for i, item := range n {
			n[i] = withNulls(item)
		}
	case map[string]any:
		delete(n, "$recursiveAnchor") // of an older draft, in a hosted tool's filters
		for key, value := range n {
			n[key] = withNulls(value)
		}
		if n["nullable"] == true {
			return map[string]any{"anyOf": []any{n, map[string]any{"type": "null"}}}
		}
	}
	return node
}

// conforms validates a reply of one of OpenAI's routes, if STIPEND_TEST_OPENAPI is set.
func conforms(t *testing.T, route string, p page) {
	t.Helper()
	names, known := schemaNames[route]
	if !known || os.Getenv("STIPEND_TEST_OPENAPI") == "" {
		return
	}
	schemas, err := openAPI()
	must(t, err)
	check := func(name string, reply gjson.Result) {
		t.Helper()
		if p.status != http.StatusOK || reply.Get("error").IsObject() && !reply.Get("type").Exists() {
			name = schemaNames["error"][0]
		}
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(reply.Raw))
		must(t, err)
		if err := schemas[name].Validate(value); err != nil {
			t.Errorf("%.1000s is no %s: %.3000s", reply.Raw, name, err)
		}
	}
	if p.header.Get("Content-Type") == "application/json" {
		check(names[0], gjson.Parse(p.body))
	}
	for _, event := range p.data() {
		check(names[1], event)
	}
}
