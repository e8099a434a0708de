package console

import (
	"encoding/json"
	"net/http"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

type policyData struct {
	*pb.GetPolicyResponse
	Caps       []field
	Gauges     []gauge
	Assistants assistantsSet
	Plans      []*pb.Plan
	// WebhookHost is empty without a webhook.
	WebhookHost string
	Alerts      []alert
	Pager       pager
}

// An alert has what its body says.
type alert struct {
	*pb.Alert `json:"-"`
	Type      string                                                         `json:"type"`
	Data      struct{ Account, Subject, Scope, Limit, ID, Assistant string } `json:"data"`
}

// A spendCap is one of the two caps in a policy.
type spendCap struct {
	name  string
	limit **int64
}

func capsOf(p *pb.Policy) []spendCap {
	return []spendCap{{"daily_cap", &p.DailyCapMicros}, {"monthly_cap", &p.MonthlyCapMicros}}
}

func (c *console) policy(w http.ResponseWriter, r *http.Request) (err error) {
	var d policyData
	if d.GetPolicyResponse, err = c.operator.GetPolicy(r.Context(), &pb.GetPolicyRequest{}); err != nil {
		return err
	}
	if d.Assistants, err = c.assistants(r); err != nil {
		return err
	}
	if d.Plans, err = c.allPlans(r); err != nil {
		return err
	}
	used := []*pb.Use{d.GetUsedToday(), d.GetUsedThisMonth()}
	for i, limit := range capsOf(d.GetPolicy()) {
		f := field{Name: limit.name, Label: limitName("", limit.name), Unit: c.Currency, Placeholder: "No cap"}
		if g := c.capGauge(f.Label, used[i].GetCostMicros(), *limit.limit); g != nil {
			f.Value, d.Gauges = amount.Money(**limit.limit), append(d.Gauges, *g)
		}
		d.Caps = append(d.Caps, f)
	}
	alerts, err := c.operator.ListAlerts(r.Context(), &pb.ListAlertsRequest{PageSize: 20, PageToken: r.URL.Query().Get("page")})
	if err != nil {
		return err
	}
	for _, stored := range alerts.GetAlerts() {
		a := alert{Alert: stored}
		if err := json.Unmarshal([]byte(stored.GetBodyJson()), &a); err != nil {
			return err
		}
		d.Alerts = append(d.Alerts, a)
	}
	d.WebhookHost, d.Pager = alerts.GetWebhookHost(), pagerOf(r, alerts.GetNextPageToken())
	return c.show(w, r, http.StatusOK, page{View: "policy", Title: "Policy", Section: "policy", Data: d})
}

func (c *console) setPolicy(r *http.Request, policy *pb.Policy, paths []string, done string) (outcome, error) {
	if len(paths) == 0 {
		return unchanged, nil
	}
	_, err := c.operator.SetPolicy(r.Context(), &pb.SetPolicyRequest{Policy: policy, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}})
	return outcome{Message: done}, err
}

func (c *console) pause(r *http.Request) (outcome, error) {
	paused, done := r.PostForm.Get("paused") == "true", "Questions are taken again."
	if paused {
		done = "Paused. New questions are refused."
	}
	return c.setPolicy(r, &pb.Policy{Paused: &paused}, []string{"paused"}, done)
}

func (c *console) setCaps(r *http.Request) (_ outcome, err error) {
	policy, paths := &pb.Policy{}, []string(nil)
	for _, limit := range capsOf(policy) {
		if text, changed := edited(r.PostForm, limit.name); changed {
			if *limit.limit, err = (amount.Parser{Currency: c.Currency}).Money(text); err != nil {
				return outcome{}, mistake("%s: %v.", limitName("", limit.name), err)
			}
			paths = append(paths, limit.name+"_micros")
		}
	}
	return c.setPolicy(r, policy, paths, "Saved.")
}

func (c *console) setDefaults(r *http.Request) (outcome, error) {
	form := r.PostForm
	budget, paths, err := c.readLimits(form, "default_")
	if err != nil {
		return outcome{}, err
	}
	if len(form["assistant"]) > 0 && emptied(form, "default_") {
		return outcome{}, errNoLimit
	}
	policy := &pb.Policy{DefaultBudget: budget, DefaultAssistants: form["assistant"]}
	if reticked(form, "assistant") {
		now, err := c.operator.GetPolicy(r.Context(), &pb.GetPolicyRequest{})
		switch had := now.GetPolicy(); {
		case err != nil:
			return outcome{}, err
		case !sameSet(had.GetDefaultAssistants(), form["was_assistant"]):
			return outcome{}, errStale("The default grant")
		case len(had.GetDefaultAssistants()) > 0 || len(paths) > 0:
		case proto.Size(had.GetDefaultBudget()) == 0:
			return outcome{}, errNoLimit
		default: // a first default grant must name its budget
			policy.DefaultBudget, paths = had.GetDefaultBudget(), []string{"default_budget"}
		}
		paths = append(paths, "default_assistants")
	}
	if plan, changed := edited(form, "default_plan"); changed {
		policy.DefaultPlan, paths = &plan, append(paths, "default_plan")
	}
	return c.setPolicy(r, policy, paths, "Saved.")
}
