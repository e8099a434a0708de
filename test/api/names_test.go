package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth"
)

func TestEveryHandleIsListedAndFoundByEachOfItsStarts(t *testing.T) {
	const last = "\U0010FFFF"
	w := newWorld(t)
	handles := []string{"a", "a" + last, "a" + last + "z", "b", "\u202eb", last, last + "a", strings.Repeat(last, 63) + "\uffff"}
	for i, handle := range handles {
		w.claiming(auth.Claims{Subject: fmt.Sprint("s", i), Username: handle, TTL: time.Hour}).offered()
	}
	for _, start := range []string{"", "a", "a" + last, "\u202e", last, last + last, handles[len(handles)-1]} {
		var found []string
		for req := (&pb.ListPeopleRequest{StartingWith: start, PageSize: 2}); ; {
			page, err := w.operator().ListPeople(t.Context(), req)
			must(t, err)
			for _, p := range page.GetPeople() {
				found = append(found, p.GetHandle())
			}
			if req.PageToken = page.GetNextPageToken(); req.PageToken == "" {
				break
			}
		}
		equal(t, found, slices.DeleteFunc(slices.Clone(handles), func(h string) bool { return !strings.HasPrefix(h, start) }))
	}
}

func TestTheConsoleShowsNamesAndTitlesInert(t *testing.T) {
	const active = "\x1b\u009b\u200f\u202e\u2067\u2028\u2029"
	shown := "eve" + strings.Repeat("\ufffd", 7)
	w := newWorld(t, env{"STIPEND_CONVERSATIONS": "on"})
	eve, sara := w.person("eve"+active, dailyTokens(10_000), "claude"), w.person("שרה 2", noLimits(), "claude")
	eve.uses("claude", 8000, 100)
	must(t, errOf(eve.CreateConversation(t.Context(), &pb.CreateConversationRequest{Title: "a\u202etitle"})))

	b := w.as("eve"+active, "stipend:operator").signedIn("/")
	for _, path := range []string{"/", "/people", "/people/" + eve.account, "/chat", "/figures.csv"} {
		page := b.eval(`fetch("/console%s").then(r => r.text())`, path)
		if strings.ContainsAny(page, active) || !strings.Contains(page, shown) {
			t.Errorf("%s has %q", path, page)
		}
	}
	b.open("/chat").shows("#recent bdi", "a\ufffdtitle")
	b.open("/people/" + eve.account).click("#delete")
	b.shows("#confirm h2", "Delete "+shown+"?")
	b.open("/people/"+sara.account).shows("h1 bdi", "שרה 2")
	b.click("#delete")
	b.shows("#confirm h2", "Delete \u2068שרה 2\u2069?")
}
