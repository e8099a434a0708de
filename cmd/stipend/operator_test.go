package main

import (
	"encoding/csv"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth/authtest"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func TestChangingOneLimitLeavesTheOthers(t *testing.T) {
	sh := serving(t)
	sh.ok("people", "add", "s-1", "--handle", "Ada")
	sh.fails("--no-limits", "grant", "ada", "-a", "echo")
	sh.fails("the instance sets: echo, free", "grant", "ada")
	has(t, sh.ok("grant", "ada", "-a", "echo", "--daily-cost", "2.50", "--monthly-tokens", "200k"), "Ada s-1 echo 0.00 of 2.50 0.00 used 0 used 0 of 200,000")
	has(t, sh.ok("grant", "s-1", "-a", "free"), "echo,free 0.00 of 2.50 0.00 used 0 used 0 of 200,000")
	has(t, sh.ok("change", "ada", "--daily-cost", "none", "--monthly-cost", "30"), "echo,free 0.00 used 0.00 of 30.00 0 used 0 of 200,000")
	sh.fails("--monthly-cost is empty", "change", "ada", "--monthly-cost", "")
	sh.fails("ambiguous", "change", "ada", "--monthly-cost", "1,000")
	has(t, sh.ok("change", "ada", "-a", "free"), "s-1 free 0.00 used 0.00 of 30.00 0 used 0 of 200,000")
	has(t, sh.ok("setup"), "echo echo openai 127.0.0.1 m no - - 3 15", "People with a grant: 1")

	has(t, sh.ok("revoke", "ada"), "s-1 - 0.00 used 0.00 used 0 used 0 used")
	sh.fails("no grant to revoke", "revoke", "ada")
	sh.fails("use `stipend grant`", "change", "ada", "--daily-cost", "1")
}

func TestAnAmbiguousNameIsRefusedAndADeleteIsConfirmed(t *testing.T) {
	sh := serving(t)
	account := gjson.Get(sh.ok("people", "add", "s-1", "--handle", "sam", "--json"), "people.0.account").String()
	sh.ok("people", "add", "sam", "--handle", "Samuel")
	sh.ok("people", "add", "s-3", "--handle", account)
	sh.fails("could be 2 people", "people", "delete", "sam", "--yes")
	sh.fails("stipend people add", "people", "delete", "nobody", "--yes")
	has(t, sh.ok("__complete", "revoke", "sa"), "sam Samuel")

	sh.fails("nothing was deleted", "people", "delete", account)
	sh.typing("no\n").fails("nothing was deleted", "people", "delete", account)
	has(t, sh.typing("y\n").ok("people", "delete", account), "Deleted sam.")
	if got := gjson.Get(sh.ok("people", "list", "--json"), "people.#.subject").Array(); len(got) != 2 {
		t.Errorf("left: %v", got)
	}
}

func TestPolicyChangesOnlyWhatIsGiven(t *testing.T) {
	sh := serving(t)
	sh.fails("--default-daily-cost", "policy", "--default-assistant", "echo")
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "0.50", "--monthly-cap", "3000")
	sh.ok("ask", "--as", "ada", "--agree", "Hi")
	has(t, sh.ok("policy", "--pause"), "Paused yes", "Monthly cap 3000.00 (0.006 USD spent)", "Default assistants echo", "Default daily cost 0.50")
	sh.fails("PAUSED", "ask", "--as", "ada", "Hi")
	has(t, sh.ok("policy", "--resume", "--monthly-cap", "none", "--default-assistant", "none"), "Paused no", "Monthly cap none", "Default assistants none")

	cron := sh.with("STIPEND_TOKEN=" + strings.TrimSpace(sh.ok("token", "--retention")))
	has(t, cron.ok("forget"), "Forgot 0 rows")
	cron.fails("stipend token --operator", "policy")
}

func TestAnAssistantIsPausedAndResumed(t *testing.T) {
	sh := serving(t, "ASSISTANT_ECHO_FALLBACK=free")
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "1")
	sh.fails("nope", "policy", "--pause-assistant", "nope")
	has(t, sh.ok("policy", "--pause-assistant", "echo"), "Paused assistants echo")
	has(t, sh.ok("setup"), "chat - free paused", "chat - - ok")
	sh.ok("ask", "--as", "ada", "--agree", "Hi")
	has(t, sh.ok("figures"), "ada free 1")

	has(t, sh.ok("policy", "--pause-assistant", "free"), "Paused assistants echo", "free")
	sh.fails("PAUSED", "ask", "--as", "ada", "Hi")
	has(t, sh.ok("policy", "--resume-assistant", "echo"), "Paused assistants free")
	sh.ok("ask", "--as", "ada", "Hi")
	has(t, sh.ok("figures"), "ada echo 1")
}

func TestAskSaysWhyAFallbackWasPassedOverAndAgreesToIt(t *testing.T) {
	down := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) {
		c.Header().Set("Retry-After", "86400")
		c.Reply(503, `{}`)
	}))
	t.Cleanup(down.Close)
	sh := serving(t, "ASSISTANT_ECHO_FALLBACK=free", "ASSISTANT_ECHO_BASE_URL="+strings.Replace(down.URL, "127.0.0.1", "localhost", 1))
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "1")
	sh.fails("--agree-fallbacks", "ask", "--as", "ada", "--agree", "Hi")
	has(t, sh.try("ask", "--as", "ada", "-a", "echo", "--agree-fallbacks", "Hi").stderr, "answered by the fallback free")

	var setUp pb.GetSetUpResponse
	if err := protojson.Unmarshal([]byte(sh.ok("setup", "--json")), &setUp); err != nil {
		t.Fatal(err)
	}
	if h := setUp.GetAssistants()[0].GetHealth(); h.GetRetryAt().AsTime().Sub(h.GetSince().AsTime()) != 15*time.Minute {
		t.Errorf("the cool-down is not capped: %v", h)
	}
}

func TestExportedHandlesCannotRunAsFormulas(t *testing.T) {
	sh := serving(t)
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "none")
	want := map[string]bool{}
	for handle, safe := range map[string]string{
		"=1+1": "'=1+1", "@SUM(A1)": "'@SUM(A1)", " -2": "' -2", `a;"+cmd`: `a;'"+cmd`, "Zoë O'Neil-Smith, Jr.": "Zoë O'Neil-Smith, Jr.",
	} {
		sh.ok("people", "add", "s"+handle, "--handle="+handle)
		sh.ok("ask", "--as", "s"+handle, "--agree", "Hi")
		want[safe] = true
	}
	rows, err := csv.NewReader(strings.NewReader(sh.ok("figures", "--csv"))).ReadAll()
	if err != nil || len(rows) != len(want)+1 {
		t.Fatal(rows, err)
	}
	for _, row := range rows[1:] {
		if !want[row[2]] || strings.Join(row[3:], " ") != "echo 1 0 1000 200 0 0 0 0.006 USD" {
			t.Errorf("got %q", row)
		}
	}
	has(t, sh.ok("figures"), "Total 5 0 5,000 1,000 0.03")
	has(t, sh.ok("figures", "--person", "=1+1", "--json"), `"costMicros": "6000"`)
}

const peopleCSV = `subject,handle,assistants,daily_cost,monthly_cost,daily_tokens,monthly_tokens
s-1,Zoë,echo free,2.50,1234.50,200000,
007,Ben,free,,0,,1500000
`

func TestAFileAsSpreadsheetsSaveItGivesTheSameResult(t *testing.T) {
	sh := serving(t)
	dry := func(file string) string { return sh.typing(file).ok("grant", "--file", "-", "--dry-run") }
	want := dry(peopleCSV)
	has(t, want, "1 echo,free 2.50 1234.50 200,000 none", "1 free none 0.00 none 1,500,000", "Would grant 2 people, of whom 2 are new")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(peopleCSV, ",", "\t"))
	for _, file := range []string{
		utf16, peopleCSV + peopleCSV, "\ufeff" + strings.ReplaceAll(peopleCSV, "\n", "\r\n"),
		"sep=;\nOur \"people\";;\n;;;\nSubject;Handle;Assistants;Daily Cost;MONTHLY-COST;dailyTokens;Monthly tokens;Team\n" +
			"s-1; Zoë ;Echo, FREE;2,50 $;1.234,50;200.000;;Sales\n;;;;;;;\n\n\"=\"\"007\"\"\";Ben;free;none;0;;1,5M\n",
	} {
		if got := dry(file); got != want {
			t.Errorf("%q gave:\n%s", file, got)
		}
	}
	if got := sh.ok("people", "list", "--json"); got != "{}\n" {
		t.Errorf("a dry run added people: %s", got)
	}

	sh.typing(peopleCSV).ok("grant", "--file", "-")
	// A column that is not there leaves its limit alone.
	has(t, sh.typing("subject,assistants,daily_cost\ns-9,echo,\n").ok("grant", "--file", "-", "--dry-run"), "no limit for 1 of them")
	has(t, sh.typing("subject,assistants,daily_cost\ns-1,echo,3\n").ok("grant", "--file", "-"), "of whom 0 are new")
	has(t, sh.ok("people", "list"), "Ben 007 free 0.00 used 0.00 of 0.00 0 used 0 of 1,500,000", "Zoë s-1 echo,free 0.00 of 3.00 0.00 of 1234.50 0 of 200,000 0 used")
}

func TestAFaultInAFileIsNamedByRowAndColumnAndNothingChanges(t *testing.T) {
	sh := serving(t)
	const good = "subject,handle,assistants,daily_cost\ns-1,Ada,echo,2\n"
	for file, want := range map[string]string{
		good + "s-2,Ben,echo,1.234\n":         `row 3, column daily_cost: "1.234" won't do: it is ambiguous`,
		good + "s-2,Ben,echo,2,50\n":          "row 3, column 5: the row has more cells",
		good + "s-2,Ben,echo":                 "row 3, column daily_cost: the row ends after 3 of 4 cells",
		good + "s-2,Ben,ehco,2\n":             `row 3, column assistants: no assistant "ehco"`,
		good + "Total,,,2\n":                  "row 3, column assistants: it is empty",
		good + ",Ben,echo,2\n":                "row 3, column subject: The subject is empty",
		good + "1.08E+20,Ben,echo,2\n":        "row 3, column subject: \"1.08E+20\" is a number that a spreadsheet has rounded",
		good + "s-1,Ada,echo,3\n":             "row 3, column subject: row 2 says something else",
		good + "s-2,\"B\nen\",echo,2\n":       "row 3, column handle: The text has a control character",
		good + "s-2,\"Ben,echo,2\n":           "row 3: a quote",
		good + "s-2,Zo\xeb,echo,2\n":          "line 3 is not UTF-8",
		good + "s-2,Ben,echo,2 €\n":           "amounts are in USD",
		"subject,assistants,dayly_cost\na,b,": `row 1, column "dayly_cost": rename or remove it`,
		"subject,assistants\ns-1,echo\n":      "add it or another limit's column",
		"s-1,Ada,echo,2\n":                    "no row names the columns",
		"subject,assistants,daily_cost\n":     "no row below the header",
	} {
		sh.typing(file).fails(want, "grant", "--file", "-")
	}
	if got := sh.ok("people", "list", "--json"); got != "{}\n" {
		t.Errorf("people were added: %s", got)
	}
}

func TestAnImportAndAListGoOnPastOnePage(t *testing.T) {
	sh := serving(t)
	var file strings.Builder
	file.WriteString("subject,assistants,daily_tokens\n")
	for i := range 2100 {
		fmt.Fprintf(&file, "s-%d,echo,%dk\n", i, 1+i%2)
	}
	has(t, sh.typing(file.String()).try("grant", "--file", "-").stderr, "Granted 2,100 of 2,100")
	if n := strings.Count(sh.ok("people", "list", "--grantees"), "0 of 2,000"); n != 1050 {
		t.Errorf("%d people have the second budget", n)
	}
}

func TestCheckSaysWhatIsWrong(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	sh := serving(t, "STIPEND_AUTH_ISSUER="+issuer.URL, "STIPEND_AUTH_AUDIENCE=app")
	has(t, sh.ok("check"), "ok database", "ok tokens the issuer's keys were fetched", "ok assistant echo m at 127.0.0.1 answers")

	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "1")
	sh.ok("ask", "--as", "ada", "--agree", "Hi")
	issuer.SetAway(true)
	provider := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) {
		if c.Get("model").String() == "gone" {
			c.Reply(404, `{"error":{"code":"model_not_found"}}`)
		} else {
			c.Reply(401, `{"error":{"code":"invalid_api_key","message":"Incorrect API key: hunter2"}}`)
		}
	}))
	defer provider.Close()
	o := sh.with("ASSISTANT_CURRENCY=EUR", "ASSISTANT_ECHO_BASE_URL="+provider.URL, "ASSISTANT_ECHO_KEY=hunter2",
		"ASSISTANT_FREE_BASE_URL="+provider.URL, "ASSISTANT_FREE_MODEL=gone").try("check")
	has(t, o.stdout, "FAILED database DATABASE_URL: ASSISTANT_CURRENCY is EUR", "FAILED tokens", "check its _KEY", "check its _MODEL")
	if o.code == 0 || strings.Contains(o.stdout+o.stderr, "hunter2") {
		t.Errorf("got %+v", o)
	}
}
