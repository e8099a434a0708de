package llm

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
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
	// name is the provider's for the error, unchecked.
	name string
	wait time.Duration
	// signatures says that the provider refused the history's blocks or extras.
	signatures bool
}

func failed(cause string) *fault { return &fault{reason: refusal.ProviderFailed, cause: cause} }

// Providers disagree on statuses: a bad key can be 400, no credit 429, and in a
// stream there is none. So errors are also sorted by these signs, which are
// looked for in their names and messages, in lower case.
var (
	creditSigns = []string{
		"insufficient_quota", "billing_error", "billing_hard_limit", "billing_not_active", "credit_balance_exhausted",
		"spend_limit", "usage_limit_exceeded", "api usage limits", "credit balance is too low", "credits are depleted",
		"insufficient balance", "insufficient credits", "spending limit", "spending cap",
	}
	keySigns = []string{
		"authentication_error", "permission_error", "permission_denied", "unauthenticated", "invalid_api_key",
		"api_key_invalid", "api key not valid", "api key expired", "incorrect api key", "invalid api key", "pup_limited_disabled",
	}
	busySigns = []string{
		"rate_limit", "ratelimit", "rate limit", "too_many_requests", "slow_down", "overloaded",
		"resource_exhausted", "insufficient_system_resource",
	}
	overflowSigns = []string{
		"context_length_exceeded", "exceed_context_size", "context_window_exceeded", "maximum context length",
		"maximum prompt length", "maximum model length", "prompt is too long", "prompt too long", "input is too long",
		"exceeds the context", "exceed context limit", "available context size", "context size has been exceeded",
		"exceeds the maximum number of tokens", "reduce the length of the messages", "exceeded model token limit",
		"longer than the model's context length",
	}
	refusedSigns = []string{
		"invalid_request", "invalid_prompt", "invalid_argument", "_image", "image_", "not_found", "badrequest",
		"request_too_large", "content_filter", "_policy", "data_residency_mismatch",
	}
	// OpenRouter's moderation and guardrails answer 403, as if the key were at fault.
	flaggedSigns = []string{"input was flagged", "request blocked:"}
	// OpenAI and Groq call this a rate limit, but no wait lets the question pass.
	oversizeSigns  = []string{"request too large for"}
	signatureSigns = []string{
		"signature", "`thinking`", "block_binding", "thinking-binding", "encrypted_content", "encrypted content",
		"of type 'reasoning'",
	}
)

// complaint is what an error says, whichever provider's shape it came in.
type complaint struct {
	name string
	// words are its names and messages, in lower case.
	words string
	// status is the HTTP status that it gives itself, or 0.
	status int
	wait   time.Duration
}

func readComplaint(body rawjson.Value) complaint {
	body = body.First().Or(body)
	if !body.IsObject() {
		return complaint{words: strings.ToLower(string(body))}
	}
	e := body
	if inner := body.Get("error"); inner.IsObject() {
		e = inner
	}
	var c complaint
	var words []string
	for _, key := range []string{"code", "type", "status", "status_code"} {
		value := e.Get(key)
		name := value.String()
		if n, err := strconv.Atoi(cmp.Or(name, string(value))); err == nil {
			if n >= 400 && n < 600 {
				c.status = n
			}
		} else if name != "error" {
			c.name = cmp.Or(c.name, name)
			words = append(words, name)
		}
	}
	for _, v := range []rawjson.Value{e.Get("message"), e.Get("error"), e.Get("detail"), e.Get("details", "error_code"), e.Get("metadata", "raw")} {
		words = append(words, v.String())
	}
	for detail := range e.Get("details").Items() {
		words = append(words, detail.Get("reason").String())
		if wait, err := time.ParseDuration(detail.Get("retryDelay").String()); err == nil {
			c.wait = wait
		}
	}
	c.words = strings.ToLower(strings.Join(words, "\n"))
	return c
}

func (c complaint) shows(signs []string) bool {
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(c.words, sign) })
}

// faultOf sorts a provider's error by what it means. In a stream the status is 0.
func faultOf(body rawjson.Value, status int) *fault {
	c := readComplaint(body[:min(len(body), mostReply)])
	status = cmp.Or(status, c.status)
	f := &fault{name: c.name, wait: c.wait}
	const overloaded, clientClosed = 529, 499
	switch {
	case status >= 300 && status < 400:
		f.reason, f.cause = refusal.ProviderFailed, "the provider answered with a redirect, and those are not followed"
	case status == http.StatusPaymentRequired, c.shows(creditSigns):
		f.reason, f.cause = refusal.ProviderKey, "the account at the provider has no credit left"
	case c.shows(flaggedSigns):
		f.reason, f.cause = refusal.ProviderRefused, "the provider's moderation refused the question"
	case c.shows(oversizeSigns):
		f.reason, f.cause = refusal.ProviderRefused, "the question and its output ceiling exceed the account's whole rate limit"
	case status == http.StatusUnauthorized, status == http.StatusForbidden, c.shows(keySigns):
		f.reason, f.cause = refusal.ProviderKey, "the provider did not accept the key"
	case status != http.StatusTooManyRequests && c.shows(overflowSigns):
		f.reason, f.cause = refusal.ContextOverflow, "the question does not fit the model's context"
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable, status == overloaded,
		status != http.StatusBadRequest && c.shows(busySigns):
		f.reason, f.cause = refusal.ProviderBusy, "the provider is busy"
	case status >= 400 && status < clientClosed && status != http.StatusRequestTimeout,
		status == 0 && c.shows(refusedSigns):
		f.reason, f.cause = refusal.ProviderRefused, "the provider refused the request"
		f.signatures = c.shows(signatureSigns)
	default:
		f.reason, f.cause = refusal.ProviderFailed, "the provider reported a fault"
	}
	return f
}

// failure makes a fault safe to pass on.
func (c *Client) failure(f *fault, resp *http.Response) *Failure {
	return &Failure{
		Reason: f.reason, Cause: f.cause, Status: resp.StatusCode,
		Type:       c.secrets.passName(f.name),
		RetryAfter: namedWait(resp, f.wait),
	}
}

// namedWait returns the longest wait that a reply names, up to a day. Azure has
// sent 0 ms beside 1 s.
func namedWait(resp *http.Response, inBody time.Duration) time.Duration {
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

// unencodable is the failure of a question that its codec cannot express. Nothing was sent.
func unencodable() *Failure {
	return &Failure{Reason: refusal.ProviderRefused, Cause: "the question cannot be written in the provider's protocol"}
}

// Why a call is given up on. Their words are a Failure's cause.
var (
	errSilence     = errors.New("the provider was silent for too long")
	errOvertime    = errors.New("the answer took longer than 30 minutes")
	errCancelled   = errors.New("the call was cancelled")
	errTooLong     = errors.New("the answer is too large")
	errBrokenFrame = errors.New("the stream held a broken event")
	errEarlyEnd    = errors.New("the stream ended early")
)

// networkFailure puts an error of a call into our own words, since its own can
// hold a URL or the provider's bytes. Where it has none better, it says otherwise.
func networkFailure(ctx context.Context, err error, otherwise string) *Failure {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
		otherwise = errCancelled.Error()
	}
	f := &Failure{Reason: refusal.ProviderFailed, Cause: otherwise}
	for _, own := range []error{errSilence, errOvertime, errTooLong, errBrokenFrame, errEarlyEnd} {
		if errors.Is(err, own) {
			f.Cause = own.Error()
		}
	}
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		f.Cause = "the provider speaks HTTP, not HTTPS"
	case errors.As(err, new(*net.DNSError)):
		f.Cause = "the provider's host name was not found"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		f.Cause = "the provider's TLS certificate is not trusted"
	}
	return f
}
