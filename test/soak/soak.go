//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"runtime/debug"
	"slices"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// An outcome is all that is known after a run, from the clients, the provider
// and Stipend. Checking it needs nothing else.
type outcome struct {
	options
	took      time.Duration
	people    []*person
	questions []*question
	// events are the injected faults, and loggedErrors the errors that replicas logged.
	events, loggedErrors []string
	// figures are Stipend's, summed over days so that midnight changes nothing.
	// lapsed is the part of them that stems from lapsed holds.
	figures, lapsed map[row]tally
	held            int
	// wrongHeldSums are the running sums that differ from the holds.
	wrongHeldSums []string
	// log has the question log by id, and wrongLogSums the figures that it does not add up to.
	log          map[string]*pb.Question
	wrongLogSums []string
	// usedByAll is what the caps are measured against, in the month of the end.
	// figuresOfAll sums that month's figures.
	usedByAll, figuresOfAll use
	// capRaises counts the times that the cap was used up.
	capRaises int64
	// killed has when each replica was killed, and sizes are from before each fault and from the end.
	killed []time.Time
	sizes  []sizes
	// Each of these is nil in the other forms.
	*alertsOutcome
	*plansOutcome
	*noisyOutcome
	*outageOutcome
	*boutsOutcome
	*retentionOutcome
}

type use struct{ tokens, cost int64 }

// A row is one person's use of one assistant.
type row struct{ account, assistant string }

func soak(ctx context.Context, o options) (_ *outcome, err error) {
	if o.all {
		// The mock shares this heap with a million questions, and stalls while a collection lags behind the floods' large requests.
		defer debug.SetGCPercent(debug.SetGCPercent(300))
	}
	ledger := &ledger{options: o, cap: &risingLimit{step: capStep(o)}, opened: time.Now()}
	model := &noisyProvider{counts: newNoiseCounts(), cap: ledger.cap}
	provider := httptest.NewServer(model.beside(ledger))
	defer provider.Close()
	d := &deployment{}
	defer func() { err = errors.Join(err, d.close()) }()
	var alerts *alertsOutcome
	if o.kills() {
		alerts = &alertsOutcome{delivered: map[alertKey][]string{}, tried: map[string]bool{}}
		webhook := httptest.NewServer(alerts)
		defer webhook.Close()
		d.webhookURL = webhook.URL
	}
	if err := d.start(ctx, o, provider.URL); err != nil {
		return nil, err
	}
	ledger.clock, model.clock = d.clock, d.clock
	l := &load{options: o, deployment: d, ledger: ledger, met: newCoverage()}
	if err := l.enrol(ctx); err != nil {
		return nil, err
	}

	result, began, beganOnClock := &outcome{options: o, people: l.people, alertsOutcome: alerts}, time.Now(), d.clock.Now()
	stopOthers := func() error { return nil }
	if o.all {
		result.boutsOutcome = &boutsOutcome{model: model}
		if stopOthers, err = result.startBouts(ctx, l); err != nil {
			return nil, err
		}
	} else if o.chaos && !o.capped {
		stopOthers = alerts.startRecording(ctx, l)
	}
	stop := l.start(ctx)
	if o.kills() {
		err = result.injectFaults(ctx, d, l)
	}
	if err == nil {
		err = l.awaitAsked(ctx, max(o.questions, l.atLeast))
		awaitCoverage(ctx, 2*time.Minute, l.metAll)
	}
	if err == nil && o.all {
		awaitCoverage(ctx, 3*time.Minute, result.bit)
	}
	if err = errors.Join(err, stop(), stopOthers()); err != nil {
		return nil, err
	}
	result.took = time.Since(began)

	if err = result.readStipend(ctx, d, beganOnClock); err == nil && o.plans {
		result.plansOutcome, err = readPlans(ctx, d, l.people)
	}
	if err == nil && alerts != nil {
		err = alerts.await(ctx, d)
	}
	if err == nil && o.all {
		result.flooded = model.served()
		result.retentionOutcome, err = forgetTheRun(ctx, l, model)
	}
	provider.Close()
	result.questions, result.capRaises = ledger.questions, ledger.cap.raises()
	return result, err
}

// readStipend stops the replicas, and reads what they have counted and logged.
func (o *outcome) readStipend(ctx context.Context, d *deployment, began time.Time) error {
	// Holds get time to end or lapse. Any that stay are for the report to name.
	draining, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_ = rig.Until(draining, func() error {
		return d.primary.Query(draining, rig.Database, "SELECT true WHERE NOT EXISTS (SELECT FROM holds)", new(bool))
	})
	// Stopped replicas have nothing in flight. A new one reports the figures.
	if err := d.replaceAll(ctx); err != nil {
		return err
	}
	o.loggedErrors = d.loggedErrors()
	return errors.Join(o.noteSizes(ctx, d), o.readFigures(ctx, d, began), o.readLog(ctx, d, began), o.readHolds(ctx, d), o.readUseOfAll(ctx, d))
}

func (o *outcome) readFigures(ctx context.Context, d *deployment, began time.Time) error {
	o.figures = map[row]tally{}
	operator := pb.NewAssistantOperatorClient(d.replica(0).conn)
	for _, month := range d.monthsSince(began) {
		o.figuresOfAll = use{}
		for req := (&pb.ListFiguresRequest{Month: month, PageSize: 1000}); ; {
			page, err := operator.ListFigures(rig.Bearing(ctx, rig.OperatorToken()), req)
			if err != nil {
				return fmt.Errorf("reading the figures: %w", err)
			}
			for _, f := range page.GetFigures() {
				key := row{f.GetAccount(), f.GetAssistant()}
				o.figures[key] = o.figures[key].plus(tally{
					f.GetRequests(), f.GetEstimatedRequests(), f.GetInputTokens(), f.GetCachedTokens(), f.GetOutputTokens(), f.GetCostMicros(),
				})
				o.figuresOfAll.tokens += f.GetInputTokens() + f.GetOutputTokens()
				o.figuresOfAll.cost += f.GetCostMicros()
			}
			if req.PageToken = page.GetNextPageToken(); req.PageToken == "" {
				break
			}
		}
	}
	return nil
}

func (d *deployment) monthsSince(began time.Time) []string {
	return slices.Compact([]string{began.UTC().Format(monthly), d.clock.Now().UTC().Format(monthly)})
}

func (o *outcome) readLog(ctx context.Context, d *deployment, began time.Time) (err error) {
	o.log = map[string]*pb.Question{}
	operator := pb.NewAssistantOperatorClient(d.replica(0).conn)
	for _, month := range d.monthsSince(began) {
		for req, more := (&pb.ListQuestionsRequest{Month: month, PageSize: 1000}), true; more; more = req.GetPageToken() != "" {
			page, err := operator.ListQuestions(rig.Bearing(ctx, rig.OperatorToken()), req)
			if err != nil {
				return fmt.Errorf("reading the log: %w", err)
			}
			for _, q := range page.GetQuestions() {
				o.log[q.GetId()] = q
			}
			req.PageToken = page.GetNextPageToken()
		}
	}
	o.wrongLogSums, err = d.primary.WrongLogSums(ctx, rig.Database)
	return err
}

func (o *outcome) readUseOfAll(ctx context.Context, d *deployment) error {
	policy, err := pb.NewAssistantOperatorClient(d.replica(0).conn).GetPolicy(rig.Bearing(ctx, rig.OperatorToken()), &pb.GetPolicyRequest{})
	o.usedByAll = use{policy.GetUsedThisMonth().GetTokens(), policy.GetUsedThisMonth().GetCostMicros()}
	return err
}

// readHolds reads the database itself, since no call shows what has lapsed.
func (o *outcome) readHolds(ctx context.Context, d *deployment) (err error) {
	if o.wrongHeldSums, err = d.primary.WrongHeldSums(ctx, rig.Database); err != nil {
		return err
	}
	var holds []struct {
		Account, Assistant  string
		Lapsed              bool
		Input, Output, Cost int64
	}
	err = d.primary.Query(ctx, rig.Database, `SELECT coalesce(json_agg(h), '[]') FROM (
		SELECT account, assistant, true AS lapsed, estimated_input_tokens AS input, estimated_output_tokens AS output, estimated_cost_micros AS cost
		FROM lapsed_holds UNION ALL SELECT account, assistant, false, 0, 0, 0 FROM holds) h`, &holds)
	o.lapsed = map[row]tally{}
	for _, h := range holds {
		if !h.Lapsed {
			o.held++
			continue
		}
		key := row{h.Account, h.Assistant}
		o.lapsed[key] = o.lapsed[key].plus(tally{requests: 1, estimated: 1, input: h.Input, output: h.Output, cost: h.Cost})
	}
	return err
}
