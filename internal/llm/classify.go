package llm

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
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
	// These are as in Failure.
	bySize  bool
	setting string
	refused Options
	sizes   sizes
	tool    int
}

func failed(cause string) *fault { return &fault{reason: refusal.ProviderFailed, cause: cause} }

// maxFieldBytes is how much of each of an error's fields is matched. Some echo the whole question.
const maxFieldBytes = 2 << 10

// errorBody is a provider's error, parsed from any of the known shapes.
type errorBody struct {
	name string
	// words are its names and messages, in lower case.
	words string
	// status is the HTTP status that the body states, or 0.
	status int
	wait   time.Duration
	// isJSON tells an API's error from a web server's.
	isJSON bool
}

func parseErrorBody(body rawjson.Value) errorBody {
	body = body.First().Or(body)
	if !body.IsObject() {
		return errorBody{words: strings.ToLower(string(body[:min(len(body), maxFieldBytes)]))}
	}
	e := body
	if inner := body.Get("error").Or(body.Get("base_resp")); inner.IsObject() {
		e = inner
	}
	parsed := errorBody{isJSON: true}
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
	for _, path := range messagePaths {
		words = append(words, e.Get(path...).String())
	}
	for detail := range e.Get("details").Items() {
		words = append(words, detail.Get("reason").String())
		if wait, err := time.ParseDuration(detail.Get("retryDelay").String()); err == nil {
			parsed.wait = wait
		}
	}
	// Servers built on FastAPI list the fields at fault.
	for detail := range e.Get("detail").Or(e.Get("message", "detail")).Items() {
		var field []string
		for step := range detail.Get("loc").Items() {
			field = append(field, step.String())
		}
		words = append(words, strings.Join(field, ".")+" "+detail.Get("msg").String())
	}
	if seconds, err := strconv.ParseUint(e.Get("metadata", "headers", "Retry-After").String(), 10, 31); err == nil {
		parsed.wait = time.Duration(seconds) * time.Second
	}
	words = slices.DeleteFunc(words, func(field string) bool { return field == "" })
	for i, field := range words {
		words[i] = field[:min(len(field), maxFieldBytes)]
	}
	all := strings.Join(words, "\n")
	parsed.words = strings.ToLower(all[:min(len(all), 4*maxFieldBytes)])
	return parsed
}

// waitInWords finds a wait that only the message has, as at OpenAI, Groq, Gemini and Azure.
var waitInWords = regexp.MustCompile(`(?:try again|retry) (?:in|after) ((?:[\d.]+(?:ms|h|m|s))+\b|[\d.]+ s)`)

func (e errorBody) namedWait() time.Duration {
	if found := waitInWords.FindStringSubmatch(e.words); found != nil && e.wait == 0 {
		wait, _ := time.ParseDuration(strings.ReplaceAll(found[1], " ", "")) // 0 if it is none
		return wait
	}
	return e.wait
}

// messagePaths are where an error has more of its words.
var messagePaths = [][]string{
	{"message"}, {"msg"}, {"status_msg"}, {"error"}, {"detail"}, {"detail", "message"}, {"param"}, {"details", "error_code"},
	{"innererror", "code"}, {"metadata", "reason"}, {"metadata", "error_type"}, {"metadata", "raw"},
}

func (m *meaning) matches(e errorBody, status int) bool {
	return slices.Contains(m.statuses, status) || (m.under == nil || m.under(status)) &&
		slices.ContainsFunc(m.wordings, func(w wording) bool { return w.pattern.MatchString(e.words) })
}

// meaningOf returns the first meaning that matches, or else that of the status alone.
func meaningOf(e errorBody, status int) meaning {
	if status >= 300 && status < 400 {
		return meaning{reason: refusal.ProviderFailed, cause: "the provider answered with a redirect, and those are not followed"}
	}
	for i := range meanings {
		if meanings[i].matches(e, status) {
			return meanings[i]
		}
	}
	switch {
	case !e.isJSON && (status == http.StatusNotFound || status == http.StatusMethodNotAllowed):
		return meaning{reason: refusal.ProviderFailed, cause: "the provider has no such API at its base URL", setting: "BASE_URL"}
	case (status == http.StatusNotFound || status == http.StatusGone) && !brokenSignature.MatchString(e.words):
		return meaning{reason: refusal.ProviderFailed, cause: "the provider has no such model at its base URL", setting: "MODEL"}
	case status >= 400 && status < statusClientClosed && status != http.StatusRequestTimeout:
		return meaning{reason: refusal.ProviderRefused, cause: "the provider refused the request"}
	}
	return meaning{reason: refusal.ProviderFailed, cause: "the provider reported a fault"}
}

// classify maps a provider's error to a reason. In a stream the status is 0.
func classify(body rawjson.Value, status int) *fault {
	e := parseErrorBody(body[:min(len(body), maxReplyBytes)])
	status = cmp.Or(status, e.status)
	m := meaningOf(e, status)
	f := &fault{reason: m.reason, cause: m.cause, setting: m.setting, name: e.name, wait: e.namedWait(), bySize: affordsLess.MatchString(e.words)}
	if f.reason == refusal.ProviderRefused || f.reason == refusal.ContextOverflow {
		f.sizes = e.sizes(f.reason == refusal.ContextOverflow)
	}
	if f.reason == refusal.ProviderRefused {
		f.signatures, f.tool = brokenSignature.MatchString(e.words), e.refusedTool()
	}
	if invalid(status) || status == http.StatusForbidden {
		f.refused = e.refusedOptions()
	}
	return f
}

// classifyReply is classify for a reply whose status is not 200. Bedrock names its errors in a header.
func classifyReply(body rawjson.Value, resp *http.Response) *fault {
	name, _, _ := strings.Cut(resp.Header.Get("X-Amzn-Errortype"), ":")
	f := classify(body, cmp.Or(AWSStatus(name), resp.StatusCode))
	f.name = cmp.Or(f.name, name)
	return f
}

// noAnswer is the fault of a whole reply with status 200 that is neither a stream
// nor an answer: a web page, or an error in a shape of its own.
func noAnswer(body rawjson.Value) *fault {
	if f := classify(body, 0); f.reason != refusal.ProviderFailed || f.setting != "" {
		return f
	}
	return &fault{reason: refusal.ProviderFailed, cause: "the reply is no answer in the assistant's protocol", setting: "BASE_URL"}
}

// failure makes a fault safe to pass on.
func (c *Client) failure(f *fault, resp *http.Response) *Failure {
	failure := &Failure{
		Reason: f.reason, Cause: f.cause, Setting: f.setting, Status: resp.StatusCode,
		Type: c.secrets.filterName(f.name), Refused: f.refused, BySize: f.bySize, sizes: f.sizes, tool: f.tool,
	}
	// Gemini names a wait even where the quota is 0.
	if f.setting == "" {
		failure.RetryAfter = retryAfter(resp, f.wait)
	}
	return failure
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
