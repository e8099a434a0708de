package console

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/people"
)

// named are the people whom a form names: by ticks, or as typed.
type named struct {
	known []*pb.Person
	// unknown are the subjects of people who would be added.
	unknown []string
}

// longestName is in bytes.
const longestName = 255

// readNamed looks up the accounts that are ticked, and the handles, subjects or accounts that are typed. A line
// is one name if someone has that, and otherwise has names between commas, semicolons or tabs.
func (c *console) readNamed(r *http.Request) (n named, err error) {
	ticked := r.PostForm["account"]
	var lines, candidates []string
	for line := range strings.Lines(r.PostForm.Get("subjects")) {
		line = strings.TrimSpace(line)
		if lines, candidates = append(lines, line), append(candidates, namesIn(line)...); line != "" && len(line) <= longestName {
			candidates = append(candidates, line)
		}
	}
	if len(ticked)+len(candidates) == 0 {
		return n, mistake("Name at least one person.")
	}
	byName, err := c.lookUp(r, ticked, slices.Compact(slices.Sorted(slices.Values(candidates))))
	if err != nil {
		return n, err
	}
	for _, account := range ticked {
		if n.known = append(n.known, byName.accounts[account]); byName.accounts[account] == nil {
			return n, mistake("Someone who is ticked has been deleted. Clear the ticks, and tick again.")
		}
	}
	for _, line := range lines {
		names := namesIn(line)
		if len(byName.find(line)) > 0 {
			names = []string{line}
		}
		for _, name := range names {
			switch found := byName.find(name); len(found) {
			case 0:
				n.unknown = append(n.unknown, name)
			case 1:
				n.known = append(n.known, found[0])
			default:
				return n, mistake("“%s” is the name of %d people. Find the one under People, and use their account.", isolated(name), len(found))
			}
		}
	}
	slices.SortFunc(n.known, func(a, b *pb.Person) int {
		return cmp.Or(cmp.Compare(a.GetHandle(), b.GetHandle()), cmp.Compare(a.GetAccount(), b.GetAccount()))
	})
	return named{slices.Compact(n.known), slices.Compact(slices.Sorted(slices.Values(n.unknown)))}, nil
}

func namesIn(line string) (names []string) {
	for name := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(",;\t", r) }) {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// A directory has people by account, subject and folded handle.
type directory struct {
	accounts, subjects map[string]*pb.Person
	handles            map[string][]*pb.Person
}

func (d directory) find(name string) []*pb.Person {
	if p := d.accounts[name]; p != nil {
		return []*pb.Person{p}
	}
	found := d.handles[people.Fold(name)]
	if p := d.subjects[name]; p != nil && !slices.Contains(found, p) {
		return append([]*pb.Person{p}, found...)
	}
	return found
}

func (c *console) lookUp(r *http.Request, accounts, names []string) (directory, error) {
	req := &pb.ListPeopleRequest{Accounts: slices.Clone(accounts), Subjects: names, Handles: names, PageSize: 1000}
	for _, name := range names {
		if id, err := uuid.Parse(name); err == nil && id.String() == name {
			req.Accounts = append(req.Accounts, name)
		}
	}
	d := directory{map[string]*pb.Person{}, map[string]*pb.Person{}, map[string][]*pb.Person{}}
	for {
		page, err := c.operator.ListPeople(r.Context(), req)
		for _, p := range page.GetPeople() {
			handle := people.Fold(p.GetHandle())
			d.accounts[p.GetAccount()], d.subjects[p.GetSubject()], d.handles[handle] = p, p, append(d.handles[handle], p)
		}
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return d, err
		}
	}
}

func (n named) subjects() []string {
	subjects := slices.Clone(n.unknown)
	for _, p := range n.known {
		subjects = append(subjects, p.GetSubject())
	}
	return subjects
}

func (n named) count() string { return plural(len(n.known)+len(n.unknown), "person", "people") }

// review returns the question that names everyone, where any were typed and the user has not said yes to just these.
func (n named) review(form url.Values, question, verb string) *confirmation {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", n.subjects(), n.unknown))
	ask := &confirmation{Confirm: question, Verb: verb, Key: hex.EncodeToString(sum[:])}
	if strings.TrimSpace(form.Get("subjects")) == "" || !form.Has("confirmed") || form.Get("confirmed") == ask.Key {
		return nil
	}
	var known, unknown, lines []string
	for _, p := range n.known {
		known = append(known, isolated(p.GetHandle()))
	}
	for _, subject := range n.unknown {
		unknown = append(unknown, "“"+isolated(subject)+"”")
	}
	if known != nil {
		lines = append(lines, "Known: "+strings.Join(known, ", "))
	}
	if unknown != nil {
		lines = append(lines, "New, and to be added with this as their token’s subject: "+strings.Join(unknown, ", "))
	}
	ask.Detail = strings.Join(lines, "\n")
	return ask
}
