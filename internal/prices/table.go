// Package prices looks models up in a table of vendors' list prices, in US dollars.
//
// The table has the form and the figures of pydantic/genai-prices, and `make prices` generates it.
package prices

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
)

//go:embed table.json
var builtIn string

// Table has providers' models.
type Table struct {
	// Date is when its figures were published, or empty.
	Date      string
	Providers []*Provider
}

// Provider is a vendor, a cloud or a router.
type Provider struct {
	ID         string
	APIPattern string `json:"api_pattern"`
	// ModelMatch is for the models that it makes, and ProviderMatch for its other names.
	ModelMatch    *match `json:"model_match"`
	ProviderMatch *match `json:"provider_match"`
	// Resells has the providers whose models it offers at their prices.
	Resells []string `json:"fallback_model_providers"`
	Models  []*Model
}

// BuiltIn returns the table in the binary.
func BuiltIn() (*Table, error) { return Parse(builtIn) }

// Parse reads a table, or the list of providers that genai-prices publishes as data.json.
func Parse(text string) (*Table, error) {
	var t Table
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "[") {
		text = `{"providers":` + text + `}`
	}
	if err := json.Unmarshal([]byte(text), &t); err != nil {
		return nil, err
	}
	if len(t.Providers) == 0 || slices.ContainsFunc(t.Providers, func(p *Provider) bool { return p == nil || slices.Contains(p.Models, nil) }) {
		return nil, errors.New("it has no list of providers with their models")
	}
	return &t, nil
}

func (t *Table) provider(wanted func(*Provider) bool) *Provider {
	if i := slices.IndexFunc(t.Providers, wanted); i >= 0 {
		return t.Providers[i]
	}
	return nil
}

// Named returns the provider of that name, or nil.
func (t *Table) Named(name string) *Provider {
	if name = strings.ToLower(name); name == "" {
		return nil
	}
	return cmp.Or(t.provider(func(p *Provider) bool { return p.ID == name }), t.provider(func(p *Provider) bool { return p.ProviderMatch.has(name) }))
}

// At returns the provider whose API is at a URL, or nil.
func (t *Table) At(url string) *Provider {
	return t.provider(func(p *Provider) bool { return p.APIPattern != "" && matches("^(?:"+p.APIPattern+")", url) })
}

// MakerOf returns the provider whose models have such names, or nil.
func (t *Table) MakerOf(model string) *Provider {
	return t.provider(func(p *Provider) bool { return p.ModelMatch.has(strings.ToLower(model)) })
}

// Some vendors write a model's date without dashes.
var compactDate = regexp.MustCompile(`-(20\d\d)(\d\d)(\d\d)($|[-:])`)

// Find returns a provider's model, or nil.
func (t *Table) Find(p *Provider, model string) *Model {
	sellers := []*Provider{p}
	for _, id := range p.Resells {
		sellers = append(sellers, cmp.Or(t.Named(id), p))
	}
	model = strings.ToLower(model)
	for _, name := range []string{model, compactDate.ReplaceAllString(model, "-$1-$2-$3$4")} {
		for _, seller := range sellers {
			if i := slices.IndexFunc(seller.Models, func(m *Model) bool { return m.Match.has(name) }); i >= 0 {
				return seller.Models[i]
			}
		}
	}
	return nil
}

// A match is a condition on a name. One of its fields is set.
type match struct {
	Or, And                 []*match
	Equals, Contains, Regex string
	StartsWith              string `json:"starts_with"`
	EndsWith                string `json:"ends_with"`
}

// has takes a name in lower case. It may be called on nil.
func (m *match) has(name string) bool {
	by := func(test func(string, string) bool, text string) bool {
		return text != "" && test(name, strings.ToLower(text))
	}
	switch {
	case m == nil:
		return false
	case m.And != nil:
		return !slices.ContainsFunc(m.And, func(each *match) bool { return !each.has(name) })
	case m.Regex != "":
		return matches(m.Regex, name)
	}
	return slices.ContainsFunc(m.Or, func(each *match) bool { return each.has(name) }) ||
		by(strings.EqualFold, m.Equals) || by(strings.Contains, m.Contains) || by(strings.HasPrefix, m.StartsWith) || by(strings.HasSuffix, m.EndsWith)
}

var notAhead = regexp.MustCompile(`^\^\(\?!((?:[^()]|\([^()]*\))*)\)(.*)$`)

// matches takes a pattern in JavaScript's syntax. Of what Go's lacks it knows ^(?!...) at the start, and any other matches nothing.
func matches(pattern, text string) bool {
	if parts := notAhead.FindStringSubmatch(pattern); parts != nil {
		return !matches("^(?:"+parts[1]+")", text) && matches("^(?:"+parts[2]+")", text)
	}
	matched, _ := regexp.MatchString(pattern, text)
	return matched
}
