package llm

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

// fault is a failure before it is made safe to pass on.
type fault struct {
	reason refusal.Reason
	cause  string
	// name is the provider's name for the error, not yet filtered.
	name string
	wait time.Duration
	// signatures says that the provider refused the history's blocks or extras.
	signatures bool
}

func failed(cause string) *fault { return &fault{reason: refusal.ProviderFailed, cause: cause} }

// Providers disagree on statuses: a bad key can be 400, no credit 429, and in a
// stream there is none. So errors are also classified by these substrings of
// their names and messages, in lower case.
var (
	creditPatterns = []string{
		"insufficient_quota", "billing_error", "billing_hard_limit", "billing_not_active", "credit_balance_exhausted",
		"spend_limit", "usage_limit_exceeded", "api usage limits", "credit balance is too low", "credits are depleted",
		"insufficient balance", "insufficient credits", "spending limit", "spending cap",
	}
	keyPatterns = []string{
		"authentication_error", "permission_error", "permission_denied", "unauthenticated", "invalid_api_key",
		"api_key_invalid", "api key not valid", "api key expired", "incorrect api key", "invalid api key", "pup_limited_disabled",
	}
	busyPatterns = []string{
		"rate_limit", "ratelimit", "rate limit", "too_many_requests", "slow_down", "overloaded",
		"resource_exhausted", "insufficient_system_resource",
	}
	overflowPatterns = []string{
		"context_length_exceeded", "exceed_context_size", "context_window_exceeded", "maximum context length",
		"maximum prompt length", "maximum model length", "prompt is too long", "prompt too long", "input is too long",
		"exceeds the context", "exceed context limit", "available context size", "context size has been exceeded",
		"exceeds the maximum number of tokens", "reduce the length of the messages", "exceeded model token limit",
		"longer than the model's context length",
	}
	refusedPatterns = []string{
		"invalid_request", "invalid_prompt", "invalid_argument", "_image", "image_", "not_found", "badrequest",
		"request_too_large", "content_filter", "_policy", "data_residency_mismatch",
	}
	// OpenRouter's moderation and guardrails answer 403, as if the key were at fault.
	flaggedPatterns = []string{"input was flagged", "request blocked:"}
	// OpenAI and Groq call this a rate limit, but no wait lets the question pass.
	oversizePatterns  = []string{"request too large for"}
	signaturePatterns = []string{
		"signature", "`thinking`", "block_binding", "thinking-binding", "encrypted_content", "encrypted content",
		"of type 'reasoning'",
	}
)

// errorBody is a provider's error, parsed from any of the known shapes.
type errorBody struct {
	name string
	// words are its names and messages, in lower case.
	words string
	// status is the HTTP status that the body states, or 0.
	status int
	wait   time.Duration
}

func parseErrorBody(body rawjson.Value) errorBody {
	body = body.First().Or(body)
	if !body.IsObject() {
		return errorBody{words: strings.ToLower(string(body))}
	}
	e := body
	if inner := body.Get("error"); inner.IsObject() {
		e = inner
	}
	var parsed errorBody
	var words []string
	for _, key := range []string{"code", "type", "status", "status_code"} {
		value := e.Get(key)
		name := value.String()
		if n, err := strconv.Atoi(cmp.Or(name, string(value))); err == nil {
			if n >= 400 && n < 600 {
				parsed.status = n
			}
		} else if name != "error" {
			parsed.name = cmp.Or(parsed.name, name)
			words = append(words, name)
		}
	}
	for _, v := range []rawjson.Value{e.Get("message"), e.Get("error"), e.Get("detail"), e.Get("details", "error_code"), e.Get("metadata", "raw")} {
		words = append(words, v.String())
	}
	for detail := range e.Get("details").Items() {
		words = append(words, detail.Get("reason").String())
		if wait, err := time.ParseDuration(detail.Get("retryDelay").String()); err == nil {
			parsed.wait = wait
		}
	}
	parsed.words = strings.ToLower(strings.Join(words, "\n"))
	return parsed
}

func (e errorBody) matches(patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return strings.Contains(e.words, pattern) })
}

// classify maps a provider's error to a reason. In a stream the status is 0.
func classify(body rawjson.Value, status int) *fault {
	e := parseErrorBody(body[:min(len(body), maxReplyBytes)])
	status = cmp.Or(status, e.status)
	f := &fault{name: e.name, wait: e.wait}
	const overloaded, clientClosed = 529, 499
	switch {
	case status >= 300 && status < 400:
		f.reason, f.cause = refusal.ProviderFailed, "the provider answered with a redirect, and those are not followed"
	case status == http.StatusPaymentRequired, e.matches(creditPatterns):
		f.reason, f.cause = refusal.ProviderKey, "the account at the provider has no credit left"
	case e.matches(flaggedPatterns):
		f.reason, f.cause = refusal.ProviderRefused, "the provider's moderation refused the question"
	case e.matches(oversizePatterns):
		f.reason, f.cause = refusal.ProviderRefused, "the question and its output ceiling exceed the account's whole rate limit"
	case status == http.StatusUnauthorized, status == http.StatusForbidden, e.matches(keyPatterns):
		f.reason, f.cause = refusal.ProviderKey, "the provider did not accept the key"
	case status != http.StatusTooManyRequests && e.matches(overflowPatterns):
		f.reason, f.cause = refusal.ContextOverflow, "the question does not fit the model's context"
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable, status == overloaded,
		status != http.StatusBadRequest && e.matches(busyPatterns):
		f.reason, f.cause = refusal.ProviderBusy, "the provider is busy"
	case status >= 400 && status < clientClosed && status != http.StatusRequestTimeout,
		status == 0 && e.matches(refusedPatterns):
		f.reason, f.cause = refusal.ProviderRefused, "the provider refused the request"
		f.signatures = e.matches(signaturePatterns)
	default:
		f.reason, f.cause = refusal.ProviderFailed, "the provider reported a fault"
	}
	return f
}

// failure makes a fault safe to pass on.
func (c *Client) failure(f *fault, resp *http.Response) *Failure {
	return &Failure{
		Reason: f.reason, Cause: f.cause, Status: resp.StatusCode,
		Type:       c.secrets.filterName(f.name),
		RetryAfter: retryAfter(resp, f.wait),
	}
}

// retryAfter returns the longest wait that a reply names, up to a day. Azure has
// sent 0 ms beside 1 s.
func retryAfter(resp *http.Response, inBody time.Duration) time.Duration {
	const longest = 24 * time.Hour
	wait := max(inBody, 0)
	for name, unit := range map[string]time.Duration{"Retry-After-Ms": time.Millisecond, "Retry-After": time.Second} {
		value := resp.Header.Get(name)
		if n, err := strconv.ParseFloat(value, 64); err == nil && n > 0 {
			wait = max(wait, time.Duration(math.Min(n*float64(unit), float64(longest))))
		} else if date, err := http.ParseTime(value); err == nil {
			wait = max(wait, time.Until(date))
		}
	}
	return min(wait, longest)
}
