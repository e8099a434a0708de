//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

const (
	webhookSecret = "whsec_YSB3ZWJob29rIHNlY3JldCBmb3IgdGhlIHNvYWs="
	recordedUse   = "(recorded)"
	recordMicros  = 100
)

// An alertKey is what there is one alert of. Whose is an account, a pool's id, an assistant, or empty.
// When is a limit's reset, or an outage's start.
type alertKey struct{ kind, scope, whose, limit, when string }

// An alertsOutcome is the operator's webhook, which fails a quarter of all first attempts.
type alertsOutcome struct {
	mu sync.Mutex
	// delivered has the id of each delivery that was taken, and tried all ids.
	delivered map[alertKey][]string
	tried     map[string]bool
	unsigned  int
	// undelivered is how many alerts the database still had at the end.
	undelivered int
	// recorded has the log's id of each record that used up a newcomer's limit.
	recorded []string
}

func (a *alertsOutcome) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // its replica was killed
	}
	var alert struct {
		Type string
		Data struct {
			Scope, Account, ID, Limit string
			Assistant, Since          string
			Resets                    string `json:"resets_at"`
		}
	}
	verifier, _ := standardwebhooks.NewWebhook(webhookSecret)
	a.mu.Lock()
	defer a.mu.Unlock()
	id := r.Header.Get(standardwebhooks.HeaderWebhookID)
	if verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &alert) != nil {
		a.unsigned++
	} else if !a.tried[id] {
		if a.tried[id] = true; len(a.tried)%4 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
	}
	of := alert.Data
	key := alertKey{alert.Type, of.Scope, of.Account + of.ID + of.Assistant, of.Limit, of.Resets + of.Since}
	a.delivered[key] = append(a.delivered[key], id)
}

// startRecording keeps causing alerts until stop. The people's own come early in a
// run, so newcomers get a limit, and a record that uses it up. Each call is repeated until it is confirmed.
func (a *alertsOutcome) startRecording(ctx context.Context, l *load) (stop func() error) {
	going, cancel := context.WithCancel(ctx)
	ctx = rig.Bearing(ctx, rig.OperatorToken())
	confirm := func(call func() error) error {
		for {
			if err := call(); status.Code(err) != codes.Unavailable || !pause(ctx, tick) {
				return err
			}
		}
	}
	var err error
	var recording sync.WaitGroup
	recording.Go(func() {
		for n := 0; err == nil && pause(going, tick/4); n++ {
			subject := fmt.Sprint("newcomer-", n)
			err = confirm(func() error {
				_, err := l.operator().Grant(ctx, &pb.GrantRequest{Subject: subject, Assistants: assistantIDs(), Budget: &pb.Limits{MonthlyCostMicros: new(int64(recordMicros))}})
				return err
			})
			if err != nil {
				return
			}
			err = confirm(func() error {
				done, err := l.operator().RecordUse(ctx, &pb.RecordUseRequest{Subject: subject, Id: "job", CostMicros: recordMicros})
				if err == nil {
					a.recorded = append(a.recorded, done.GetQuestionId())
				}
				return err
			})
		}
	})
	return func() error {
		cancel()
		recording.Wait()
		return err
	}
}

// await gives the last replica time to deliver what is left.
func (a *alertsOutcome) await(ctx context.Context, d *deployment) error {
	const left = "FROM alerts WHERE delivered_at IS NULL"
	waiting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_ = rig.Until(waiting, func() error {
		return d.primary.Query(waiting, rig.Database, "SELECT true WHERE NOT EXISTS (SELECT "+left+")", new(bool))
	})
	return d.primary.Query(ctx, rig.Database, "SELECT count(*) "+left, &a.undelivered)
}

// checkAlerts checks that all that clients saw happen has its alert, under one id.
func (r *report) checkAlerts() {
	a, wanted := r.alertsOutcome, map[alertKey]bool{}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, q := range r.questions {
		// A limit of 0 has no alert.
		facts := rig.Refusal(q.answer.Err).GetMetadata()
		if i := q.refusedBy(); q.ending() == "LIMIT_REACHED" && (i < 0 || q.person.bindings[i].limit.step > 0) {
			whose := map[string]string{"person": q.person.account, "plan": facts["plan"], "group": facts["group"]}[facts["scope"]]
			wanted[alertKey{"limit.reached", facts["scope"], whose, facts["limit"], facts["resets_at"]}] = true
		}
	}
	for _, id := range a.recorded {
		logged := r.log[id]
		if got := r.figures[row{logged.GetAccount(), recordedUse}]; got != (tally{requests: 1, cost: recordMicros}) {
			r.breach("the record %s is counted as %+v", id, got)
		}
		asked := logged.GetAskedAt().AsTime()
		resets := time.Date(asked.Year(), asked.Month()+1, 1, 0, 0, 0, 0, time.UTC).Format(time.RFC3339)
		for _, kind := range []string{"limit.near", "limit.reached"} {
			wanted[alertKey{kind, "person", logged.GetAccount(), "monthly_cost_micros", resets}] = true
		}
	}
	for key := range wanted {
		if a.delivered[key] == nil {
			r.breach("the alert %v was lost", key)
		}
	}
	again := 0
	for key, ids := range a.delivered {
		distinct := len(slices.Compact(slices.Sorted(slices.Values(ids))))
		if again += len(ids) - distinct; distinct > 1 && key.kind != "credit.exhausted" {
			r.breach("the alert %v came under %d ids", key, distinct)
		}
	}
	if a.unsigned+a.undelivered > 0 {
		r.breach("%d alerts had a bad signature, and %d stayed undelivered", a.unsigned, a.undelivered)
	}
	r.addLine("Alerts", "%d came, %d of them again after they were taken; %d were expected from what clients saw, of %d records and all refusals",
		len(a.tried), again, len(wanted), len(a.recorded))
}
