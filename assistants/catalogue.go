package assistants

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/protocols"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
)

// A catalogue is the configured assistants, in the order in which they are
// offered. Neither it nor they ever change, so work keeps the one that it started with.
type catalogue struct {
	list []*Assistant
	ids  []string
	// ofKind has the ids for each job.
	ofKind map[llm.Job][]string
}

// A lookup gives the catalogue that is in force.
type lookup interface{ catalogue() *catalogue }

type currentCatalogue struct {
	current atomic.Pointer[catalogue]
	config  Config
}

// Reload puts other assistants in force. Questions in flight keep theirs. One goroutine at a time may call it.
func (c *currentCatalogue) Reload(configured []Assistant) error {
	next, err := newCatalogue(configured, cmp.Or(c.catalogue(), &catalogue{}), c.config)
	if err == nil {
		c.current.Store(next)
	}
	return err
}

func (c *currentCatalogue) catalogue() *catalogue { return c.current.Load() }

// Set returns the assistants in the order in which they are offered.
func (c *currentCatalogue) Set() []*Assistant { return slices.Clone(c.catalogue().list) }

// CheckIDs refuses an id that is not configured. The field is the request's that has the list.
func (c *currentCatalogue) CheckIDs(ids []string, field string) error {
	return c.catalogue().check(ids, field)
}

func newCatalogue(configured []Assistant, before *catalogue, config Config) (*catalogue, error) {
	c := &catalogue{ofKind: map[llm.Job][]string{}}
	for _, each := range configured {
		a, err := connect(each, config.HTTP)
		if err != nil {
			return nil, err
		}
		a.keys = route.NewKeys(len(a.Endpoint.Keys()), config.Now)
		a.goOnFrom(before.find(a.ID))
		a.metrics = config.Metrics.Assistant(a.ID)
		c.list, c.ids = append(c.list, a), append(c.ids, a.ID)
		c.ofKind[a.Endpoint.Job] = append(c.ofKind[a.Endpoint.Job], a.ID)
	}
	for _, a := range c.list {
		order, err := FallbacksOf(configured, a.ID)
		if err != nil {
			return nil, fmt.Errorf("assistant %s: %w", a.ID, err)
		}
		for _, i := range order {
			a.fallbacks = append(a.fallbacks, c.list[i])
		}
	}
	return c, nil
}

// goOnFrom keeps what the assistant's former self has learned of the same provider: each
// key's cool-down, and with the same keys its tokens and habits too. That may be nil.
func (a *Assistant) goOnFrom(former *Assistant) {
	if former == nil {
		return
	}
	e, before := a.Endpoint, former.Endpoint
	if reflect.DeepEqual(e, before) {
		a.client = former.client
	}
	var places []int
	for _, key := range e.Keys() {
		places = append(places, slices.Index(before.Keys(), key))
	}
	if e.Key, e.MoreKeys = before.Key, before.MoreKeys; reflect.DeepEqual(e, before) {
		a.keys = former.keys.Carry(places)
	}
}

// connect returns a configured assistant that is ready to be asked.
func connect(a Assistant, hc *http.Client) (_ *Assistant, err error) {
	if a.client, err = protocols.New(a.Endpoint, hc); err != nil {
		return nil, fmt.Errorf("assistant %s: %w", a.ID, err)
	}
	if a.Provider == "" {
		a.Provider = a.Host()
	}
	e := a.Endpoint
	a.setUp = fmt.Sprint(e.Protocol, " ", a.Host(), " ", e.Model, " ", e.Dialect, " ", e.HiddenTokens)
	smallest := a.client.Smallest(a.Prices.ByTime())
	a.leastInput, a.leastCeiling = a.client.Bound(smallest), a.mostOutput(smallest)
	return &a, nil
}

// find returns the assistant with that id, or nil if none is configured.
func (c *catalogue) find(id string) *Assistant {
	if i := c.position(id); i < len(c.list) {
		return c.list[i]
	}
	return nil
}

// position returns an assistant's index. An unknown id comes after all others.
func (c *catalogue) position(id string) int {
	if i := slices.Index(c.ids, id); i >= 0 {
		return i
	}
	return len(c.ids)
}

// check refuses an id that is not configured, unless it is among those that are kept from before.
func (c *catalogue) check(ids []string, field string, kept ...string) error {
	for i, id := range ids {
		if c.find(id) == nil && !slices.Contains(kept, id) {
			return refusal.New(refusal.AssistantNotSet, "No assistant %.64q is set. %s", id, c.describe()).At("%s[%d]", field, i)
		}
	}
	return nil
}

// describe returns a sentence that names the assistants.
func (c *catalogue) describe() string {
	if len(c.ids) == 0 {
		return "The instance sets none; see ASSISTANTS."
	}
	return "The instance sets: " + strings.Join(c.ids, ", ") + "."
}

// resolve returns the id that a request means, to someone with these assistants.
func (c *catalogue) resolve(r Request, granted []string) (string, error) {
	if !r.OrModel || slices.Contains(granted, r.Assistant) && c.find(r.Assistant) != nil {
		return r.Assistant, nil
	}
	var ids []string
	for _, a := range c.list {
		if a.Endpoint.Model == r.Assistant && slices.Contains(granted, a.ID) {
			ids = append(ids, a.ID)
		}
	}
	switch len(ids) {
	case 0:
		return r.Assistant, nil
	case 1:
		return ids[0], nil
	}
	return "", refusal.New(refusal.Malformed, "Several of your assistants have this model. Name one of them: %s.", strings.Join(ids, ", ")).At("assistant")
}

// pick returns the assistant with that id, which must be among the granted ones.
// An empty id is the first of those that has the job. The refusal is the same for an assistant
// that doesn't exist, so no one can probe for ids.
func (c *catalogue) pick(id string, job llm.Job, granted []string) (*Assistant, error) {
	var offered []string
	for _, a := range c.list {
		if !slices.Contains(granted, a.ID) {
			continue
		}
		if id == "" && a.Endpoint.Job == job || id == a.ID {
			return a, nil
		}
		if a.Endpoint.Job == job {
			offered = append(offered, a.ID)
		}
	}
	if len(offered) == 0 && slices.ContainsFunc(granted, func(id string) bool { return c.find(id) != nil }) {
		return nil, refusal.New(refusal.NotGranted, "You have no assistant for %s. An operator can grant you one.", job).At("assistant")
	}
	return nil, notGranted(offered)
}

func notGranted(offered []string) error {
	if len(offered) == 0 {
		return refusal.New(refusal.NotGranted, "You have no assistant. An operator can grant you one.").At("assistant")
	}
	return refusal.New(refusal.NotGranted, "You don't have that assistant. Yours are: %s.", strings.Join(offered, ", ")).At("assistant")
}

// allow is pick for a question, which also needs the agreement to the assistant's host.
func (c *catalogue) allow(id string, job llm.Job, has budget.Access) (*Assistant, error) {
	a, err := c.pick(id, job, has.Granted)
	if err == nil && !slices.Contains(has.Agreed, a.Host()) {
		return nil, refusal.New(refusal.NotAgreed, "%s sends questions to %s. Agree to that first.", a.Name, a.Host()).
			With("host", a.Host()).With("assistant", a.ID)
	}
	return a, err
}
