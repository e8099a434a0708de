package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

func TestTheGrantsDialogNamesEveryoneWhoIsTickedOnAnyPage(t *testing.T) {
	w := newWorld(t)
	added := &pb.AddPeopleRequest{}
	for i := range 52 {
		added.People = append(added.People, &pb.NewPerson{Subject: fmt.Sprintf("p%02d", i)})
	}
	must(t, errOf(w.operator().AddPeople(t.Context(), added)))
	b := w.operator().signedIn("/people")
	b.click(`[data-handle="p00"]`)
	b.click(`[data-handle="p01"]`)
	b.click(".people .handle")
	b.shows("h1", "p00")
	b.eval(`history.back(), ""`)
	b.click(`[rel="next"]`)
	b.click(`[data-handle="p51"]`)

	b.do(chromedp.EmulateViewport(390, 720))
	b.click("#open-grant")
	b.shows("#grant", "to 3 people")
	equal(t, b.text("#ticked li"), "p00 | p01 | p51")
	b.click(`#grant [value="claude"]`)
	b.types(`#grant [name="daily_cost"]`, "lots\r")
	b.shows("#grant [role=alert]", "Daily cost:")
	equal(t, b.eval(`String([...document.querySelectorAll("#grant :is([role=alert], .primary)")].every(e => {
		const r = e.getBoundingClientRect(); return e.contains(document.elementFromPoint(r.x + 9, r.bottom - 4)) }))`), "true")
	b.set(`#grant [name="daily_cost"]`, "1")
	b.saves("#grant .primary", 0, "Granted to 3 people.")
	equal(t, b.text("#open-grant")+" "+b.focused(), "Grant open-grant")
	equal(t, b.open("/people?show=granted").text(".people .handle"), "p00 | p01 | p51")
}

func TestTypedNamesFindKnownPeopleAndAnnounceNewOnes(t *testing.T) {
	w := newWorld(t)
	must(t, errOf(w.operator().AddPeople(t.Context(), &pb.AddPeopleRequest{People: []*pb.NewPerson{
		{Subject: "s-1", Handle: "Lovelace, Ada"}, {Subject: "s-2", Handle: "Twin"}, {Subject: "s-3", Handle: "twin"},
	}})))
	ben := w.person("ben", dailyCost(5_000_000), "claude")
	b := w.operator().signedIn("/people")
	b.click("#open-grant")
	b.click(`#grant [value="claude"]`)
	b.click(`#grant [name="keep_budgets"]`)
	b.set(`#grant [name="daily_cost"]`, "0.10")
	b.set("#grant textarea", "twin")
	b.click("#grant .primary")
	b.shows("#grant [role=alert]", "is the name of 2 people")

	b.set("#grant textarea", " lovelace, ADA\nu1, u2;BEN\n")
	b.click("#grant .primary")
	b.shows("#confirm", "Grant to 4 people?", "Known: Lovelace, Ada, ben New,", "“u1”, “u2”")
	equal(t, w.sql("SELECT count(*) FROM people"), 4)
	b.saves("#confirm .primary", 0, "not applied to 1 person with a budget already")
	equal(t, ben.seen().GetBudget(), dailyCost(5_000_000))
	equal(t, b.open("/people?show=granted").text(".people .handle"), "ben | Lovelace, Ada | u1 | u2")
}

func TestAGrantThatIsNoLongerConfiguredIsKept(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(7), "local")
	w.restart(env{"ASSISTANTS": "claude"})
	b := w.operator().signedIn("/people/" + ada.account)
	b.shows("#verdict", "None of their assistants is configured")
	b.click(`#change [value="claude"]`)
	b.saves("#change .primary", 0, "Saved.")
	equal(t, len(ada.seen().GetAssistants()), 2)
	b.click(`#change [type="checkbox"][value="local"]`)
	b.saves("#change .primary", 0, "Saved.")
	equal(t, len(ada.seen().GetAssistants()), 1)
	refused(t, errOf(w.operator().Change(t.Context(), &pb.ChangeRequest{Account: ada.account, Assistants: []string{"local"}, Budget: noLimits()})), "ASSISTANT_NOT_SET")
}

func TestAPersonsPageSaysWhatStopsThemAndMendsIt(t *testing.T) {
	w := newWorld(t)
	ctx, operator := t.Context(), w.operator()
	must(t, errOf(operator.SetPlan(ctx, &pb.SetPlanRequest{Plan: &pb.Plan{Id: "pro", Assistants: []string{"claude"}, Budget: dailyCost(12_000)}})))
	must(t, errOf(operator.SetGroup(ctx, &pb.SetGroupRequest{Group: &pb.Group{Id: "smiths", Budget: dailyTokens(0)}})))
	ada := w.known("ada")
	b := operator.signedIn("/people/" + ada.account)
	verdict := func(want string) { t.Helper(); b.open("/people/"+ada.account).shows("#verdict", want) }
	verdict("They have no assistant.")

	b.click("#open-plan")
	b.set(`#plan [name="plan"]`, "pro")
	b.set(`#plan [name="until"]`, "2026-10-25")
	b.click("#plan .primary")
	b.shows("#plan [role=alert]", "after today")
	b.set(`#plan [name="until"]`, "2026-11-25")
	b.saves("#plan .primary", 0, "Assigned the plan pro.")
	equal(t, ada.seen().GetPlanUntil().AsTime(), time.Date(2026, 11, 25, 0, 0, 0, 0, time.UTC))
	b.shows("#verdict", "agreed to no provider")
	ada.agrees("claude")
	verdict("Nothing stops them")

	release := w.pauses(3000, 200)
	open := ada.begin(question("claude", "Hi"))
	b.open("/people/"+ada.account).shows("#use", "held.", "In flight Claude: holds $0.01")
	release()
	must(t, open.rest().err)
	refused(t, ada.ask(question("claude", "Hi")).err, "LIMIT_REACHED")
	verdict("Daily cost is used up: $0.01 of $0.01.")
	b.shows("#verdict", "It resets on 26 Oct 2026, 00:00 UTC. Credit would pay")
	b.shows("#refusals", "A limit was used up LIMIT_REACHED Daily cost 1 time")
	b.shows("#questions", "25 Oct 2026, 22:30 $0.01 Answered Claude")

	w.setClock("2026-10-25T22:31:00Z")
	b.click("#open-credit")
	b.types(`#credit [name="amount"]`, "2,50")
	b.types(`#credit [name="reason"]`, "<i>Sorry</i>")
	b.saves("#credit .primary", 1, "They have $2.50 of credit.")
	b.shows("#credits", "$2.50: <i>Sorry</i>")
	b.shows("#verdict", "Nothing stops them")
	b.saves("#credits .danger", 1, "Took back $2.50.")
	equal(t, ada.seen().GetCreditMicros(), 0)

	b.click("#open-group")
	b.types(`#group [name="group"]`, "smiths")
	b.saves("#group .primary", 0, "Assigned the group smiths.")
	b.shows("#verdict", "Daily tokens of the group is 0.")

	b.saves("#block", 1, "Blocked.")
	refused(t, ada.ask(question("claude", "Hi")).err, "BLOCKED")
	equal(t, b.text("#block")+" "+b.focused(), "Unblock block")
	b.saves("#block", 0, "Unblocked.")
	equal(t, ada.seen().GetBlocked(), false)

	equal(t, b.eval(`fetch(document.querySelector("#export").href).then(r => r.json()).then(all => String(JSON.stringify(all).includes("Sorry")))`), "true")
	must(t, errOf(operator.AssignPlan(ctx, &pb.AssignPlanRequest{Subject: "ada", Plan: "pro"})))
	b.click("#open-plan")
	b.set(`#plan [name="until"]`, "2026-12-25")
	b.click("#plan .primary")
	b.shows("#plan [role=alert]", "changed after this page was loaded")
	b.open("/people/" + ada.account).click("#open-plan")
	b.set(`#plan [name="plan"]`, "")
	b.saves("#plan .primary", 0, "no assigned plan")
	equal(t, ada.seen().GetPlan(), "")
}

func TestAPersonsPageAgreesWithAdmissionOnTheSmallestQuestion(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyCost(0), "claude")
	record, err := w.operator().GetPerson(t.Context(), &pb.GetPersonRequest{Subject: "ada", WithAssistantStates: true})
	must(t, err)
	credit := func(id string, micros int64) {
		must(t, errOf(w.operator().AddCredit(t.Context(), &pb.AddCreditRequest{Subject: "ada", Id: id, CostMicros: micros})))
	}
	b := w.operator().signedIn("/people/" + ada.account)
	b.shows("#verdict", "Daily cost is 0.", "A reset will not help. Credit would pay, and they have none.")
	credit("nearly", record.GetAssistantStates()[0].GetSmallestQuestion().GetCostMicros()-1)
	b.open("/people/"+ada.account).shows("#verdict", "of credit is too little")
	refused(t, ada.ask(question("claude", "Hi")).err, "LIMIT_REACHED")
	credit("enough", 1)
	b.open("/people/"+ada.account).shows("#verdict", "Nothing stops them")
	ada.answered(question("claude", "Hi"))
}

func TestSupportSeesOnlyWhatItMayDo(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyCost(1_000_000), "claude")
	ada.uses("claude", 1000, 200)
	b := w.as("sam", "stipend:support").signedIn("/")
	equal(t, b.text(".top nav a, main button"), "Overview | People | Figures as CSV")
	b.shows("#month", "$0.006")
	equal(t, b.open("/people").text("main button, .people input"), "Figures as CSV | Search")
	equal(t, b.open("/people/"+ada.account).text("main :is(button, .button)"), "Add credit | Figures as CSV")
	b.click("#open-credit")
	b.types(`#credit [name="amount"]`, "1")
	b.types(`#credit [name="reason"]`, "Goodwill")
	again := b.eval(`String(new URLSearchParams(new FormData(document.querySelector("#credit form"))))`)
	b.saves("#credit .primary", 1, "Added $1.00.")
	equal(t, b.post("/people/"+ada.account+"/credit", again+"&confirmed=1000000"), "200")
	equal(t, ada.seen().GetCreditMicros(), 1_000_000)
	equal(t, b.text("#credits button"), "")
	w.setPolicy(&pb.Policy{PausedAssistants: []string{"claude"}})
	b.open("/people/"+ada.account).shows("#verdict", "Claude is paused.")
	b.open("/policy").shows("main", "needs a token with the scope stipend:operator")
}

func TestAnActionShowsThatItIsBusyAndOutlastsTheSignIn(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(7), "claude")
	b := w.operator().signedIn("/")
	slow := make(chan struct{})
	b.behind(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/change") {
			<-slow
		}
		next.ServeHTTP(out, r)
	})
	b.open("/people/" + ada.account)
	w.setClock("2026-10-25T23:45:00Z")
	b.types(`#change [name="daily_cost"]`, "2\r")
	b.shows("[aria-busy]", "Save changes")
	close(slow)
	b.shows("#signed-out", "Your sign-in has ended. Nothing was changed.")
	b.types("#signed-out input", w.operator().token()+"\r")
	b.shows("#toast", "signed in again")
	equal(t, ada.seen().GetBudget(), dailyTokens(7))

	at := b.eval("String(scrollY)")
	b.do(chromedp.KeyEvent("\r"))
	b.shows("#toast", "Saved.")
	b.shows("#use", "of $2.00")
	equal(t, b.focused(), "daily_cost")
	equal(t, at != "0" && b.eval("String(scrollY)") != "0", true)

	w.setClock("2026-10-26T02:00:00Z")
	b.open("/people?q=a").types("#sign-in input", w.operator().token()+"\r")
	b.shows(".people", "ada")
	equal(t, b.eval("location.search"), "?q=a")
}
