package console

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/refusal"
)

const perPage = 50

// A pager has the links between the pages of a list. Each is empty where there is no such page.
type pager struct{ First, Next string }

func pagerOf(r *http.Request, nextToken string) (p pager) {
	query := r.URL.Query()
	if query.Get("page") != "" {
		query.Del("page")
		p.First = "?" + query.Encode()
	}
	if nextToken != "" {
		query.Set("page", nextToken)
		p.Next = "?" + query.Encode()
	}
	return p
}

type peopleData struct {
	*User
	Request *pb.ListPeopleRequest
	// Show is the filter that is picked.
	Show       string
	People     []*pb.Person
	Pager      pager
	Assistants assistantsSet
	// Months can be exported, and Month is this one.
	Months []time.Time
	Month  time.Time
}

// Narrowed reports whether the list leaves anyone out.
func (d peopleData) Narrowed() bool {
	return d.Show+d.Request.GetStartingWith()+d.Request.GetPlan()+d.Request.GetGroup()+d.Request.GetPageToken() != ""
}

func (c *console) people(w http.ResponseWriter, r *http.Request) (err error) {
	query := r.URL.Query()
	search := strings.TrimSpace(query.Get("q"))
	d := peopleData{User: userOf(r.Context()), Show: query.Get("show"), Months: keptMonths(c.Now())}
	if d.Month = d.Months[0]; query.Get("granted") != "" {
		d.Show = "granted"
	}
	d.Request = &pb.ListPeopleRequest{
		StartingWith: search, Plan: query.Get("plan"), Group: query.Get("group"), WithRefusals: true, PageSize: perPage, PageToken: query.Get("page"),
		GranteesOnly: d.Show == "granted", NearLimitOnly: d.Show == "near", RefusedOnly: d.Show == "refused",
	}
	list, err := c.operator.ListPeople(r.Context(), d.Request)
	if err != nil {
		return err
	}
	d.People, d.Pager = list.GetPeople(), pagerOf(r, list.GetNextPageToken())
	if search != "" && d.Request.GetPageToken() == "" {
		whole := proto.CloneOf(d.Request)
		if whole.StartingWith, whole.Subjects = "", []string{search}; uuid.Validate(search) == nil && len(search) == len(uuid.Nil.String()) {
			whole.Accounts = []string{search}
		}
		exact, err := c.operator.ListPeople(r.Context(), whole)
		if err != nil {
			return err
		}
		d.People = append(exact.GetPeople(), slices.DeleteFunc(d.People, func(p *pb.Person) bool { return p.GetSubject() == search || p.GetAccount() == search })...)
	}
	if d.Assistants, err = c.assistants(r); err != nil {
		return err
	}
	return c.show(w, r, http.StatusOK, page{View: "people", Title: "People", Section: "people", Data: d})
}

// personAt returns the person whose account is in the request's path.
func (c *console) personAt(r *http.Request) (*pb.Person, error) {
	return c.personWith(r, r.PathValue("account"))
}

func (c *console) personWith(r *http.Request, account string) (*pb.Person, error) {
	found, err := c.operator.ListPeople(r.Context(), &pb.ListPeopleRequest{Accounts: []string{account}})
	if err != nil {
		return nil, err
	}
	if len(found.GetPeople()) == 0 {
		return nil, refusal.New(refusal.NotFound, "No one has this account. They may have been deleted.")
	}
	return found.GetPeople()[0], nil
}
