package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
)

var free, _ = budget.ParsePrice("0")

// readPrices sets an assistant's prices: those that were typed, over the table's if it asks for that.
func (r *reader) readPrices(a *assistants.Assistant, l listing) {
	p := l.prefix + "PRICE_"
	price := func(name string) budget.Price { return parsed(r, p+name, budget.Price{}, budget.ParsePrice) }
	typed := budget.Prices{
		Input: price("INPUT"), Output: price("OUTPUT"), CacheRead: price("CACHE_READ"), CacheWrite: price("CACHE_WRITE"),
		LongAbove: r.count(p+"LONG_ABOVE", 0), LongInput: price("LONG_INPUT"), LongOutput: price("LONG_OUTPUT"),
		Audio: price("AUDIO"), Minute: price("MINUTE"), USD: l.currency == "USD",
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
	switch job := a.Endpoint.Job; {
	case typed.ByTime():
		if need(nil, byToken...) {
			r.fault(p+"MINUTE", "give either it or prices for tokens")
		}
	case l.used:
		if err := l.fill(a, typed, r.env.Now); err != nil {
			r.fault(l.prefix+"PRICES", "%v", err)
		}
		return
	case job == llm.Embedding && need(needed[:1], byToken...):
	case job == llm.Chat && typed.Input != budget.Price{} && r.env.Get(p+"OUTPUT") == "":
		r.fault(p+"OUTPUT", "%sINPUT needs it, unless %sKIND is embedding", p, l.prefix)
	case !need(needed, byToken...):
		return
	}
	typed.Input, typed.Output = cmp.Or(typed.Input, free), cmp.Or(typed.Output, free)
	a.Prices = &typed
}

// compare returns a sentence for each way in which an assistant's prices are not the table's.
func (l listing) compare(a assistants.Assistant, now time.Time) (found []string) {
	table, err := l.table()
	if err != nil {
		return nil
	}
	seller, listed := l.sellerOf(table, a.Endpoint), a
	switch {
	case a.Prices == nil && seller != nil:
		return []string{fmt.Sprintf("%s charges for questions, but it has no prices, so no money limit stops it; set %sPRICES=catalog, or type them", seller.ID, l.prefix)}
	case a.Prices != nil && seller != nil && l.rate == nil:
		return []string{"its prices are not compared with the table's, which are in USD; set STIPEND_USD_RATE"}
	case a.Prices == nil || l.fill(&listed, budget.Prices{}, now) != nil:
		return nil
	}
	ours, theirs := fields(withDefaults(a.Prices)), fields(withDefaults(listed.Prices))
	if a.Endpoint.Protocol == llm.Anthropic && !a.Endpoint.Cache {
		delete(theirs, "CACHE_READ")
	}
	// Ours is 1.25 times the input's unless it is typed, and matters only where writes are billed.
	if a.Prices.CacheWrite == (budget.Price{}) || l.used && a.Prices.CacheWrite == a.Prices.Input {
		delete(theirs, "CACHE_WRITE")
	}
	if a.Chats() && !a.Audio {
		delete(theirs, "AUDIO")
	}
	for _, ending := range slices.Sorted(maps.Keys(theirs)) {
		if have, want := ours[ending].String(), theirs[ending].String(); have != want && !strings.HasPrefix(ending, "LONG_CACHE") {
			found = append(found, fmt.Sprintf("its _PRICE_%s is %s, and the table's %s", ending, cmp.Or(have, "not set"), cmp.Or(want, "not set")))
		}
	}
	if want := listed.Prices.LongAbove; a.Prices.LongAbove != want && want > 0 {
		found = append(found, fmt.Sprintf("the table's _PRICE_LONG_ABOVE is %d", want))
	}
	return found
}

func withDefaults(p *budget.Prices) *budget.Prices {
	filled := *p
	filled.CacheRead, filled.Audio = cmp.Or(p.CacheRead, p.Input), cmp.Or(p.Audio, p.Input)
	return &filled
}

// PriceWarnings compares an assistant's prices with the table's.
func (s Settings) PriceWarnings(a assistants.Assistant, now time.Time) []string {
	if l, known := s.listings[a.ID]; known {
		return l.compare(a, now)
	}
	return nil
}
