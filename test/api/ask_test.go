package api_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func TestAQuestionIsForwardedStreamedAndCounted(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_CONTEXT_WINDOW": "200000"})
	ada := w.person("ada", noLimits(), "claude")
	w.answers(func(c *fakeprovider.Call) {
		c.Header().Set("request-id", "req_7")
		c.Answer(fakeprovider.Usage{Input: 1000, Output: 200}, "Hello", ", ", "wörld")
	})

	req := question("claude", "Hi")
	req.System = "Be brief."
	a := ada.answered(req)

	equal(t, a.events[0].GetStarted(), &pb.Started{Assistant: "claude", Model: "claude-test", MaxOutputTokens: 8192})
	equal(t, a.text, "Hello, wörld")
	a.finished.Evidence.Latency = nil
	used := &pb.Use{CostMicros: 6000, Tokens: 1200}
	equal(t, a.events[len(a.events)-1].GetFinished(), &pb.Finished{
		Messages: []*pb.Message{model(text("Hello, wörld"))}, Stop: pb.Stop_STOP_END, CostMicros: new(int64(6000)), Assistant: "claude",
		Usage:     &pb.Usage{InputTokens: 1000, OutputTokens: 200, CachedTokens: new(int64(0))},
		Evidence:  &pb.Evidence{Model: "claude-test", RequestId: "req_7", ContextWindow: new(int64(200000))},
		UsedToday: used, UsedThisMonth: used,
	})

	sent := w.lastSent()
	equal(t, sent.Request.Header.Get("x-api-key"), claudeKey)
	equal(t, sent.Get("model").String(), "claude-test")
	equal(t, strings.Contains(sent.Get("system").Raw, "Be brief."), true)
	equal(t, sent.Ceiling(), 8192)
	pseudonym := sent.Get("metadata.user_id").String()
	equal(t, regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(pseudonym), true)
	equal(t, pseudonym == strings.ReplaceAll(ada.account, "-", ""), false)
	equal(t, strings.Contains(fmt.Sprint(sent.Request.Header, string(sent.Body)), ada.account), false)

	ada.uses("claude", 500, 100)
	report, err := w.operator().ListFigures(t.Context(), &pb.ListFiguresRequest{ByDay: true})
	must(t, err)
	equal(t, report.GetFigures(), []*pb.Figures{{
		Account: ada.account, Handle: "ada", Assistant: "claude", Period: "2026-10-25",
		Requests: 2, InputTokens: 1500, OutputTokens: 300, CostMicros: 9000,
	}})
}

func TestAPseudonymIsOnePersonsAndOutlivesARestart(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", noLimits(), "claude"), w.person("ben", noLimits(), "claude")
	of := func(c *caller) string {
		c.uses("claude", 1, 1)
		return w.lastSent().Get("metadata.user_id").String()
	}
	first := of(ada)
	equal(t, of(ben) == first, false)
	w.restart()
	equal(t, of(ada), first)
	w.restart(env{"ASSISTANT_ID_KEY": strings.Repeat("k", 32)})
	equal(t, of(ada) == first, false)
}

func TestAHistoryReachesTheProviderInOrderAndTheTurnComesBackWhole(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	w.answers(func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 50})
		c.Reasoning("Try again.", "sig-2")
		c.Text("Once more.")
		c.ToolCall("call_2", "look", `{"zoom":2}`)
		c.End(fakeprovider.Done, fakeprovider.Usage{Output: 9})
	})
	req := history("claude",
		user(text("What is this?"), image("image/png", []byte("png bytes"))),
		model(block("anthropic", `{"type":"thinking","thinking":"Hm.","signature":"sig-1"}`), toolCall("call_1", "look", `{"zoom":1}`)),
		user(toolResult("call_1", "too dark", true)))
	req.Tools = []*pb.Tool{{Name: "look", Description: "Looks closer", InputSchemaJson: `{"type":"object"}`}}

	a := ada.answered(req)

	sent := w.lastSent()
	equal(t, sent.Get("messages.#.content.#.type").Raw, `[["text","image"],["thinking","tool_use"],["tool_result"]]`)
	for path, want := range map[string]string{
		"messages.0.content.1.source.data": base64.StdEncoding.EncodeToString([]byte("png bytes")),
		"messages.1.content.0.signature":   "sig-1",
		"messages.1.content.1.input.zoom":  "1",
		"messages.2.content.0.tool_use_id": "call_1",
		"messages.2.content.0.is_error":    "true",
		"tools.0.name":                     "look",
	} {
		equal(t, sent.Get(path).String(), want)
	}
	equal(t, a.reasoning, "Try again.")
	equal(t, a.finished.GetStop(), pb.Stop_STOP_TOOL_CALLS)
	signed := block("anthropic", `{"signature":"sig-2","thinking":"Try again.","type":"thinking"}`)
	signed.Origin = "anthropic.test"
	equal(t, a.finished.GetMessages(), []*pb.Message{model(signed, text("Once more."), toolCall("call_2", "look", `{"zoom":2}`))})
}

func TestACallWhoseArgumentsAreNoJSONIsMarked(t *testing.T) {
	w := newWorld(t)
	w.plays(`erase {"id":`)
	a := w.person("ada", noLimits(), "claude").ask(question("claude", "Erase one"))
	must(t, a.err)
	equal(t, a.finished.GetMessages()[0].GetParts()[0].GetToolCall(), &pb.ToolCall{CallId: "call_1_0", Name: "erase", InputJson: "{}", BadInput: true})
}

func TestTheExtraPhaseGoesBothWaysOnResponses(t *testing.T) {
	w := newWorld(t, assistantEnv("responses", nil))
	ada := w.person("ada", noLimits(), "other")
	w.answers(func(c *fakeprovider.Call) {
		item := `{"type":"message","id":"msg_1","role":"assistant","phase":"final_answer","content":[{"type":"output_text","text":"Done."}]}`
		c.Event(`{"type":"response.output_item.added","output_index":0,"item":{"type":"message","id":"msg_1","role":"assistant","phase":"final_answer","content":[]}}`)
		c.Event(`{"type":"response.output_text.delta","output_index":0,"item_id":"msg_1","delta":"Done."}`)
		c.Event(`{"type":"response.output_item.done","output_index":0,"item":` + item + `}`)
		c.Event(`{"type":"response.completed","response":{"status":"completed","output":[` + item + `],"usage":{"input_tokens":5,"output_tokens":2}}}`)
	})
	aside := text("Let me see.")
	aside.ExtraJson = `{"phase":"commentary"}`

	a := ada.answered(history("other", user(text("Go")), model(aside), user(text("And?"))))

	equal(t, w.lastSent().Get("input.1.phase").String(), "commentary")
	final := text("Done.")
	final.ExtraJson, final.Origin = `{"phase":"final_answer"}`, "other.test"
	equal(t, a.finished.GetMessages(), []*pb.Message{model(final)})
}

func TestEffortIsThePickWithinTheRangeElseTheDefault(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_EFFORT": "medium", "ASSISTANT_CLAUDE_MAX_EFFORT": "high"})
	ada := w.person("ada", noLimits(), "claude", "local")
	with := func(assistant string, pick pb.Effort) *pb.AskRequest {
		req := question(assistant, "Hi")
		req.Effort = pick
		return req
	}
	for _, c := range []struct {
		pick, inForce pb.Effort
		sent          string
		ceiling       int64
	}{
		{pb.Effort_EFFORT_UNSPECIFIED, pb.Effort_EFFORT_MEDIUM, "medium", 16384},
		{pb.Effort_EFFORT_LOW, pb.Effort_EFFORT_LOW, "low", 8192},
		{pb.Effort_EFFORT_HIGH, pb.Effort_EFFORT_HIGH, "high", 32768},
	} {
		equal(t, ada.answered(with("claude", c.pick)).started.GetEffort(), c.inForce)
		equal(t, w.lastSent().Get("output_config.effort").String(), c.sent)
		equal(t, w.lastSent().Ceiling(), c.ceiling)
	}
	for _, req := range []*pb.AskRequest{with("claude", pb.Effort_EFFORT_XHIGH), with("local", pb.Effort_EFFORT_LOW), with("claude", 99), with("claude", -1)} {
		equal(t, refused(t, ada.ask(req).err, "INVALID_EFFORT").field, "effort")
	}
	equal(t, len(w.sent()), 3)

	w.restart(env{"ASSISTANT_CLAUDE_MAX_EFFORT": "max", "ASSISTANT_CLAUDE_EFFORTS": "low, max"})
	refused(t, ada.ask(with("claude", pb.Effort_EFFORT_HIGH)).err, "INVALID_EFFORT")
	equal(t, ada.answered(with("claude", pb.Effort_EFFORT_MAX)).started.GetMaxOutputTokens(), 64000)
	ada.answered(question("claude", "Hi"))
	equal(t, w.lastSent().Get("output_config.effort").Exists(), false)
}

func TestACeilingIsHeldBetweenOneAndTheEfforts(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_LOCAL_MAX_OUTPUT_TOKENS": "500"})
	ada := w.person("ada", noLimits(), "claude", "local")
	for _, c := range []struct {
		assistant string
		asked     *int32
		want      int32
	}{
		{"claude", new(int32(100_000)), 8192}, {"claude", new(int32(0)), 1}, {"claude", nil, 8192},
		{"claude", new(int32(-5)), 1}, {"claude", new(int32(300)), 300}, {"local", nil, 500},
	} {
		req := question(c.assistant, "Hi")
		req.MaxOutputTokens = c.asked
		equal(t, ada.answered(req).started.GetMaxOutputTokens(), c.want)
		equal(t, w.lastSent().Ceiling(), int64(c.want))
	}
}

func TestACancelledAnswerIsReadToItsEndAndCounted(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	release := w.pauses(800, 400)

	a := ada.begin(question("claude", "Hi"))
	a.cancel()
	// This call follows the cancel on the same connection, so the server has seen both.
	equal(t, ada.offered().GetHeld().GetTokens() > 8192, true)
	must(t, w.lastSent().Request.Context().Err())
	release()

	eventually(t, "it is counted", func() bool { return ada.total()[0] == 1 })
	equal(t, ada.total(), [5]int64{1, 0, 800, 400, 8400})
	equal(t, ada.offered().GetHeld(), &pb.Use{})
}

func TestAProvidersFailureHasItsReasonAndCountsWhatWasReported(t *testing.T) {
	w := newWorld(t)
	const asked = "my private question"
	echo := claudeKey + " " + asked
	for _, c := range []struct{ kind, message, reason string }{
		{"authentication_error", echo, "PROVIDER_KEY"},
		{"billing_error", echo, "PROVIDER_KEY"},
		{"overloaded_error", echo, "PROVIDER_BUSY"},
		{"rate_limit_error", echo, "PROVIDER_BUSY"},
		{"invalid_request_error", echo, "PROVIDER_REFUSED"},
		{"invalid_request_error", "prompt is too long: " + echo, "CONTEXT_OVERFLOW"},
		{"api_error", echo, "PROVIDER_FAILED"},
	} {
		w.passes(time.Minute) // and any cool-down with it
		p := w.person(c.kind+c.reason, noLimits(), "claude")
		w.answers(func(call *fakeprovider.Call) {
			call.Begin(fakeprovider.Usage{Input: 300})
			call.Fail(c.kind, c.message)
		})
		a := p.ask(question("claude", asked))
		r := refused(t, a.err, c.reason)
		equal(t, a.finished, nil)
		equal(t, strings.HasPrefix(r.message, "Claude "), true)
		equal(t, r.facts["provider_error"], c.kind)
		equal(t, [2]int64{p.total()[0], p.total()[2]}, [2]int64{1, 300})
		for _, private := range []string{claudeKey, asked} {
			equal(t, strings.Contains(fmt.Sprint(r)+w.logged(), private), false)
		}
	}
	equal(t, w.rowsWith(asked), 0)
}

func TestAnHTTPErrorCountsARequestWithoutTokensAndPassesOnTheWait(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	w.answers(func(c *fakeprovider.Call) {
		c.Header().Set("Retry-After", "30")
		c.Reply(429, `{"type":"error","error":{"type":"rate_limit_error","message":"slow down"}}`)
	})
	r := refused(t, ada.ask(question("claude", "Hi")).err, "PROVIDER_BUSY")
	equal(t, r.retry, 30*time.Second)
	equal(t, r.facts["provider_status"], "429")
	equal(t, len(w.sent()), 1)
	equal(t, ada.total(), [5]int64{1, 0, 0, 0, 0})
}

func TestARedirectIsNotFollowed(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	w.answers(func(c *fakeprovider.Call) {
		c.Header().Set("Location", "http://elsewhere.test/v1/messages")
		c.Reply(307, `{}`)
	})
	refused(t, ada.ask(question("claude", "Hi")).err, "PROVIDER_FAILED")
	equal(t, len(w.sent()), 1)
}

func TestPhotosPassUpToTheLimit(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude", "local")
	photo := func(size int) *pb.Part { return image("image/jpeg", bytes.Repeat([]byte{0xd8}, size)) }

	ada.answered(history("claude", user(photo(5e6))))
	equal(t, len(w.lastSent().Get("messages.0.content.0.source.data").Str), base64.StdEncoding.EncodedLen(5e6))
	ada.answered(history("claude", user(photo(2e6), photo(2e6), photo(2e6))))
	equal(t, w.lastSent().Get("messages.0.content.#").Int(), 3)

	equal(t, strings.HasPrefix(refused(t, ada.ask(history("claude", user(text("Hi"), photo(7<<20+1)))).err, "TOO_LARGE").field, "messages[0].parts[1].image"), true)
	big := photo(7 << 20)
	refused(t, ada.ask(history("claude", user(big, big, big, big, big))).err, "TOO_LARGE")
	equal(t, refused(t, ada.ask(history("local", user(text("Hi"), photo(10)))).err, "IMAGES_NOT_READ").field, "messages[0].parts[1].image")
	equal(t, len(w.sent()), 2)
}

func TestAMisshapenQuestionIsRefusedWithItsField(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	withTools := func(tools ...*pb.Tool) *pb.AskRequest {
		req := question("claude", "Hi")
		req.Tools = tools
		return req
	}
	hi, tool := user(text("Hi")), &pb.Tool{Name: "look", InputSchemaJson: "{}"}
	for _, c := range []struct {
		req           *pb.AskRequest
		reason, field string
	}{
		{history("claude"), "MALFORMED", "messages"},
		{history("claude", hi, model(text("Hello"))), "MALFORMED", "messages[1]"},
		{history("claude", user()), "MALFORMED", "messages[0]"},
		{history("claude", &pb.Message{Role: 7, Parts: hi.GetParts()}, hi), "MALFORMED", "messages[0].role"},
		{history("claude", user(&pb.Part{})), "MALFORMED", "messages[0].parts[0]"},
		{history("claude", user(toolCall("1", "look", "{}"))), "MALFORMED", "messages[0].parts[0]"},
		{history("claude", user(toolResult("1", "x", false))), "MALFORMED", "messages[0].parts[0].tool_result"},
		{history("claude", hi, model(toolCall("1", "look", "[]")), hi), "MALFORMED", "messages[1].parts[0].tool_call.input_json"},
		{history("claude", hi, model(block("smoke", "{}")), hi), "MALFORMED", "messages[1].parts[0].provider_block"},
		{history("claude", user(image("image/tiff", []byte("x")))), "MALFORMED", "messages[0].parts[0].image.media_type"},
		{withTools(&pb.Tool{Name: "two words", InputSchemaJson: "{}"}), "MALFORMED", "tools[0].name"},
		{withTools(tool, tool), "MALFORMED", "tools[1].name"},
		{question("claude", strings.Repeat("x", 4_000_001)), "TOO_LARGE", ""},
		{history("claude", user(slices.Repeat([]*pb.Part{text("x")}, 250_000)...)), "TOO_LARGE", "messages[0].parts"},
	} {
		if r := refused(t, ada.ask(c.req).err, c.reason); r.field == "" || !strings.HasPrefix(r.field, c.field) {
			t.Errorf("%s: the field is %q, want %q", r.message, r.field, c.field)
		}
	}
	equal(t, len(w.sent()), 0)
	equal(t, ada.total(), [5]int64{})
}

func TestTheFirstCheckThatFailsGivesTheRefusal(t *testing.T) {
	w := newWorld(t)
	ada := w.known("ada")
	req := history("local", user(image("image/png", []byte("x"))), model(text("A cat.")))
	req.Effort = pb.Effort_EFFORT_LOW

	refused(t, w.bearing("").ask(req).err, "INVALID_TOKEN")
	refused(t, ada.ask(req).err, "NOT_GRANTED")
	ada.granted(dailyTokens(0), "local")
	refused(t, ada.ask(req).err, "NOT_AGREED")
	ada.agrees("local")
	refused(t, ada.ask(req).err, "INVALID_EFFORT")
	req.Effort = 0
	refused(t, ada.ask(req).err, "MALFORMED")
	req.Messages = req.GetMessages()[:1]
	refused(t, ada.ask(req).err, "IMAGES_NOT_READ")
	refused(t, ada.ask(question("local", "Hi")).err, "LIMIT_REACHED")
	equal(t, len(w.sent()), 0)
}

func TestWithoutAnAssistantTheFirstOfferedAnswers(t *testing.T) {
	w := newWorld(t)
	equal(t, w.person("ada", noLimits(), "local", "claude").answered(question("", "Hi")).started.GetAssistant(), "claude")
	equal(t, w.person("ben", noLimits(), "local").answered(question("", "Hi")).started.GetAssistant(), "local")

	// An agreement to the second is no reason to pass over the first.
	cleo := w.person("cleo", noLimits(), "local")
	cleo.granted(noLimits(), "claude")
	equal(t, refused(t, cleo.ask(question("", "Hi")).err, "NOT_AGREED").facts["host"], "anthropic.test")
}
