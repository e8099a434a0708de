package api_test

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// record returns what support sees of a person.
func (w *world) record(subject string) *pb.GetPersonResponse {
	w.t.Helper()
	record, err := w.as("sam", "stipend:support").GetPerson(w.t.Context(), &pb.GetPersonRequest{Subject: subject})
	must(w.t, err)
	return record
}

func (w *world) refusals(subject string) (lines []string) {
	w.t.Helper()
	for _, r := range w.record(subject).GetRefusals() {
		lines = append(lines, fmt.Sprint(r.GetReason(), " ", r.GetScope(), " ", r.GetLimit(), " ", r.GetCount()))
	}
	return lines
}

func TestSupportSeesWhySomeoneIsRefused(t *testing.T) {
	w := newWorld(t)
	w.setPlan(&pb.Plan{Id: "pro", Assistants: []string{"claude"}, Budget: dailyTokens(100_000), SharedBudget: dailyCost(1_000_000), MaxOutputTokens: new(int32(1000))})
	w.setGroup("smiths", dailyCost(500_000))
	ada := w.member("ada", "pro").joins("smiths")
	w.topUp("ada", "gift", 5000, nil)
	ada.uses("claude", 1000, 200)
	defer w.pauses(1, 1)()
	open, began := ada.begin(labelled("claude", "chat")), timestamppb.New(w.now())
	refused(t, ada.ask(question("local", "Hi")).err, "NOT_GRANTED")
	w.setGroup("smiths", dailyCost(6000))
	w.setClock("2026-10-25T22:31:00Z")
	ada.stopped()
	w.setClock("2026-10-25T22:32:00Z")
	ada.stopped()

	record := w.record("ada")
	equal(t, record.GetPerson(), ada.seen())
	equal(t, record.GetAgreements(), ada.offered().GetAgreements())
	held := ada.offered().GetHeld()
	equal(t, record.GetHolds(), []*pb.Hold{{QuestionId: open.questionID, Assistant: "claude", Label: "chat", AskedAt: began, Held: held}})
	resets := moment("2026-10-26T00:00:00Z")
	equal(t, record.GetBalances(), []*pb.Balance{
		{Scope: "person", Limit: "daily_tokens", Amount: new(int64(100_000)), Used: 1200, Held: held.GetTokens(), Left: 98_800, ResetsAt: resets},
		{Scope: "group", Limit: "daily_cost_micros", Amount: new(int64(6000)), Used: 6000, Held: held.GetCostMicros(), ResetsAt: resets},
		{Scope: "plan", Limit: "daily_cost_micros", Amount: new(int64(1_000_000)), Used: 6000, Held: held.GetCostMicros(), Left: 994_000, ResetsAt: resets},
	})
	equal(t, record.GetRefusals(), []*pb.Refusal{
		{Reason: "LIMIT_REACHED", Scope: "group", Limit: "daily_cost_micros", Count: 2, FirstAt: moment("2026-10-25T22:31:00Z"), LastAt: moment("2026-10-25T22:32:00Z")},
		{Reason: "NOT_GRANTED", Count: 1, FirstAt: began, LastAt: began},
	})
	equal(t, ada.offered().GetBalances()[2], &pb.Balance{Scope: "plan", Limit: "daily_cost_micros", Left: 994_000, ResetsAt: resets})

	w.setClock("2026-10-31T23:59:59Z")
	equal(t, len(w.refusals("ada")), 2)
	w.setClock("2026-11-01T00:00:00Z")
	w.setPolicy(&pb.Policy{Paused: new(true)})
	equal(t, len(w.refusals("ada")), 0)
	equal(t, w.record("ada").GetPaused(), true)
	refused(t, errOf(w.operator().GetPerson(t.Context(), &pb.GetPersonRequest{Subject: "nobody"})), "NOT_FOUND")
}

func TestAFloodOfRefusalsIsCountedWithFewWrites(t *testing.T) {
	w, _ := alertingWorld(t)
	other := w.start()
	ada := w.person("ada", dailyTokens(1), "claude")
	w.sql("CREATE TABLE writes (n int)")
	w.sql("CREATE FUNCTION count_write() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO writes VALUES (1); RETURN NULL; END'")
	for _, table := range []string{"refusals", "alerts", "questions", "holds"} {
		w.sql("CREATE TRIGGER count_write AFTER INSERT ON " + table + " EXECUTE FUNCTION count_write()")
	}
	const flood = 600
	for range flood / 2 {
		ada.stopped()
		ada.on(other).stopped()
		refused(t, w.as("stranger").ask(labelled("claude", "no way")).err, "MALFORMED")
	}
	eventually(t, "both replicas have stored theirs", func() bool {
		return w.sql("SELECT coalesce(sum(count), 0)::bigint FROM refusals") == flood
	})
	equal(t, w.refusals("ada"), []string{fmt.Sprint("LIMIT_REACHED person daily_tokens ", flood)})
	equal(t, w.sql("SELECT count(*) FROM writes") < flood/10, true)
}

func TestRefusalsAtTheGateAndWithinATurnAreCountedToo(t *testing.T) {
	w := newWorld(t, conversationsOn, env{"STIPEND_PERSON_CALLS_PER_SECOND": "1"})
	ada := w.person("ada", noLimits(), "claude")
	w.answers(rejects)
	ada.talk("").send("Hi").rest()
	eventually(t, "the rate refuses", func() bool { return refusalOf(ada.ask(&pb.AskRequest{}).err).reason == "TOO_MANY_AT_ONCE" })
	lines := w.refusals("ada")
	equal(t, lines[1:], []string{"PROVIDER_REFUSED   1", "TOO_MANY_AT_ONCE  calls_per_second 1"})
}
