package api_test

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func reached(t *testing.T, a *answer, limit, resetsAt string) {
	t.Helper()
	scope := "person"
	if strings.Contains(limit, "_cap_") {
		scope = "instance"
	}
	equal(t, refused(t, a.err, "LIMIT_REACHED").facts, map[string]string{"limit": limit, "resets_at": resetsAt, "scope": scope})
	equal(t, len(a.events), 0)
}

const (
	nextDay   = "2026-10-26T00:00:00Z"
	nextMonth = "2026-11-01T00:00:00Z"
)

func TestAMoneyLimitStopsOnlyAssistantsThatCostMoney(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude", "local")
	ada.uses("claude", 4, 6)
	ada.granted(dailyCost(100), "claude")

	reached(t, ada.ask(question("claude", "Hi")), "daily_cost_micros", nextDay)
	equal(t, ada.uses("local", 5, 5).CostMicros, nil)
}

func TestUseOfAnAssistantThatIsSetNoMoreStillCounts(t *testing.T) {
	w := newWorld(t, assistantEnv("openai", env{"PRICE_INPUT": "4", "PRICE_OUTPUT": "0"}), env{"ASSISTANTS": "claude other"})
	ada := w.person("ada", noLimits(), "claude", "other")
	ada.uses("claude", 1000, 200)
	ada.uses("other", 1000, 1)
	w.restart()
	ada.granted(dailyCost(10_000), "claude")

	reached(t, ada.ask(question("claude", "Hi")), "daily_cost_micros", nextDay)
}

func TestWhereBothRefuseTheMonthsLimitIsNamed(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	w.setClock("2026-10-03T12:00:00Z")
	ada.uses("claude", 5000, 0)
	w.setClock("2026-10-25T22:30:00Z")
	ada.uses("claude", 3330, 1)
	ada.granted(&pb.Limits{DailyCostMicros: new(int64(10_000)), MonthlyCostMicros: new(int64(25_000))}, "claude")

	reached(t, ada.ask(question("claude", "Hi")), "monthly_cost_micros", nextMonth)
}

func TestATokenLimitStopsEveryAssistant(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude", "local")
	ada.uses("local", 500, 100)
	ada.uses("claude", 300, 100)
	ada.granted(dailyTokens(1000), "claude")

	reached(t, ada.ask(question("claude", "Hi")), "daily_tokens", nextDay)
	reached(t, ada.ask(question("local", "Hi")), "daily_tokens", nextDay)
}

func TestTheLastOfABudgetLowersTheCeiling(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(10_000), "local")
	ada.uses("local", 6000, 1000)

	r := refused(t, ada.ask(question("local", strings.Repeat("long ", 2000))).err, "QUESTION_OVER_BUDGET")
	needed, err := strconv.Atoi(r.facts["needed"])
	must(t, err)
	equal(t, needed > 10_000, true)
	equal(t, [3]string{r.facts["limit"], r.facts["left"], r.facts["resets_at"]}, [3]string{"daily_tokens", "3000", nextDay})

	gate := make(chan struct{})
	w.answers(func(c *fakeprovider.Call) {
		c.Text("Once upon a time")
		<-gate
		c.End(fakeprovider.MaxTokens, fakeprovider.Usage{Input: 10, Output: c.Ceiling()})
	})
	first := ada.begin(question("local", "Hi"))
	ceiling := int64(first.started.GetMaxOutputTokens())
	equal(t, 2800 < ceiling && ceiling < 3000, true)
	equal(t, w.lastSent().Ceiling(), ceiling)
	equal(t, ada.offered().GetHeld(), &pb.Use{Tokens: 3000})
	second := ada.ask(question("local", "Hi"))
	close(gate)
	equal(t, refused(t, second.err, "BUDGET_HELD").retry > 0, true)

	equal(t, first.rest().finished.GetStop(), pb.Stop_STOP_BUDGET)
	reached(t, ada.ask(question("local", "Hi")), "daily_tokens", nextDay)
}

func TestACeilingThatTheBudgetDidNotLowerStopsWithMaxTokens(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(200), "local")
	w.answers(func(c *fakeprovider.Call) {
		c.Text("Once")
		c.End(fakeprovider.MaxTokens, fakeprovider.Usage{Input: 5, Output: c.Ceiling()})
	})
	req := question("local", "Hi")
	req.MaxOutputTokens = new(int32(20)) // less than the least output, which would not fit
	equal(t, ada.answered(req).finished.GetStop(), pb.Stop_STOP_MAX_TOKENS)
}

func TestAMoneyLimitLowersTheCeilingAtTheHighestPrice(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_CACHE": "on"})
	ada := w.person("ada", dailyCost(30_000), "claude")
	defer w.pauses(1, 1)()
	ceiling := int64(ada.begin(question("claude", "Hi")).started.GetMaxOutputTokens())

	held := ada.offered().GetHeld()
	input := held.GetTokens() - ceiling
	equal(t, held.GetCostMicros(), (input*375+99)/100+ceiling*15) // all of the input may be written to the cache
	equal(t, 30_000-15 < held.GetCostMicros() && held.GetCostMicros() <= 30_000, true)
}

func TestOneQuestionTooManyAtOnceIsRefused(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_AT_ONCE": "3"})
	ada, ben := w.person("ada", noLimits(), "claude"), w.person("ben", noLimits(), "claude")
	release := w.pauses(10, 10)
	var open []*answer
	for range 3 {
		open = append(open, ada.begin(question("claude", "Hi")))
	}
	equal(t, refused(t, ada.ask(question("claude", "Hi")).err, "TOO_MANY_AT_ONCE").retry > 0, true)
	equal(t, len(w.sent()), 3)
	open = append(open, ben.begin(question("claude", "Hi")))

	release()
	for _, a := range open {
		must(t, a.rest().err)
	}
	equal(t, ada.uses("claude", 10, 10).GetUsedToday().GetTokens(), 80)
}

func TestWithoutLimitsUseIsCountedAllTheSame(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	ada.uses("claude", 2_000_000, 1_000_000)
	ada.uses("claude", 2_000_000, 1_000_000)
	equal(t, ada.offered().GetBudget(), noLimits())
	equal(t, ada.offered().GetUsedToday(), &pb.Use{Tokens: 6_000_000, CostMicros: 42_000_000})
}

func TestALimitOfZeroOrOneIsALimit(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	for _, n := range []int64{0, 1} {
		for name, budget := range map[string]*pb.Limits{
			"daily_cost_micros": dailyCost(n), "monthly_cost_micros": {MonthlyCostMicros: &n}, "daily_tokens": dailyTokens(n), "monthly_tokens": {MonthlyTokens: &n},
		} {
			ada.granted(budget, "claude")
			equal(t, ada.offered().GetBudget(), budget)
			equal(t, refused(t, ada.ask(question("claude", "Hi")).err, "LIMIT_REACHED").facts["limit"], name)
		}
	}
	equal(t, len(w.sent()), 0)
	ada.granted(&pb.Limits{DailyTokens: new(int64(1e18)), MonthlyCostMicros: new(int64(1e18))}, "claude")
	ada.uses("claude", 1, 1)
}

func TestSmallChargesAddUpExactly(t *testing.T) {
	w := newWorld(t, env{
		"STIPEND_MAX_AT_ONCE": "20", "ASSISTANT_CLAUDE_PRICE_INPUT": "0.4", "ASSISTANT_CLAUDE_PRICE_OUTPUT": "0",
		"ASSISTANT_LOCAL_PRICE_INPUT": "0.075", "ASSISTANT_LOCAL_PRICE_OUTPUT": "0.075",
	})
	ada := w.person("ada", noLimits(), "claude", "local")
	w.reports(10_000, 1)
	var asking sync.WaitGroup
	for range 20 {
		asking.Go(func() {
			for range 50 {
				if err := ada.ask(question("claude", "Hi")).err; err != nil {
					t.Error(err)
				}
			}
		})
	}
	asking.Wait()
	equal(t, ada.total(), [5]int64{1000, 0, 10_000_000, 1000, 4_000_000})

	equal(t, ada.uses("local", 1, 0).GetCostMicros(), 1)
	equal(t, ada.uses("local", 6, 6).GetCostMicros(), 1) // rounded once, not once for each
}

func TestLimitsOpenAtMidnightUTCWhateverTheZones(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	w.sql(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = ''America/Los_Angeles''', current_database()); END $$`)
	w.replica = w.start()
	w.setClock("2026-10-31T23:59:59Z")
	ada, ben, cleo := w.person("ada", dailyTokens(1000), "local"), w.person("ben", &pb.Limits{MonthlyTokens: new(int64(1000))}, "local"), w.person("cleo", noLimits(), "local")
	ada.uses("local", 68, 932)
	ben.uses("local", 68, 932)
	reached(t, ada.ask(question("local", "Hi")), "daily_tokens", nextMonth)
	reached(t, ben.ask(question("local", "Hi")), "monthly_tokens", nextMonth)
	release := w.pauses(70, 7)
	spanning := cleo.begin(question("local", "Hi"))

	w.setClock("2026-11-01T00:00:00Z")
	release()
	equal(t, spanning.rest().finished.GetUsedThisMonth(), &pb.Use{})
	equal(t, ada.uses("local", 1, 1).GetUsedToday().GetTokens(), 2)
	equal(t, ben.uses("local", 1, 1).GetUsedThisMonth().GetTokens(), 2)

	equal(t, cleo.total(), [5]int64{})
	report, err := w.operator().ListFigures(t.Context(), &pb.ListFiguresRequest{Month: "2026-10", ByDay: true, Account: cleo.account})
	must(t, err)
	equal(t, report.GetFigures(), []*pb.Figures{{
		Account: cleo.account, Handle: "cleo", Assistant: "local", Period: "2026-10-31", Requests: 1, InputTokens: 70, OutputTokens: 7,
	}})
}

func TestFiftyQuestionsAtOnceOverTwoReplicasStayWithinTheBudget(t *testing.T) {
	many := env{"STIPEND_MAX_AT_ONCE": "100"}
	w := newWorld(t, many)
	replicas := []*replica{w.replica, w.start(many)}
	const limit = 5 * 1100
	ada := w.person("ada", dailyTokens(limit), "local")
	var served atomic.Int64
	w.answers(func(c *fakeprovider.Call) {
		served.Add(10 + c.Ceiling())
		c.Answer(fakeprovider.Usage{Input: 10, Output: c.Ceiling()}, "Hello")
	})

	var asking sync.WaitGroup
	for i := range 50 {
		asking.Go(func() {
			req := question("local", "Hi")
			req.MaxOutputTokens = new(int32(1000))
			err := ada.on(replicas[i%2]).ask(req).err
			if reason := refusalOf(err).reason; err != nil && reason != "BUDGET_HELD" && reason != "LIMIT_REACHED" {
				t.Error(err)
			}
		})
	}
	asking.Wait()
	if n := served.Load(); n > limit || n < 5*1010 {
		t.Errorf("the provider served %d tokens of a budget of %d", n, limit)
	}
	equal(t, ada.offered().GetUsedToday().GetTokens(), served.Load())
}

func TestChangesHoldOnEveryReplicaWithTheNextQuestion(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "local")
	there := ada.on(w.start())
	there.uses("local", 1, 1)

	ada.granted(dailyTokens(0), "local")
	refused(t, there.ask(question("local", "Hi")).err, "LIMIT_REACHED")
	must(t, errOf(ada.Withdraw(t.Context(), &pb.WithdrawRequest{Host: "ollama"})))
	refused(t, there.ask(question("local", "Hi")).err, "NOT_AGREED")
	must(t, errOf(w.operator().Revoke(t.Context(), &pb.RevokeRequest{Account: ada.account})))
	refused(t, there.ask(question("local", "Hi")).err, "NOT_GRANTED")
}

var document = strings.Repeat("It was the best of times and it was the worst too. ", 2000)[:100_000]

func TestALongDocumentPassesWhereTheProviderCountsIt(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(100_000), "claude")
	w.reports(25_000, 100)

	// While counting fails, the bound of a token for each byte stands.
	refused(t, ada.ask(question("claude", document)).err, "QUESTION_OVER_BUDGET")

	var counted atomic.Int64
	w.counts(func(c *fakeprovider.Call) {
		counted.Add(1)
		c.Count(25_000)
	})
	equal(t, ada.answered(question("claude", document)).started.GetMaxOutputTokens(), 8192)
	equal(t, counted.Load(), 1)

	// It is not asked where the bound fits, the budget is spent, or the person has not agreed.
	ada.uses("claude", 74_800, 100)
	refused(t, ada.ask(question("claude", document)).err, "LIMIT_REACHED")
	ben := w.known("ben")
	ben.granted(dailyTokens(100_000), "claude")
	refused(t, ben.ask(question("claude", document)).err, "NOT_AGREED")
	equal(t, counted.Load(), 1)
}

func TestALongDocumentPassesWithBytesPerToken(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(100_000), "local")
	refused(t, ada.ask(question("local", document)).err, "QUESTION_OVER_BUDGET")
	w.restart(env{"ASSISTANT_LOCAL_BYTES_PER_TOKEN": "3"})
	equal(t, ada.answered(question("local", document)).started.GetMaxOutputTokens(), 8192)
}

func TestWhatTheProviderReportsIsCountedPastTheHold(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(1000), "local")
	equal(t, ada.uses("local", 10, 1500).GetUsedToday().GetTokens(), 1510)
	reached(t, ada.ask(question("local", "Hi")), "daily_tokens", nextDay)
}
