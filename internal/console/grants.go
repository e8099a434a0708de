package console

import (
	"net/http"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// grant gives assistants, and the limits that were written, to the people whom the form names.
func (c *console) grant(r *http.Request) (outcome, error) {
	form := r.PostForm
	budget, given, err := c.readLimits(form, "")
	if err != nil {
		return outcome{}, err
	}
	who, err := c.readNamed(r)
	if err != nil {
		return outcome{}, err
	}
	keep, keeping, first := form.Has("keep_budgets"), 0, len(who.unknown)
	for _, p := range who.known {
		if len(p.GetAssistants()) == 0 {
			first++
		}
		if keep && len(p.GetAssistants())+proto.Size(p.GetBudget()) > 0 {
			keeping++
		}
	}
	switch {
	case len(form["assistant"]) == 0:
		return outcome{}, mistake("Pick at least one assistant.")
	case len(given) == 0 && first > 0:
		return outcome{}, errNoLimit
	}
	if ask := who.review(form, "Grant to "+who.count()+"?", "Grant"); ask != nil {
		return outcome{Ask: ask}, nil
	}
	_, err = c.operator.Grant(r.Context(), &pb.GrantRequest{
		Subjects: who.subjects(), Assistants: form["assistant"], Budget: budget, KeepBudgets: keep,
		UpdateMask: &fieldmaskpb.FieldMask{Paths: append(given, "assistants")},
	})
	done := "Granted to " + who.count() + "."
	if keeping > 0 && len(given) > 0 {
		done += " The limits were not applied to " + plural(keeping, "person", "people") + " with a budget already."
	}
	return outcome{Message: done}, err
}

func (c *console) change(r *http.Request, person *pb.Person) (outcome, error) {
	form := r.PostForm
	budget, paths, err := c.readLimits(form, "")
	if err != nil {
		return outcome{}, err
	}
	if person.GetPlan() == "" && emptied(form, "") {
		return outcome{}, errNoLimit
	}
	req := &pb.ChangeRequest{Account: person.GetAccount(), Budget: budget}
	if reticked(form, "assistant") {
		req.Assistants = form["assistant"]
		if paths, err = withAssistants(r, person, req, paths); err != nil {
			return outcome{}, err
		}
	}
	if len(paths) == 0 {
		return unchanged, nil
	}
	req.UpdateMask = &fieldmaskpb.FieldMask{Paths: paths}
	_, err = c.operator.Change(r.Context(), req)
	return outcome{Message: "Saved."}, err
}

// withAssistants completes a change of assistants, and returns its paths. It refuses
// one from a page that shows other assistants than the person has now.
func withAssistants(r *http.Request, person *pb.Person, req *pb.ChangeRequest, paths []string) ([]string, error) {
	var now []string
	for _, g := range person.GetAssistants() {
		now = append(now, g.GetAssistant())
	}
	switch {
	case len(req.GetAssistants()) == 0 && person.GetPlan() == "":
		return nil, mistake("Keep at least one assistant, or revoke the grant.")
	case !sameSet(now, r.PostForm["was_assistant"]):
		return nil, errStale("Their grant")
	case len(person.GetAssistants()) > 0 || len(paths) > 0:
		return append(paths, "assistants"), nil
	case proto.Size(person.GetBudget()) == 0:
		return nil, mistake("A grant of their own outlasts their plan, so set at least one limit. To leave only the plan’s, write “none” in one of them.")
	}
	// A first grant must name a budget, and they have one of their own.
	req.Budget = person.GetBudget()
	return []string{"assistants", "budget"}, nil
}

func (c *console) revoke(r *http.Request) (outcome, error) {
	left, err := c.operator.Revoke(r.Context(), &pb.RevokeRequest{Account: r.PathValue("account")})
	if left.GetPlan() != "" {
		return outcome{Message: "Revoked. They still have the plan " + left.GetPlan() + " (" + sourceOf(left.GetPlanSource()) + ")."}, err
	}
	return outcome{Message: "Revoked."}, err
}
