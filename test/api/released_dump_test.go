package api_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

var (
	withEffort = env{"ASSISTANT_CLAUDE_EFFORT": "low"}
	// leasedTables are the tables of questions in flight, whose leases run on the database's clock. The upgrade tests cover them.
	leasedTables = []string{"holds", "lapsed_holds", "waiters", "writers"}
)

func storedQuestion() *pb.AskRequest {
	req := labelled("claude", "chat")
	req.RequestId = "once"
	return req
}

func storedRecord() *pb.RecordUseRequest {
	return &pb.RecordUseRequest{Subject: "dora", Id: "picture-1", CostMicros: 4000, Label: "pictures"}
}

// writeRelease stores some of everything through the API, and dumps it.
func writeRelease(t *testing.T, stem string) {
	shop := newWorkshop(t)
	w, hook := alertingWorld(t, shop.env(t, "1m"), env{"STIPEND_AUTH_PLAN_CLAIM": "plan", "STIPEND_AUTH_GROUP_CLAIM": "group"})
	w.awaitTools(1)
	ctx, operator := t.Context(), w.operator()
	w.setClock("2026-09-30T23:59:59Z")
	ada := w.person("ada", &pb.Limits{DailyCostMicros: new(int64(2_500_000)), MonthlyCostMicros: new(int64(40e6)), DailyTokens: new(int64(2e5)), MonthlyTokens: new(int64(5e6))}, "claude", "local")
	ada.uses("claude", 1000, 200)
	w.setClock("2026-10-25T22:00:00Z")
	ben, cleo, gone := w.person("0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c", noLimits(), "local"), w.person("cleo", noLimits(), "claude"), w.person("gone", noLimits(), "claude")
	ben.uses("local", 500, 100)
	ben.granted(dailyTokens(0), "claude")
	cleo.uses("claude", 7, 3)
	gone.uses("claude", 70, 30)
	must(t, errOf(operator.AddPeople(ctx, &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: "auth0|Ä", Handle: "Ä'; --"}}})))
	must(t, errOf(operator.Revoke(ctx, &pb.RevokeRequest{Account: cleo.account})))
	must(t, errOf(operator.DeletePerson(ctx, &pb.DeletePersonRequest{Account: gone.account})))
	must(t, errOf(operator.SetPolicy(ctx, &pb.SetPolicyRequest{Policy: &pb.Policy{
		DefaultAssistants: []string{"local"}, DefaultBudget: dailyTokens(9000), DailyCapMicros: new(int64(200e6)), MonthlyCapMicros: new(int64(3000e6)),
	}})))
	call := w.storeMembers(hook)

	w.answers(func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 50, Cached: 20})
		c.Text("Hel")
	})
	broken := ada.talk("")
	must(t, errOf(ada.SendTurn(ctx, &pb.SendTurnRequest{ConversationId: broken.id, Message: user(text("Look"), image("image/png", []byte("png")))})))
	broken.rest()
	must(t, errOf(ada.ArchiveConversation(ctx, &pb.ArchiveConversationRequest{ConversationId: broken.id})))
	w.plays("~Hm. + Looking. + look {} + break {}", "A cat.", `pay {"n":1}`)
	k := ada.talk("helper")
	k.send("What is 猫?").rest()
	k.send("Pay").rest()

	w.setClock("2026-10-25T22:30:00Z")
	shown, err := json.MarshalIndent(w.everything(), "", " ")
	must(t, err)
	must(t, os.WriteFile(stem+".json", append(shown, '\n'), 0o644))
	dump, err := exec.Command(rig.Need(t, "pg_dump"), "--no-owner", "--no-privileges", "--column-inserts", w.database).Output()
	must(t, err)
	// Comments and psql's own commands go.
	dump = regexp.MustCompile(`(?m)^(--.*|\\.*|)\n`).ReplaceAll(dump, nil)
	hasEveryTable(t, string(dump))
	head := fmt.Sprintf("-- Never edit this file. Ada's pseudonym is %s. Dora's sealed call is %s.\n", w.lastSent().Get("metadata.user_id"), call)
	must(t, os.WriteFile(stem+".sql", append([]byte(head), dump...), 0o644))
}

// storeMembers stores plans, groups, credit, blocks and records. It returns the id of a tool call with sealed reasoning.
func (w *world) storeMembers(hook *receiver) (call string) {
	t, ctx, operator := w.t, w.t.Context(), w.operator()
	w.claudePlan("free", dailyTokens(0))
	w.setPlan(&pb.Plan{
		Id: "pro", Name: "Pro 猫", Assistants: []string{"claude", "local"}, Modes: []string{"helper"}, MaxOutputTokens: new(int32(2000)),
		Budget:       &pb.Limits{DailyCostMicros: new(int64(5000)), MonthlyCostMicros: new(int64(9e6)), DailyTokens: new(int64(8e5)), MonthlyTokens: new(int64(7e6))},
		SharedBudget: &pb.Limits{DailyCostMicros: new(int64(60e6)), MonthlyCostMicros: new(int64(500e6)), DailyTokens: new(int64(40e6)), MonthlyTokens: new(int64(300e6))},
	})
	w.setGroup("smiths", &pb.Limits{DailyCostMicros: new(int64(1e6)), MonthlyCostMicros: new(int64(2e6)), DailyTokens: new(int64(3e6)), MonthlyTokens: new(int64(4e6))})

	// Dora's plan covers a part of her first answer, and credit the rest.
	dora := w.member("dora", "pro").joins("smiths")
	must(t, w.assign("dora", "pro", moment("2026-11-25T00:00:00Z")))
	w.topUp("dora", "bought", 500_000, nil)
	w.topUp("dora", "expires", 7000, moment("2026-12-01T00:00:00Z"))
	w.topUp("dora", "expired", 8000, moment("2026-10-25T22:10:00Z"))
	w.topUp("dora", "refunded", 9000, nil)
	w.refund("dora", "refunded")
	w.reports(1000, 200)
	dora.answered(storedQuestion())
	must(t, errOf(operator.RecordUse(ctx, storedRecord())))
	dora.agrees("local")
	dora.uses("local", 500, 10)
	w.answers(rejects)
	equal(t, dora.ask(question("claude", "Hi")).err != nil, true)
	call = dora.on(w.start(withEffort)).callID("doras")

	// Emil's token names his plan and group.
	emil := w.claiming(auth.Claims{Subject: "emil", IssuedAt: w.now().Add(-time.Minute), Others: map[string]string{"plan": "free", "group": "smiths"}})
	emil.agrees("claude")
	emil.stopped()
	eventually(t, "the refusal is stored", func() bool { return w.sql("SELECT count(*) FROM refusals") > 0 })
	hook.take()

	for _, subject := range []string{"spammer", "deleted spammer"} {
		w.person(subject, noLimits(), "local")
		must(t, errOf(operator.BlockPerson(ctx, &pb.BlockPersonRequest{Subject: subject})))
	}
	must(t, errOf(operator.DeletePerson(ctx, &pb.DeletePersonRequest{Account: w.record("deleted spammer").GetPerson().GetAccount()})))
	return call
}

// hasEveryTable checks that a dump has a row in each table that outlasts a question.
func hasEveryTable(t *testing.T, dump string) {
	for _, found := range regexp.MustCompile(`CREATE TABLE public\.(\w+)`).FindAllStringSubmatch(dump, -1) {
		if table := found[1]; !slices.Contains(leasedTables, table) && !strings.Contains(dump, "INSERT INTO public."+table+" ") {
			t.Errorf("writeRelease stores nothing in %s", table)
		}
	}
}
