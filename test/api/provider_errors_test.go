package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func TestVendorsErrorsGetTheReasonOfTheirMeaning(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	for _, tc := range []struct {
		status                int
		body, reason, setting string
		wait                  time.Duration
	}{
		{400, `{"error":{"type":"too_many_prompt_tokens","code":400}}`, "CONTEXT_OVERFLOW", "", 0},
		{403, `{"code":"The caller does not have permission","error":"Content violates usage guidelines."}`, "PROVIDER_REFUSED", "", 0},
		{402, `{"error":{"code":402,"metadata":{"reason":"in_flight_budget_exhausted","headers":{"Retry-After":"120"}}}}`, "PROVIDER_BUSY", "", 2 * time.Minute},
		{400, `{"error":{"type":"invalid_request_error","message":"anthropic-workspace-id is required"}}`, "PROVIDER_KEY", "ASSISTANT_CLAUDE_HEADERS", 0},
		{404, `{"error":{"type":"not_found_error","message":"model: claude-test"}}`, "PROVIDER_FAILED", "ASSISTANT_CLAUDE_MODEL", 0},
		{429, `{"error":{"message":"Quota exceeded for metric: m, limit: 0, model: g","details":[{"retryDelay":"1s"}]}}`, "PROVIDER_KEY", "ASSISTANT_CLAUDE_MODEL", 0},
	} {
		w.answers(func(c *fakeprovider.Call) { c.Reply(tc.status, tc.body) })
		w.passes(5 * time.Minute) // and any cool-down with it
		before := len(w.sent())
		r := refused(t, ada.ask(question("claude", "Hi")).err, tc.reason)
		equal(t, r.facts["setting"], tc.setting)
		equal(t, strings.Contains(r.message, tc.setting), true)
		equal(t, r.retry, tc.wait)
		equal(t, len(w.sent()), before+1)
	}
}

// windowOf refuses as vLLM does what passes its window, at that many bytes a token.
func windowOf(window int64, bytesPerToken int) fakeprovider.Script {
	return func(c *fakeprovider.Call) {
		input := int64(10 + len(c.Prompt())/bytesPerToken)
		if input+c.Ceiling() <= window {
			c.Answer(fakeprovider.Usage{Input: input, Output: 5}, "Hello")
			return
		}
		c.Reply(400, fmt.Sprintf(`{"error":{"message":"This model's maximum context length is %d tokens and your request has %d input tokens"}}`, window, input))
	}
}

func TestTheCeilingIsLoweredToFitTheWindow(t *testing.T) {
	for _, tc := range []struct {
		name                 string
		settings             env
		window               int64
		bytes, bytesPerToken int
		requests             int
		least                int64
	}{
		{"a greeting", env{"CONTEXT_WINDOW": "8192"}, 8192, 2, 4, 1, 8000},
		{"effort high", env{"CONTEXT_WINDOW": "32768", "EFFORT": "high"}, 32768, 2, 4, 1, 32000},
		{"a bound of three windows", env{"CONTEXT_WINDOW": "8192"}, 8192, 24000, 4, 1, 1000},
		{"an estimate above the window", env{"CONTEXT_WINDOW": "8192"}, 8192, 40000, 6, 1, 1000},
		{"dense text", env{"CONTEXT_WINDOW": "8192"}, 8192, 8000, 1, 2, 182},
		{"no window set", nil, 4096, 2, 4, 2, 4086},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld(t, assistantEnv("openai", tc.settings))
			w.answers(windowOf(tc.window, tc.bytesPerToken))
			ada := w.person("ada", noLimits(), "other")
			equal(t, ada.answered(question("other", strings.Repeat("a", tc.bytes))).text, "Hello")
			equal(t, len(w.sent()), tc.requests)
			if ceiling := w.lastSent().Ceiling(); ceiling < tc.least {
				t.Errorf("the ceiling is %d", ceiling)
			}
			refused(t, ada.ask(question("other", strings.Repeat("a", 200_000))).err, "CONTEXT_OVERFLOW")
			equal(t, len(w.sent()), tc.requests+1)
		})
	}
}

func TestAnUnverifiedOrganisationIsAskedWithoutTheSummary(t *testing.T) {
	w := newWorld(t, assistantEnv("responses", env{"EFFORT": "low", "PRICE_INPUT": "3", "PRICE_OUTPUT": "15"}))
	w.answers(func(c *fakeprovider.Call) {
		if c.Get("reasoning.summary").Exists() {
			c.Reply(400, `{"error":{"message":"Verify your organization.","param":"reasoning.summary","code":"unsupported_value"}}`)
			return
		}
		c.Event(`{"type":"response.output_text.delta","delta":"Hello"}`)
		c.Event(`{"type":"response.completed","response":{"status":"completed","usage":{"input_tokens":1000,"output_tokens":200}}}`)
	})
	ada := w.person("ada", noLimits(), "other")
	for _, requests := range []int{2, 3} {
		equal(t, ada.answered(question("other", "Hi")).finished.GetCostMicros(), 6000)
		equal(t, len(w.sent()), requests)
		equal(t, w.lastSent().Get("reasoning").Raw, `{"effort":"low"}`)
	}
}

func TestARoutersLaneIsCappedAtThePricesThatAreHeld(t *testing.T) {
	priced := env{
		"DIALECT": "openrouter", "PRICE_INPUT": "3", "PRICE_OUTPUT": ".5",
		"PRICE_LONG_ABOVE": "1000", "PRICE_LONG_INPUT": "6", "PRICE_LONG_OUTPUT": "22.5",
	}
	capped := env{"ASSISTANT_OTHER_ENFORCE_PRICES": "on"}
	w := newWorld(t, assistantEnv("openai", priced))
	ada := w.person("ada", noLimits(), "other")
	ada.answered(question("other", "Hi"))
	equal(t, w.lastSent().Get("provider").Exists(), false)

	w.restart(assistantEnv("openai", priced), capped)
	for words, want := range map[string]string{"Hi": "[3,0.5]", strings.Repeat("word ", 2000): "[6,22.5]"} {
		ada.answered(question("other", words))
		equal(t, w.lastSent().Get("provider.max_price.[prompt,completion]").Raw, want)
	}

	for want, bad := range map[string][]env{
		"it needs ASSISTANT_OTHER_PRICE_INPUT": {assistantEnv("openai", env{"DIALECT": "openrouter"})},
		"only for the dialect openrouter":      {assistantEnv("openai", priced), {"ASSISTANT_OTHER_DIALECT": "groq"}},
		"prices are in USD":                    {assistantEnv("openai", priced), {"ASSISTANT_CURRENCY": "EUR"}},
	} {
		if _, err := w.settings(append(bad, capped)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestDeepSeekGetsReasoningOnATurnOfTextAlone(t *testing.T) {
	w := newWorld(t, assistantEnv("openai", env{"DIALECT": "deepseek"}))
	w.person("ada", noLimits(), "other").answered(history("other", user(text("Hi")), model(text("Hello")), user(text("And?"))))
	equal(t, w.lastSent().Get("messages.1.reasoning_content").String(), " ")
}

func TestARetiredModelCostsAStoredConversationNoTurn(t *testing.T) {
	w, _, ada := shopWorld(t)
	k := ada.talk("")
	w.answers(func(c *fakeprovider.Call) {
		c.Reply(404, `{"error":{"type":"not_found_error","message":"model: claude-test"}}`)
	})
	equal(t, k.send("First").rest(), "<First>[PROVIDER_FAILED]")
	w.plays("One.")
	k.send("Second").rest()
	equal(t, w.history(), `[["First","Second"]]`)
}
