package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/console"
)

func TestEveryPageAndActionOfTheConsoleAgainstEveryRole(t *testing.T) {
	w, _, ada := shopWorld(t)
	before, b := ada.seen(), w.browser()
	person := "/people/" + ada.account
	forSupport := []string{"/", "/people", person, "/figures.csv", person + "/credit"}
	pages := []string{"/", "/people", person, "/figures.csv", person + "/export.json", "/plans", "/groups", "/assistants", "/policy", "/chat"}
	actions := strings.Fields(strings.ReplaceAll(`/pause /grant P/change P/revoke P/credit P/credit/revoke P/plan P/group P/block P/unblock
		/plans/set /plans/assign /plans/delete /groups/set /groups/assign /groups/delete /assistants/pause /policy/caps /policy/defaults
		/chat/agree /chat/reply /chat/stop /chat/delete /chat/ask /chat/send /chat/watch P/delete`, "P", person))

	b.open("/people").shows("main", "Sign in to the console")
	for _, path := range actions {
		equal(t, b.post(path, ""), "401")
	}
	b.types("#sign-in input", ada.token()+"\r")
	b.shows("#sign-in", "The console is for operators")
	for _, role := range []string{"", "retention", "billing", "backend", "support", "operator"} {
		if role == "operator" {
			equal(t, ada.seen(), before)
			equal(t, len(w.sent()), 0)
			equal(t, strings.Contains(w.logged(), "call=SetPolicy outcome=OK"), false)
			equal(t, strings.Contains(w.logged(), "call=BlockPerson outcome=MISSING_SCOPE"), true)
			w.person("some operator", noLimits(), "claude")
		}
		b.eval(`document.cookie = "stipend_console_0=%s; path=/console"`, w.as("some "+role, "stipend:"+role).token())
		may := func(path string) bool {
			return role == "operator" || role == "support" && slices.Contains(forSupport, path)
		}
		for _, path := range pages {
			got := b.eval(`fetch("/console%s").then(async r => r.status + " " + (r.ok || !(await r.text()).includes(%q)))`, path, ada.account)
			if want := map[bool]string{true: "200 true", false: "403 true"}[may(path)]; got != want {
				t.Errorf("%s at %s: %s", role, path, got)
			}
		}
		for _, path := range actions {
			if got := b.post(path, "paused=true&prompt=Hi&assistant=claude"); (got != "403") != may(path) || got == "500" {
				t.Errorf("%s at %s: %s", role, path, got)
			}
		}
	}
}

// post posts a form from the page, and returns the status.
func (b *browser) post(path, form string) string {
	return b.eval(`fetch("/console%s", {method: "POST", body: new URLSearchParams(%q)}).then(r => String(r.status))`, path, form)
}

func TestTheConsolesSignInIsACookieThatWorksOnAnyReplicaAndEndsWithItsToken(t *testing.T) {
	w := newWorld(t)
	replicas, turn := []*replica{w.replica, w.start()}, atomic.Int64{}
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: replicas[turn.Add(1)%2].HTTPAddr})
	}})
	t.Cleanup(proxy.Close)
	b := w.browser()
	b.origin = proxy.URL
	// This token is too long for one cookie.
	token := w.claiming(auth.Claims{Subject: "olga", Scopes: []string{"stipend:operator", strings.Repeat("x", 5000)}}).token()

	b.do(chromedp.Navigate(console.SignInLink(b.origin, token)))
	b.shows("body", "olga", "Nothing has been asked this month")
	equal(t, b.eval("document.cookie + location.hash"), "")
	jar, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
	must(t, err)
	equal(t, len(jar.Cookies), 2)
	for _, cookie := range jar.Cookies {
		equal(t, cookie.HTTPOnly && cookie.SameSite == network.CookieSameSiteLax && !cookie.Session, true)
	}
	b.click("#sign-out")
	b.shows("#toast", "You are signed out.")
	b.open("/").types("#sign-in input", "no.token\r")
	b.shows("#sign-in [role=alert]", "token")
	b.set("#sign-in input", token)
	b.click("#sign-in button")
	b.shows("h1", "Overview")

	w.setClock("2026-10-25T23:32:00Z")
	b.open("/people").shows("h1", "Sign in")
}

func TestTheConsoleRefusesPostsFromOtherSitesAndHasAStrictPolicy(t *testing.T) {
	w := newWorld(t, env{"STIPEND_ALLOWED_ORIGINS": "*"})
	post := func(name, value string) int {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+w.HTTPAddr+"/console/pause", strings.NewReader("paused=true"))
		must(t, err)
		req.Close = true
		req.Header = http.Header{name: {value}, "Content-Type": {"application/x-www-form-urlencoded"}, "Cookie": {"stipend_console_0=" + w.operator().token()}}
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		policy := resp.Header.Get("Content-Security-Policy")
		equal(t, strings.HasPrefix(policy, "default-src 'none';") && !strings.Contains(policy, "unsafe"), true)
		return resp.StatusCode
	}
	equal(t, post("Sec-Fetch-Site", "cross-site"), 403)
	equal(t, post("Sec-Fetch-Site", "same-site"), 403)
	equal(t, post("Origin", "http://other.test"), 403)
	equal(t, strings.Count(w.logged(), "call=SetPolicy"), 0)
	equal(t, post("Origin", "http://"+w.HTTPAddr), 200)
}

func TestTheOverviewShowsWhereTheMoneyGoesAndPauses(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CURRENCY": "EUR"})
	ada, ben := w.person("ada", noLimits(), "claude", "local"), w.person("<b>ben</b>", noLimits(), "claude")
	w.setClock("2026-09-30T12:00:00Z")
	ben.uses("claude", 9_000_000, 1)
	w.setClock("2026-10-03T12:00:00Z")
	ada.uses("claude", 500_000, 100_000)
	w.setClock("2026-10-25T22:30:00Z")
	ben.uses("claude", 250_000, 250_000)
	ada.uses("local", 500, 400)
	ada.granted(dailyTokens(1000), "local")
	ben.granted(dailyCost(9_000_000), "claude")

	overview, err := w.operator().GetOverview(t.Context(), &pb.GetOverviewRequest{ByTokens: true})
	must(t, err)
	equal(t, overview, &pb.GetOverviewResponse{
		Today: "2026-10-25", Currency: "EUR", UsedMost: []*pb.Person{ada.seen(), ben.seen()}, NearLimit: []*pb.Person{ada.seen()}, NearLimitCount: 1,
		Days: []*pb.DayUse{
			{Day: "2026-10-03", Assistant: "claude", Requests: 1, Use: &pb.Use{CostMicros: 3_000_000, Tokens: 600_000}},
			{Day: "2026-10-25", Assistant: "claude", Requests: 1, Use: &pb.Use{CostMicros: 4_500_000, Tokens: 500_000}},
			{Day: "2026-10-25", Assistant: "local", Requests: 1, Use: &pb.Use{Tokens: 900}},
		},
	})

	b := w.operator().signedIn("/")
	b.shows("#month", "€7.50")
	equal(t, b.text("#by-assistant li"), "Claude €7.50 100% | local €0.00 0%")
	equal(t, b.text("#used-most li"), "<b>ben</b> €4.50 | ada €3.00")
	equal(t, b.text("#near li"), "ada 90% Daily tokens: 900 of 1,000")
	b.click(".numbers summary")
	b.shows(".numbers", "Sat 3 Oct Claude €3.00 €3.00")

	b.click("#pause")
	b.click("#confirm .primary")
	b.shows("#paused", "Paused")
	refused(t, ben.ask(question("claude", "Hi")).err, "PAUSED")
	b.click("#pause")
	b.shows("#toast", "taken again")

	w.setClock("2026-11-01T12:00:00Z")
	ben.uses("claude", 4000, 200)
	w.operator().signedIn("/").shows("main", "€0.005", "€0.015")
}

func TestPeopleAreGrantedChangedRevokedAndDeletedInTheConsole(t *testing.T) {
	w := newWorld(t)
	const odd = `=<img src=x onerror="alert(1)">`
	ada, ben := w.known("ada"), w.known(odd)
	b := w.operator().signedIn("/people")
	b.shows(".people", odd)

	b.click("#tick-all")
	b.click(`[data-opens="grant"]`)
	b.shows("#grant h2", "to 2 people")
	b.types("#grant textarea", "cleo")
	b.click(`#grant [value="claude"]`)
	b.click("#grant .primary")
	b.shows("#grant [role=alert]", "Set at least one limit")
	b.types(`#grant [name="daily_cost"]`, "lots\r")
	b.shows("#grant [role=alert]", "Daily cost:")
	b.set(`#grant [name="daily_cost"]`, "2,50")
	b.types(`#grant [name="monthly_tokens"]`, "200k\r")
	b.shows("#confirm", "Grant to 3 people?", "Known: "+odd+", ada", "“cleo”")
	b.click("#confirm .primary")
	b.shows("#toast", "Granted to 3 people.")
	equal(t, ben.seen().GetBudget(), &pb.Limits{DailyCostMicros: new(int64(2_500_000)), MonthlyTokens: new(int64(200_000))})
	equal(t, strings.Contains(w.logged(), "operator=the-operator call=Grant"), true)

	ben.agrees("claude")
	ben.uses("claude", 1000, 200)
	b.open("/people").shows(".people", "Daily cost $0.006 of $2.50", "Monthly tokens 1,200 of 200k")
	csv := b.eval(`fetch("/console/figures.csv").then(r => r.text())`)
	equal(t, strings.Contains(csv, fmt.Sprintf(`2026-10,%s,"'=<img`, ben.account)), true)

	b.types(`[name="q"]`, "AD\r")
	eventually(t, "only ada is listed", func() bool { return b.text(".people .handle") == "ada" })
	b.click(".people .handle")
	b.shows("h1", "ada")
	// Another operator's change meanwhile is not undone.
	ada.granted(&pb.Limits{MonthlyTokens: new(int64(7))}, "claude")
	b.click(`#change [value="local"]`)
	b.set(`#change [name="daily_cost"]`, "5")
	b.click("#change .primary")
	b.shows("#toast", "Saved.")
	equal(t, ada.seen().GetBudget(), &pb.Limits{DailyCostMicros: new(int64(5_000_000)), MonthlyTokens: new(int64(7))})
	equal(t, len(ada.seen().GetAssistants()), 2)

	b.click("#delete")
	b.do(chromedp.KeyEvent("\r")) // on Cancel
	b.click("#revoke")
	b.click("#confirm .primary")
	b.shows("main", "No grant yet")
	refused(t, ada.ask(question("claude", "Hi")).err, "NOT_GRANTED")
	b.click("#delete")
	b.click("#confirm .primary")
	b.shows("#toast", "Deleted.")
	equal(t, b.text(".people .handle"), odd+" | cleo")
}

func TestTheConsoleUndoesNothingThatItWasNotAskedTo(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(7), "claude")
	b := w.operator().signedIn("/people")
	b.click("#tick-all")
	b.click(`[data-opens="grant"]`)
	b.click(`#grant [value="claude"]`)
	b.types(`#grant [name="daily_cost"]`, "1\r")
	b.shows("#toast", "Granted")
	equal(t, ada.seen().GetBudget(), &pb.Limits{DailyCostMicros: new(int64(1_000_000)), DailyTokens: new(int64(7))})

	b.open("/people/" + ada.account)
	must(t, errOf(w.operator().Revoke(t.Context(), &pb.RevokeRequest{Account: ada.account})))
	b.click(`#change [value="local"]`)
	b.set(`#change [name="daily_cost"]`, "2")
	b.click("#change .primary")
	b.shows("#change [role=alert]", "Reload it.")
	equal(t, len(ada.seen().GetAssistants()), 0)
}

func TestAYesAnswersOnlyTheLastQuestion(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	b := w.operator().signedIn("/people/" + ada.account)
	// All in one task, before the browser has told the script that the first dialog closed.
	b.eval(`["#delete", "#confirm [autofocus]", "#revoke", "#confirm .primary"].forEach(s => document.querySelector(s).click()), ""`)
	b.shows("main", "No grant yet")
	equal(t, strings.Contains(w.logged(), "call=DeletePerson"), false)
}

func TestSearchFindsASubjectBesideTheHandlesThatStartWithIt(t *testing.T) {
	w := newWorld(t)
	must(t, errOf(w.operator().AddPeople(t.Context(), &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: "ada", Handle: "Countess"}, {Subject: "adam"}}})))
	b := w.operator().signedIn("/people")
	equal(t, b.open("/people?q=ada").text(".people .handle"), "Countess | adam")
	equal(t, b.open("/people?q=adam").text(".people .handle"), "adam")
}
