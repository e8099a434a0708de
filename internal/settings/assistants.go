package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/protocols"
)

var idForm = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]{0,62}[A-Za-z0-9])?$`)

// readAssistants must run after all other settings are read: it finds ids that
// collide by the names that they would share.
func readAssistants(r *reader, currency string, silence time.Duration) (set []assistants.Assistant, listings map[string]listing) {
	catalog, owners := readCatalog(r, currency), map[string]string{}
	listings = map[string]listing{}
	for name := range r.known {
		owners[name] = "the instance itself"
	}
	for _, id := range words(r.text("ASSISTANTS", "")) {
		if !idForm.MatchString(id) {
			r.fault("ASSISTANTS", "%.40q is no id; use up to 64 letters, digits and inner _, - or ., and part ids by spaces or commas", id)
			continue
		}
		own := newReader(r.env)
		listings[id] = catalog.readListing(own, (&assistants.Assistant{ID: id}).Setting(""))
		a := readAssistant(own, id, listings[id], silence)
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
	r.checkFallbacks(set)
	return set, listings
}

func (r *reader) checkFallbacks(set []assistants.Assistant) {
	for _, a := range set {
		order, err := assistants.FallbacksOf(set, a.ID)
		if err != nil {
			r.fault(a.Setting("FALLBACK"), "%v", err)
			continue
		}
		for _, i := range order {
			switch f := set[i]; {
			case a.Prices != nil && f.Prices == nil:
				r.warn(fmt.Sprintf("%s falls back to %s, which has no prices, so no money limit stops those questions.", a.ID, f.ID))
			case a.Endpoint.Job == llm.Embedding && a.Endpoint.Model != f.Endpoint.Model:
				r.warn(fmt.Sprintf("%s falls back to %s, whose model has another name. Two models' vectors cannot be compared.", a.ID, f.ID))
			}
		}
	}
}

func readAssistant(r *reader, id string, l listing, silence time.Duration) assistants.Assistant {
	p := l.prefix
	job := r.job(p + "KIND")
	a := assistants.Assistant{
		ID:   id,
		Name: r.text(p+"NAME", id),
		Endpoint: llm.Endpoint{
			Protocol:      strings.ToLower(r.text(p+"PROTOCOL", "")),
			Job:           job,
			BaseURL:       r.text(p+"BASE_URL", ""),
			Model:         r.text(p+"MODEL", ""),
			Dialect:       strings.ToLower(r.text(p+"DIALECT", "")),
			Headers:       r.headers(p + "HEADERS"),
			Cache:         r.flag(p + "CACHE"),
			EnforcePrices: r.flag(p + "ENFORCE_PRICES"),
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
		Fallback:      words(r.text(p+"FALLBACK", "")),
	}
	r.readCredentials(p, &a.Endpoint)
	r.readPrices(&a, l)
	a.Effort, a.Efforts = r.efforts(p)
	switch {
	case !a.Endpoint.EnforcePrices:
	case a.Prices == nil:
		r.fault(p+"ENFORCE_PRICES", "it needs %sPRICE_INPUT and %sPRICE_OUTPUT", p, p)
	case !a.Prices.USD:
		r.fault(p+"ENFORCE_PRICES", "the router's prices are in USD, and ASSISTANT_CURRENCY is not")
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
