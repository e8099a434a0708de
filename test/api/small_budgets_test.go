package api_test

import (
	"strings"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

var highEffort = env{"ASSISTANT_CLAUDE_EFFORT": "high"}

func TestTheEffortStepsDownWithACeilingThatTheBudgetLowered(t *testing.T) {
	w := newWorld(t, highEffort)
	w.reports(10, 10)
	for budget, want := range map[int64]string{50_000: "low", 300_000: "medium", 600_000: "high"} {
		a := w.person(want, dailyCost(budget), "claude").answered(question("claude", "Hi"))
		equal(t, a.started.GetEffort().String(), "EFFORT_"+strings.ToUpper(want))
		equal(t, w.lastSent().Get("output_config.effort").String(), want)
	}
	picked, short := question("claude", "Hi"), question("claude", "Hi")
	picked.Effort, short.MaxOutputTokens = pb.Effort_EFFORT_HIGH, new(int32(1000))
	for _, req := range []*pb.AskRequest{picked, short} {
		equal(t, w.as("low").answered(req).started.GetEffort(), pb.Effort_EFFORT_HIGH)
	}
}

func TestALeastOutputIsRefusedAtNoCostWhereLessWouldFit(t *testing.T) {
	w := newWorld(t, highEffort, conversationsOn)
	w.reports(10, 10)
	ada := w.person("ada", dailyCost(50_000), "claude")
	atLeast := func(n int32) *answer {
		req := question("claude", "Hi")
		req.MinOutputTokens = n
		return ada.ask(req)
	}
	r := refused(t, atLeast(4500).err, "QUESTION_OVER_BUDGET")
	equal(t, r.facts["cause"] == "min_output_tokens" && strings.Contains(r.message, "lower min_output_tokens"), true)
	for _, wrong := range []int32{-1, 40_000} {
		equal(t, refused(t, atLeast(wrong).err, "MALFORMED").field, "min_output_tokens")
	}
	k := ada.talk("")
	turn := &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Hi")), MinOutputTokens: 4500}
	refused(t, errOf(k.SendTurn(k.ctx, turn)), "QUESTION_OVER_BUDGET")
	equal(t, ada.total(), [5]int64{})
	must(t, atLeast(3000).err)

	turn.MinOutputTokens, turn.MaxOutputTokens = 100, new(int32(700))
	sent, err := k.SendTurn(k.ctx, turn)
	must(t, err)
	k.rest()
	equal(t, [2]int64{int64(sent.GetStarted().GetMaxOutputTokens()), w.lastSent().Ceiling()}, [2]int64{700, 700})

	// A least output below the usual one lets the last of a budget be used.
	ada = w.person("ben", dailyCost(2000), "claude")
	refused(t, atLeast(0).err, "LIMIT_REACHED")
	equal(t, atLeast(50).started.GetMaxOutputTokens(), (2000-68*3)/15)

	w.restart(env{"ASSISTANT_CLAUDE_CONTEXT_WINDOW": "2000"})
	equal(t, refused(t, atLeast(4000).err, "MALFORMED").field, "min_output_tokens")

	w.setPlan(&pb.Plan{Id: "short", Assistants: []string{"claude"}, MaxOutputTokens: new(int32(500))})
	ada = w.member("cleo", "short")
	equal(t, refused(t, atLeast(501).err, "NOT_IN_PLAN").facts["max_output_tokens"], "500")
}

func TestARefusalNamesWhatIsInTheWay(t *testing.T) {
	w := newWorld(t)
	r := refused(t, w.person("ada", dailyCost(4000), "claude").ask(question("claude", "Hello")).err, "LIMIT_REACHED")
	equal(t, !strings.Contains(r.message, "used up") && strings.Contains(r.message, "256 output tokens needs 0.004044"), true)

	ben, long := w.person("ben", dailyTokens(3000), "claude"), english(4000)
	prompted, tooled := question("claude", "a"), withTool(question("claude", "a"))
	prompted.System, tooled.Tools[0].Description = long, long
	for cause, req := range map[string]*pb.AskRequest{
		"text": question("claude", long), "system": prompted, "tools": tooled,
		"history":      history("claude", user(text(long)), model(text("Yes")), user(text("a"))),
		"images":       history("claude", user(text("a"), pngOf(3000, 3000, 0))),
		"tool_results": history("claude", user(text("a")), model(toolCall("1", "clock", "{}")), user(toolResult("1", long, false))),
	} {
		r := refused(t, ben.ask(req).err, "QUESTION_OVER_BUDGET")
		equal(t, r.facts["cause"], cause)
		equal(t, strings.Contains(r.message, strings.ReplaceAll(cause, "_", " ")), true)
		equal(t, [2]string{r.facts["left"], r.facts["max_input_tokens"]}, [2]string{"3000", "2744"})
	}

	ben.uses("claude", 50, 2800)
	equal(t, strings.HasPrefix(refusalOf(ben.ask(question("claude", "Hi")).err).message, "Too little is left of the daily token limit"), true)
	ben.granted(dailyTokens(2850), "claude")
	equal(t, strings.HasPrefix(refusalOf(ben.ask(question("claude", "Hi")).err).message, "The daily token limit is used up."), true)
}

func TestAConversationCanDropItsOldestTurnsForTheBudget(t *testing.T) {
	w := newWorld(t, conversationsOn)
	w.countsTruly(0)
	ada := w.person("ada", noLimits(), "local")
	k := ada.talk("")
	for _, word := range []string{"first ", "second ", "third ", "fourth "} {
		k.send(word + english(2000)).rest()
	}
	ada.granted(dailyTokens(ada.offered().GetUsedToday().GetTokens()+3000), "local")
	r := refused(t, errOf(k.try("", "a")), "QUESTION_OVER_BUDGET")
	equal(t, strings.Contains(r.message, "history") && !strings.Contains(r.message, "shorte"), true)

	must(t, errOf(k.SendTurn(k.ctx, &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("a")), DropOldTurns: new(true)})))
	k.rest()
	dropped := int64(k.last().GetTurnCompleted().GetDroppedTurns())
	between(t, "dropped", dropped, 1, 4)
	equal(t, w.lastSent().Get("messages.#").Int(), 9-2*dropped)
	equal(t, k.get().GetDropOldTurns(), true)
	// Nothing else can be left out for a turn that is too long by itself.
	equal(t, refused(t, errOf(k.try("", english(4000))), "QUESTION_OVER_BUDGET").facts["cause"], "text")

	ada.granted(noLimits(), "local")
	k.send("b").rest()
	equal(t, w.lastSent().Get("messages.#").Int(), 11)
}

func TestAConversationCanDropItsOldestTurnsForTheContext(t *testing.T) {
	for name, settings := range map[string]env{"a window that is set": {"ASSISTANT_LOCAL_CONTEXT_WINDOW": "4000"}, "one that is not": {}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, conversationsOn, settings)
			w.answers(func(c *fakeprovider.Call) {
				if input := inputOf(c, 0); input > 4000 {
					c.Reply(400, `{"error":{"code":"context_length_exceeded","message":"Your input exceeds the context window of this model."}}`)
				} else {
					c.Answer(fakeprovider.Usage{Input: input, Output: 1}, "Yes")
				}
			})
			ada := w.person("ada", noLimits(), "local")
			created, err := ada.CreateConversation(ada.ctx, &pb.CreateConversationRequest{System: "Be kind.", DropOldTurns: true})
			must(t, err)
			k := &talk{caller: ada, id: created.GetConversation().GetId()}
			for range 10 {
				equal(t, strings.HasSuffix(k.send(english(3000)).rest(), "Yes[done]"), true)
			}
			equal(t, k.last().GetTurnCompleted().GetDroppedTurns() > 4, true)
			equal(t, w.lastSent().Get("messages.0.content").String(), "Be kind.")
			equal(t, ada.total()[0], 10)
		})
	}
}

// thinksAndBreaks has the provider think in silence for a while, and then drop the connection.
func (w *world) thinksAndBreaks(silence time.Duration) {
	w.answers(func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 12})
		time.Sleep(silence)
		c.Reset()
	})
}

func TestSilentReasoningCountsAtTheAssistantsSpeedAndNeverAboveTheHold(t *testing.T) {
	w := newWorld(t, highEffort)
	ada := w.person("ada", dailyCost(500_000), "claude")
	cut := func(c *caller) (tokens int64, seconds float64) {
		before, began := c.total()[3], time.Now()
		refused(t, c.ask(question("claude", "Hi")).err, "PROVIDER_FAILED")
		return c.total()[3] - before, time.Since(began).Seconds()
	}
	w.thinksAndBreaks(500 * time.Millisecond)
	tokens, seconds := cut(ada)
	between(t, "at 100 a second", tokens, 50, int64(100*seconds)+1)

	w.answers(func(c *fakeprovider.Call) {
		time.Sleep(500 * time.Millisecond)
		c.Text(english(3200))
		c.Reset()
	})
	tokens, seconds = cut(ada)
	between(t, "before 800 tokens of text", tokens, 930, int64(100*seconds)+902)

	w.answers(func(c *fakeprovider.Call) {
		time.Sleep(250 * time.Millisecond)
		c.Answer(fakeprovider.Usage{Input: 12, Output: 8000}, "Yes")
	})
	began := time.Now()
	w.person("ben", noLimits(), "claude").answered(question("claude", "Hi"))
	// In four times as long, the model thinks for 32,000 tokens, which is all of the budget.
	w.thinksAndBreaks(5 * time.Since(began))
	cut(ada)
	between(t, "used", ada.offered().GetUsedToday().GetCostMicros(), 490_000, 500_000)
	equal(t, ada.total()[1], 3)
}

func TestWithHoldTenCutQuestionsCountTheirHolds(t *testing.T) {
	w := newWorld(t, highEffort, env{"STIPEND_CUT_ANSWERS": "hold"})
	ada := w.person("ada", dailyCost(500_000), "claude", "local")
	w.thinksAndBreaks(0)
	a := ada.ask(question("claude", "Hi"))
	equal(t, a.events[len(a.events)-1].GetUnfinished().GetCostMicros(), 68*3+32768*15)
	for range 9 {
		ada.ask(question("claude", "Hi"))
	}
	equal(t, len(w.sent()), 2)
	between(t, "used", ada.offered().GetUsedToday().GetCostMicros(), 499_900, 500_000)

	// A refusal still costs nothing, and reported usage is counted as it is.
	ben := w.person("ben", noLimits(), "local")
	w.answers(func(c *fakeprovider.Call) { c.Reply(400, `{}`) })
	refused(t, ben.ask(question("local", "Hi")).err, "PROVIDER_REFUSED")
	ben.uses("local", 10, 20)
	equal(t, ben.total(), [5]int64{2, 0, 10, 20, 0})
	w.answers(func(c *fakeprovider.Call) { // a whole answer without usage
		c.Text("Hi")
		c.Event(`{"choices":[{"delta":{},"finish_reason":"stop"}]}`)
		c.Event("[DONE]")
	})
	equal(t, ben.answered(question("local", "Hi")).finished.GetUsage().GetOutputTokens(), 8192)
}
