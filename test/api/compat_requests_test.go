package api_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// A twin is one question as Ask and each front have it, as the fields of a JSON object.
type twin struct{ ask, chat, responses, messages string }

func twins() map[string]twin {
	const hi, askHi = `[{"role":"user","content":"Hi"}]`, `"messages":[{"role":"ROLE_USER","parts":[{"text":"Hi"}]}],`
	options := func(ask, chat, responses, messages string) twin {
		with := func(f front, fields string) string {
			if fields == "" {
				return ""
			}
			_, tools, _ := strings.Cut(f.tools, `"tools"`)
			return fmt.Sprintf("%q:%s,%s", f.history, hi, strings.ReplaceAll(fields, "$tools", `"tools"`+tools))
		}
		return twin{askHi + ask, with(chatFront, chat), with(responsesFront, responses), with(messagesFront, messages)}
	}
	card := fmt.Sprintf(`"tools":[{"name":"card","inputSchemaJson":%q}]`, cardSchema)
	return map[string]twin{
		"system": {
			askHi + `"system":"Be brief.\n\nBe kind."`,
			`"messages":[{"role":"system","content":"Be brief."},{"role":"developer","content":[{"type":"text","text":"Be kind."}]},` + hi[1:],
			`"instructions":"Be brief.","input":[{"role":"developer","content":"Be kind."},` + hi[1:],
			`"system":[{"type":"text","text":"Be brief."},{"type":"text","text":"Be kind.","cache_control":{"type":"ephemeral"}}],"messages":` + hi,
		},
		"turns": {
			`"messages":[{"role":"ROLE_USER","parts":[{"text":"a"},{"text":"b"}]},{"role":"ROLE_ASSISTANT","parts":[{"text":"c"}]},{"role":"ROLE_USER","parts":[{"text":"d"}]}]`,
			`"messages":[{"role":"user","content":"a"},{"role":"user","content":"b"},{"role":"assistant","content":"c","refusal":null},{"role":"user","content":"d"}]`,
			`"input":[{"role":"user","content":"a"},{"type":"message","role":"user","content":[{"type":"input_text","text":"b"}]},` +
				`{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"c","annotations":[]}]},{"role":"user","content":"d"}]`,
			`"messages":[{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]},{"role":"assistant","content":"c"},{"role":"user","content":"d"}]`,
		},
		"media": {
			`"messages":[{"role":"ROLE_USER","parts":[{"image":{"mediaType":"image/png","data":"$png"}},{"file":{"mediaType":"application/pdf","data":"$pdf","name":"a.pdf"}}]}]`,
			`"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,$png","detail":"auto"}},` +
				`{"type":"file","file":{"filename":"a.pdf","file_data":"data:application/pdf;base64,$pdf"}}]}]`,
			`"input":[{"role":"user","content":[{"type":"input_image","image_url":"data:image/png;base64,$png"},{"type":"input_file","filename":"a.pdf","file_data":"$pdf"}]}]`,
			`"messages":[{"role":"user","content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"$png"}},` +
				`{"type":"document","title":"a.pdf","source":{"type":"base64","media_type":"application/pdf","data":"$pdf"}}]}]`,
		},
		"a result with an image": {
			ask: `"messages":[{"role":"ROLE_USER","parts":[{"text":"Hi"}]},{"role":"ROLE_ASSISTANT","parts":[{"toolCall":{"callId":"c1","name":"card","inputJson":"{\"front\":\"a\"}"}}]},` +
				`{"role":"ROLE_USER","parts":[{"toolResult":{"callId":"c1","text":"Here","images":[{"mediaType":"image/png","data":"$png"}]}}]}]`,
			chat: `"messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":"","tool_calls":[{"id":"c1","type":"function","function":{"name":"card","arguments":"{\"front\":\"a\"}"}}]},` +
				`{"role":"tool","tool_call_id":"c1","content":[{"type":"text","text":"Here"},{"type":"image_url","image_url":{"url":"data:image/png;base64,$png"}}]}]`,
			responses: `"input":[{"role":"user","content":"Hi"},{"type":"function_call","call_id":"c1","name":"card","arguments":"{\"front\":\"a\"}"},` +
				`{"type":"function_call_output","call_id":"c1","output":[{"type":"input_text","text":"Here"},{"type":"input_image","image_url":"data:image/png;base64,$png"}]}]`,
			messages: `"messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"card","input":{"front":"a"}}]},{"role":"user","content":` +
				`[{"type":"tool_result","tool_use_id":"c1","content":[{"type":"text","text":"Here"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"$png"}}]}]}]`,
		},
		"ceiling":      options(`"maxOutputTokens":77`, `"max_tokens":5,"max_completion_tokens":77`, `"max_output_tokens":77`, `"max_tokens":77`),
		"sampling":     options(`"temperature":0,"topP":0.5`, `"temperature":0,"top_p":0.5`, `"temperature":0,"top_p":5e-1`, `"temperature":0.0,"top_p":0.5`),
		"stop":         options(`"stop":["END"]`, `"stop":"END"`, "", `"stop_sequences":["END"]`),
		"seed":         options(`"seed":7`, `"seed":7`, "", ""),
		"effort":       options(`"effort":"EFFORT_HIGH"`, `"reasoning_effort":"high"`, `"reasoning":{"effort":"high","summary":"auto"}`, `"output_config":{"effort":"high"}`),
		"near effort":  options(`"effort":"EFFORT_MEDIUM"`, "", "", `"thinking":{"type":"enabled","budget_tokens":10000}`),
		"any JSON":     options(`"responseJsonObject":true`, `"response_format":{"type":"json_object"}`, `"text":{"format":{"type":"json_object"}}`, ""),
		"no tool":      options(card+`,"toolChoice":"none"`, `$tools,"tool_choice":"none"`, `$tools,"tool_choice":"none"`, `$tools,"tool_choice":{"type":"none"}`),
		"some tool":    options(card+`,"toolChoice":"required"`, `$tools,"tool_choice":"required"`, `$tools,"tool_choice":"required"`, `$tools,"tool_choice":{"type":"any"}`),
		"nothing more": options(`"label":""`, harmless, harmless, harmless),
		"one tool": options(card+`,"toolChoice":"card"`, `$tools,"tool_choice":{"type":"function","function":{"name":"card"}}`,
			`$tools,"tool_choice":{"type":"function","name":"card"}`, `$tools,"tool_choice":{"type":"tool","name":"card"}`),
		"schema": options(withSchema(cardSchema), `"response_format":{"type":"json_schema","json_schema":{"name":"card","strict":true,"schema":`+cardSchema+`}}`,
			`"text":{"format":{"type":"json_schema","name":"card","schema":`+cardSchema+`}}`, `"output_config":{"format":{"type":"json_schema","schema":`+cardSchema+`}}`),
	}
}

// harmless are fields that change nothing. The person's pseudonym stays ours.
const harmless = `"user":"mallory","safety_identifier":"mallory","metadata":{"user_id":"mallory"},"store":true,"n":1,"service_tier":"auto",` +
	`"temperature":null,"tools":[],"tool_choice":null,"frequency_penalty":0,"prompt_cache_key":"mallory","from_next_year":{"a":[1]}`

func TestAProviderGetsFromEachFrontWhatItGetsFromAsk(t *testing.T) {
	media := strings.NewReplacer("$png", base64.StdEncoding.EncodeToString(pngOf(9, 9, 0).GetImage().GetData()), "$pdf", base64.StdEncoding.EncodeToString(pdfOf(1).GetFile().GetData()))
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			w, ada := otherWorld(t, protocol, env{"IMAGES": "on", "PDF": "on", "CONTEXT_WINDOW": "100000", "MAX_EFFORT": "high"})
			for name, twin := range twins() {
				req := &pb.AskRequest{}
				must(t, protojson.Unmarshal([]byte("{"+media.Replace(twin.ask)+"}"), req))
				ignored := strings.Join(ada.answered(req).started.GetIgnoredOptions(), ", ")
				want := string(w.lastSent().Body)
				for i, fields := range []string{twin.chat, twin.responses, twin.messages} {
					if fields == "" {
						continue
					}
					h := ada.hears(chatFronts[i], `{"model":"other",`+media.Replace(fields)+"}")
					if got := string(w.lastSent().Body); got != want || h.header.Get("Stipend-Ignored-Options") != ignored {
						t.Errorf("%s by %s, ignoring %q:\n got %s\nwant %s", name, chatFronts[i].name, h.header.Get("Stipend-Ignored-Options"), got, want)
					}
				}
			}
		})
	}
}

func TestOptionsThatOnlySomeFrontsOrProvidersHave(t *testing.T) {
	w, ada := otherWorld(t, "openai", env{"AUDIO": "on", "EFFORT": "medium"})
	wav := base64.StdEncoding.EncodeToString(wavOf(1).GetFile().GetData())
	part := `{"type":"input_audio","input_audio":{"format":"wav","data":"` + wav + `"}}`
	ada.hears(chatFront, `{"model":"other","messages":[{"role":"user","content":[`+part+`]}]}`)
	w.sentAs(t, "messages.0.content.0", part, "reasoning_effort", `"medium"`)
	for i, fields := range []string{
		`"reasoning_effort":"none","parallel_tool_calls":false,"tools":[{"type":"function","function":{"name":"card","strict":true}}]`,
		`"reasoning":{"effort":"minimal"},"parallel_tool_calls":false,"tools":[{"type":"function","name":"card","strict":true}]`,
		`"thinking":{"type":"disabled"},"tool_choice":{"type":"auto","disable_parallel_tool_use":true},"tools":[{"name":"card","strict":true}]`,
	} {
		h := ada.hears(chatFronts[i], form{front: chatFronts[i]}.request("other", fields+`,"top_k":40`))
		w.sentAs(t, "reasoning_effort", `"low"`, "parallel_tool_calls", "false", "tools.0.function.strict", "true", "top_k", "")
		equal(t, []string{h.header.Get("Stipend-Ignored-Options"), h.receipt.Get("ignored_options").Raw}, []string{"top_k", `["top_k"]`})
	}
	ada.hears(responsesFront, `{"model":"other","input":"Only words"}`)
	equal(t, w.lastSent().Prompt(), "Only words")
}

func TestWhatIsLeftOutOrLoweredIsNamed(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_MAX_EFFORT": "high"})
	ada, messages := w.person("ada", noLimits(), "claude", "local"), form{front: messagesFront}
	h := ada.hears(messagesFront, messages.request("local", `"thinking":{"type":"adaptive"},"max_tokens":32000,"stop":"END"`))
	equal(t, h.receipt.Get("[ignored_options,max_output_tokens]").Raw, `[["stop","thinking"],8192]`)
	h = ada.hears(messagesFront, messages.request("claude", `"thinking":{"type":"adaptive"}`))
	equal(t, h.header.Get("Stipend-Ignored-Options")+w.lastSent().Get("output_config.effort").Str, "medium")
	h = ada.hears(chatFront, `{"system":"Be French.","messages":[{"role":"user","name":"bob","content":"Hi"}]}`)
	equal(t, h.header.Get("Stipend-Ignored-Options"), "system, name")
	equal(t, ada.sends(messagesFront, messages.request("claude", `"tools":[{"name":"card","parameters":{}}]`)).fault(), "400 MALFORMED tools[0].parameters")
	equal(t, ada.sends(messagesFront, messages.request("claude", chatFront.tools)).fault(), "400 MALFORMED tools[0].type")

	w.answers(func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 9})
		c.Event(`{"type":"message_delta","delta":{"stop_reason":"stop_sequence","stop_sequence":"END"},"usage":{"output_tokens":1}}`)
		c.Event(`{"type":"message_stop"}`)
	})
	for _, streamed := range []bool{false, true} {
		mentions(t, ada.hears(messagesFront, form{messagesFront, streamed}.request("claude", `"stop_sequences":["END"]`)).body, `"stop_reason":"stop_sequence"`, `"stop_sequence":"END"`)
	}
}

func TestWhatCouldCostOutsideTheHoldIsRefusedByName(t *testing.T) {
	w, ada := otherWorld(t, "responses", env{"IMAGES": "on", "PDF": "on"})
	for i, cases := range []map[string]string{{
		`"n":2`: "n", `"service_tier":"priority"`: "service_tier", `"web_search_options":{}`: "web_search_options",
		`"tools":[{"type":"custom"}]`: "tools[0].type", `"modalities":["text","audio"]`: "modalities[1]", `"audio":{"voice":"a"}`: "audio", `"functions":[{}]`: "functions",
		`{"type":"image_url","image_url":{"url":"https://a.test/a.png"}}`: "messages[0].content[0].image_url.url",
		`{"type":"file","file":{"file_id":"file-1"}}`:                     "messages[0].content[0].file.file_id",
		`{"type":"video_url"}`:                                            "messages[0].content[0].type",
	}, {
		`"service_tier":"flex"`: "service_tier", `"prompt":{"id":"pmpt_1"}`: "prompt", `"background":true`: "background", `"reasoning":{"mode":"pro"}`: "reasoning.mode",
		`"previous_response_id":"resp_1"`: "previous_response_id", `"conversation":"conv_1"`: "conversation",
		`"tools":[{"type":"web_search"}]`: "tools[0].type", `"tools":[{"type":"mcp"}]`: "tools[0].type", `"tool_choice":{"type":"file_search"}`: "tool_choice.type",
		`{"type":"input_image","image_url":"https://a.test/a.png"}`: "input[0].content[0].image_url",
		`{"type":"input_file","file_url":"https://a.test/a.pdf"}`:   "input[0].content[0].file_url",
	}, {
		`"service_tier":"priority"`: "service_tier", `"speed":"fast"`: "speed", `"inference_geo":"us"`: "inference_geo",
		`"thread":{"type":"continue"}`: "thread", `"compaction":{"type":"summarize"}`: "compaction", `"resumption":{"token":"t"}`: "resumption.token",
		`"mcp_servers":[{}]`: "mcp_servers", `"container":"c"`: "container", `"tools":[{"type":"web_search_20250305","name":"web_search"}]`: "tools[0].type",
		`{"type":"image","source":{"type":"url","url":"https://a.test/a.png"}}`: "messages[0].content[0].source.type",
		`{"type":"document","source":{"type":"file","file_id":"file_1"}}`:       "messages[0].content[0].source.type",
	}} {
		f := form{front: chatFronts[i]}
		for fields, param := range cases {
			body := f.request("other", fields)
			if fields[0] == '{' {
				body = strings.Replace(f.request("other", ""), `"Hi"`, "["+fields+"]", 1)
			}
			h := ada.sends(f.front, body)
			equal(t, h.fault(), "400 NOT_SUPPORTED "+param)
			equal(t, strings.HasPrefix(h.get("error.message"), param+": "), true)
		}
	}
	mentions(t, ada.sends(responsesFront, `{"input":[{"type":"item_reference","id":"msg_1"}]}`).get("error.message"), "providerOptions: { openai: { store: false } }")
	equal(t, len(w.sent()), 0)
}

func TestABadRequestNamesItsFieldAsTheClientHasIt(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "local")
	png := base64.StdEncoding.EncodeToString(pngOf(9, 9, 0).GetImage().GetData())
	const system = `{"role":"system","content":"a"},`
	for body, want := range map[string]string{
		``: "400 MALFORMED", `[]`: "400 MALFORMED", `{"messages":[`: "400 MALFORMED", "{\"model\":\"\xff\"}": "400 MALFORMED",
		`{}`:                              "400 MALFORMED messages",
		`{"messages":[]}`:                 "400 MALFORMED messages",
		`{"messages":[null]}`:             "400 MALFORMED messages[0]",
		`{"messages":[{"role":"robot"}]}`: "400 MALFORMED messages[0].role",
		`{"messages":[{"role":"user","content":7}]}`:                                                                                         "400 MALFORMED messages[0].content",
		`{"messages":[{"role":"user","content":"a"}],"stream":"yes"}`:                                                                        "400 MALFORMED stream",
		`{"messages":[{"role":"user","content":"a"}],"max_tokens":0}`:                                                                        "400 MALFORMED max_tokens",
		`{"messages":[{"role":"user","content":"a"}],"temperature":9}`:                                                                       "400 MALFORMED temperature",
		`{"messages":[{"role":"user","content":"a"}],"reasoning_effort":"high"}`:                                                             "400 INVALID_EFFORT reasoning_effort",
		`{"messages":[{"role":"user","content":"a"}],"tools":[{"function":{"name":"a b"}}]}`:                                                 "400 MALFORMED tools[0]",
		`{"messages":[` + system + `{"role":"tool","tool_call_id":"c","content":"a"}]}`:                                                      "400 MALFORMED messages[1]",
		`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":"data:image/png;base64,*"}]}]}`:                              "400 MALFORMED messages[0].content[0].image_url",
		`{"messages":[` + system + `{"role":"user","content":[{"type":"text","text":"a"},{"type":"image_url","image_url":"` + png + `"}]}]}`: "400 IMAGES_NOT_READ messages[1].content[1]",
	} {
		if h := ada.sends(chatFront, body); h.fault() != want {
			t.Errorf("%s got %d %s", body, h.status, h.body)
		}
	}
	equal(t, len(w.sent()), 0)

	body := form{front: chatFront}.request("local", "")
	equal(t, ada.hears(chatFront, "\uFEFF"+body+"\r\n", "Content-Type", "application/x-www-form-urlencoded").text, "Hello, world")
	equal(t, ada.fetch(http.MethodPost, chatFront.path, bytes.NewReader(gzipped(t, []byte(body))), "Content-Encoding", "gzip").status, http.StatusOK)
}
