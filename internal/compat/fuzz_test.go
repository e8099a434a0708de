package compat

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	sharedSeed = `"model":"a","stream":true,"temperature":0.5,"top_p":1,"parallel_tool_calls":false,"service_tier":"auto","top_k":3,`
	schemaSeed = `{"type":"object","properties":{"a":{"type":"string"}}}`
)

// fuzz checks that a reader refuses a body, or else makes a sound question that shares no bytes with it.
func fuzz(f *testing.F, read func([]byte) *asked, seeds ...string) {
	for _, seed := range seeds {
		if a := read([]byte(seed)); a.fault != nil {
			f.Fatalf("%s: %v", seed, a.fault)
		}
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		reused := bytes.Clone(body)
		a := read(reused)
		if a.fault != nil {
			if reason := a.fault.Reason; reason != refusal.Malformed && reason != refusal.NotSupported || len(a.fault.Error()) > 500 || !utf8.ValidString(a.fault.Error()) {
				t.Fatalf("%s %v", reason, a.fault)
			}
			return
		}
		if clear(reused); !reflect.DeepEqual(a.Request, read(body).Request) {
			t.Fatal("the question changes with the body's buffer")
		}
		if a.Job != llm.Transcription && !json.Valid(bytes.TrimPrefix(body, []byte("\uFEFF"))) {
			t.Fatal("it is no JSON")
		}
		checkQuestion(t, a)
	})
}

func checkQuestion(t *testing.T, a *asked) {
	objects := []string{a.Controls.Schema}
	for _, tool := range a.Tools {
		objects = append(objects, tool.Schema)
	}
	for i, m := range a.Messages {
		if len(m.Parts) == 0 || len(m.Parts) != len(a.partsAt[i]) || i > 0 && a.Messages[i-1].Role == m.Role {
			t.Fatalf("turn %d of %+v", i, a.Messages)
		}
		for _, p := range m.Parts {
			if objects = append(objects, p.Extra); p.Call != nil {
				objects = append(objects, p.Call.Input)
			}
			if !utf8.ValidString(p.Text) {
				t.Fatalf("%q", p.Text)
			}
		}
	}
	for _, object := range objects {
		if object != "" && json.Unmarshal([]byte(object), &map[string]json.RawMessage{}) != nil {
			t.Fatalf("%q is no object", object)
		}
	}
	if len(a.Tools) != len(a.toolsAt) || a.MaxOutput != nil && *a.MaxOutput < 1 || a.Dimensions < 0 || a.Mode != "" {
		t.Fatalf("%+v", a.Request)
	}
	for _, field := range []string{"messages[0].parts[1]", "messages[9]", "tools[0].name", "inputs[3]"} {
		if a.nameOf(field) == "" {
			t.Fatal(field + " has no name")
		}
	}
}

func FuzzChat(f *testing.F) {
	fuzz(f, readChat, `{`+sharedSeed+`"n":1,"seed":7,"stop":["a"],"max_tokens":9,"reasoning_effort":"low","stream_options":{"include_usage":true},"modalities":["text"],`+
		`"messages":[{"role":"system","content":"a"},{"role":"user","content":"b\u00e9\ud83d"}],"response_format":{"type":"json_schema","json_schema":{"schema":`+schemaSeed+`}}}`,
		`{"messages":[{"role":"user","content":[{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"data:image\/png;base64,AAAA"}},`+
			`{"type":"input_audio","input_audio":{"format":"wav","data":"AA=="}},{"type":"file","file":{"filename":"a","file_data":"AAAA"}}]}]}`,
		`{"tools":[{"type":"function","function":{"name":"auto","strict":true,"parameters":`+schemaSeed+`}}],"tool_choice":{"type":"function","function":{"name":"auto"}},"messages":[`+
			`{"role":"assistant","reasoning_content":"a","tool_calls":[{"id":"c","function":{"name":"f","arguments":"{\"a\":1}"},"extra_content":{"google":{}}}]},{"role":"tool","tool_call_id":"c","content":"a"}]}`)
}

func FuzzResponses(f *testing.F) {
	fuzz(f, readResponses, `{`+sharedSeed+`"input":"a","instructions":"b","max_output_tokens":9,"truncation":"auto","reasoning":{"effort":"none"},"text":{"format":{"type":"json_schema","schema":`+schemaSeed+`}}}`,
		`{"input":[{"role":"user","content":[{"type":"input_text","text":"a"},{"type":"input_image","image_url":"data:image/png;base64,AAAA"},{"type":"input_file","file_data":"AAAA"}]},`+
			`{"type":"message","role":"assistant","phase":"commentary","content":[{"type":"output_text","text":"a"}]},{"type":"item_reference","id":"rs_1"}]}`,
		`{"tools":[{"type":"function","name":"f"}],"tool_choice":{"type":"allowed_tools","mode":"auto","tools":[{"name":"f"}]},"input":[{"type":"reasoning","encrypted_content":"`+wrap("gemini", "a.test", "{}")+`"},`+
			`{"type":"reasoning","encrypted_content":"a"},{"type":"function_call","call_id":"c","name":"f","arguments":"{}"},{"type":"function_call_output","call_id":"c","output":[{"type":"input_text","text":"a"}]}]}`)
}

func FuzzMessages(f *testing.F) {
	fuzz(f, readMessages, `{`+sharedSeed+`"system":[{"type":"text","text":"a"}],"max_tokens":9,"stop_sequences":["a"],"thinking":{"type":"enabled","budget_tokens":9000},"thread":{"type":"create"},`+
		`"output_config":{"effort":"max","format":{"schema":`+schemaSeed+`}},"messages":[{"role":"user","content":"a"}]}`,
		`{"messages":[{"role":"user","content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}},{"type":"document","title":"a","source":{"type":"text","data":"a"}},`+
			`{"type":"document","citations":{"enabled":true},"source":{"type":"content","content":[{"text":"a"}]}}]}]}`,
		`{"tools":[{"name":"f","input_schema":`+schemaSeed+`}],"tool_choice":{"type":"tool","name":"f"},"messages":[{"role":"assistant","content":[{"type":"thinking","thinking":"a","signature":"b"},`+
			`{"type":"redacted_thinking","data":"a"},{"type":"tool_use","id":"c","name":"f","input":{"a":1}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","is_error":true,"content":"a"}]}]}`)
}

func FuzzEmbeddings(f *testing.F) {
	fuzz(f, func(body []byte) *asked {
		a, _ := readEmbeddings(body)
		return a
	}, `{"model":"a","input":"a"}`, `{"input":["a","\u00e9"],"dimensions":3,"encoding_format":"base64"}`)
}

func FuzzTranscription(f *testing.F) {
	const part = "--cut\r\nContent-Disposition: form-data; name="
	fuzz(f, func(body []byte) *asked {
		a, _ := readTranscription("multipart/form-data; boundary=cut", body)
		return a
	}, part+"model\r\n\r\na\r\n"+part+"response_format\r\n\r\ntext\r\n"+part+"file; filename=\"a.m4a\"\r\nContent-Type: audio/mp4\r\n\r\nRIFF....WAVE\r\n--cut--\r\n")
}
