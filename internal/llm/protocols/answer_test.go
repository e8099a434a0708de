package protocols_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

func TestAWholeAnswer(t *testing.T) {
	for protocol, s := range scripts {
		t.Run(protocol, func(t *testing.T) {
			// The first two split a surrogate pair, the next two a rune.
			data := []string{s.start, s.say(`a \ud83d`), s.say(`\udc08`), s.say("\xe7\x8a"), s.say("\xac"), s.say("\xff\\n")}
			body := events(append(data, s.end...)...)
			o := ask(t, serve(t, reply(http.StatusOK, body)).client(t, protocol), hello())
			equal(t, "failure", o.failure, nil)
			equal(t, "deltas", o.text, []string{"a ", "🐈", "犬", "\uFFFD\n"})
			equal(t, "parts", len(o.Parts), 1)
			equal(t, "stop", o.Stop, llm.StopEnd)
			equal(t, "usage", []int64{o.Usage.Input, o.Usage.Output}, []int64{300, 20})
			equal(t, "estimated", o.Usage.Estimated, false)
			equal(t, "evidence", o.Evidence, llm.Evidence{Model: "m-1", RequestID: "a1", Latency: max(o.Evidence.Latency, 1)})
			// Progress counts time as well as text, so the clock stands still for it.
			synctest.Test(t, func(t *testing.T) {
				o := ask(t, inMemory(t, protocol, func(*http.Request) io.Reader { return strings.NewReader(body) }), hello())
				equal(t, "last progress", []int64{o.input, o.output, int64(o.kept)}, []int64{300, 20, 13})
			})
		})
	}
}

func TestUsageMeansTheSameEverywhere(t *testing.T) {
	n := func(n int64) *int64 { return &n }
	chat := func(delta, usage string) []string {
		return []string{`{"choices":[{"delta":` + delta + `,"finish_reason":"stop"}],"usage":` + usage + `}`}
	}
	forty, a := `{"content":"`+strings.Repeat("four", 10)+`"}`, scripts[llm.Anthropic]
	likely := offline(t, llm.OpenAI).Estimate(hello())
	for name, tc := range map[string]struct {
		protocol string
		data     []string
		want     llm.Usage
	}{
		"running totals": {llm.Anthropic, []string{
			`{"type":"message_start","message":{"usage":{"input_tokens":9,"cache_read_input_tokens":1,"output_tokens":1}}}`,
			`{"type":"message_delta","usage":{"input_tokens":9,"cache_read_input_tokens":1,"output_tokens":15}}`, a.end[1],
		}, llm.Usage{Input: 10, Cached: n(1), Output: 15}},
		"only a placeholder": {llm.Anthropic, []string{a.start, a.say("12345678"), a.end[1]}, llm.Usage{Input: 300, Output: 3, Estimated: true}},
		"cached is within input": {
			llm.OpenAI, chat(forty, `{"prompt_tokens":2006,"completion_tokens":300,"prompt_tokens_details":{"cached_tokens":1920}}`),
			llm.Usage{Input: 2006, Cached: n(1920), Output: 300},
		},
		"thinking is output": {
			llm.Gemini, []string{`{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":5,"toolUsePromptTokenCount":2,"candidatesTokenCount":100,"thoughtsTokenCount":900}}`},
			llm.Usage{Input: 7, Output: 1000, Reasoning: n(900)},
		},
		"reasoning outside the output": {
			llm.OpenAI, chat(forty, `{"prompt_tokens":5,"completion_tokens":10,"total_tokens":45,"completion_tokens_details":{"reasoning_tokens":30}}`),
			llm.Usage{Input: 5, Output: 40, Reasoning: n(30), Total: n(45)},
		},
		"reasoning seen and counted as 0": {
			llm.OpenAI, chat(`{"reasoning":"Hm."}`, `{"prompt_tokens":5,"completion_tokens":10,"completion_tokens_details":{"reasoning_tokens":0}}`),
			llm.Usage{Input: 5, Output: 10},
		},
		"parts above the whole": {
			llm.OpenAI, chat(forty, `{"prompt_tokens":5,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":4,"cache_write_tokens":4}}`),
			llm.Usage{Input: 5, Output: 1, Cached: n(4), CacheWrite: n(1)},
		},
		"above the ceiling":     {llm.OpenAI, chat(forty, `{"prompt_tokens":5,"completion_tokens":9000}`), llm.Usage{Input: 5, Output: 9000}},
		"no usage":              {llm.OpenAI, chat(forty, "null"), llm.Usage{Input: likely, Output: 10, Estimated: true}},
		"no output charged":     {llm.OpenAI, chat(forty, `{"prompt_tokens":7,"completion_tokens":0}`), llm.Usage{Input: 7}},
		"zeros":                 {llm.OpenAI, chat(forty, `{"prompt_tokens":0,"completion_tokens":0}`), llm.Usage{Input: likely, Output: 10, Estimated: true}},
		"negative and absurd":   {llm.OpenAI, chat(forty, `{"prompt_tokens":-5,"completion_tokens":9999999999}`), llm.Usage{Input: likely, Output: 10, Estimated: true}},
		"an estimate is capped": {llm.OpenAI, chat(`{"content":"`+strings.Repeat("a", 9000)+`"}`, `{"prompt_tokens":5}`), llm.Usage{Input: 5, Output: 2000, Estimated: true}},
	} {
		o := ask(t, serve(t, streamOf(tc.data...)).client(t, tc.protocol), hello())
		equal(t, name+": failure", o.failure, nil)
		equal(t, name, o.Usage, tc.want)
	}
}

func TestToolCallsAsServersSendThem(t *testing.T) {
	piece := func(fields string) string { return `{"choices":[{"delta":{"tool_calls":[{` + fields + `}]}}]}` }
	named := func(head, name, arguments string) string {
		return piece(head + `"function":{"name":"` + name + `","arguments":` + arguments + `}`)
	}
	for name, tc := range map[string]struct {
		data         []string
		finish, want string
	}{
		"interleaved":          {[]string{named(`"index":0,`, "f", `"{"`), named(`"index":1,`, "g", `""`), piece(`"index":0,"function":{"arguments":"\"a\":1}"}`)}, "tool_calls", `f{"a":1} g{}`},
		"no index":             {[]string{named(`"id":"a",`, "f", `"{"`), piece(`"function":{"arguments":"}"}`), named("", "g", `"{}"`)}, "stop", "f{} g{}"},
		"always index 0":       {[]string{named(`"index":0,"id":"a",`, "f", `"{}"`), named(`"index":0,"id":"b",`, "f", `"{}"`)}, "stop", "f{} f{}"},
		"the head repeated":    {[]string{named(`"index":0,"id":"a",`, "f", `"{"`), named(`"index":0,"id":"a",`, "f", `"}"`)}, "stop", "f{}"},
		"one id for two":       {[]string{named(`"index":0,"id":"a",`, "f", `"{}"`), named(`"index":1,"id":"a",`, "g", `"{}"`)}, "stop", "f{} g{}"},
		"an object":            {[]string{named("", "f", `{"a":1}`)}, "stop", `f{"a":1}`},
		"bad arguments":        {[]string{named("", "f", `"{oops"`), named("", "g", `"[1]"`), named("", "h", nested(65))}, "tool_calls", "f{}! g{}! h{}!"},
		"invented names":       {[]string{named("", "my.tool", `"{}"`), named("", "1", `"{}"`)}, "stop", "my_tool{} _1{}"},
		"cut by the ceiling":   {[]string{named("", "f", `"{}"`), named("", "g", `"{\"a"`)}, "length", "f{}"},
		"cut before arguments": {[]string{named("", "f", `""`)}, "length", ""},
		"in a refused turn":    {[]string{named("", "f", `"{}"`)}, "content_filter", ""},
	} {
		c := serve(t, streamOf(append(tc.data, `{"choices":[{"finish_reason":"`+tc.finish+`"}]}`)...)).client(t, llm.OpenAI)
		o := ask(t, c, hello())
		var got []string
		ids := map[string]bool{"": true}
		for _, call := range callsOf(o.Parts) {
			got = append(got, call.Name+call.Input+map[bool]string{true: "!"}[call.BadInput])
			ids[call.ID] = true
		}
		equal(t, name, strings.Join(got, " "), tc.want)
		equal(t, name+": different ids", len(ids)-1, len(got))
		equal(t, name+": stops for calls", o.Stop == llm.StopToolCalls, tc.finish == "stop" || tc.finish == "tool_calls")
		checkNormalized(t, prepare(t, c, continueWith(hello(), o.Parts)))
	}
}

func TestAnswersThatDoNotStream(t *testing.T) {
	for protocol, body := range map[string]string{
		llm.OpenAI:    "{\n" + `"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}]` + "\n}",
		llm.Responses: events(`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"type":"output_text","text":"Hi"}]}]}}`),
		llm.Gemini:    `[{"candidates":[{"content":{"parts":[{"text":"H"}]}}]}` + "\n,\n" + `{"candidates":[{"content":{"parts":[{"text":"i"}]},"finishReason":"STOP"}]}]`,
	} {
		o := ask(t, serve(t, reply(200, body)).client(t, protocol), hello())
		equal(t, protocol+": failure", o.failure, nil)
		equal(t, protocol, textOf(o.Parts), "Hi")
	}
}

func TestTheSizeLimitIsOnTheAnswerAndNotItsFraming(t *testing.T) {
	s, mebibyte := scripts[llm.Anthropic], strings.Repeat("a", 1<<20)
	run := func(event string, times int) outcome {
		parts := []io.Reader{strings.NewReader(events(s.start))}
		for event = events(event); times > 0; times-- {
			parts = append(parts, strings.NewReader(event))
		}
		body := io.MultiReader(append(parts, strings.NewReader(events(s.end...)))...)
		return ask(t, inMemory(t, llm.Anthropic, func(*http.Request) io.Reader { return body }), hello())
	}
	equal(t, "17 MiB of pings", run(`{"type":"ping","pad":"`+mebibyte+`"}`, 17).failure, nil)
	tooLarge := &llm.Failure{Reason: refusal.ProviderFailed, Cause: "the answer is too large", Status: 200}
	equal(t, "17 MiB of text", run(s.say(mebibyte), 17).failure, tooLarge)
	equal(t, "one event of 17 MiB", run(s.say(strings.Repeat(mebibyte, 17)), 1).failure, tooLarge)
	equal(t, "5,000 calls", run(`{"type":"content_block_start","content_block":{"type":"tool_use"}}`, 5000).failure, tooLarge)
}
