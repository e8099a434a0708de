package api_test

import (
	"fmt"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// spend tells each row, from pages of two, as "kind dimensions requests rejected input output cost". It checks the total.
func (w *world) spend(req *pb.ListSpendRequest) (lines []string, total *pb.Spend) {
	w.t.Helper()
	var cost, tokens int64
	for req.PageSize = 2; ; {
		page, err := w.operator().ListSpend(w.t.Context(), req)
		must(w.t, err)
		for _, s := range page.GetRows() {
			cost, tokens = cost+s.GetCostMicros(), tokens+s.GetTokens()
			lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(strings.TrimPrefix(s.GetKind().String(), "SPEND_KIND_"),
				s.GetDay(), s.GetAssistant(), s.GetModel(), s.GetHost(), s.GetLabel(), s.GetPlan(), s.GetGroup(),
				s.GetRequests(), s.GetRejectedRequests(), s.GetInputTokens(), s.GetOutputTokens(), s.GetCostMicros())), " "))
		}
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			equal(w.t, [2]int64{cost, tokens}, [2]int64{page.GetTotal().GetCostMicros(), page.GetTotal().GetTokens()})
			return lines, page.GetTotal()
		}
	}
}

func by(names ...string) *pb.ListSpendRequest { return &pb.ListSpendRequest{By: names} }

func TestFinanceReconcilesWithTheInvoiceThoughPeopleAreDeleted(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("pro", noLimits())
	w.setGroup("smiths", noLimits())
	ada, ben, cy := w.member("ada", "pro").joins("smiths"), w.person("ben", noLimits(), "claude", "local"), w.person("cy", noLimits(), "claude")
	ada.answered(labelled("claude", "chat"))
	ada.answered(labelled("claude", "cards"))
	ben.answered(labelled("local", "chat"))
	ben.answered(labelled("claude", "chat"))
	cy.answered(labelled("claude", "diary"))
	w.answers(rejects)
	for _, c := range []*caller{ada, ben} {
		refused(t, c.ask(labelled("claude", "chat")).err, "PROVIDER_REFUSED")
	}

	lines, before := w.spend(by("model", "label", "plan", "group"))
	equal(t, lines, []string{
		"LOGGED claude-test cards pro smiths 1 0 1000 200 6000", "LOGGED claude-test chat 2 1 1000 200 6000", "LOGGED claude-test chat pro smiths 2 1 1000 200 6000",
		"LOGGED claude-test diary 1 0 1000 200 6000", "LOGGED llama-test chat 1 0 1000 200 0",
	})

	release := w.pauses(1000, 200)
	inFlight := cy.begin(labelled("claude", "diary"))
	for _, subject := range []string{"ben", "cy"} {
		must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Subject: subject})))
	}
	_, after := w.spend(by("label"))
	equal(t, after, before)
	release()
	must(t, inFlight.rest().err)

	lines, total := w.spend(by("model"))
	equal(t, lines, []string{"LOGGED claude-test 3 1 2000 400 12000", "DELETED_PEOPLE 5 1 4000 800 18000"})
	policy, err := w.operator().GetPolicy(t.Context(), &pb.GetPolicyRequest{})
	must(t, err)
	equal(t, &pb.Use{CostMicros: total.GetCostMicros(), Tokens: total.GetTokens()}, policy.GetUsedThisMonth())
	equal(t, w.rowsWith("diary")+w.rowsWith(cy.account)+w.rowsWith(ben.account), 0)

	lines, _ = w.spend(&pb.ListSpendRequest{By: []string{"host", "day", "assistant"}, Assistant: "claude"})
	equal(t, lines, []string{"LOGGED 2026-10-25 claude anthropic.test 3 1 2000 400 12000", "DELETED_PEOPLE 2026-10-25 claude 4 1 3000 600 18000"})
	lines, _ = w.spend(&pb.ListSpendRequest{Subject: "ada"})
	equal(t, lines, []string{"LOGGED 3 1 2000 400 12000"})
	lines, total = w.spend(&pb.ListSpendRequest{Month: "2026-09"})
	equal(t, len(lines), 0)
	equal(t, total, &pb.Spend{})
	equal(t, refused(t, errOf(w.operator().ListSpend(t.Context(), by("model", "person"))), "MALFORMED").field, "by[1]")
	w.logAddsUp()
}

func TestFiguresFromBeforeTheLogAreARowOfTheirOwn(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	ada.uses("claude", 100, 20)
	w.sql("DELETE FROM questions")
	ada.uses("claude", 1000, 200)
	lines, _ := w.spend(by("model"))
	equal(t, lines, []string{"LOGGED claude-test 1 0 1000 200 6000", "BEFORE_LOG 1 0 100 20 600"})
}

func (c *caller) records(subject, id string, micros int64) *pb.RecordUseResponse {
	c.w.t.Helper()
	done, err := c.RecordUse(c.ctx, &pb.RecordUseRequest{Subject: subject, Id: id, CostMicros: micros, Label: "images"})
	must(c.w.t, err)
	return done
}

func TestRecordedUseCountsOnceAgainstEveryBudget(t *testing.T) {
	w := newWorld(t)
	w.setPlan(&pb.Plan{Id: "pro", Assistants: []string{"claude"}, Budget: dailyCost(50_000), SharedBudget: dailyCost(1_000_000)})
	w.setGroup("smiths", dailyCost(500_000))
	w.setPolicy(&pb.Policy{DailyCapMicros: new(int64(2_000_000))})
	ada, billing := w.member("ada", "pro").joins("smiths"), w.as("shop", "stipend:billing")
	w.topUp("ada", "gift", 5000, nil)

	first := billing.records("ada", "image-1", 60_000)
	equal(t, billing.on(w.start()).records("ada", "image-1", 60_000), &pb.RecordUseResponse{QuestionId: first.GetQuestionId(), Repeated: true})
	equal(t, ada.balances(), []string{
		"person daily_cost_micros 0 2026-10-26", "group daily_cost_micros 440000 2026-10-26", "plan daily_cost_micros 940000 2026-10-26",
		"instance daily_cap_micros 1940000 2026-10-26",
	})
	equal(t, ada.stopped()["scope"], "person")
	q := w.questions(&pb.ListQuestionsRequest{QuestionId: first.GetQuestionId()})
	equal(t, told(q), []string{"ada (recorded) images RECORDED 60000"})
	equal(t, fmt.Sprintln(q[0].GetCreditMicros(), q[0].GetProviderRequestId(), q[0].GetAskedBy(), q[0].GetPlan(), q[0].GetGroup()), "5000 image-1 shop pro smiths\n")

	// What is spent is counted, whatever would refuse a question.
	w.block("ada")
	w.setPolicy(&pb.Policy{Paused: new(true)})
	equal(t, billing.records("ada", "image-2", 1).GetRepeated(), false)
	equal(t, billing.records("newcomer", "image-1", 7).GetRepeated(), false)
	w.logAddsUp()
	equal(t, w.sql("SELECT count(*) FROM holds"), 0)

	for _, c := range []struct {
		req           *pb.RecordUseRequest
		reason, field string
	}{
		{&pb.RecordUseRequest{Subject: "ada", Id: "image-1", CostMicros: 5}, "MALFORMED", "cost_micros"},
		{&pb.RecordUseRequest{Subject: "typo", CostMicros: 5}, "MALFORMED", "id"},
		{&pb.RecordUseRequest{Subject: "typo", Id: "a\nb", CostMicros: 5}, "MALFORMED", "id"},
		{&pb.RecordUseRequest{Subject: "typo", Id: "x"}, "INVALID_LIMIT", "cost_micros"},
		{&pb.RecordUseRequest{Subject: "typo", Id: "x", CostMicros: -1}, "INVALID_LIMIT", "cost_micros"},
		{&pb.RecordUseRequest{Subject: "typo", Id: "x", CostMicros: 1 << 62}, "INVALID_LIMIT", "cost_micros"},
		{&pb.RecordUseRequest{Subject: "typo", Id: "x", CostMicros: 1, Label: "a b"}, "MALFORMED", "label"},
		{&pb.RecordUseRequest{Id: "x", CostMicros: 1}, "MALFORMED", "subject"},
	} {
		equal(t, refused(t, errOf(billing.RecordUse(t.Context(), c.req)), c.reason).field, c.field)
	}
	equal(t, w.rowsWith("typo"), 0)
}

func TestAMistakenRecordIsTakenBackFromWhereItWasCounted(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("pro", &pb.Limits{MonthlyCostMicros: new(int64(50_000))})
	w.setGroup("smiths", noLimits())
	w.setPolicy(&pb.Policy{MonthlyCapMicros: new(int64(100_000_000))})
	ada := w.member("ada", "pro").joins("smiths")
	w.topUp("ada", "gift", 5000, nil)
	ada.uses("claude", 1000, 200)
	balances, groups := ada.balances(), w.groupUse()
	equal(t, w.operator().records("ada", "slip", 400_000_000).GetAddedPerson(), false)
	equal(t, w.operator().records("typo", "slip", 1).GetAddedPerson(), true)
	ada.joins("")
	for subject, wants := range map[string][]int64{"ada": {400_000_000, 0}, "typo": {1}} {
		for _, want := range wants {
			done, err := w.operator().RevokeUse(t.Context(), &pb.RevokeUseRequest{Subject: subject, Id: "slip"})
			must(t, err)
			equal(t, done.GetCostMicros(), want)
		}
	}
	ada.joins("smiths")
	equal(t, [][]string{ada.balances(), w.groupUse(), w.credits("ada")}, [][]string{balances, groups, {"gift 0 5000 0 0"}})
	lines, _ := w.spend(by("assistant"))
	equal(t, lines, []string{"LOGGED claude 1 0 1000 200 6000"})
	equal(t, w.operator().records("ada", "slip", 40_000).GetRepeated(), false)
	w.logAddsUp()
}

func TestRecordsAtOnceOnTwoReplicasCountOnceForEachID(t *testing.T) {
	w := newWorld(t)
	billing := []*caller{w.operator(), w.operator().on(w.start())}
	turns := make(chan int, 60)
	for i := range cap(turns) {
		turns <- i
	}
	errs := all(60, func() error {
		i := <-turns
		return errOf(billing[i%2].RecordUse(t.Context(), &pb.RecordUseRequest{Subject: "ada", Id: fmt.Sprint(i / 6), CostMicros: 100}))
	})
	for range 60 {
		must(t, <-errs)
	}
	equal(t, w.known("ada").total(), [5]int64{10, 0, 0, 0, 1000})
}
