package api_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

func (w *world) topUp(subject, id string, micros int64, expires *timestamppb.Timestamp) *pb.AddCreditResponse {
	w.t.Helper()
	added, err := w.operator().AddCredit(w.t.Context(), &pb.AddCreditRequest{Subject: subject, Id: id, CostMicros: micros, ExpiresAt: expires})
	must(w.t, err)
	return added
}

func (w *world) refund(subject, id string) *pb.RevokeCreditResponse {
	w.t.Helper()
	revoked, err := w.operator().RevokeCredit(w.t.Context(), &pb.RevokeCreditRequest{Subject: subject, Id: id})
	must(w.t, err)
	return revoked
}

// credits tells each as "id spent left expired revoked", from pages of two.
func (w *world) credits(subject string) (told []string) {
	w.t.Helper()
	for req := (&pb.ListCreditsRequest{Subject: subject, PageSize: 2}); ; {
		page, err := w.operator().ListCredits(w.t.Context(), req)
		must(w.t, err)
		for _, c := range page.GetCredits() {
			told = append(told, fmt.Sprint(c.GetId(), " ", c.GetSpentMicros(), c.GetLeftMicros(), c.GetExpiredMicros(), c.GetRevokedMicros()))
		}
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return told
		}
	}
}

func TestCreditPaysWhatTheLimitsNoLongerCoverSoonestToExpireFirst(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("free", &pb.Limits{DailyCostMicros: new(int64(10_000)), MonthlyCostMicros: new(int64(15_000))})
	ada := w.member("ada", "free")
	w.topUp("ada", "a-lasting", 500_000, nil)
	w.topUp("ada", "b-december", 5000, moment("2026-12-01T00:00:00Z"))
	equal(t, w.topUp("ada", "c-november", 3000, moment("2026-11-01T00:00:00Z")).GetCreditMicros(), 508_000)

	equal(t, ada.uses("claude", 1000, 200).GetUsedToday(), &pb.Use{CostMicros: 6000, Tokens: 1200})
	equal(t, ada.uses("claude", 1000, 200).GetUsedToday(), &pb.Use{CostMicros: 12_000, Tokens: 2400, CreditMicros: 2000})
	equal(t, w.credits("ada"), []string{"a-lasting 0 500000 0 0", "b-december 0 5000 0 0", "c-november 2000 1000 0 0"})
	ada.uses("claude", 1000, 200)
	equal(t, w.credits("ada"), []string{"a-lasting 0 500000 0 0", "b-december 5000 0 0 0", "c-november 3000 0 0 0"})

	// What credit paid did not count against the month, of which 5,000 is left.
	w.setClock("2026-10-26T00:00:00Z")
	equal(t, ada.balances(), []string{"person monthly_cost_micros 5000 2026-11-01", "person daily_cost_micros 10000 2026-10-27"})
	equal(t, ada.uses("claude", 1000, 200).GetUsedThisMonth(), &pb.Use{CostMicros: 24_000, Tokens: 4800, CreditMicros: 9000})
	equal(t, ada.offered().GetCreditMicros(), 499_000)
	equal(t, ada.seen().GetCreditMicros(), 499_000)
	equal(t, ada.total(), [5]int64{4, 0, 4000, 800, 24_000})
}

func TestPrepaidOnlyStopsHardAndOtherBudgetsStillBind(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("prepaid", dailyCost(0))
	w.setGroup("family", noLimits())
	ada := w.member("ada", "prepaid").joins("family")
	ada.stopped()
	w.topUp("ada", "first", 20_000, nil)
	w.reports(10, 1100)
	ceiling := ada.answered(question("claude", "Hi")).started.GetMaxOutputTokens()
	equal(t, ceiling >= 1100 && ceiling < 20_000/15, true)
	ada.stopped()
	equal(t, w.credits("ada"), []string{"first 16530 3470 0 0"})

	w.topUp("ada", "second", 1_000_000, nil)
	for scope, limit := range map[string]func(*pb.Limits){
		"group":    func(l *pb.Limits) { w.setGroup("family", l) },
		"plan":     func(l *pb.Limits) { w.setPlan(&pb.Plan{Id: "prepaid", SharedBudget: l}, "shared_budget") },
		"instance": func(l *pb.Limits) { w.setPolicy(&pb.Policy{DailyCapMicros: l.DailyCostMicros}) },
	} {
		limit(dailyCost(16_530))
		equal(t, ada.stopped()["scope"], scope)
		limit(noLimits())
	}
	w.setPlan(&pb.Plan{Id: "prepaid", Budget: dailyTokens(1110)}, "budget.daily_tokens")
	equal(t, ada.stopped()["limit"], "daily_tokens")
}

func TestAnOverrunNeverTakesCreditBelowZeroAndNoLimitSpendsNone(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", dailyCost(0), "claude"), w.person("ben", noLimits(), "claude")
	for _, c := range []*caller{ada, ben} {
		w.topUp(c.seen().GetSubject(), "gift", 20_000, nil)
		c.uses("claude", 100_000, 0)
	}
	equal(t, w.credits("ada"), []string{"gift 20000 0 0 0"})
	equal(t, w.credits("ben"), []string{"gift 0 20000 0 0"})
	equal(t, ada.total()[4], 300_000)
}

func TestARefundOrAnExpiryTakesWhatIsLeftButPaysForQuestionsInFlight(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", dailyCost(0), "claude"), w.person("ben", dailyCost(0), "claude")
	w.topUp("ada", "paid", 20_000, nil)
	w.topUp("ben", "trial", 20_000, moment("2026-10-26T00:00:00Z"))
	release := w.pauses(100, 20)
	open := []*answer{ada.begin(question("claude", "Hi")), ben.begin(question("claude", "Hi"))}

	first := w.refund("ada", "paid")
	equal(t, []int64{first.GetCredit().GetRevokedMicros(), first.GetCreditMicros()}, []int64{20_000, 0})
	equal(t, first.GetInFlightMicros(), ada.offered().GetHeld().GetCostMicros())
	w.setClock("2026-10-26T00:00:00Z")
	ada.stopped()
	ben.stopped()
	release()
	for _, a := range open {
		must(t, a.rest().err)
	}
	last := w.refund("ada", "paid")
	equal(t, []int64{last.GetCredit().GetRevokedMicros(), last.GetInFlightMicros()}, []int64{19_400, 0})
	equal(t, last.GetCredit().GetRevokedAt(), first.GetCredit().GetRevokedAt())
	w.refund("ben", "trial")
	equal(t, w.credits("ben"), []string{"trial 600 0 19400 0"})

	// Late repeats of the payments' webhooks bring nothing back.
	equal(t, w.topUp("ada", "paid", 20_000, nil).GetCreditMicros(), 0)
	equal(t, w.topUp("ben", "trial", 20_000, moment("2026-10-26T00:00:00Z")).GetCreditMicros(), 0)
}

func TestCreditHeldBeforeMidnightIsNotGivenOutAgainAfterIt(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyCost(0), "claude")
	w.topUp("ada", "paid", 20_000, nil)
	defer w.pauses(100, 20)()
	ada.begin(question("claude", "Hi"))
	w.setClock("2026-11-01T00:00:00Z")
	refused(t, ada.ask(question("claude", "Hi")).err, "BUDGET_HELD")
}

func TestAWebhookRepeatedAtOnceOnTwoReplicasAddsThePersonAndTheCreditOnce(t *testing.T) {
	w := newWorld(t)
	replicas := []*replica{w.replica, w.start()}
	var running sync.WaitGroup
	var added atomic.Int64
	for i := range 8 {
		running.Go(func() {
			reply, err := w.operator().on(replicas[i%2]).AddCredit(t.Context(), &pb.AddCreditRequest{Subject: "ada", Id: "pi_1", CostMicros: 5000})
			if err != nil {
				t.Error(err)
			} else if !reply.GetRepeated() {
				added.Add(1)
			}
		})
	}
	running.Wait()
	equal(t, added.Load(), 1)
	equal(t, w.credits("ada"), []string{"pi_1 0 5000 0 0"})
	equal(t, w.topUp("ben", "pi_1", 7000, nil).GetRepeated(), false)
}

func TestBadCreditChangesNothingAndNamesItsField(t *testing.T) {
	w := newWorld(t)
	w.topUp("ada", "paid", 5000, nil)
	add := func(req *pb.AddCreditRequest) error { return errOf(w.operator().AddCredit(t.Context(), req)) }
	revoke := func(subject, id string) error {
		return errOf(w.operator().RevokeCredit(t.Context(), &pb.RevokeCreditRequest{Subject: subject, Id: id}))
	}
	for i, c := range []struct {
		err           error
		reason, field string
	}{
		{add(&pb.AddCreditRequest{Subject: "ben", Id: "a"}), "INVALID_LIMIT", "cost_micros"},
		{add(&pb.AddCreditRequest{Subject: "ben", Id: "a", CostMicros: -1}), "INVALID_LIMIT", "cost_micros"},
		{add(&pb.AddCreditRequest{Subject: "ben", Id: "a", CostMicros: 1e15 + 1}), "INVALID_LIMIT", "cost_micros"},
		{add(&pb.AddCreditRequest{Subject: "ada", Id: "paid", CostMicros: 5001}), "MALFORMED", "cost_micros"},
		{add(&pb.AddCreditRequest{Subject: "ben", CostMicros: 1}), "MALFORMED", "id"},
		{add(&pb.AddCreditRequest{Subject: "ben", Id: "a\x00", CostMicros: 1}), "MALFORMED", "id"},
		{add(&pb.AddCreditRequest{Id: "a", CostMicros: 1}), "MALFORMED", "subject"},
		{add(&pb.AddCreditRequest{Subject: "ben", Id: "a", CostMicros: 1, Reason: strings.Repeat("a", 256)}), "TOO_LARGE", "reason"},
		{add(&pb.AddCreditRequest{Subject: "ben", Id: "a", CostMicros: 1, ExpiresAt: &timestamppb.Timestamp{}}), "MALFORMED", "expires_at"},
		{revoke("ada", "other"), "NOT_FOUND", "id"},
		{revoke("ben", "paid"), "NOT_FOUND", "subject"},
	} {
		if r := refusalOf(c.err); r.reason != c.reason || r.field != c.field {
			t.Errorf("case %d: got %s at %q, want %s at %q: %v", i, r.reason, r.field, c.reason, c.field, c.err)
		}
	}
	equal(t, w.credits("ada"), []string{"paid 0 5000 0 0"})
	equal(t, w.handles(&pb.ListPeopleRequest{}), []string{"ada"})
}

func TestRetentionKeepsCreditAndForgetsItsDailyParts(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("prepaid", dailyCost(0))
	ada := w.member("ada", "prepaid")
	w.topUp("ada", "paid", 500_000, nil)
	ada.uses("claude", 1000, 200)
	w.setClock("2027-06-01T00:00:00Z")
	must(t, errOf(w.operator().ForgetOldFigures(t.Context(), &pb.ForgetOldFiguresRequest{})))
	equal(t, w.sql("SELECT (SELECT count(*) FROM credit_charges) + (SELECT count(*) FROM pool_use)"), 0)
	ada.uses("claude", 1000, 200)
	equal(t, w.credits("ada"), []string{"paid 12000 488000 0 0"})

	must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Subject: "ada"})))
	equal(t, w.rowsWith(ada.account), 0)
}

func TestTheCurrencyCannotChangeUnderCredit(t *testing.T) {
	w := newWorld(t)
	w.topUp("ada", "paid", 5000, nil)
	s, err := w.settings(env{"ASSISTANT_CURRENCY": "EUR"})
	must(t, err)
	if _, err := w.launch(s); err == nil || !strings.Contains(err.Error(), "ASSISTANT_CURRENCY is EUR") {
		t.Fatalf("got %v", err)
	}
}

func TestTheOverviewMeasuresAMemberAgainstTheirPlanAndLeavesCreditOut(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("free", &pb.Limits{DailyCostMicros: new(int64(10_000)), MonthlyCostMicros: new(int64(40_000))})
	ada := w.member("ada", "free")
	w.topUp("ada", "paid", 500_000, nil)
	nearLimit := func() int64 {
		overview, err := w.operator().GetOverview(t.Context(), &pb.GetOverviewRequest{})
		must(t, err)
		return overview.GetNearLimitCount()
	}
	ada.uses("claude", 100, 4000)
	equal(t, nearLimit(), 1)
	w.setClock("2026-10-26T00:00:00Z")
	equal(t, nearLimit(), 0)
}

func TestSomeoneIsNearALimitHoweverTheirUseIsSpread(t *testing.T) {
	// Each is 80% used by two questions of 200 tokens in and 200 out.
	for name, limits := range map[string]*pb.Limits{
		"daily tokens": dailyTokens(1000), "monthly tokens": {MonthlyTokens: new(int64(1000))},
		"daily cost": dailyCost(9000), "monthly cost": {MonthlyCostMicros: new(int64(9000))},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, env{"ASSISTANT_LOCAL_PRICE_INPUT": "3", "ASSISTANT_LOCAL_PRICE_OUTPUT": "15"})
			ada, ben := w.person("ada", noLimits(), "claude", "local"), w.person("ben", dailyTokens(1_000_000), "claude")
			w.person("banned", dailyTokens(0), "claude")
			ada.uses("claude", 200, 200)
			ada.uses("local", 200, 200)
			ben.uses("claude", 2000, 2000)
			ada.granted(limits, "claude", "local")
			overview, err := w.operator().GetOverview(t.Context(), &pb.GetOverviewRequest{})
			must(t, err)
			equal(t, overview.GetNearLimitCount(), 1)
			equal(t, overview.GetNearLimit()[0].GetSubject(), "ada")
		})
	}
}

func TestARefusalPromisesAResetOnlyWhereThatHelps(t *testing.T) {
	w := newWorld(t)
	const oneWord = "a one-word question with an answer of up to 256 output tokens needs "
	for want, limits := range map[string]*pb.Limits{
		"The daily spending limit is too low for a question, and there is not enough credit: " + oneWord + "0.004044.": dailyCost(0),
		"The daily token limit is too low for a question: " + oneWord + "324 tokens.":                                  dailyTokens(100),
	} {
		equal(t, status.Convert(w.person(want, limits, "claude").ask(question("claude", "Hi")).err).Message(), want)
	}
}
