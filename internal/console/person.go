package console

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// latest is how many questions and credits a person's page shows.
const latest = 15

type personData struct {
	*User
	*pb.GetPersonResponse
	Assistants assistantsSet
	Obstacles  []obstacle
	// These three have the newest first. Figures are this month's by day.
	Questions []*pb.Question
	Credits   []*pb.Credit
	Figures   []*pb.Figures
	// OlderCredits is how many are not shown.
	OlderCredits int
	// CreditID makes a second post of the form add nothing.
	CreditID string
	Plans    []*pb.Plan
	Groups   []*pb.Group

	today time.Time
}

// Choices returns the checkboxes of the person's own grant.
func (d personData) Choices() choices {
	var own []string
	for _, g := range d.GetPerson().GetAssistants() {
		own = append(own, g.GetAssistant())
	}
	c := d.Assistants.Choices(own)
	for i, box := range c {
		if slices.ContainsFunc(d.GetPerson().GetPlanAssistants(), func(g *pb.GrantedAssistant) bool { return g.GetAssistant() == box.ID }) {
			c[i].Note = "in their plan"
		}
	}
	return c
}

// Granted returns all their assistants.
func (d personData) Granted() []*pb.GrantedAssistant {
	return slices.Concat(d.GetPerson().GetAssistants(), d.GetPerson().GetPlanAssistants())
}

// AssignedPlan and AssignedGroup are empty where theirs is from a token or the default.
func (d personData) AssignedPlan() string {
	return assigned(d.GetPerson().GetPlan(), d.GetPerson().GetPlanSource())
}

func (d personData) AssignedGroup() string {
	return assigned(d.GetPerson().GetGroup(), d.GetPerson().GetGroupSource())
}

func assigned(id string, source pb.MembershipSource) string {
	if source != pb.MembershipSource_MEMBERSHIP_SOURCE_ASSIGNED {
		return ""
	}
	return id
}

func (c *console) onePerson(w http.ResponseWriter, r *http.Request) error {
	person, err := c.personAt(r)
	if err != nil {
		return err
	}
	d := personData{User: userOf(r.Context()), CreditID: "console-" + strings.ToLower(rand.Text()[:12]), today: figures.CalendarAt(c.Now()).Today}
	if d.GetPersonResponse, err = c.operator.GetPerson(r.Context(), &pb.GetPersonRequest{Account: person.GetAccount(), WithAssistantStates: true}); err != nil {
		return err
	}
	for _, read := range []func(*http.Request, *personData) error{c.readQuestions, c.readCredits, c.readFigures, c.readChoices} {
		if err := read(r, &d); err != nil {
			return err
		}
	}
	d.Obstacles = c.obstacles(d)
	return c.show(w, r, http.StatusOK, page{View: "person", Title: person.GetHandle(), Section: "people", Data: d})
}

func (c *console) readQuestions(r *http.Request, d *personData) error {
	for _, month := range keptMonths(c.Now()) {
		page, err := c.operator.ListQuestions(r.Context(), &pb.ListQuestionsRequest{
			Account: d.GetPerson().GetAccount(), Month: month.Format(monthLayout), PageSize: int32(latest - len(d.Questions)),
		})
		if d.Questions = append(d.Questions, page.GetQuestions()...); err != nil || len(d.Questions) == latest {
			return err
		}
	}
	return nil
}

func (c *console) readCredits(r *http.Request, d *personData) error {
	req := &pb.ListCreditsRequest{Subject: d.GetPerson().GetSubject(), PageSize: 1000}
	for {
		page, err := c.operator.ListCredits(r.Context(), req)
		d.Credits = append(d.Credits, page.GetCredits()...)
		older := max(0, len(d.Credits)-latest)
		d.Credits, d.OlderCredits = d.Credits[older:], d.OlderCredits+older
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			slices.Reverse(d.Credits)
			return err
		}
	}
}

func (c *console) readFigures(r *http.Request, d *personData) error {
	page, err := c.operator.ListFigures(r.Context(), &pb.ListFiguresRequest{Account: d.GetPerson().GetAccount(), ByDay: true, PageSize: 1000})
	d.Figures = page.GetFigures()
	slices.Reverse(d.Figures)
	return err
}

// readChoices reads what an operator's forms offer.
func (c *console) readChoices(r *http.Request, d *personData) (err error) {
	if d.Assistants, err = c.assistants(r); err != nil || !d.May("ListPlans") {
		return err
	}
	if d.Plans, err = c.allPlans(r); err != nil {
		return err
	}
	groups, err := c.operator.ListGroups(r.Context(), &pb.ListGroupsRequest{})
	d.Groups = groups.GetGroups()
	return err
}
