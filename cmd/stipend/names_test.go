package main

import (
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/settings"
)

// active has C0 and C1 controls, DEL, every bidirectional control, and both separators.
const active = "\x1b\a\b\r\x7f\u0085\u009b\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\u2028\u2029"

// ordinary has names that run from right to left, and that have joiners and combining marks.
var ordinary = []string{"שרה כהן", "علی\u200cرضا", "👩\u200d💻", "Zoe\u0308"}

func isInert(t *testing.T, what, text string) {
	t.Helper()
	if strings.ContainsAny(text, active) {
		t.Errorf("%s shows %q", what, text)
	}
}

func TestEveryCommandShowsNamesAndTitlesInert(t *testing.T) {
	sh := serving(t, "STIPEND_CONVERSATIONS=on")
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "1")
	eve := "eve" + active + "[2J"
	for _, subject := range append([]string{eve}, ordinary...) {
		sh.ok("ask", "--as", subject, "--agree", "Hi")
	}
	sh.typing("a\u200f\u202e\u2066title\n").ok("chat", "--as", eve)

	for _, args := range [][]string{{"people", "list"}, {"figures"}, {"figures", "--csv"}, {"overview"}} {
		shown := sh.ok(args...)
		isInert(t, strings.Join(args, " "), shown)
		has(t, shown, append([]string{"eve\ufffd"}, ordinary...)...)
	}
	for _, args := range [][]string{
		{"chat", "--as", eve, "--list"}, {"figures", "--json"}, {"overview", "--json"}, {"people", "add", eve},
		{"change", eve, "--daily-cost", "2"}, {"revoke", eve}, {"revoke", eve}, {"grant", eve, "-a", "echo"},
		{"grant", eve, "-a", "echo", "--no-limits"}, {"people", "delete", eve}, {"people", "delete", eve, "--yes"}, {"revoke", eve},
	} {
		o := sh.try(args...)
		isInert(t, args[0], o.stdout+o.stderr)
		if !strings.Contains(o.stdout+o.stderr, "eve") && !strings.Contains(o.stdout, "title") {
			t.Errorf("%q names no one: %+v", args, o)
		}
	}
}

func TestExportsNameTheSamePeopleAgain(t *testing.T) {
	sh := serving(t)
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "1")
	subjects := []string{"eve\x1b", "eve\u009b", "eve\u202e"}
	for _, subject := range subjects {
		sh.ok("ask", "--as", subject, "--agree", "Hi")
	}
	rows, err := csv.NewReader(strings.NewReader(sh.ok("figures", "--csv"))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var named []string
	for _, row := range rows[1:] {
		account, handle := row[1], row[2]
		text, changed := sh.ok("change", account, "--daily-cost", "2", "--json"), &pb.ListPeopleResponse{}
		isInert(t, "--json", text)
		if err := protojson.Unmarshal([]byte(text), changed); err != nil {
			t.Fatal(err)
		}
		named = append(named, changed.GetPeople()[0].GetSubject())
		sh.typing("subject,assistants,daily_cost\n"+handle+",echo,1\n").fails("by account", "grant", "--file", "-")
	}
	if slices.Sort(named); !slices.Equal(named, subjects) {
		t.Errorf("the export names %q", named)
	}
}

func TestTheLogHasNamesWholeAndInert(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		env, _ := settings.Load([]string{"STIPEND_LOG_FORMAT=" + format, "STIPEND_DATA_DIR=" + t.TempDir()}, "")
		var out strings.Builder
		_, log, err := cli.ReadSettings(env, &out)
		if err != nil {
			t.Fatal(err)
		}
		out.Reset()
		log.Info("audit", "operator", active, "alone", "\x7f", "request", json.RawMessage("\"\u202e\u009b\""))
		isInert(t, format, out.String())
		var line struct{ Operator string }
		if format == "json" && (json.Unmarshal([]byte(out.String()), &line) != nil || line.Operator != active) {
			t.Errorf("the log has %q", out.String())
		}
	}
}
