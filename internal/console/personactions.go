package console

import (
	"net/http"
	"strconv"
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

// ofPerson gives an action the person whose account is in the path.
func (c *console) ofPerson(act func(*http.Request, *pb.Person) (outcome, error)) func(*http.Request) (outcome, error) {
	return func(r *http.Request) (outcome, error) {
		person, err := c.personAt(r)
		if err != nil {
			return outcome{}, err
		}
		return act(r, person)
	}
}

func (c *console) addCredit(r *http.Request, p *pb.Person) (outcome, error) {
	form := r.PostForm
	micros, err := amount.Parser{Currency: c.Currency}.Money(strings.TrimSpace(form.Get("amount")))
	req := &pb.AddCreditRequest{Subject: p.GetSubject(), Id: form.Get("credit"), Reason: strings.TrimSpace(form.Get("reason"))}
	switch {
	case err != nil:
		return outcome{}, mistake("Amount: %v.", err)
	case micros == nil || *micros == 0:
		return outcome{}, mistake("Give an amount above 0.")
	case req.GetReason() == "":
		return outcome{}, mistake("Give a reason.")
	}
	if req.ExpiresAt, err = c.readDay(form, "expires"); err != nil {
		return outcome{}, err
	}
	until := ""
	if req.CostMicros = *micros; req.GetExpiresAt() != nil {
		until = ", until " + when(req.GetExpiresAt()) + " UTC"
	}
	if key := strconv.FormatInt(*micros, 10); form.Get("confirmed") != key {
		return outcome{Ask: &confirmation{
			Confirm: "Give " + isolated(p.GetHandle()) + " " + c.exactMoney(*micros) + " of credit" + until + "?",
			Detail:  "It pays for what their own money limits do not cover. Token limits and shared budgets still bind.", Verb: "Add credit", Key: key,
		}}, nil
	}
	added, err := c.operator.AddCredit(r.Context(), req)
	return outcome{Message: "Added " + c.exactMoney(*micros) + ". They have " + c.money(added.GetCreditMicros()) + " of credit."}, err
}

func (c *console) revokeCredit(r *http.Request, p *pb.Person) (outcome, error) {
	revoked, err := c.operator.RevokeCredit(r.Context(), &pb.RevokeCreditRequest{Subject: p.GetSubject(), Id: r.PostForm.Get("credit")})
	done := "Took back " + c.exactMoney(revoked.GetCredit().GetRevokedMicros()) + "."
	if revoked.GetInFlightMicros() > 0 {
		done += " Questions in flight may still spend " + c.exactMoney(revoked.GetInFlightMicros()) + " of it."
	}
	return outcome{Message: done}, err
}

func (c *console) assignPlan(r *http.Request, p *pb.Person) (_ outcome, err error) {
	plan, otherPlan := edited(r.PostForm, "plan")
	until, otherEnd := edited(r.PostForm, "until")
	req := &pb.AssignPlanRequest{Subject: p.GetSubject(), Plan: plan}
	switch {
	case !otherPlan && !otherEnd:
		return unchanged, nil
	case r.PostForm.Get("was_plan") != assigned(p.GetPlan(), p.GetPlanSource()) || r.PostForm.Get("was_until") != day(p.GetPlanUntil()):
		return outcome{}, errStale("Their plan")
	case plan == "" && otherEnd && until != "":
		return outcome{}, mistake("Pick the plan that is to end then.")
	case plan == "":
	case !otherEnd:
		req.Until = p.GetPlanUntil() // with its time of day, which the form lacks
	default:
		if req.Until, err = c.readDay(r.PostForm, "until"); err != nil {
			return outcome{}, err
		}
	}
	_, err = c.operator.AssignPlan(r.Context(), req)
	return outcome{Message: assignment("plan", plan)}, err
}

func (c *console) assignGroup(r *http.Request, p *pb.Person) (outcome, error) {
	group, changed := edited(r.PostForm, "group")
	if !changed {
		return unchanged, nil
	}
	_, err := c.operator.AssignGroup(r.Context(), &pb.AssignGroupRequest{Subject: p.GetSubject(), Group: group})
	return outcome{Message: assignment("group", group)}, err
}

func assignment(kind, id string) string {
	if id == "" {
		return "They have no assigned " + kind + " now."
	}
	return "Assigned the " + kind + " " + id + "."
}

func (c *console) block(r *http.Request, p *pb.Person) (outcome, error) {
	_, err := c.operator.BlockPerson(r.Context(), &pb.BlockPersonRequest{Subject: p.GetSubject()})
	return outcome{Message: "Blocked."}, err
}

func (c *console) unblock(r *http.Request, p *pb.Person) (outcome, error) {
	_, err := c.operator.UnblockPerson(r.Context(), &pb.UnblockPersonRequest{Subject: p.GetSubject()})
	return outcome{Message: "Unblocked."}, err
}

func (c *console) deletePerson(r *http.Request) (outcome, error) {
	_, err := c.operator.DeletePerson(r.Context(), &pb.DeletePersonRequest{Account: r.PathValue("account")})
	return outcome{Location: home + "people", Message: "Deleted."}, err
}
