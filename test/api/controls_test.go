package api_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

const (
	cardSchema = `{"type":"object","properties":{"front":{"type":"string"}},"required":["front"]}`
	closedCard = `{"type":"object","properties":{"front":{"type":"string"}},"required":["front"],"additionalProperties":false}`
)

// controlled is a question with two tools, and with these fields as JSON.
func controlled(t *testing.T, fields string) *pb.AskRequest {
	req := &pb.AskRequest{}
	must(t, protojson.Unmarshal([]byte("{"+fields+"}"), req))
	req.Messages, req.Tools = []*pb.Message{user(text("Hi"))}, []*pb.Tool{{Name: "card", InputSchemaJson: cardSchema}, {Name: "other", InputSchemaJson: cardSchema}}
	return req
}

func withSchema(schema string) string { return fmt.Sprintf(`"responseSchemaJson":%q`, schema) }

// sentAs checks the JSON at each path of the last request. An empty one is not there.
func (w *world) sentAs(t *testing.T, pathsAndJSON ...string) {
	t.Helper()
	for i := 0; i < len(pathsAndJSON); i += 2 {
		var got, want any
		_, _ = json.Unmarshal([]byte(w.lastSent().Get(pathsAndJSON[i]).Raw), &got), json.Unmarshal([]byte(pathsAndJSON[i+1]), &want)
		if fmt.Sprint(got) != fmt.Sprint(want) || (want == nil) != (pathsAndJSON[i+1] == "") {
			t.Errorf("%s is not %s in %.2000s", pathsAndJSON[i], pathsAndJSON[i+1], w.lastSent().Body)
		}
	}
}

func TestEachOptionGoesOutUnderEachProtocolsName(t *testing.T) {
	const sampling = `"temperature":0,"topP":0.5,"stop":["END"],"seed":"4294967303"`
	const hint = `"Answer with one JSON object, and nothing else."`
	for protocol, cases := range map[string]map[string][]string{
		"openai": {
			withSchema(cardSchema):      {"response_format", `{"type":"json_schema","json_schema":{"name":"answer","strict":true,"schema":` + closedCard + `}}`},
			`"responseJsonObject":true`: {"response_format", `{"type":"json_object"}`, "messages.0.content", hint},
			`"toolChoice":"auto"`:       {"tool_choice", "", "parallel_tool_calls", "", "temperature", "", "tools.0.function.strict", ""},
			`"toolChoice":"none"`:       {"tool_choice", `"none"`},
			`"toolChoice":"required"`:   {"tool_choice", `"required"`},
			`"toolChoice":"card"`:       {"tool_choice", `{"type":"function","function":{"name":"card"}}`},
			`"parallelToolCalls":false`: {"parallel_tool_calls", "false"},
			`"strictTools":true`:        {"tools.1.function", `{"name":"other","strict":true,"parameters":` + closedCard + `}`},
			sampling:                    {"[temperature,top_p,stop,seed]", `[0,0.5,["END"],4294967303]`},
		},
		"responses": {
			withSchema(cardSchema):      {"text", `{"format":{"type":"json_schema","name":"answer","strict":true,"schema":` + closedCard + `}}`},
			`"responseJsonObject":true`: {"text", `{"format":{"type":"json_object"}}`, "input.0.content", hint},
			`"toolChoice":"none"`:       {"tool_choice", `"none"`, "tools.0.strict", "false"},
			`"toolChoice":"required"`:   {"tool_choice", `"required"`},
			`"toolChoice":"card"`:       {"tool_choice", `{"type":"function","name":"card"}`},
			`"parallelToolCalls":false`: {"parallel_tool_calls", "false"},
			`"strictTools":true`:        {"tools.0.[strict,parameters]", `[true,` + closedCard + `]`},
			sampling:                    {"[temperature,top_p,stop,seed]", `[0,0.5]`},
		},
		"anthropic": {
			withSchema(cardSchema):                          {"output_config", `{"format":{"type":"json_schema","schema":` + closedCard + `}}`},
			`"responseJsonObject":true`:                     {"output_config", "", "system", hint},
			`"toolChoice":"none","parallelToolCalls":false`: {"tool_choice", `{"type":"none"}`},
			`"toolChoice":"required"`:                       {"tool_choice", `{"type":"any"}`},
			`"toolChoice":"card"`:                           {"tool_choice", `{"type":"tool","name":"card"}`},
			`"parallelToolCalls":false`:                     {"tool_choice", `{"type":"auto","disable_parallel_tool_use":true}`},
			`"strictTools":true`:                            {"tools.0", `{"name":"card","strict":true,"input_schema":` + closedCard + `}`},
			sampling:                                        {"[temperature,top_p,stop_sequences,seed]", `[0,0.5,["END"]]`},
		},
		"gemini": {
			withSchema(cardSchema):      {"generationConfig.[responseMimeType,responseJsonSchema]", `["application/json",` + cardSchema + `]`, "toolConfig", ""},
			`"responseJsonObject":true`: {"generationConfig.[responseMimeType,responseJsonSchema]", `["application/json"]`},
			`"toolChoice":"none"`:       {"toolConfig", `{"functionCallingConfig":{"mode":"NONE"}}`},
			`"toolChoice":"required"`:   {"toolConfig", `{"functionCallingConfig":{"mode":"ANY"}}`},
			`"toolChoice":"card"`:       {"toolConfig", `{"functionCallingConfig":{"mode":"ANY","allowedFunctionNames":["card"]}}`},
			`"strictTools":true`:        {"toolConfig", `{"functionCallingConfig":{"mode":"VALIDATED"}}`},
			sampling:                    {"generationConfig.[temperature,topP,stopSequences,seed]", `[0,0.5,["END"],7]`},
		},
	} {
		t.Run(protocol, func(t *testing.T) {
			w, ada := otherWorld(t, protocol, nil)
			for fields, wants := range cases {
				ada.answered(controlled(t, fields))
				w.sentAs(t, wants...)
			}
			ignored := map[string][]string{"responses": {"stop", "seed"}, "anthropic": {"seed"}}[protocol]
			equal(t, ada.answered(controlled(t, sampling)).started.GetIgnoredOptions(), ignored)

			k := ada.talk("")
			must(t, errOf(k.SendTurn(k.ctx, &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Hi")), ResponseSchemaJson: cardSchema})))
			k.rest()
			w.sentAs(t, cases[withSchema(cardSchema)]...)
			equal(t, k.last().GetTurnCompleted().GetBadJson(), true) // the provider here says "Hi"
			k.send("Again").rest()
			equal(t, strings.Contains(string(w.lastSent().Body), "front") || k.last().GetTurnCompleted().GetBadJson(), false)
		})
	}
}

func TestWhatAModelRejectsIsLeftOutAndNamedOrElseRefused(t *testing.T) {
	const sampling = `"temperature":0.5,"topP":0.5,"stop":["END"]`
	optional := withSchema(`{"type":"object","properties":{"a":{"type":"string"}}}`)
	for _, c := range []struct{ protocol, settings, fields, ignored, refused string }{
		{"openai", "MODEL=gpt-5.5", sampling, "temperature top_p stop", ""},
		{"openai", "MODEL=gpt-5-chat-latest", sampling, "", ""},
		{"openai", "MODEL=anthropic/claude-opus-4.7", sampling, "temperature top_p", ""},
		{"anthropic", "MODEL=claude-sonnet-5-5", sampling, "temperature top_p", ""},
		{"anthropic", "MODEL=claude-haiku-4-5-20251001", sampling, "top_p", ""},
		{"anthropic", "MODEL=claude-sonnet-4-6 EFFORT=low", sampling, "temperature top_p", ""},
		{"openai", "DIALECT=openai", optional, "strict", ""},
		{"openai", "DIALECT=vllm", optional, "", ""},
		{"anthropic", "MODEL=claude-haiku-5-5", optional + `,"toolChoice":"card"`, "", ""},
		{"anthropic", "MODEL=claude-sonnet-5-5", `"toolChoice":"required"`, "", "tool_choice"},
		{"anthropic", "MODEL=claude-fable-5-1", `"toolChoice":"card"`, "", "tool_choice"},
		{"openai", "DIALECT=ollama", `"toolChoice":"card"`, "", "tool_choice"},
		{"anthropic", "MODEL=claude-sonnet-4-20250514", optional, "", "response_schema_json"},
		{"anthropic", "MODEL=kimi-k2", optional, "", "response_schema_json"},
		{"anthropic", "MODEL=claude-haiku-5-5", withSchema(`{"type":"array","items":{"type":"integer","minimum":1}}`), "", "response_schema_json"},
		{"openai", "DIALECT=deepseek", optional, "", "response_schema_json"},
		{"openai", "DIALECT=deepseek", `"strictTools":true`, "", "tools[0].strict"},
		{"responses", "DIALECT=openai", withSchema(`{"type":"array"}`), "", "response_schema_json"},
	} {
		t.Run(c.protocol+" "+c.settings, func(t *testing.T) {
			settings := env{}
			for setting := range strings.FieldsSeq(c.settings) {
				name, value, _ := strings.Cut(setting, "=")
				settings[name] = value
			}
			w, ada := otherWorld(t, c.protocol, settings)
			a, offer := ada.ask(controlled(t, c.fields)), ada.offered().GetAssistants()[0]
			if c.refused != "" {
				equal(t, refused(t, a.err, "NOT_SUPPORTED").field, c.refused)
				equal(t, len(w.sent())+int(ada.total()[0]), 0)
				equal(t, len(offer.GetToolChoices()) == 2, c.refused == "tool_choice" || strings.Contains(c.settings, "sonnet-5-5"))
				return
			}
			must(t, a.err)
			equal(t, strings.Join(a.started.GetIgnoredOptions(), " "), c.ignored)
			if c.fields == sampling {
				takes := !strings.Contains(c.ignored, "temperature")
				equal(t, [3]bool{w.lastSent().Get("temperature").Exists(), offer.MaxTemperature != nil, strings.Contains(fmt.Sprint(offer.GetOptions()), "temperature")}, [3]bool{takes, takes, takes})
			}
		})
	}
}

func TestATemperatureThatADeploymentRejectsIsLeftOutFromThenOn(t *testing.T) {
	w, ada := otherWorld(t, "openai", nil)
	w.answers(func(c *fakeprovider.Call) {
		if c.Get("temperature").Exists() {
			c.Reply(400, `{"error":{"message":"Unsupported value: 'temperature' does not support 0.5 with this model.","type":"invalid_request_error"}}`)
		} else {
			c.Answer(fakeprovider.Usage{Input: 9, Output: 1}, "Hi")
		}
	})
	ada.answered(controlled(t, `"temperature":0.5`))
	equal(t, ada.answered(controlled(t, `"temperature":0.5`)).started.GetIgnoredOptions(), []string{"temperature"})
	equal(t, len(w.sent()), 3)
}

func TestABadOptionIsRefusedByItsField(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(5000), "claude")
	for fields, field := range map[string]string{
		withSchema(`{"type":`): "response_schema_json", withSchema(`[]`): "response_schema_json",
		withSchema(`{"front":"string"}`): "response_schema_json", withSchema(`{"type":"json_schema"}`): "response_schema_json", `"temperature":-0.1`: "temperature", `"temperature":"NaN"`: "temperature",
		`"temperature":1.5`: "temperature", `"topP":1.1`: "top_p", `"stop":["a",""]`: "stop[1]", `"stop":["a","b","c","d","e"]`: "stop", `"toolChoice":"any"`: "tool_choice",
	} {
		equal(t, refused(t, ada.ask(controlled(t, fields)).err, "MALFORMED").field, field)
	}
	req := question("", "Hi")
	req.ToolChoice = "required"
	equal(t, refused(t, ada.ask(req).err, "MALFORMED").field, "tool_choice")
	req.ToolChoice, req.Temperature = "none", new(math.Inf(1))
	equal(t, refused(t, ada.ask(req).err, "MALFORMED").field, "temperature")
	for size, reason := range map[int]string{300_000: "TOO_LARGE", 5000: "QUESTION_OVER_BUDGET"} {
		r := refused(t, ada.ask(controlled(t, withSchema(`{"type":"string","description":"`+english(size)+`"}`))).err, reason)
		equal(t, r.field == "response_schema_json" || r.facts["cause"] == "schema", true)
	}
	refused(t, ada.ask(controlled(t, withSchema(strings.Repeat(`{"items":`, 100)+"{}"+strings.Repeat("}", 100)))).err, "TOO_LARGE")
	equal(t, len(w.sent()), 0)
}

func TestAModeFixesOptionsAndForcesOnlyItsFirstCall(t *testing.T) {
	shop := newWorkshop(t)
	w := newWorld(t, modesEnv(t, fmt.Sprintf(modesYAML, shop.URL, "1m")+`
  cards:
    tools:
      shop: {files.make: allow, pay: ask}
    tool_choice: files.make
    temperature: 0.2
    stop: [END]
    response_schema_json:
      type: object
      properties: {front: {type: string}}
      required: [front]
`))
	w.awaitTools(1)
	ada, req := w.person("ada", noLimits(), "claude"), inMode("cards")
	w.plays(`files_make {}`, `{"front":"a"}`)
	req.Temperature, req.TopP = new(1.0), new(0.9)
	a := ada.answered(req)
	equal(t, a.started.GetIgnoredOptions(), []string{"temperature"})
	equal(t, w.sent()[0].Get("tool_choice.name").String(), "files_make")
	w.sentAs(t, "tool_choice", "", "[temperature,top_p,stop_sequences]", `[0.2,0.9,["END"]]`)
	equal(t, w.lastSent().Get("output_config.format.schema").Raw, closedCard)
	equal(t, a.finished.GetBadJson(), false)

	req.ResponseSchemaJson = closedCard
	equal(t, refused(t, ada.ask(req).err, "NOT_SUPPORTED").field, "response_schema_json")

	// A turn keeps its options while it waits for a permission.
	w.plays(`pay {}`, "Paid.")
	k := ada.talk("helper")
	must(t, errOf(k.SendTurn(k.ctx, &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Pay")), Temperature: new(0.7)})))
	k.rest()
	must(t, k.reply(k.get().GetPermission(), pb.Decision_DECISION_ALLOW))
	k.rest()
	w.sentAs(t, "messages.#", "3", "temperature", "0.7")

	for _, wrong := range []string{"temperature: 3", "temperature: 0,5", "tool_choice: look", "response_schema_json: '{'", "stop: END", "seed: 1.5"} {
		_, err := w.settings(modesEnv(t, "modes:\n  m:\n    "+wrong+"\n"))
		equal(t, strings.Contains(fmt.Sprint(err), "line 3"), true)
	}
}

func TestToolCallsStreamAndOneAtATimeHoldsOnAnyServer(t *testing.T) {
	chunk := func(calls string) string { return `{"choices":[{"delta":{"tool_calls":[` + calls + `]}}]}` }
	for protocol, events := range map[string][]string{
		"openai": {
			chunk(`{"index":0,"id":"a","function":{"name":"card","arguments":""}}`), chunk(`{"index":0,"function":{"arguments":"{\"front\":"}}`),
			chunk(`{"index":1,"id":"b","function":{"name":"other","arguments":"{}"}}`), chunk(`{"index":0,"function":{"arguments":"\"猫\"}"}}`),
			`{"choices":[{"delta":{},"finish_reason":"tool_calls"}]}`, "[DONE]",
		},
		"anthropic": {
			`{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"a","name":"card","input":{}}}`,
			`{"type":"content_block_delta","index":0,"delta":{"partial_json":"{\"front\":"}}`, `{"type":"content_block_delta","index":0,"delta":{"partial_json":"\"猫\"}"}}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"b","name":"other","input":{}}}`,
			`{"type":"content_block_delta","index":1,"delta":{"partial_json":"{}"}}`, `{"type":"message_stop"}`,
		},
		"responses": {
			`{"type":"response.output_item.added","output_index":0,"item":{"type":"function_call","id":"1","call_id":"a","name":"card"}}`,
			`{"type":"response.function_call_arguments.delta","output_index":0,"item_id":"1","delta":"{\"front\":"}`,
			`{"type":"response.function_call_arguments.done","output_index":0,"item_id":"1","arguments":"{\"front\":\"猫\"}"}`,
			`{"type":"response.output_item.done","output_index":1,"item":{"type":"function_call","id":"2","call_id":"b","name":"other","arguments":"{}"}}`,
			`{"type":"response.completed","response":{"status":"completed"}}`,
		},
		"gemini": {`{"candidates":[{"content":{"parts":[{"functionCall":{"id":"a","name":"card","args":{"front":"猫"}}},{"functionCall":{"id":"b","name":"other"}}]},"finishReason":"STOP"}]}`},
	} {
		t.Run(protocol, func(t *testing.T) {
			w, ada := otherWorld(t, protocol, nil)
			w.answers(func(c *fakeprovider.Call) {
				for _, event := range events {
					c.Event(event)
				}
			})
			calls := []*pb.Part{toolCall("a", "card", `{"front":"猫"}`), toolCall("b", "other", "{}")}
			for fields, want := range map[string][]*pb.Part{"": calls, `"parallelToolCalls":false`: calls[:1]} {
				a, streamed := ada.answered(controlled(t, fields)), []*pb.Part{}
				for _, event := range a.events {
					if d := event.GetToolCallDelta(); d != nil {
						if int(d.GetIndex()) == len(streamed) {
							streamed = append(streamed, toolCall(d.GetCallId(), d.GetName(), ""))
						}
						streamed[d.GetIndex()].GetToolCall().InputJson += d.GetInputJson()
					}
				}
				equal(t, [2][]*pb.Part{streamed, a.finished.GetMessages()[0].GetParts()}, [2][]*pb.Part{want, want})
			}
		})
	}
}

func TestAToolsResultMayHaveImages(t *testing.T) {
	for protocol, wants := range map[string][]string{
		"anthropic": {"messages.2.content.#.type", `["tool_result","text"]`, "messages.2.content.0.content.#.type", `["text","image"]`},
		"responses": {"input.2.output.#.type", `["input_text","input_image"]`, "input.3.content.#.type", `["input_text"]`},
		"openai":    {"messages.2.content", `"Seen"`, "messages.3.content.#.type", `["text","image_url","text"]`},
		"gemini":    {"contents.3.parts.1.inlineData.mimeType", `"image/png"`},
	} {
		t.Run(protocol, func(t *testing.T) {
			w, ada := otherWorld(t, protocol, env{"IMAGES": "on"})
			result := toolResult("a", "Seen", false)
			result.GetToolResult().Images = []*pb.InlineImage{pngOf(10, 10, 0).GetImage()}
			req := history("", user(text("Look")), model(toolCall("a", "look", "{}")), user(result, text("And?")))
			ada.answered(req)
			w.sentAs(t, wants...)

			equal(t, refused(t, w.person("ben", dailyTokens(2500), "other").ask(req).err, "QUESTION_OVER_BUDGET").facts["cause"], "images")
			w.restart(assistantEnv(protocol, nil))
			equal(t, refused(t, ada.ask(req).err, "IMAGES_NOT_READ").field, "messages[2].parts[0].tool_result.images[0]")
			result.GetToolResult().Images[0] = &pb.InlineImage{MediaType: "image/bmp", Data: []byte("BM")}
			equal(t, refused(t, ada.ask(req).err, "MALFORMED").field, "messages[2].parts[0].tool_result.images[0].media_type")
		})
	}
}
