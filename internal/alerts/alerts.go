// Package alerts tells the operator's webhook of budgets that are running out, and of assistants that fail.
//
// An alert is stored by the transaction that finds its cause, under a key that
// makes a second one a no-op. Any replica then delivers it, at least once.
package alerts

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/postgres/queries"
)

// Alert is one event for the webhook.
type Alert struct {
	key string
	// account is whose data it is, or uuid.Nil.
	account uuid.UUID
	kind    string
	data    any
}

// Person is whom an alert is about.
type Person struct {
	Account uuid.UUID `json:"account"`
	Subject string    `json:"subject"`
	// CreditMicros is the credit that they have left.
	CreditMicros int64 `json:"credit_micros"`
}

// OutOfCredit returns the alert of a person's credit. There is one until they get a further credit.
func (p Person) OutOfCredit(creditsEver int64) Alert {
	return Alert{key: fmt.Sprint("credit ", p.Account, " ", creditsEver), account: p.Account, kind: "credit.exhausted", data: p}
}

// Limit is how a limit stands in one period.
type Limit struct {
	// Scope and Name are as in a refusal's metadata.
	Scope string `json:"scope"`
	Name  string `json:"limit"`
	// Person is set for a person's own limit, and Pool is the id of a plan or a group.
	*Person
	Pool   string    `json:"id,omitempty"`
	Period string    `json:"period"`
	Amount int64     `json:"amount"`
	Used   int64     `json:"used"`
	Resets time.Time `json:"resets_at"`
}

// Near returns the alert of a limit that is mostly used.
func (l Limit) Near() Alert { return l.alert("limit.near") }

// Reached returns the alert of a limit that has run out.
func (l Limit) Reached() Alert { return l.alert("limit.reached") }

func (l Limit) alert(kind string) Alert {
	a, whose := Alert{kind: kind, data: l}, l.Pool
	if l.Person != nil {
		a.account, whose = l.Account, l.Account.String()
	}
	a.key = fmt.Sprint(kind, " ", l.Scope, " ", whose, " ", l.Name, " ", l.Period)
	return a
}

// Outage is a time in which an assistant's provider does not answer.
type Outage struct {
	Assistant string    `json:"assistant"`
	Host      string    `json:"host"`
	Reason    string    `json:"reason"`
	Cause     string    `json:"cause"`
	Since     time.Time `json:"since"`
	// Window is when it was told, in steps. All replicas that tell of it within one step make one alert.
	Window time.Time `json:"-"`
}

// Failing returns the alert of its start.
func (o Outage) Failing() Alert { return o.alert("assistant.failing") }

// Recovered returns the alert of its end.
func (o Outage) Recovered() Alert { return o.alert("assistant.recovered") }

func (o Outage) alert(kind string) Alert {
	return Alert{key: fmt.Sprint(kind, " ", o.Assistant, " ", o.Window.Unix()), kind: kind, data: o}
}

func (a Alert) body(now time.Time) (string, error) {
	body, err := json.Marshal(struct {
		Type      string    `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Data      any       `json:"data"`
	}{a.kind, now.UTC().Truncate(time.Millisecond), a.data})
	return string(body), err
}

// Raise stores those of the alerts that are not there yet.
func Raise(ctx context.Context, q *queries.Queries, list []Alert, now time.Time) error {
	if len(list) == 0 {
		return nil
	}
	p := queries.RaiseAlertsParams{Now: now}
	for _, a := range list {
		body, err := a.body(now)
		if err != nil {
			return err
		}
		p.Keys, p.Accounts, p.Bodies = append(p.Keys, a.key), append(p.Accounts, a.account), append(p.Bodies, body)
	}
	return q.RaiseAlerts(ctx, p)
}

// maxRemembered bounds a Raised, which then starts afresh.
const maxRemembered = 50_000

// Raised remembers alerts that are stored, so that a flood of refusals at a limit
// writes nothing. The zero value is empty. It is safe for concurrent use.
type Raised struct {
	mu   sync.Mutex
	keys map[string]struct{}
}

// Has reports whether an alert is known to be stored.
func (r *Raised) Has(a Alert) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, has := r.keys[a.key]
	return has
}

// Add notes alerts that were committed.
func (r *Raised) Add(list []Alert) {
	if len(list) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys == nil || len(r.keys) > maxRemembered {
		r.keys = map[string]struct{}{}
	}
	for _, a := range list {
		r.keys[a.key] = struct{}{}
	}
}
