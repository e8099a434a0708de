package main

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

// role returns a shell that has only a token of that role.
func (s shell) role(flag string) shell {
	return s.with("STIPEND_TOKEN=" + strings.TrimSpace(s.ok("token", flag)))
}

// column returns a column of CSV.
func column(t *testing.T, text, title string) (cells string) {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || !slices.Contains(rows[0], title) {
		t.Fatalf("no column %s in:\n%s%v", title, text, err)
	}
	for _, row := range rows[1:] {
		cells += "[" + row[slices.Index(rows[0], title)] + "]"
	}
	return cells
}

func TestFinanceGetsReportsThatKeepDeletedPeoplesSpend(t *testing.T) {
	sh := serving(t)
	sh.ok("people", "add", "s-1", "--handle", "=ada")
	sh.ok("people", "add", "ben")
	sh.ok("grant", "s-1", "ben", "-a", "echo", "--daily-cost", "1")
	sh.ok("ask", "--as", "s-1", "--agree", "--label", "chat", "Hi")
	sh.ok("ask", "--as", "ben", "--agree", "--label", "diary", "Hi")
	has(t, sh.ok("record", "add", "s-1", "0.04", "--id", "@job", "--label", "images"), "Recorded 0.04 for =ada")
	has(t, sh.ok("record", "add", "s-1", "0.04", "--id", "@job"), "recorded before")
	sh.ok("people", "delete", "ben", "--yes")

	has(t, sh.ok("figures", "--by", "Label, model"), "LABEL MODEL REQUESTS", "chat m 1 0 0 1,000 0 200 0.006 0.00", "images - 1 0 0 0 0 0 0.04",
		"(deleted people) - 1 0 0 1,000 0 200 0.006", "Total - 3 0 0 2,000 0 400 0.052")
	report := sh.ok("figures", "--by", "plan,group", "--by-day", "--csv")
	has(t, report, "month,kind,day,plan,group,requests,")
	has(t, column(t, report, "kind")+column(t, report, "cost"), "[LOGGED][DELETED_PEOPLE][0.046][0.006]")
	sh.fails("without --by, figures are by person", "figures", "--by", "person")
	sh.fails("--by is empty", "figures", "--by", "")

	log := sh.ok("questions", "--csv")
	for title, want := range map[string]string{
		"outcome": "[RECORDED][OK][DELETED_PEOPLE]", "cost": "[0.04][0.006][0.006]", "handle": "['=ada]['=ada][]",
		"provider_request_id": "['@job]", "price_output": "[][15][]",
	} {
		has(t, column(t, log, title), want)
	}
	if cells := column(t, sh.ok("questions", "--csv", "--person", "s-1", "--label", "chat"), "outcome"); cells != "[OK]" {
		t.Errorf("one person's label has %s", cells)
	}
	has(t, sh.try("figures", "--by", "model", "--month", "2020-01").stderr, "are kept")
	has(t, sh.try("questions", "--month", "2020-01").stderr, "are kept")
	sh.fails("--label is empty", "questions", "--label=")
	sh.fails(`--person "ada"`, "questions", "ada")
	newest := sh.try("questions", "--limit", "1")
	has(t, newest.stdout+newest.stderr, "=ada (recorded) images RECORDED 0 0 0.04", "There are more")
}

func TestCheckSendsATestAlert(t *testing.T) {
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if _, password, _ := r.BasicAuth(); password != "hush" || !strings.HasPrefix(string(body), `{"type":"test"`) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(hook.Close)
	sh := serving(t).with("STIPEND_WEBHOOK_SECRET=whsec_YSB3ZWJob29rIHNlY3JldCBmb3IgdGhlIHRlc3Rz")
	has(t, sh.with("STIPEND_WEBHOOK_URL="+strings.Replace(hook.URL, "//", "//me:hush@", 1)).ok("check"), "ok webhook")
	has(t, sh.with("STIPEND_WEBHOOK_URL="+hook.URL).try("check").stdout, "FAILED webhook STIPEND_WEBHOOK_URL did not take a test alert: HTTP 401")
}

func TestEachRoleDoesItsJobWithItsOwnToken(t *testing.T) {
	sh := serving(t)
	support, billing, backend := sh.role("--support"), sh.role("--billing"), sh.role("--backend")
	sh.ok("plan", "set", "pro", "-a", "echo", "--daily-cost", "0.007")
	sh.ok("group", "set", "smiths", "--monthly-cost", "5")
	has(t, billing.ok("plan", "assign", "pro", "zoë"), "taken as subjects")
	billing.ok("group", "assign", "smiths", "zoë")
	billing.fails("plan", "plan", "assign", "", "zoë")
	billing.fails("MISSING_SCOPE", "people", "show", "zoë")

	backend.fails("NOT_AGREED", "ask", "--on-behalf-of", "zoë", "Hi")
	backend.fails("Stipend-On-Behalf-Of", "ask", "Hi")
	sh.ok("ask", "--as", "zoë", "--agree", "--request-id", "one", "Hi")
	backend.fails("ALREADY_ASKED", "ask", "--on-behalf-of", "zoë", "--request-id", "one", "Hi")
	backend.fails("LIMIT_REACHED", "ask", "--on-behalf-of", "zoë", "Hi")

	has(t, support.ok("people", "show", "zoë"), "Plan pro Group smiths", "echo plan 20", "daily cost person 0.007 0.006 0.001 0.00", "monthly cost group 5.00 0.006",
		"No question in flight.", "LIMIT_REACHED daily cost person 1", "NOT_AGREED - - 1", "HOST AGREED ENDED 127.0.0.1")
	has(t, support.ok("credit", "add", "zoë", "0.50", "--id", "sorry"), "0.50 USD of credit left")
	has(t, backend.ok("ask", "--on-behalf-of", "zoë", "Hello"), "You said: Hello")
	support.fails("MISSING_SCOPE", "credit", "revoke", "zoë", "--id", "sorry")
	support.fails("MISSING_SCOPE", "people", "export", "zoë")
	has(t, billing.ok("credit", "revoke", "zoë", "--id", "sorry"), "0.00 USD of credit left")
	billing.ok("record", "add", "zoë", "1", "--id", "job")
	has(t, column(t, support.ok("questions", "--csv"), "asked_by"), "[billing][backend][]")

	has(t, billing.try("record", "add", "zoe", "1", "--id", "job").stderr, "a NEW person")
	billing.fails("MISSING_SCOPE", "record", "revoke", "zoe", "--id", "job")
	has(t, sh.ok("record", "revoke", "zoe", "--id", "job"), "Took back 1.00.")
	sh.ok("people", "block", "zoe")
	sh.ok("people", "delete", "zoe", "--yes")
	support.fails("but it is blocked", "people", "show", "zoe")
	sh.fails("stipend token --backend", "ask", "--on-behalf-of", "zoë", "Hi")
	backend.fails("Check the subject", "ask", "--on-behalf-of", "nobody", "Hi")
	sh.fails("--on-behalf-of is empty", "ask", "--on-behalf-of", "", "Hi")

	var exported struct{ Questions []any }
	if err := json.Unmarshal([]byte(sh.ok("people", "export", "zoë")), &exported); err != nil || len(exported.Questions) != 3 {
		t.Errorf("the export has %d questions: %v", len(exported.Questions), err)
	}
}

func TestAMonthThatIsNoLongerKeptDoesNotLookLikeOneWithoutSpend(t *testing.T) {
	sh := serving(t)
	for _, command := range []string{"figures", "figures --by model", "questions"} {
		for month, forgotten := range map[string]bool{"2025-01": true, time.Now().UTC().Format("2006-01"): false} {
			if got := sh.try(append(strings.Fields(command), "--month", month)...); got.code != 0 || strings.Contains(got.stderr, "are kept") != forgotten {
				t.Errorf("%s of %s: %+v", command, month, got)
			}
		}
	}
}
