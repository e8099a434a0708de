package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/protocols"
)

var idForm = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]{0,62}[A-Za-z0-9])?$`)

// readAssistants must run after all other settings are read: it finds ids that
// collide by the names that they would share.
func readAssistants(r *reader, currency string, silence time.Duration) []assistants.Assistant {
	var set []assistants.Assistant
	owners := map[string]string{}
	for name := range r.known {
		owners[name] = "the instance itself"
	}
	for _, id := range words(r.text("ASSISTANTS", "")) {
		if !idForm.MatchString(id) {
			r.fault("ASSISTANTS", "%.40q is no id; use up to 64 letters, digits and inner _, - or ., and part ids by spaces or commas", id)
			continue
		}
		own := newReader(r.env)
		a := readAssistant(own, id, currency, silence)
		names := slices.Sorted(maps.Keys(own.known))
		if i := slices.IndexFunc(names, func(name string) bool { return owners[name] != "" }); i >= 0 {
			r.fault("ASSISTANTS", "the id %q would share %s with %s; choose another id", id, names[i], owners[names[i]])
		} else {
			r.faults = append(r.faults, own.faults...)
		}
		for _, name := range names {
			r.known[name], owners[name] = true, "the id "+strconv.Quote(id)
		}
		set = append(set, a)
	}
	return set
}

func readAssistant(r *reader, id, currency string, silence time.Duration) assistants.Assistant {
	p := (&assistants.Assistant{ID: id}).Setting("")
	job := r.job(p + "KIND")
	a := assistants.Assistant{
		ID:   id,
		Name: r.text(p+"NAME", id),
		Endpoint: llm.Endpoint{
			Protocol:      strings.ToLower(r.text(p+"PROTOCOL", "")),
			Job:           job,
			BaseURL:       r.text(p+"BASE_URL", ""),
			Model:         r.text(p+"MODEL", ""),
			Key:           r.secret(p + "KEY"),
			Dialect:       strings.ToLower(r.text(p+"DIALECT", "")),
			Headers:       r.headers(p + "HEADERS"),
			Cache:         r.flag(p + "CACHE"),
			PriceCap:      r.flag(p + "PRICE_CAP"),
			BytesPerToken: parsed(r, p+"BYTES_PER_TOKEN", 1, parseBytesPerToken),
			HiddenTokens:  r.countFrom(p+"HIDDEN_TOKENS", 0, 0),
			Silence:       silence,
		},
		Provider:      r.text(p+"PROVIDER", ""),
		PrivacyURL:    r.webURL(p + "PRIVACY_URL"),
		Images:        r.flag(p + "IMAGES"),
		PDF:           r.flag(p + "PDF"),
		Audio:         r.flag(p + "AUDIO"),
		MaxOutput:     r.count(p+"MAX_OUTPUT_TOKENS", 0),
		ContextWindow: r.count(p+"CONTEXT_WINDOW", 0),
		Prices:        r.prices(p+"PRICE_", job),
	}
	a.Effort, a.Efforts = r.efforts(p)
	if a.Prices != nil {
		a.Prices.USD = currency == "USD"
	}
	switch {
	case !a.Endpoint.PriceCap:
	case a.Prices == nil:
		r.fault(p+"PRICE_CAP", "it needs %sPRICE_INPUT and %sPRICE_OUTPUT", p, p)
	case !a.Prices.USD:
		r.fault(p+"PRICE_CAP", "the router's prices are in USD, and ASSISTANT_CURRENCY is not")
	}
	client, err := protocols.New(a.Endpoint, nil)
	r.endpointFaults(p, err)
	r.checkKind(p, &a, client)
	return a
}

func (r *reader) endpointFaults(prefix string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			r.endpointFaults(prefix, each)
		}
	} else if fault, ok := errors.AsType[*llm.EndpointError](err); ok {
		r.fault(prefix+fault.Setting, "%s", fault.Problem)
	} else if err != nil {
		r.fault(prefix+"*", "%v", err)
	}
}

func parseBytesPerToken(text string) (float64, error) {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 1 && n <= 10 {
		return n, nil
	}
	return 0, errors.New("write a number from 1 to 10, such as 3.5")
}

func parseEffort(text string) (llm.Effort, error) {
	if effort, ok := llm.ParseEffort(strings.ToLower(text)); ok {
		return effort, nil
	}
	return 0, errors.New("the efforts are low, medium, high, xhigh and max")
}

// efforts returns the default effort and those that a person may pick.
func (r *reader) efforts(p string) (llm.Effort, []llm.Effort) {
	usual := parsed(r, p+"EFFORT", 0, parseEffort)
	most := parsed(r, p+"MAX_EFFORT", usual, parseEffort)
	has := parsed(r, p+"EFFORTS", nil, func(text string) (has []llm.Effort, err error) {
		for _, word := range words(text) {
			effort, err := parseEffort(word)
			if err != nil {
				return nil, err
			}
			has = append(has, effort)
		}
		return has, nil
	})
	if most == 0 && len(has) > 0 {
		most = llm.Max
	}
	var offered []llm.Effort
	for effort := llm.Low; effort <= most; effort++ {
		if has == nil || slices.Contains(has, effort) {
			offered = append(offered, effort)
		}
	}
	switch {
	case most < usual:
		r.fault(p+"MAX_EFFORT", "it is below %sEFFORT", p)
	case usual != 0 && !slices.Contains(offered, usual):
		r.fault(p+"EFFORT", "it is not among %sEFFORTS", p)
	case most != 0 && len(offered) == 0:
		r.fault(p+"MAX_EFFORT", "it is below all of %sEFFORTS", p)
	}
	return usual, offered
}

func (r *reader) prices(p string, job llm.Job) *budget.Prices {
	price := func(name string) budget.Price { return parsed(r, p+name, budget.Price{}, budget.ParsePrice) }
	prices := &budget.Prices{
		Input: price("INPUT"), Output: price("OUTPUT"), CacheRead: price("CACHE_READ"), CacheWrite: price("CACHE_WRITE"),
		LongAbove: r.count(p+"LONG_ABOVE", 0), LongInput: price("LONG_INPUT"), LongOutput: price("LONG_OUTPUT"),
		Audio: price("AUDIO"), Minute: price("MINUTE"),
	}
	// need reports whether any of the given is set, and then wants all of the needed.
	need := func(needed []string, given ...string) bool {
		i := slices.IndexFunc(given, func(name string) bool { return r.env.Get(p+name) != "" })
		for _, name := range needed {
			if i >= 0 && r.env.Get(p+name) == "" {
				r.fault(p+name, "%s%s needs it", p, given[i])
			}
		}
		return i >= 0
	}
	long := []string{"LONG_ABOVE", "LONG_INPUT", "LONG_OUTPUT"}
	need(long, long...)
	needed, byToken := []string{"INPUT", "OUTPUT"}, append([]string{"INPUT", "OUTPUT", "CACHE_READ", "CACHE_WRITE", "AUDIO"}, long...)
	switch {
	case prices.ByTime():
		if need(nil, byToken...) {
			r.fault(p+"MINUTE", "give either it or prices for tokens")
		}
	case job == llm.Embedding && need(needed[:1], byToken...):
	case job == llm.Chat && prices.Input != budget.Price{} && r.env.Get(p+"OUTPUT") == "":
		r.fault(p+"OUTPUT", "%sINPUT needs it, unless %sKIND is embedding", p, strings.TrimSuffix(p, "PRICE_"))
	case !need(needed, byToken...):
		return nil
	}
	free, _ := budget.ParsePrice("0")
	prices.Input, prices.Output = cmp.Or(prices.Input, free), cmp.Or(prices.Output, free)
	return prices
}

// headerStart finds each `Name:` or `Name=` at the start or after a separator,
// so that a value may hold commas.
var headerStart = regexp.MustCompile(`(?:^|[;,\n])\s*([A-Za-z0-9_-]+)\s*[:=]`)

// headers reads a JSON object, or `Name: value` pairs. They may hold keys.
func (r *reader) headers(name string) http.Header {
	text := r.secret(name)
	if text == "" {
		return nil
	}
	headers := http.Header{}
	var object map[string]string
	if json.Unmarshal([]byte(text), &object) == nil {
		for key, value := range object {
			headers.Set(key, value)
		}
		return headers
	}
	starts := headerStart.FindAllStringSubmatchIndex(text, -1)
	if len(starts) == 0 || starts[0][0] != 0 {
		r.fault(name, "write `Name: value; Other: value`, or a JSON object of strings")
		return nil
	}
	for i, start := range starts {
		end := len(text)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		headers.Add(text[start[2]:start[3]], strings.TrimSpace(strings.TrimSuffix(text[start[1]:end], ";")))
	}
	return headers
}
