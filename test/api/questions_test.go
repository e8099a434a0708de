package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// questions returns all pages of two.
func (w *world) questions(req *pb.ListQuestionsRequest) (all []*pb.Question) {
	w.t.Helper()
	for req.PageSize = 2; ; {
		page, err := w.operator().ListQuestions(w.t.Context(), req)
		must(w.t, err)
		all = append(all, page.GetQuestions()...)
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return all
		}
	}
}

// told tells each question as "subject assistant label outcome cost".
func told(questions []*pb.Question) (lines []string) {
	for _, q := range questions {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(q.GetSubject(), q.GetAssistant(), q.GetLabel(), q.GetOutcome(), q.GetCostMicros())), " "))
	}
	return lines
}

// logAddsUp checks that this month's log has what its figures have.
func (w *world) logAddsUp() {
	w.t.Helper()
	report, err := w.operator().ListFigures(w.t.Context(), &pb.ListFiguresRequest{})
	must(w.t, err)
	sum := &pb.Figures{Period: report.GetTotal().GetPeriod()}
	for _, q := range w.questions(&pb.ListQuestionsRequest{}) {
		if sum.Requests++; q.GetEstimated() {
			sum.EstimatedRequests++
		}
		sum.InputTokens, sum.OutputTokens, sum.CostMicros = sum.InputTokens+q.GetInputTokens(), sum.OutputTokens+q.GetOutputTokens(), sum.CostMicros+q.GetCostMicros()
		sum.CachedTokens, sum.CacheWriteTokens = sum.CachedTokens+q.GetCachedTokens(), sum.CacheWriteTokens+q.GetCacheWriteTokens()
		sum.ReasoningTokens += q.GetReasoningTokens()
	}
	equal(w.t, sum, report.GetTotal())
}

func labelled(assistant, label string) *pb.AskRequest {
	req := question(assistant, "Hi")
	req.Label = label
	return req
}

func rejects(c *fakeprovider.Call) {
	c.Reply(400, `{"type":"error","error":{"type":"invalid_request_error","message":"No."}}`)
}

func TestAQuestionsRowHasAllButItsText(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_PRICE_CACHE_READ": "0.3"})
	w.claudePlan("pro", dailyCost(1000))
	w.setGroup("smiths", noLimits())
	ada := w.member("ada", "pro").joins("smiths")
	w.topUp("ada", "gift", 1_000_000, nil)
	w.answers(func(c *fakeprovider.Call) {
		c.Header().Set("Request-Id", "req_17")
		c.Answer(fakeprovider.Usage{Input: 1000, Cached: 400, Output: 200}, "a private answer")
	})
	req := question("claude", "a private question")
	req.Label, req.RequestId = "cards/make", "a private id"
	a := ada.answered(req)

	equal(t, w.questions(&pb.ListQuestionsRequest{}), []*pb.Question{{
		Id: a.questionID, AskedAt: timestamppb.New(w.now()), Account: ada.account, Subject: "ada", Handle: "ada",
		Assistant: "claude", Model: "claude-test", Host: "anthropic.test", Label: "cards/make", Plan: "pro", Group: "smiths", Outcome: "OK",
		InputTokens: 1000, CachedTokens: 400, OutputTokens: 200, CostMicros: 4920, CreditMicros: 3920, ProviderRequestId: "req_17",
		Prices: &pb.TokenPrices{Input: "3", Output: "15", CacheRead: "0.3", CacheWrite: "3.75"},
	}})
	equal(t, w.rowsWith("a private"), 0)
}

func TestTheLogHasThePricesOfALongQuestion(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_PRICE_LONG_ABOVE": "2000", "ASSISTANT_CLAUDE_PRICE_LONG_INPUT": "6", "ASSISTANT_CLAUDE_PRICE_LONG_OUTPUT": "20"})
	w.person("ada", noLimits(), "claude").uses("claude", 3000, 10)
	equal(t, w.questions(&pb.ListQuestionsRequest{})[0].GetPrices(), &pb.TokenPrices{Input: "6", Output: "20", CacheRead: "6", CacheWrite: "7.5"})
}

func TestTheLogAddsUpToTheFiguresHoweverQuestionsEnd(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	ada.answered(labelled("claude", "chat"))
	w.answers(rejects)
	refused(t, ada.ask(labelled("claude", "chat")).err, "PROVIDER_REFUSED")
	w.answers(breaksOff)
	refused(t, ada.ask(labelled("claude", "cards")).err, "PROVIDER_FAILED")
	refused(t, ada.ask(labelled("local", "never")).err, "NOT_GRANTED")

	log := w.questions(&pb.ListQuestionsRequest{})
	equal(t, told(log)[1:], []string{"ada claude chat PROVIDER_REFUSED 0", "ada claude chat OK 6000"})
	equal(t, [4]bool{log[0].GetEstimated(), log[0].GetRejected(), log[1].GetRejected(), log[2].GetRejected()}, [4]bool{true, false, true, false})
	w.logAddsUp()
}

func TestATurnsLabelStaysWithItThroughAPermission(t *testing.T) {
	w, _, ada := shopWorld(t, conversationsOn)
	w.plays("pay {}", "Done.")
	k := ada.talk("helper")
	refused(t, errOf(ada.SendTurn(t.Context(), &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Hi")), Label: "=1+1"})), "MALFORMED")
	must(t, errOf(ada.SendTurn(t.Context(), &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Hi")), Label: "checkout"})))
	k.rest()
	must(t, k.reply(k.get().GetPermission(), pb.Decision_DECISION_DENY))
	k.rest()
	equal(t, len(w.questions(&pb.ListQuestionsRequest{Label: "checkout"})), 2)
	w.logAddsUp()
}

func TestQuestionsAreListedByMonthPersonLabelAssistantAndID(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", noLimits(), "claude", "local"), w.person("ben", noLimits(), "claude")
	w.setClock("2026-09-30T23:59:59Z")
	ada.answered(labelled("claude", "old"))
	w.setClock("2026-10-01T00:00:00Z")
	ada.answered(labelled("claude", "a"))
	id := ben.answered(labelled("claude", "a")).questionID
	w.setClock("2026-10-31T23:59:59Z")
	ada.answered(labelled("local", "b"))
	ada.answered(labelled("claude", ""))

	all := []string{"ada claude OK 6000", "ada local b OK 0", "ben claude a OK 6000", "ada claude a OK 6000"}
	for _, c := range []struct {
		req  *pb.ListQuestionsRequest
		want []string
	}{
		{&pb.ListQuestionsRequest{}, all},
		{&pb.ListQuestionsRequest{Subject: "ada"}, slices.Concat(all[:2], all[3:])},
		{&pb.ListQuestionsRequest{Account: ben.account}, all[2:3]},
		{&pb.ListQuestionsRequest{Label: "a"}, all[2:]},
		{&pb.ListQuestionsRequest{Subject: "ada", Label: "a", Assistant: "claude"}, all[3:]},
		{&pb.ListQuestionsRequest{Assistant: "local"}, all[1:2]},
		{&pb.ListQuestionsRequest{QuestionId: id}, all[2:3]},
		{&pb.ListQuestionsRequest{Month: "2026-09"}, []string{"ada claude old OK 6000"}},
		{&pb.ListQuestionsRequest{Month: "2026-09", Subject: "ada"}, []string{"ada claude old OK 6000"}},
		{&pb.ListQuestionsRequest{Subject: "nobody"}, nil},
	} {
		equal(t, told(w.questions(c.req)), c.want)
	}

	first, err := w.operator().ListQuestions(t.Context(), &pb.ListQuestionsRequest{PageSize: 1})
	must(t, err)
	w.setClock("2026-11-01T00:00:00Z")
	equal(t, told(w.questions(&pb.ListQuestionsRequest{PageToken: first.GetNextPageToken()})), all[1:])
	for field, req := range map[string]*pb.ListQuestionsRequest{
		"month": {Month: "October"}, "label": {Label: "\x00"}, "assistant": {Assistant: "\x00"}, "question_id": {QuestionId: "17"},
		"page_token": {Label: "a", PageToken: first.GetNextPageToken()},
	} {
		equal(t, refused(t, errOf(w.operator().ListQuestions(t.Context(), req)), "MALFORMED").field, field)
	}
}

func TestALabelIsShortAndPlainAndAPersonHasOnlySoMany(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", noLimits(), "local"), w.person("ben", noLimits(), "local")
	for _, label := range []string{"two words", "=SUM(A1)", "-1", "é", "a\n", "(other)", strings.Repeat("a", 65)} {
		equal(t, refused(t, ada.ask(labelled("local", label)).err, "MALFORMED").field, "label")
	}
	for i := range 34 {
		ada.answered(labelled("local", fmt.Sprint("l", i)))
	}
	ada.answered(labelled("local", "l0"))
	ben.answered(labelled("local", "l33"))
	equal(t, told(w.questions(&pb.ListQuestionsRequest{}))[:5],
		[]string{"ben local l33 OK 0", "ada local l0 OK 0", "ada local (other) OK 0", "ada local (other) OK 0", "ada local l31 OK 0"})
	w.setClock("2026-11-01T00:00:00Z")
	ada.answered(labelled("local", "l33"))
	equal(t, told(w.questions(&pb.ListQuestionsRequest{})), []string{"ada local l33 OK 0"})
}

func TestTheLogRefusalsAndAlertsGoWithRetention(t *testing.T) {
	w, _ := alertingWorld(t)
	ada := w.person("ada", dailyTokens(1200), "claude")
	ada.uses("claude", 1000, 200)
	ada.stopped()
	w.record("ada")
	w.person("ben", noLimits(), "claude").uses("claude", 1, 1)
	must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Subject: "ben"})))
	left := func(clock string) int64 {
		w.setClock(clock)
		must(t, w.operator().call(pb.AssistantOperator_ForgetOldFigures_FullMethodName))
		return w.sql(`SELECT (SELECT count(*) FROM questions) + (SELECT count(*) FROM refusals) + (SELECT count(*) FROM alerts) + (SELECT count(*) FROM deleted_use)`)
	}
	equal(t, left("2026-12-31T23:59:59Z"), 5)
	equal(t, left("2027-01-01T00:00:00Z"), 0)
}
