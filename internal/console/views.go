package console

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/text/secure/bidirule"
	"golang.org/x/text/unicode/bidi"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/inert"
)

// views are the templates, and the currency that they write money in.
type views struct {
	units
	templates *template.Template
}

func newViews(currency string) views {
	u := units{currency}
	return views{u, template.Must(template.New("").Funcs(template.FuncMap{
		"money": u.money, "exactMoney": u.exactMoney, "gauges": u.gauges, "balance": u.balance, "budgetGauges": u.budgetGauges, "budget": u.budget,
		"ownFields": u.ownFields, "fields": u.fields, "sharedLeft": u.sharedLeft, "source": sourceOf, "limitName": limitName, "cause": causeOf,
		"when": when, "day": day, "plural": plural[int64], "join": strings.Join, "currency": func() string { return currency },
		"count": amount.Count, "short": short, "duration": duration, "markdown": markdown,
		"inertLine": inert.Line, "inertText": inert.Text, "isolated": isolated,
		"static": func(file string) string { return home + "static/" + staticVersion() + "/" + file },
	}).ParseFS(files, "templates/*.html"))}
}

// sourceOf says why someone has a plan or a group, unless it is assigned.
func sourceOf(source pb.MembershipSource) string {
	return map[pb.MembershipSource]string{pb.MembershipSource_MEMBERSHIP_SOURCE_CLAIM: "from their token", pb.MembershipSource_MEMBERSHIP_SOURCE_DEFAULT: "the default"}[source]
}

// isolated is for a name where <bdi> cannot stand, as in an attribute: one that runs
// from right to left does not reorder the sentence around it.
func isolated(name string) string {
	if name = inert.Line(name); bidirule.DirectionString(name) == bidi.RightToLeft {
		return "\u2068" + name + "\u2069"
	}
	return name
}

// staticVersion changes with any static file, so that browsers can keep them for good.
var staticVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(files, "static/*")
	for _, name := range names {
		data, _ := files.ReadFile(name)
		sum.Write(data)
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
})

// A section is an entry of the navigation, for those who may make a call.
type section struct{ Title, Path, Needs string }

var sections = []section{
	{"Overview", "", "GetOverview"}, {"People", "people", "ListPeople"}, {"Plans", "plans", "ListPlans"}, {"Groups", "groups", "ListGroups"},
	{"Assistants", "assistants", "GetSetUp"}, {"Policy", "policy", "GetPolicy"}, {"Chat", "chat", forOperators},
}

// Sections returns the navigation.
func (page) Sections() []section { return sections }

// A page is a view with its data, inside the layout.
type page struct {
	View, Title string
	// Section is the path of the section that it belongs to.
	Section string
	Data    any

	// These are show's to set. User is nil for anyone who is not signed in.
	User       *User
	SampleData bool
	Body       template.HTML
}

func (v views) render(name string, data any) (template.HTML, error) {
	var out strings.Builder
	err := v.templates.ExecuteTemplate(&out, name, data)
	return template.HTML(out.String()), err
}

func (c *console) show(w http.ResponseWriter, r *http.Request, code int, p page) (err error) {
	p.User, p.SampleData = userOf(r.Context()), c.SampleData
	if p.Body, err = c.render(p.View, p.Data); err != nil {
		return err
	}
	var whole bytes.Buffer
	if err := c.templates.ExecuteTemplate(&whole, "layout", p); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = whole.WriteTo(w)
	return nil
}
