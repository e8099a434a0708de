package compat

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/refusal"
)

// longWait is where a wait gets too long to advise: some clients sleep through any.
const longWait = time.Minute

// statuses replace the gate's where these clients would do the wrong thing. They all retry 409 and 429.
var statuses = map[refusal.Reason]int{
	refusal.LimitReached:       http.StatusPaymentRequired,
	refusal.QuestionOverBudget: http.StatusPaymentRequired,
	refusal.NotAgreed:          http.StatusForbidden,
	refusal.Paused:             http.StatusForbidden,
	refusal.ProviderKey:        http.StatusForbidden,
	refusal.AlreadyAsked:       http.StatusBadRequest,
	refusal.TooLarge:           http.StatusRequestEntityTooLarge,
}

// errorTypes has OpenAI's name and Anthropic's for each status.
var errorTypes = map[int][2]string{
	http.StatusUnauthorized:          {"authentication_error", "authentication_error"},
	http.StatusPaymentRequired:       {"insufficient_quota", "billing_error"},
	http.StatusForbidden:             {"permission_error", "permission_error"},
	http.StatusNotFound:              {"not_found_error", "not_found_error"},
	http.StatusRequestTimeout:        {"timeout_error", "timeout_error"},
	http.StatusRequestEntityTooLarge: {"invalid_request_error", "request_too_large"},
	http.StatusTooManyRequests:       {"rate_limit_error", "rate_limit_error"},
	http.StatusInternalServerError:   {"server_error", "api_error"},
	http.StatusServiceUnavailable:    {"server_error", "overloaded_error"},
}

// ourWords turns the API's names in a refusal into these routes'.
var ourWords = strings.NewReplacer(
	"this request_id", "this "+keyHeader, "Call Ask with", "Call a chat route with",
	"Call Embed with", "Call /v1/embeddings with", "Call Transcribe with", "Call /v1/audio/transcriptions with",
	"The last turn must be the person's.", "The last message must be the user's, or a tool's result.",
	"A question needs at least one turn.", "A question needs a message from the user.",
	"The token is not a well-formed JWT.", "The key must be the person's token, which is a JWT, and no vendor's key.",
	"Ask for the call in words, or use a schema.", "Ask for the call in words. For a schema, set providerOptions: { anthropic: { structuredOutputMode: \"outputFormat\" } } "+
		"in the AI SDK, or method: \"jsonSchema\" in LangChain.",
)

// A failure is an error in a vendor's shape.
type failure struct {
	status int
	// wait is how long the client is to wait before it tries again, or 0.
	wait  time.Duration
	retry bool
	// detail is the object under "error".
	detail obj
}

func (x *exchange) failureOf(from *gate.Failure) *failure {
	r := cmp.Or(from.Refusal, &refusal.Error{})
	f := &failure{status: cmp.Or(statuses[r.Reason], from.HTTP), wait: r.RetryAfter}
	message, param, facts := from.Message, x.asked.nameOf(r.Field), obj{}
	for name, fact := range r.Facts {
		facts[name] = fact
	}
	if x.answer != nil {
		maps.Copy(facts, x.receipt())
	}
	if f.wait > 0 {
		facts["retry_after_seconds"] = seconds(f.wait)
	}
	switch a := x.answer; {
	case a != nil && a.Usage.Input+a.Usage.Output+a.CostMicros > 0:
		// LangChain retries 422 and 424 too, and the AI SDK any error in a stream that is not of this status's type.
		f.status, message = http.StatusBadRequest, message+" What was used until then is counted."
		facts["input_tokens"], facts["output_tokens"] = a.Usage.Input, a.Usage.Output
	case f.status == http.StatusTooManyRequests && f.wait >= longWait:
		f.status = http.StatusServiceUnavailable
	case r.Reason == refusal.NotAgreed:
		message += ` Once the person has, POST ` + obj{"assistant": r.Facts["assistant"], "host": r.Facts["host"]}.String() +
			` as JSON to /stipend.v1.Assistant/Agree, with their token.`
	}
	f.retry = f.wait < longWait && r.Facts["setting"] == "" && (f.status == http.StatusRequestTimeout || f.status == http.StatusTooManyRequests || f.status >= http.StatusInternalServerError)
	if message = ourWords.Replace(message); param != "" {
		message = param + ": " + message
	}
	kinds := errorTypes[f.status]
	if x.anthropic {
		kinds[0] = kinds[1]
	}
	f.detail = obj{"type": cmp.Or(kinds[0], "invalid_request_error"), "code": from.Outcome(), "message": message, "param": textOrNull(param), "stipend": facts}
	if r.Field == threadField { // Anthropic's SDKs then send the whole conversation by themselves
		f.detail["details"] = obj{"error_code": "thread_not_found"}
	}
	return f
}

func seconds(d time.Duration) int64 { return int64(math.Ceil(d.Seconds())) }

// fail ends the call with an error: as its status, or as the last event of its stream.
func (x *exchange) fail(from *gate.Failure) {
	f := x.failureOf(from)
	defer x.out.write() //nolint:errcheck // there is no one left to tell
	if x.failStream != nil {
		x.failStream(f)
		return
	}
	header, body := x.out.json().client.Header(), obj{"error": f.detail}
	header.Set("Stipend-Reason", from.Outcome())
	if header.Set("X-Should-Retry", strconv.FormatBool(f.retry)); f.retry && f.wait > 0 {
		header.Set("Retry-After", strconv.FormatInt(seconds(f.wait), 10))
	}
	if x.answer != nil {
		x.setHeaders()
	}
	if x.anthropic {
		body["type"], body["request_id"] = "error", textOrNull(header.Get("Request-Id"))
	}
	x.out.client.WriteHeader(f.status)
	x.out.object(body)
}

var (
	fieldForm = regexp.MustCompile(`^(\w+)(?:\[(\d+)\])?(?:\.parts\[(\d+)\])?`)
	anyFields = map[string]string{"assistant": "model", "label": labelHeader, "request_id": keyHeader, "request": ""}
)

// nameOf returns the client's name for a field of the question. Without a question, the field is the client's already.
func (a *asked) nameOf(field string) string {
	if name, known := anyFields[field]; known {
		return name
	}
	path := fieldForm.FindStringSubmatch(field)
	if a == nil || path == nil {
		return field
	}
	i, noIndex := strconv.Atoi(path[2])
	j, _ := strconv.Atoi(path[3])
	switch name, renamed := a.fieldAt[path[1]]; {
	case noIndex == nil && path[1] == "tools" && i < len(a.toolsAt):
		return a.toolsAt[i].String()
	case noIndex == nil && path[1] == "messages" && i < len(a.partsAt):
		at := a.partsAt[i]
		if len(at) == len(a.Messages[i].Parts) && j < len(at) {
			return at[j].String()
		}
		return at[0].String() // restored reasoning has moved the parts
	case renamed && noIndex == nil:
		return name + "[" + path[2] + "]"
	case renamed:
		return name
	}
	return field
}
