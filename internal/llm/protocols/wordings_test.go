package protocols_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

func errorOf(code, message string) string {
	return toJSON(map[string]any{"error": map[string]string{"code": code, "message": message}})
}

func TestVendorsWordsAreSortedByMeaningInRepliesAndInStreams(t *testing.T) {
	type row struct {
		status        int
		code, message string
	}
	type meaning struct {
		reason  refusal.Reason
		setting string
	}
	for want, rows := range map[meaning][]row{
		{refusal.ContextOverflow, ""}: {
			{400, "too_many_prompt_tokens", "Too long."},
			{400, "invalid_parameter_error", "Range of input length should be [1, 30720]"},
			{400, "", "prompt token count of 9000 exceeds the limit of 8000"},
			{400, "", "invalid params, context window exceeds limit"},
			{400, "", "The number of tokens to keep is greater than the context length"},
			{400, "", "Input tokens exceed the configured limit of 272000 tokens."},
			{400, "", "Input length 9000 exceeds the maximum allowed input length of 8000 tokens."},
			{400, "", "You passed 8193 input tokens and requested 0 output tokens. However, the model's context length is only 8192 tokens"},
			{400, "", "too many tokens: the total cannot exceed 2048"},
			{413, "tokens_limit_reached", "Request body too large for m model. Max size: 8000 tokens."},
			{422, "", "`inputs` must have less than 4096 tokens. Given: 4545"},
			{422, "", "`inputs` tokens + `max_new_tokens` must be <= 2048. Given: 3474 `inputs` tokens and 60 `max_new_tokens`"},
		},
		{refusal.ProviderRefused, ""}: {
			{403, "permission_denied", "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO"},
			{400, "", "Content Exists Risk"},
			{403, "content_policy_violation", ""},
			{400, "data_inspection_failed", ""},
			{404, "", "No endpoints found that support image input"},
			{400, "", `"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set`},
			{400, "invalid_request_error", "The tool 'model' does not exist."},
		},
		{refusal.ProviderRefused, "EFFORTS"}: {{400, "3051", "reasoning_effort low is not supported for this model"}},
		{refusal.ProviderBusy, ""}: {
			{402, "", "This request would exceed your available credits given your current in-flight requests."},
			{429, "RESOURCE_EXHAUSTED", "Quota exceeded for metric: requests, limit: 20, model: m"},
			{429, "ThrottlingException", "Too many tokens, please wait before trying again."},
			{498, "", "The model is over capacity"},
			{498, "capacity_exceeded", ""},
			{429, "insufficient_quota", "Allocated quota exceeded, please increase your quota limit."},
		},
		{refusal.ProviderKey, ""}: {
			{400, "Arrearage", ""},
			{400, "budget_exceeded", ""},
			{429, "exceeded_current_quota_error", ""},
			{429, "1113", "余额不足或无可用资源包,请充值。"},
			{400, "organization_restricted", ""},
			{400, "invalid_request_error", "This organization has been disabled."},
			{400, "", "User location is not supported for the API use."},
			{429, "", "Your account is suspended due to insufficient balance"},
		},
		{refusal.ProviderKey, "HEADERS"}: {{400, "invalid_request_error", "anthropic-workspace-id is required"}},
		{refusal.ProviderKey, "MODEL"}:   {{429, "RESOURCE_EXHAUSTED", "* Quota exceeded for metric: requests, limit: 0, model: m\nPlease retry in 25s."}},
		{refusal.ProviderFailed, "MODEL"}: {
			{404, "not_found_error", "model: old"},
			{404, "model_not_found", ""},
			{403, "model_not_found", "The project does not have access to it"},
			{400, "model_decommissioned", ""},
			{400, "invalid_model", ""},
			{400, "invalid_request_error", "Model Not Exist"},
			{400, "", "a/b is not a valid model ID"},
			{400, "", "Model old 1.0.0 is retired"},
			{404, "", "This model models/old is no longer available to new users."},
			{404, "", "No endpoints found for a/b."},
		},
		{refusal.ProviderFailed, "ENFORCE_PRICES"}: {{404, "", "No endpoints found that satisfy the max price for this request"}},
	} {
		for _, row := range rows {
			body := errorOf(row.code, row.message)
			for status, body := range map[int]string{row.status: body, 200: events(body)} {
				p := serve(t, reply(status, body, "Retry-After", "30"))
				o := ask(t, p.client(t, llm.OpenAI), hello())
				if f := o.failure; f == nil || (meaning{f.Reason, f.Setting}) != want || (f.RetryAfter == 0) != (want.setting != "") {
					t.Errorf("%d %s: got %+v, want %v", status, body, f, want)
				}
				equal(t, "requests for "+body, len(p.seen()), 1)
			}
		}
	}
}

func TestAnAddressThatIsNotFoundIsNoFaultOfTheQuestion(t *testing.T) {
	for _, tc := range []struct {
		status        int
		body, setting string
	}{{404, `{"error":{}}`, "MODEL"}, {410, "Gone", "MODEL"}, {404, "Not Found", "BASE_URL"}, {405, "<html></html>", "BASE_URL"}} {
		f := ask(t, serve(t, reply(tc.status, tc.body)).client(t, llm.Gemini), hello()).failure
		equal(t, "failure", []string{string(f.Reason), f.Setting}, []string{"PROVIDER_FAILED", tc.setting})
	}
}

func TestAReplyThatIsNoAnswerCostsNothingAndSaysWhy(t *testing.T) {
	for _, protocol := range []string{llm.OpenAI, llm.Anthropic, llm.Responses, llm.Gemini} {
		for _, tc := range []struct{ kind, body, reason, setting string }{
			{"text/html", "<!doctype html>\n<title>Sign in</title>", "PROVIDER_FAILED", "BASE_URL"},
			{"application/json", `{"status":"ok"}`, "PROVIDER_FAILED", "BASE_URL"},
			{"application/json", `{"base_resp":{"status_code":1008,"status_msg":"insufficient balance"}}`, "PROVIDER_KEY", ""},
			{"application/json", `{"code":401,"msg":"token expired","success":false}`, "PROVIDER_KEY", ""},
		} {
			o := ask(t, serve(t, reply(200, tc.body, "Content-Type", tc.kind)).client(t, protocol), hello())
			equal(t, protocol+tc.body, []string{string(o.failure.Reason), o.failure.Setting}, []string{tc.reason, tc.setting})
			equal(t, protocol+tc.body, o.Usage, llm.Usage{})
		}
		o := ask(t, serve(t, reply(200, "", "Content-Type", "text/event-stream")).client(t, protocol), hello())
		equal(t, "a stream that is cut at once is counted", o.Usage.Input > 0, true)
	}
}

func TestAWaitThatOnlyTheMessageNamesIsPassedOn(t *testing.T) {
	for message, want := range map[string]time.Duration{
		"Please try again in 20s.":          20 * time.Second,
		"Please try again in 7m12.5s. Need": 7*time.Minute + 12500*time.Millisecond,
		"Please retry after 26 seconds.":    26 * time.Second,
		"Try again in 99999h.":              24 * time.Hour,
	} {
		equal(t, message, ask(t, serve(t, reply(429, errorOf("", message))).client(t, llm.OpenAI), hello()).failure.RetryAfter, want)
	}
}

// limited answers a question whose ceiling is at most room, and refuses others with the message.
func limited(t *testing.T, room int64, message func(ceiling int64) string) (_ *llm.Client, ceilings *[]int64) {
	ceilings = new([]int64)
	var p *provider
	p = serve(t, func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Ceiling int64 `json:"max_tokens"`
		}
		if err := json.Unmarshal([]byte(p.last().body), &body); err != nil {
			t.Error(err)
		}
		if *ceilings = append(*ceilings, body.Ceiling); body.Ceiling > room {
			reply(400, errorOf("", message(body.Ceiling)))(w, r)
		} else {
			streamOf(scripts[llm.OpenAI].whole("Hi")...)(w, r)
		}
	})
	return p.client(t, llm.OpenAI), ceilings
}

func TestACeilingIsLoweredToWhatTheServerSaysWouldFit(t *testing.T) {
	for _, message := range []string{
		"This model's maximum context length is 5000 tokens. However, you requested 9192 tokens (1000 in the messages, 8192 in the completion).",
		"This endpoint's maximum context length is 5000 tokens. However, you requested about 9192 tokens (1000 of text input, 8192 in the output).",
		"'max_tokens' is too large: 8192. This model's maximum context length is 5000 tokens and your request has 1000 input tokens",
		"You passed 1000 input tokens and requested 8192 output tokens. However, the model's context length is only 5000 tokens",
		"input length and `max_tokens` exceed context limit: 1000 + 8192 > 5000, decrease input length",
		"`inputs` tokens + `max_new_tokens` must be <= 5000. Given: 1000 `inputs` tokens and 8192 `max_new_tokens`",
		"max_tokens: 8192 > 4000, which is the maximum allowed number of output tokens",
		"max_tokens is too large: 8192. This model supports at most 4000 completion tokens",
		"Invalid max_tokens value, the valid range of max_tokens is [1, 4000]",
		"`max_tokens` must be less than or equal to `4000`",
		"max_tokens (8192) exceeds model's maximum output tokens (4000)",
		"Request too large for model m on tokens per minute (TPM): Limit 5000, Requested 9192",
	} {
		c, ceilings := limited(t, 4000, func(int64) string { return message })
		q := hello()
		q.MaxOutput = 8192
		equal(t, "failure after "+message, ask(t, c, q).failure, nil)
		equal(t, "ceilings after "+message, *ceilings, []int64{8192, 4000})
	}
}

func TestACeilingComesDownInStepsWhereTheServerDoesNotSayWhatWouldFit(t *testing.T) {
	const window = 8192
	atLeast := func(ceiling int64) string {
		return fmt.Sprintf("This model's maximum context length is %d tokens. However, you requested %d output tokens and your prompt contains at least %d input tokens",
			window, ceiling, max(window-ceiling, 0)+1)
	}
	for _, room := range []int64{8000, 3000, 200, 16, 15, -100} {
		for set, message := range map[int64]func(int64) string{0: atLeast, window: func(int64) string { return "context_length_exceeded" }} {
			c, ceilings := limited(t, room, message)
			q := question(person(text(strings.Repeat("7", int(window-room)))))
			q.MaxOutput, q.Window = 64000, set
			q.MaxOutput = c.FitWindow(&q)
			f := ask(t, c, q).failure
			if (f == nil) != (room >= 16) || f != nil && f.Reason != refusal.ContextOverflow || len(*ceilings) > 7 {
				t.Errorf("room %d, window %d: %v after %v", room, set, f, *ceilings)
			}
		}
	}
}

func TestOptionsAreLeftOutForAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := offline(t, llm.Responses)
		c.Omit(llm.Summary)
		time.Sleep(59 * time.Minute)
		equal(t, "within the hour", c.Omitted(), llm.Summary)
		time.Sleep(time.Minute)
		equal(t, "after it", c.Omitted(), 0)
	})
}

func TestAnOptionIsKeptWhenLeavingItOutDidNotHelp(t *testing.T) {
	p := serve(t, reply(400, errorOf("", "A tool may not be named service_tier")))
	c := p.client(t, llm.OpenAI, func(e *llm.Endpoint) { e.Dialect = "openai" })
	equal(t, "reason", ask(t, c, hello()).failure.Reason, refusal.ProviderRefused)
	equal(t, "omitted", c.Omitted(), 0)
}

func TestAzureGetsTheDefaultTierWhereItHasTiers(t *testing.T) {
	fine := streamOf(scripts[llm.OpenAI].whole("Hi")...)
	unknown := reply(422, `{"detail":[{"loc":["body","service_tier"],"msg":"Extra inputs are not permitted"}]}`)
	for _, tc := range []struct {
		query    string
		handlers []http.HandlerFunc
		want     []bool
	}{
		{"", []http.HandlerFunc{fine}, []bool{true}},
		{"?api-version=2025-12-01", []http.HandlerFunc{fine}, []bool{true}},
		{"?api-version=2024-10-21", []http.HandlerFunc{fine}, []bool{false}},
		{"", []http.HandlerFunc{unknown, fine}, []bool{true, false}},
	} {
		p := serve(t, tc.handlers...)
		c := p.client(t, llm.OpenAI, func(e *llm.Endpoint) { e.Dialect, e.BaseURL = "azure", e.BaseURL+tc.query })
		equal(t, "failure", ask(t, c, hello()).failure, nil)
		var got []bool
		for _, seen := range p.seen() {
			got = append(got, strings.Contains(seen.body, `"service_tier":"default"`))
		}
		equal(t, "tiers with "+tc.query, got, tc.want)
	}
}
