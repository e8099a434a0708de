package console

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/refusal"
)

// shownMembers is how many a plan's or a group's page names.
const shownMembers = 12

// poolsData is for the list of plans or groups, and for the page of one.
type poolsData struct {
	// Kind is "plan" or "group".
	Kind       string
	Plans      []*pb.Plan
	Groups     []*pb.Group
	Pager      pager
	Assistants assistantsSet
	// Default is the id of the default plan.
	Default string
	// ID and Members are set on the page of one.
	ID      string
	Members []*pb.Person
}

// NoPlan and NoGroup are what the forms for new ones start from.
func (poolsData) NoPlan() *pb.Plan { return &pb.Plan{} }

func (poolsData) NoGroup() *pb.Group { return &pb.Group{} }

// IDs narrows a list to the one that the page is of, if any.
func (d poolsData) IDs() []string {
	if d.ID == "" {
		return nil
	}
	return []string{d.ID}
}

func poolPath(kind, id string) string { return home + kind + "s?id=" + url.QueryEscape(id) }

func (c *console) allPlans(r *http.Request) ([]*pb.Plan, error) {
	list, err := c.operator.ListPlans(r.Context(), &pb.ListPlansRequest{PageSize: 1000})
	return list.GetPlans(), err
}

func (c *console) plans(w http.ResponseWriter, r *http.Request) (err error) {
	d := poolsData{Kind: "plan", ID: strings.TrimSpace(r.URL.Query().Get("id"))}
	if d.Assistants, err = c.assistants(r); err != nil {
		return err
	}
	policy, err := c.operator.GetPolicy(r.Context(), &pb.GetPolicyRequest{})
	if err != nil {
		return err
	}
	list, err := c.operator.ListPlans(r.Context(), &pb.ListPlansRequest{Ids: d.IDs(), WithMembers: true, PageSize: perPage, PageToken: r.URL.Query().Get("page")})
	if err != nil {
		return err
	}
	d.Plans, d.Pager, d.Default = list.GetPlans(), pagerOf(r, list.GetNextPageToken()), policy.GetPolicy().GetDefaultPlan()
	return c.showPools(w, r, d, &pb.ListPeopleRequest{Plan: d.ID})
}

// showPools shows the list, or with an id that one and its first members.
func (c *console) showPools(w http.ResponseWriter, r *http.Request, d poolsData, members *pb.ListPeopleRequest) error {
	section := d.Kind + "s"
	if d.ID == "" {
		return c.show(w, r, http.StatusOK, page{View: section, Title: limitName("", section), Section: section, Data: d})
	}
	if len(d.Plans)+len(d.Groups) == 0 {
		return refusal.New(refusal.NotFound, "There is no %s with this id. Ids are case-sensitive.", d.Kind)
	}
	members.PageSize = shownMembers
	list, err := c.operator.ListPeople(r.Context(), members)
	if err != nil {
		return err
	}
	d.Members = list.GetPeople()
	return c.show(w, r, http.StatusOK, page{View: d.Kind, Title: d.ID, Section: section, Data: d})
}

// readPlan returns the plan in a form, and the paths of what was edited.
func (c *console) readPlan(form url.Values) (plan *pb.Plan, paths []string, err error) {
	plan = &pb.Plan{Id: strings.TrimSpace(form.Get("pool")), Assistants: form["assistant"], ModesOnly: form.Has("modes_only")}
	var shared []string
	if plan.Budget, paths, err = c.readLimits(form, ""); err == nil {
		plan.SharedBudget, shared, err = c.readLimits(form, "shared_")
	}
	if paths = append(paths, shared...); err == nil && (form.Has("new") && len(paths) == 0 || emptied(form, "", "shared_")) {
		err = errNoLimit
	}
	if err != nil {
		return nil, nil, err
	}
	text := func(name string) string {
		value, changed := edited(form, name)
		if changed {
			paths = append(paths, name)
		}
		return value
	}
	plan.Name, plan.Modes = text("name"), strings.Fields(strings.ReplaceAll(text("modes"), ",", " "))
	ceiling, err := amount.Parser{}.Tokens(text("max_output_tokens"))
	switch {
	case err != nil:
		return nil, nil, mistake("Output ceiling: %v.", err)
	case ceiling != nil && (*ceiling == 0 || *ceiling > math.MaxInt32):
		return nil, nil, mistake("Output ceiling: give a number of tokens such as 4,000, or none.")
	case ceiling != nil:
		plan.MaxOutputTokens = new(int32(*ceiling))
	}
	if reticked(form, "assistant") {
		paths = append(paths, "assistants")
	}
	if reticked(form, "modes_only") {
		paths = append(paths, "modes_only")
	}
	return plan, paths, nil
}

func (c *console) setPlan(r *http.Request) (outcome, error) {
	plan, paths, err := c.readPlan(r.PostForm)
	if err != nil {
		return outcome{}, err
	}
	now, err := c.operator.ListPlans(r.Context(), &pb.ListPlansRequest{Ids: []string{plan.GetId()}})
	if err != nil {
		return outcome{}, err
	}
	exists := len(now.GetPlans()) > 0
	if exists && !r.PostForm.Has("new") && slices.Contains(paths, "assistants") && !sameSet(now.GetPlans()[0].GetAssistants(), r.PostForm["was_assistant"]) {
		return outcome{}, errStale("The plan’s assistants")
	}
	return savePool(r, "plan", exists, paths, func(mask *fieldmaskpb.FieldMask) error {
		_, err := c.operator.SetPlan(r.Context(), &pb.SetPlanRequest{Plan: plan, UpdateMask: mask})
		return err
	})
}

// savePool changes what was edited, or makes a new one, which must not replace another.
func savePool(r *http.Request, kind string, exists bool, paths []string, set func(*fieldmaskpb.FieldMask) error) (outcome, error) {
	switch id, isNew := strings.TrimSpace(r.PostForm.Get("pool")), r.PostForm.Has("new"); {
	case isNew && exists:
		return outcome{}, mistake("The %s %s exists already. Open it to change it, or pick another id.", kind, id)
	case isNew:
		return outcome{Location: poolPath(kind, id), Message: "The " + kind + " is made."}, set(nil)
	case len(paths) == 0:
		return unchanged, nil
	}
	return outcome{Message: "Saved."}, set(&fieldmaskpb.FieldMask{Paths: paths})
}

func (c *console) addToPlan(r *http.Request) (outcome, error) {
	until, err := c.readDay(r.PostForm, "until")
	if err != nil {
		return outcome{}, err
	}
	return c.addToPool(r, "plan", func(id string, subjects []string) error {
		_, err := c.operator.AssignPlan(r.Context(), &pb.AssignPlanRequest{Plan: id, Subjects: subjects, Until: until})
		return err
	})
}

func (c *console) addToPool(r *http.Request, kind string, assign func(id string, subjects []string) error) (outcome, error) {
	id := r.PostForm.Get("pool")
	if id == "" { // which would end their assignments
		return outcome{}, mistake("Name the %s.", kind)
	}
	who, err := c.readNamed(r)
	if err != nil {
		return outcome{}, err
	}
	if ask := who.review(r.PostForm, "Assign "+who.count()+" to "+isolated(id)+", in place of any other "+kind+"?", "Assign"); ask != nil {
		if kind == "plan" {
			ask.Detail += endsReplaced(who, r.PostForm.Get("until"))
		}
		return outcome{Ask: ask}, nil
	}
	return outcome{Message: "Assigned " + who.count() + "."}, assign(id, who.subjects())
}

// endsReplaced says how an assignment ends, and whose present end that replaces.
func endsReplaced(who named, until string) string {
	lines := []string{"", "It ends: " + cmp.Or(until, "never") + "."}
	for _, p := range who.known {
		if p.GetPlanUntil() != nil {
			lines = append(lines, "That replaces the end of "+isolated(p.GetHandle())+"’s plan "+p.GetPlan()+" on "+day(p.GetPlanUntil())+".")
		}
	}
	return strings.Join(lines, "\n")
}

func (c *console) deletePlan(r *http.Request) (outcome, error) {
	_, err := c.operator.DeletePlan(r.Context(), &pb.DeletePlanRequest{Id: r.PostForm.Get("pool")})
	return outcome{Location: home + "plans", Message: "The plan is deleted."}, err
}
