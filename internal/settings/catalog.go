package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"sync"
	"time"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/prices"
)

const (
	pricesSetting = "STIPEND_PRICES_FILE"
	rateSetting   = "STIPEND_USD_RATE"
)

// A catalog is the table of prices, in the instance's currency.
type catalog struct {
	table    func() (*prices.Table, error)
	currency string
	// rate is what a US dollar is in that currency, or nil if it is not known.
	rate *big.Rat
}

func readCatalog(r *reader, currency string) *catalog {
	c := &catalog{table: sync.OnceValues(prices.BuiltIn), currency: currency}
	if file := r.text(pricesSetting, ""); file != "" {
		text, err := r.env.readFile(file)
		var table *prices.Table
		if err == nil {
			table, err = prices.Parse(text)
		}
		if err != nil {
			r.fault(pricesSetting, "%v", err)
		} else {
			c.table = func() (*prices.Table, error) { return table, nil }
		}
	}
	c.rate = parsed(r, rateSetting, nil, func(text string) (*big.Rat, error) {
		_, err := budget.ParsePrice(text)
		if err != nil || strings.Trim(text, "0.") == "" {
			return nil, errors.New("write what one US dollar is in ASSISTANT_CURRENCY, as a decimal above 0 such as 0.92")
		}
		rate, _ := new(big.Rat).SetString(text)
		return rate, nil
	})
	if one := big.NewRat(1, 1); currency == "USD" {
		if c.rate != nil && c.rate.Cmp(one) != 0 {
			r.fault(rateSetting, "ASSISTANT_CURRENCY is USD, so it can only be 1")
		}
		c.rate = one
	}
	return c
}

// A listing says where to find an assistant in the table.
type listing struct {
	*catalog
	// prefix begins its settings' names. Provider and model are empty unless they were set.
	prefix, provider, model string
	used                    bool
}

func (c *catalog) readListing(r *reader, p string) listing {
	return listing{c, p, r.text(p+"CATALOG_PROVIDER", ""), r.text(p+"CATALOG_MODEL", ""), r.oneOf(p+"PRICES", "typed", "typed", "catalog") == "catalog"}
}

var (
	cloudProviders = map[string]string{llm.Bedrock: "aws", llm.Mantle: "aws", llm.Vertex: "google", llm.Azure: "azure"}
	ownProviders   = map[string]string{llm.Anthropic: "anthropic", llm.OpenAI: "openai", llm.Responses: "openai", llm.Gemini: "google"}
)

// sellerOf returns the provider that bills an endpoint, or nil where its host does not tell.
func (l listing) sellerOf(table *prices.Table, e llm.Endpoint) *prices.Provider {
	cloud, _ := e.FindCloud()
	switch {
	case l.provider != "":
		return table.Named(l.provider)
	case e.BaseURL == "":
		return table.Named(ownProviders[e.Protocol])
	}
	return cmp.Or(table.Named(cloudProviders[cloud]), table.At(e.BaseURL))
}

// find returns an assistant's model and rates. Behind an unknown host, such as a proxy, the dialect or the model's name decides.
func (l listing) find(a *assistants.Assistant) (*prices.Model, prices.Schedule, error) {
	table, err := l.table()
	if err != nil {
		return nil, nil, err
	}
	name := cmp.Or(l.model, strings.TrimPrefix(a.Endpoint.Model, "models/"))
	seller := l.sellerOf(table, a.Endpoint)
	if l.provider == "" {
		seller = cmp.Or(seller, table.Named(a.Endpoint.Dialect), table.MakerOf(name), table.Named(ownProviders[a.Endpoint.Protocol]))
	}
	if seller == nil {
		return nil, nil, fmt.Errorf("the table has no provider %.40q; check %sCATALOG_PROVIDER", cmp.Or(l.provider, a.Endpoint.Protocol), l.prefix)
	}
	model := table.Find(seller, name)
	if model == nil {
		return nil, nil, fmt.Errorf("the table (of %s) has no model %.80q at %s; set %sCATALOG_MODEL, _CATALOG_PROVIDER or a newer %s, or type its prices",
			cmp.Or(table.Date, "no date"), name, seller.ID, l.prefix, pricesSetting)
	}
	schedule, err := model.Schedule(a.Images)
	if err != nil {
		return nil, nil, fmt.Errorf("%s at %s: %w; type its prices", model.ID, seller.ID, err)
	}
	if l.rate == nil {
		return nil, nil, fmt.Errorf("the table is in USD, so set %s to what one US dollar is in %s", rateSetting, l.currency)
	}
	return model, schedule, nil
}

// fields returns each price by the end of its setting's name.
func fields(p *budget.Prices) map[string]*budget.Price {
	return map[string]*budget.Price{
		"INPUT": &p.Input, "OUTPUT": &p.Output, "CACHE_READ": &p.CacheRead, "CACHE_WRITE": &p.CacheWrite, "AUDIO": &p.Audio, "MINUTE": &p.Minute,
		"LONG_INPUT": &p.LongInput, "LONG_OUTPUT": &p.LongOutput, "LONG_CACHE_READ": &p.LongCacheRead, "LONG_CACHE_WRITE": &p.LongCacheWrite,
	}
}

// under returns the typed prices, with the table's for those that were not typed.
func (l listing) under(typed budget.Prices, rates prices.Rates) (*budget.Prices, error) {
	p, none := typed, budget.Price{}
	own := fields(&typed)
	if byToken := typed.Input != none || typed.Output != none; typed.ByTime() || byToken && rates.Of["MINUTE"] != nil {
		return &p, nil
	}
	for ending, field := range fields(&p) {
		rate := rates.Of[ending]
		// A typed price for the cache scales with the input's, as it does without the table.
		if cache, long := strings.CutPrefix(ending, "LONG_CACHE"); rate == nil || *field != none || long && *own["CACHE"+cache] != none {
			continue
		}
		var err error
		if *field, err = budget.ParsePrice(new(big.Rat).Mul(rate, l.rate).FloatString(12)); err != nil {
			return nil, err
		}
	}
	// Where the table has no price for cache writes, the vendor adds nothing for them.
	p.LongAbove, p.CacheWrite = cmp.Or(p.LongAbove, rates.LongAbove), cmp.Or(p.CacheWrite, p.Input)
	p.LongInput, p.LongOutput = cmp.Or(p.LongInput, ifLong(&p, p.Input)), cmp.Or(p.LongOutput, ifLong(&p, p.Output))
	return &p, nil
}

func ifLong(p *budget.Prices, price budget.Price) budget.Price {
	if p.LongAbove == 0 {
		return budget.Price{}
	}
	return price
}

// fill gives an assistant the table's prices and context window, under those that were typed.
func (l listing) fill(a *assistants.Assistant, typed budget.Prices, now time.Time) error {
	model, schedule, err := l.find(a)
	if err != nil {
		return err
	}
	all := make([]*budget.Prices, len(schedule)+1)
	for i, rates := range append(schedule, schedule.Peak(now)) {
		if all[i], err = l.under(typed, rates); err != nil {
			return err
		}
		if schedule.Past(i, now) {
			all[i] = nil
		} else if !complete(all[i], a.Endpoint.Job) {
			return fmt.Errorf("the table lacks the prices that %s needs for %s; type them, as 0 if it is free", model.ID, a.Endpoint.Job)
		}
	}
	if a.Prices = all[len(schedule)]; len(schedule) > 1 {
		peak := a.Prices
		a.PricesAt = func(t time.Time) *budget.Prices { return cmp.Or(all[schedule.At(t)], peak) }
	}
	if a.Endpoint.Job == llm.Chat {
		a.ContextWindow = cmp.Or(a.ContextWindow, model.ContextWindow)
	}
	return nil
}

// complete reports whether prices cover all that a kind of assistant uses, and sets the others to 0.
func complete(p *budget.Prices, job llm.Job) bool {
	none := budget.Price{}
	covers := p.Input != none && (p.Output != none || job == llm.Embedding) || p.ByTime() && job == llm.Transcription
	p.Input, p.Output = cmp.Or(p.Input, free), cmp.Or(p.Output, free)
	p.LongOutput = cmp.Or(p.LongOutput, ifLong(p, free))
	return covers
}
