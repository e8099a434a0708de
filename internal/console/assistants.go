package console

import (
	"cmp"
	"net/http"
	"slices"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// assistantsSet are the instance's assistants, for a template.
type assistantsSet []*pb.AssistantSetUp

// assistants returns none for support, whose pages then show ids.
func (c *console) assistants(r *http.Request) (assistantsSet, error) {
	if !userOf(r.Context()).May("GetSetUp") {
		return nil, nil
	}
	setUp, err := c.operator.GetSetUp(r.Context(), &pb.GetSetUpRequest{SkipPeople: true})
	return setUp.GetAssistants(), err
}

// find returns nil for one that is not configured.
func (set assistantsSet) find(id string) *pb.AssistantSetUp {
	for _, a := range set {
		if a.GetId() == id {
			return a
		}
	}
	return nil
}

// Name returns an assistant's name, or its id once it is no longer configured.
func (set assistantsSet) Name(id string) string { return cmp.Or(set.find(id).GetName(), id) }

// choices are checkboxes for assistants.
type choices []choice

type choice struct {
	ID, Name, Note string
	// Has says that it is given now.
	Has, Ticked bool
}

// Choices has those that are given ticked, also any that is no longer configured, so that saving keeps it.
func (set assistantsSet) Choices(given []string) (all choices) {
	for _, a := range set {
		has := slices.Contains(given, a.GetId())
		all = append(all, choice{a.GetId(), a.GetName(), a.GetModel(), has, has})
	}
	for _, id := range given {
		if set.find(id) == nil {
			all = append(all, choice{id, id, "no longer configured", true, true})
		}
	}
	return all
}

// Fresh is Choices for something new. An instance's only assistant is ticked.
func (set assistantsSet) Fresh() choices {
	all := set.Choices(nil)
	if len(all) == 1 {
		all[0].Ticked = true
	}
	return all
}

// An assistantUse is an assistant with everyone's use of it.
type assistantUse struct {
	*pb.AssistantSetUp
	Today, Month totals
}

type assistantsData struct {
	Set  assistantsSet
	List []assistantUse
	// Paused is the switch for all.
	Paused bool
}

func (c *console) assistantsPage(w http.ResponseWriter, r *http.Request) (err error) {
	var d assistantsData
	if d.Set, err = c.assistants(r); err != nil {
		return err
	}
	policy, err := c.operator.GetPolicy(r.Context(), &pb.GetPolicyRequest{})
	if err != nil {
		return err
	}
	overview, err := c.operator.GetOverview(r.Context(), &pb.GetOverviewRequest{SkipPeople: true})
	if err != nil {
		return err
	}
	for _, a := range d.Set {
		days := slices.DeleteFunc(slices.Clone(overview.GetDays()), func(d *pb.DayUse) bool { return d.GetAssistant() != a.GetId() })
		d.List = append(d.List, assistantUse{a, totalOf(days, overview.GetToday()), totalOf(days, "")})
	}
	d.Paused = policy.GetPolicy().GetPaused()
	return c.show(w, r, http.StatusOK, page{View: "assistants", Title: "Assistants", Section: "assistants", Data: d})
}

func (c *console) pauseAssistant(r *http.Request) (outcome, error) {
	id, done := r.PostForm.Get("assistant"), " takes questions again."
	now, err := c.operator.GetPolicy(r.Context(), &pb.GetPolicyRequest{})
	if err != nil {
		return outcome{}, err
	}
	paused := slices.DeleteFunc(now.GetPolicy().GetPausedAssistants(), func(other string) bool { return other == id })
	if r.PostForm.Get("paused") == "true" {
		paused, done = append(paused, id), " is paused."
	}
	return c.setPolicy(r, &pb.Policy{PausedAssistants: paused}, []string{"paused_assistants"}, isolated(id)+done)
}
