package protocols_test

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/openai"
	"github.com/stipend/stipend/internal/llm/protocols"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
)

// fullQuestion uses every field of a question.
func fullQuestion() llm.Question {
	q := question(person(text("Weather here?"), image("image/png", []byte("pixels!"))))
	q.System, q.Effort, q.Pseudonym = "Be brief.", llm.High, "abc123"
	q.Tools = []llm.Tool{{Name: "weather", Description: "Looks outside.", Schema: `{"type":"object"}`}}
	return q
}

func TestAFinishedTurnGoesBackAsTheProviderWantsIt(t *testing.T) {
	for protocol, want := range map[string]struct{ url, keyHeader, key, body string }{
		llm.Anthropic: {"/v1/messages", "X-Api-Key", testKey, `{
			"model":"m","stream":true,"max_tokens":2000,"system":"Be brief.","metadata":{"user_id":"abc123"},
			"output_config":{"effort":"high"},
			"thinking":{"type":"adaptive","display":"summarized","block_binding":{"prefix_mismatch_behavior":"drop_block"}},
			"tools":[{"name":"weather","description":"Looks outside.","input_schema":{"type":"object"}}],
			"messages":[
				{"role":"user","content":[{"type":"text","text":"Weather here?"},
					{"type":"image","source":{"type":"base64","media_type":"image/png","data":"cGl4ZWxzIQ=="}}]},
				{"role":"assistant","content":[{"type":"thinking","thinking":"Hm.","signature":"SIGNED-anthropic"},
					{"type":"thinking","thinking":"","signature":"textless"},{"type":"redacted_thinking","data":"sealed"},
					{"type":"text","text":"Looking."},{"type":"tool_use","id":"toolu_1","name":"weather","input":{"city":"Oslo"}}]},
				{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_1","content":"sunny","is_error":true}]}]}`},
		llm.OpenAI: {"/v1/chat/completions", "Authorization", "Bearer " + testKey, `{
			"model":"m","stream":true,"stream_options":{"include_usage":true},"max_tokens":2000,"user":"abc123","reasoning_effort":"high",
			"tools":[{"type":"function","function":{"name":"weather","description":"Looks outside.","parameters":{"type":"object","properties":{}}}}],
			"messages":[
				{"role":"system","content":"Be brief."},
				{"role":"user","content":[{"type":"text","text":"Weather here?"},
					{"type":"image_url","image_url":{"url":"data:image/png;base64,cGl4ZWxzIQ==","detail":"high"}}]},
				{"role":"assistant","content":"Looking.",
					"reasoning_details":[{"type":"reasoning.text","text":"Hm.","signature":"SIGNED-openai","format":"f","index":0}],
					"tool_calls":[{"type":"function","id":"functions.weather:0","function":{"name":"weather","arguments":"{\"city\":\"Oslo\"}"},
						"extra_content":{"google":{"thought_signature":"g"}}}]},
				{"role":"tool","tool_call_id":"functions.weather:0","content":"Error: sunny"}]}`},
		llm.Responses: {"/v1/responses", "Authorization", "Bearer " + testKey, `{
			"model":"m","stream":true,"store":false,"max_output_tokens":2000,"instructions":"Be brief.","safety_identifier":"abc123",
			"reasoning":{"effort":"high","summary":"auto"},"include":["reasoning.encrypted_content"],
			"tools":[{"type":"function","name":"weather","description":"Looks outside.","parameters":{"type":"object","properties":{}},"strict":false}],
			"input":[
				{"type":"message","role":"user","content":[{"type":"input_text","text":"Weather here?"},
					{"type":"input_image","image_url":"data:image/png;base64,cGl4ZWxzIQ==","detail":"high"}]},
				{"type":"reasoning","id":"rs_1","encrypted_content":"SIGNED-responses","summary":[{"type":"summary_text","text":"Hm."}]},
				{"type":"message","role":"assistant","content":"Looking.","phase":"commentary"},
				{"type":"function_call","call_id":"call_1","name":"weather","arguments":"{\"city\":\"Oslo\"}"},
				{"type":"function_call_output","call_id":"call_1","output":"Error: sunny"}]}`},
		llm.Gemini: {"/v1beta/models/m:streamGenerateContent?alt=sse", "X-Goog-Api-Key", testKey, `{
			"systemInstruction":{"parts":[{"text":"Be brief."}]},"labels":{"safety_identifier":"abc123"},
			"generationConfig":{"maxOutputTokens":2000,"thinkingConfig":{"includeThoughts":true,"thinkingLevel":"HIGH"}},
			"tools":[{"functionDeclarations":[{"name":"weather","description":"Looks outside.","parametersJsonSchema":{"type":"object"}}]}],
			"contents":[
				{"role":"user","parts":[{"text":"Weather here?"},{"inlineData":{"mimeType":"image/png","data":"cGl4ZWxzIQ=="}}]},
				{"role":"model","parts":[{"text":"Looking."},
					{"functionCall":{"name":"weather","args":{"city":"Oslo"}},"thoughtSignature":"SIGNED-gemini"},
					{"text":"","thoughtSignature":"last"}]},
				{"role":"user","parts":[{"functionResponse":{"name":"weather","response":{"error":"sunny"}}}]}]}`},
	} {
		t.Run(protocol, func(t *testing.T) {
			p := serve(t, streamOf(scripts[protocol].toolTurn...))
			c := p.client(t, protocol)
			first := ask(t, c, fullQuestion())
			equal(t, "stop", first.Stop, llm.StopToolCalls)
			equal(t, "reasoning", strings.Join(first.reasoning, ""), "Hm.")
			for _, part := range first.Parts {
				equal(t, "has its origin", part.Origin == "127.0.0.1", part.Block != nil || part.Extra != "")
			}
			next := continueWith(fullQuestion(), first.Parts)
			next.Messages[2].Parts[0].Result.IsError = true
			ask(t, c, next)
			equal(t, "URL", p.last().url, want.url)
			equal(t, "key", p.last().header.Get(want.keyHeader), want.key)
			sameJSON(t, "body", p.last().body, want.body)
		})
	}
}

func TestAHistoryCrossesAllProtocols(t *testing.T) {
	q := fullQuestion()
	clients, providers := map[string]*llm.Client{}, map[string]*provider{}
	for _, protocol := range protocols.Names() {
		providers[protocol] = serve(t, streamOf(scripts[protocol].toolTurn...))
		clients[protocol] = providers[protocol].client(t, protocol)
	}
	// Twice round, so that each call id comes twice.
	for _, protocol := range slices.Repeat(protocols.Names(), 2) {
		q = continueWith(q, ask(t, clients[protocol], q).Parts)
	}
	trimmed := q
	trimmed.Messages = q.Messages[3:]
	for protocol, c := range clients {
		for _, q := range []llm.Question{q, trimmed} {
			checkNormalized(t, prepare(t, c, q))
			ask(t, c, q)
			body := providers[protocol].last().body
			for _, maker := range protocols.Names() {
				equal(t, protocol+" got the signature of "+maker, strings.Contains(body, "SIGNED-"+maker), maker == protocol)
			}
			equal(t, protocol+" got an id with a colon", strings.Contains(body, "weather:0"), protocol == llm.OpenAI || protocol == llm.Gemini)
			equal(t, protocol+" got a stand-in signature", strings.Contains(body, "skip_thought_signature_validator"), protocol == llm.Gemini)
		}
	}
}

func TestARefusedSignatureIsLeftOut(t *testing.T) {
	for protocol, rejection := range map[string]string{
		llm.Anthropic: `{"type":"error","error":{"type":"invalid_request_error","message":"Invalid signature in thinking block."}}`,
		llm.OpenAI:    `{"error":{"code":400,"message":"Provider returned error","metadata":{"raw":"bad signature"}}}`,
		llm.Responses: `{"error":{"code":"invalid_encrypted_content"}}`,
		llm.Gemini:    `{"error":{"code":400,"message":"Corrupted thought signature."}}`,
	} {
		t.Run(protocol, func(t *testing.T) {
			s := scripts[protocol]
			p := serve(t, streamOf(s.toolTurn...), reply(400, rejection), streamOf(s.whole("Fine")...), reply(400, rejection))
			c := p.client(t, protocol)
			q := continueWith(hello(), ask(t, c, hello()).Parts)
			equal(t, "text", textOf(ask(t, c, q).Parts), "Fine")
			equal(t, "signed at first", strings.Contains(p.seen()[1].body, "SIGNED"), true)
			equal(t, "signed again", strings.Contains(p.seen()[2].body, "SIGNED"), false)

			equal(t, "when that does not help", ask(t, c, q).failure.Reason, refusal.ProviderRefused)
			equal(t, "requests", len(p.seen()), 5)
		})
	}
}

func TestEachDialectGetsItsOwnFields(t *testing.T) {
	const usual = "max_tokens reasoning_effort stream_options user"
	wants := map[string]struct{ url, fields, reasoning string }{
		"generic":    {"/v1", usual, "reasoning_content"},
		"openai":     {"/v1", "max_completion_tokens reasoning_effort safety_identifier service_tier stream_options", ""},
		"azure":      {"/openai/v1", "max_completion_tokens reasoning_effort service_tier stream_options user", ""},
		"deepseek":   {"/v1", usual, "reasoning_content"},
		"groq":       {"/openai/v1", usual, ""},
		"llamacpp":   {"/v1", usual, "reasoning_content"},
		"mistral":    {"/v1", "max_tokens reasoning_effort", ""},
		"ollama":     {"/v1", usual, "reasoning"},
		"openrouter": {"/api/v1", "max_tokens reasoning stream_options user", "reasoning"},
		"venice":     {"/api/v1", usual, "reasoning_content"},
		"vllm":       {"/v1", usual, "reasoning"},
		"xai":        {"/v1", usual, ""},
	}
	keysBeside := func(m map[string]any, common ...string) string {
		return strings.Join(slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(k string) bool { return slices.Contains(common, k) }), " ")
	}
	for _, dialect := range openai.Dialects() {
		t.Run(dialect, func(t *testing.T) {
			q := question(
				person(text("Hi")),
				model(block(llm.OpenAI, `{"reasoning":"a","reasoning_content":"a"}`), call("call_1", "f", "{}")),
				person(result("call_1", "ok", false)),
				model(call("call_2", "f", "{}")),
				person(result("call_2", "ok", false), text("And?")))
			q.Effort, q.Pseudonym = llm.Low, "abc123"
			p := serve(t, streamOf(scripts[llm.OpenAI].whole("Hi")...))
			ask(t, p.client(t, llm.OpenAI, func(e *llm.Endpoint) { e.Dialect = dialect }), q)

			want, body := wants[dialect], fromJSON[map[string]any](t, p.last().body)
			messages := fromJSON[struct{ Messages []map[string]any }](t, p.last().body).Messages
			equal(t, "URL", p.last().url, want.url+"/chat/completions")
			equal(t, "fields", keysBeside(body, "model", "messages", "stream"), want.fields)
			equal(t, "reasoning", keysBeside(messages[1], "role", "content", "tool_calls"), want.reasoning)
			equal(t, "key in api-key", p.last().header.Get("Api-Key") == testKey, dialect == "azure")
			equal(t, "stand-in reasoning", messages[3]["reasoning_content"] != nil, dialect == "deepseek")
			equal(t, "an id of nine", len(messages[2]["tool_call_id"].(string)) == 9, dialect == "mistral")
			equal(t, "a turn after the tool's", messages[5]["role"] == "assistant", dialect == "mistral")
		})
	}
}

func TestAnthropicCacheAndBetas(t *testing.T) {
	p := serve(t, streamOf(scripts[llm.Anthropic].toolTurn...))
	c := p.client(t, llm.Anthropic, func(e *llm.Endpoint) { e.Cache, e.Headers = true, http.Header{"anthropic-beta": {"mine"}} })
	turn := ask(t, c, hello()).Parts
	sameJSON(t, "body", p.last().body, `{"model":"m","stream":true,"max_tokens":2000,"cache_control":{"type":"ephemeral"},
		"messages":[{"role":"user","content":[{"type":"text","text":"Hello"}]}]}`)
	ask(t, c, continueWith(fullQuestion(), turn))
	equal(t, "betas", p.last().header.Get("Anthropic-Beta"), "mine,thinking-binding-controls-2026-08-01")
	equal(t, "version", p.last().header.Get("Anthropic-Version"), "2023-06-01")
}

func TestOlderGeminiThinksByBudget(t *testing.T) {
	p := serve(t, streamOf(scripts[llm.Gemini].whole("Hi")...))
	ask(t, p.client(t, llm.Gemini, func(e *llm.Endpoint) { e.Model = "gemini-2.5-flash" }), fullQuestion())
	sameJSON(t, "config", toJSON(fromJSON[map[string]any](t, p.last().body)["generationConfig"]),
		`{"maxOutputTokens":2000,"thinkingConfig":{"includeThoughts":true,"thinkingBudget":1500}}`)
}

func TestCount(t *testing.T) {
	for protocol, want := range map[string]struct {
		url, field, has string
		count           int64
	}{
		llm.Anthropic: {"/v1/messages/count_tokens", "input_tokens", `"system":"Be brief."`, 1018},
		llm.OpenAI:    {"/v1/chat/completions/input_tokens", "input_tokens", `"tools":`, 1000},
		llm.Responses: {"/v1/responses/input_tokens", "input_tokens", `"instructions":"Be brief."`, 1000},
		llm.Gemini:    {"/v1beta/models/m:countTokens", "totalTokens", `{"generateContentRequest":{`, 1000},
	} {
		t.Run(protocol, func(t *testing.T) {
			counted := func(n string) http.HandlerFunc { return reply(200, `{"`+want.field+`":`+n+`}`) }
			bad := []http.HandlerFunc{counted("0"), counted("-5"), counted("99999999999"), reply(200, "<html>"), reply(404, ""), reset}
			p := serve(t, append([]http.HandlerFunc{counted("1000")}, bad...)...)
			c := p.client(t, protocol, func(e *llm.Endpoint) {
				if protocol == llm.OpenAI {
					e.Dialect = "llama.cpp"
				}
			})
			equal(t, "can count", c.CanCount(), true)
			n, err := c.Count(t.Context(), fullQuestion())
			equal(t, "error", err, nil)
			equal(t, "count", n, want.count)
			equal(t, "URL", p.last().url, want.url)
			if body := p.last().body; !strings.Contains(body, want.has) || strings.Contains(body, "stream") {
				t.Errorf("body: %s", body)
			}
			for i := range bad {
				if n, err := c.Count(t.Context(), hello()); err == nil {
					t.Errorf("bad reply %d counted %d", i, n)
				}
			}
		})
	}
	equal(t, "an unknown compatible server can count", offline(t, llm.OpenAI).CanCount(), false)
	if _, err := offline(t, llm.OpenAI).Count(t.Context(), hello()); !errors.Is(err, llm.ErrNoCounting) {
		t.Errorf("an unknown compatible server: %v", err)
	}
}

func TestCheck(t *testing.T) {
	for protocol, s := range scripts {
		c := serve(t, streamOf(s.whole("Hi")...), reply(401, "")).client(t, protocol)
		_, err := route.Check(t.Context(), c, new(hello()))
		equal(t, protocol, err, nil)
		_, err = route.Check(t.Context(), c, new(hello()))
		if f, ok := errors.AsType[*llm.Failure](err); !ok || f.Reason != refusal.ProviderKey {
			t.Errorf("%s with a bad key: %v", protocol, f)
		}
	}
}
