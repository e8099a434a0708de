package api_test

import (
	"strings"
	"testing"

	"github.com/google/uuid"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// breaksOff has the provider report 1,000 in and 1 out, say four letters, and hang up.
func breaksOff(c *fakeprovider.Call) {
	c.Begin(fakeprovider.Usage{Input: 1000})
	c.Text("Hell")
}

// mostOutput caps claude's answers. A cut answer's estimate grows by a token every
// 10 ms up to its ceiling, so a test that wants an exact one must have it start there.
func mostOutput(tokens string) env { return env{"ASSISTANT_CLAUDE_MAX_OUTPUT_TOKENS": tokens} }

// looksThenBreaksOff calls a tool for 100 in and 10 out, and fails when it is given the result.
func looksThenBreaksOff(c *fakeprovider.Call) {
	if len(c.Get("messages").Array()) > 1 {
		breaksOff(c)
		return
	}
	c.Begin(fakeprovider.Usage{Input: 100})
	c.ToolCall("call_1", "look", "{}")
	c.End(fakeprovider.Done, fakeprovider.Usage{Input: 100, Output: 10})
}

// receipt returns input, output and cost, as total has them after its first two.
func receipt(f *pb.Finished) [3]int64 {
	return [3]int64{f.GetUsage().GetInputTokens(), f.GetUsage().GetOutputTokens(), f.GetCostMicros()}
}

func (a *answer) unfinished() *pb.Finished { return a.events[len(a.events)-1].GetUnfinished() }

func TestAQuestionsIDIsThatOfItsHoldAndIsInTheLog(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	release := w.pauses(1, 1)
	first := ada.begin(question("claude", "Hi"))
	equal(t, w.sql("SELECT count(*) FROM holds WHERE id = $1", uuid.MustParse(first.questionID)), 1)
	release()

	w.answers(breaksOff)
	second := ada.ask(question("claude", "Hi"))
	equal(t, second.questionID != first.questionID, true)
	equal(t, refused(t, second.err, "PROVIDER_FAILED").facts["question_id"], second.questionID)
	equal(t, strings.Contains(w.logged(), "question="+second.questionID), true)
}

func TestUnfinishedHasTheReceiptOfAModelCallThatFailed(t *testing.T) {
	w, _, _ := shopWorld(t, mostOutput("2"))
	for name, c := range map[string]struct {
		script fakeprovider.Script
		req    *pb.AskRequest
		turns  int
		want   [3]int64
	}{
		"plain":          {breaksOff, question("claude", "Hi"), 0, [3]int64{1000, 2, 3030}},
		"first in mode":  {breaksOff, inMode("helper"), 0, [3]int64{1000, 2, 3030}},
		"second in mode": {looksThenBreaksOff, inMode("helper"), 2, [3]int64{1100, 12, 3480}},
	} {
		p := w.person(name, noLimits(), "claude")
		w.answers(c.script)
		a := p.ask(c.req)
		refused(t, a.err, "PROVIDER_FAILED")
		total := p.total()
		equal(t, receipt(a.unfinished()), c.want)
		equal(t, [3]int64(total[2:]), c.want)
		equal(t, len(a.unfinished().GetMessages()), c.turns)
		equal(t, a.unfinished().GetUsage().GetEstimated(), true)
		equal(t, a.unfinished().GetUsedToday(), p.offered().GetUsedToday())
	}
}

func TestAFailureThatCostNothingHasNoReceipt(t *testing.T) {
	w, _, ada := shopWorld(t)
	w.answers(func(c *fakeprovider.Call) { c.Reply(400, `{}`) })
	equal(t, ada.ask(inMode("helper")).story(), "started")
	k := ada.talk("")
	equal(t, k.send("Hi").rest(), "<Hi>[PROVIDER_REFUSED]")
	equal(t, k.last().GetTurnFailed().GetUnfinished(), nil)
}

func TestAFailureThatCostNothingLeavesTheReceiptOfTheCallsBeforeIt(t *testing.T) {
	w, _, ada := shopWorld(t)
	w.answers(func(c *fakeprovider.Call) {
		if len(c.Get("messages").Array()) > 1 {
			c.Reply(400, `{}`)
		} else {
			looksThenBreaksOff(c)
		}
	})
	unfinished := ada.ask(inMode("helper")).unfinished()
	equal(t, receipt(unfinished), [3]int64{100, 10, 450})
	equal(t, unfinished.GetStop(), pb.Stop_STOP_TOOL_CALLS)
	equal(t, unfinished.GetEvidence().GetModel(), "claude-test")
}

func TestTurnFailedHasTheReceiptOfAllItsModelCalls(t *testing.T) {
	w, _, ada := shopWorld(t, mostOutput("2"))
	w.answers(looksThenBreaksOff)
	k := ada.talk("helper")
	equal(t, k.send("Hi").rest(), "<Hi>[look?][look!]Hell[PROVIDER_FAILED]")
	unfinished := k.last().GetTurnFailed().GetUnfinished()
	equal(t, receipt(unfinished), [3]int64{1100, 12, 3480})
	equal(t, len(unfinished.GetMessages()), 0)
	equal(t, ada.total(), [5]int64{2, 1, 1100, 12, 3480})
}

func TestOverServerSentEventsTheErrorHasTheReceipt(t *testing.T) {
	w := newWorld(t, mostOutput("2"))
	w.answers(breaksOff)
	names, data := w.person("ada", noLimits(), "claude").post(pb.Assistant_Ask_FullMethodName, askJSON).events()
	equal(t, names, "started text_delta error")
	equal(t, data[2].Get("code").String(), "unavailable")
	equal(t, data[2].Get("unfinished.costMicros").Int(), 3030)
}
