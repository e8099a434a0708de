package api_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func patient(words string, wait time.Duration) *pb.AskRequest {
	req := question("claude", words)
	req.Wait = durationpb.New(wait)
	return req
}

func (w *world) awaitWaiters(n int64) {
	w.t.Helper()
	eventually(w.t, fmt.Sprint(n, " questions wait"), func() bool { return w.sql("SELECT count(*) FROM waiters") == n })
}

func TestQuestionsWaitForHoldsInOrderOnAnyReplicaAndTakeNoConnection(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	small := env{"DATABASE_URL": w.database + "&pool_max_conns=1"}
	w.replica = w.start(small)
	replicas := []*replica{w.replica, w.start(small)}
	ada := w.person("ada", dailyCost(50_000), "claude")
	release := w.pauses(10, 10)
	first := ada.begin(question("claude", "0"))
	refused(t, ada.ask(question("claude", "Hi")).err, "BUDGET_HELD")
	refused(t, ada.ask(patient("Hi", 50*time.Millisecond)).err, "BUDGET_HELD")
	equal(t, refused(t, ada.ask(patient("Hi", -time.Second)).err, "MALFORMED").field, "wait")

	var line []*answer
	for i := range 6 {
		line = append(line, ada.on(replicas[i%2]).open(patient(fmt.Sprint(i+1), time.Minute)))
		w.awaitWaiters(int64(i + 1))
	}
	line[2].cancel()
	w.awaitWaiters(5)
	w.reports(10, 10)
	w.person("ben", noLimits(), "claude").answered(patient("ben", time.Minute))

	release()
	for _, a := range append(line, first) {
		if a != line[2] {
			must(t, a.rest().err)
		}
	}
	var order []string
	for _, call := range w.sent() {
		order = append(order, call.Prompt())
	}
	equal(t, strings.Join(order, " "), "0 ben 1 2 4 5 6")
	w.awaitWaiters(0)
}

func TestTheOperatorsWaitIsForQuestionsThatNameNone(t *testing.T) {
	w := newWorld(t, env{"STIPEND_ADMIT_WAIT": "1m"})
	ada := w.person("ada", dailyCost(50_000), "claude")
	release := w.pauses(10, 3200)
	ada.begin(question("claude", "Hi")).cancel() // as a Stop button does
	refused(t, ada.ask(patient("Hi", 0)).err, "BUDGET_HELD")
	second := ada.open(question("claude", "Hi"))
	w.awaitWaiters(1)
	release()
	// The first has left too little, and no wait helps with that.
	refused(t, second.rest().err, "LIMIT_REACHED")
	w.awaitWaiters(0)
}

func TestATurnWaitsForTheOneThatWasStopped(t *testing.T) {
	w := newWorld(t, conversationsOn)
	k := w.person("ada", dailyCost(50_000), "claude").talk("")
	release := w.pauses(10, 10)
	k.send("A story").until("Hello")
	k.stop("")
	refused(t, errOf(k.try("", "Another")), "BUDGET_HELD")

	sent := make(chan error, 1)
	go func() {
		sent <- errOf(k.SendTurn(k.ctx, &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Another")), Wait: durationpb.New(time.Minute)}))
	}()
	w.awaitWaiters(1)
	release()
	must(t, <-sent)
	equal(t, strings.HasSuffix(k.rest(), "<Another>Hello, world[done]"), true)
}

func TestATurnThatWaitsCanBeStoppedOrGivenUpAtNoCost(t *testing.T) {
	w := newWorld(t, conversationsOn)
	other, k := w.start(conversationsOn), w.person("ada", dailyCost(50_000), "claude").talk("")
	release := w.pauses(10, 10)
	first, sent := k.begin(question("claude", "Hi")), make(chan error, 1)
	send := func(ctx context.Context) {
		sent <- errOf(k.SendTurn(ctx, &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Hi")), Wait: durationpb.New(time.Minute)}))
	}
	ctx, giveUp := context.WithCancel(k.ctx)
	go send(ctx)
	w.awaitWaiters(1)
	giveUp()
	equal(t, status.Code(<-sent), codes.Canceled)
	w.awaitWaiters(0)

	go send(k.ctx)
	w.awaitWaiters(1)
	must(t, errOf(k.on(other).StopTurn(k.ctx, &pb.StopTurnRequest{ConversationId: k.id})))
	release()
	refused(t, <-sent, "INVALID_STATE")
	must(t, first.rest().err)
	equal(t, [2]int64{k.total()[0], int64(len(w.sent()))}, [2]int64{1, 1})
	equal(t, strings.HasSuffix(k.send("Hi").rest(), "[done]"), true)
}

func TestAFieldInAnotherFormIsNamed(t *testing.T) {
	w := newWorld(t)
	equal(t, strings.Contains(w.as("ada").post(pb.Assistant_Embed_FullMethodName, `{"inputs":"a"}`).body, "Write inputs as a list"), true)
	equal(t, strings.Contains(w.as("ada").post(pb.Assistant_Ask_FullMethodName, `{"responseSchemaJson":{}}`).body, "Write responseSchemaJson as a string"), true)
	for _, wait := range []string{`30`, `"30"`, `"1m"`, `"500ms"`} {
		body := w.as("ada").post(pb.Assistant_Ask_FullMethodName, `{"wait":`+wait+`}`).body
		equal(t, strings.Contains(body, `Write wait as seconds`), true)
	}
}

func TestMembersWaitInOrderForASharedBudget(t *testing.T) {
	w := newWorld(t)
	other := w.start()
	w.setPolicy(&pb.Policy{DailyCapMicros: new(int64(50_000))})
	release := w.pauses(10, 10)
	line := []*answer{w.person("first", noLimits(), "claude").begin(question("claude", "first"))}
	for i, name := range []string{"ada", "ben", "cleo"} {
		line = append(line, w.person(name, noLimits(), "claude").on([]*replica{other, w.replica}[i%2]).open(patient(name, time.Minute)))
		w.awaitWaiters(int64(i + 1))
	}
	release()
	for _, a := range line {
		must(t, a.rest().err)
	}
	for i, name := range []string{"first", "ada", "ben", "cleo"} {
		equal(t, w.sent()[i].Prompt(), name)
	}
}

func TestAWaitEndsWithItsReplicaOrItsPersonsAccess(t *testing.T) {
	w := newWorld(t)
	other, ada := w.start(), w.person("ada", dailyCost(50_000), "claude")
	defer w.pauses(10, 10)()
	ada.begin(question("claude", "Hi"))
	leaving, staying := ada.on(other).open(patient("Hi", time.Minute)), ada.open(patient("Hi", time.Minute))
	w.awaitWaiters(2)
	other.Stop()
	refused(t, leaving.rest().err, "SHUTTING_DOWN")
	w.block("ada")
	refused(t, staying.rest().err, "BLOCKED")
	w.awaitWaiters(0)
	equal(t, len(w.sent()), 1)
}

func TestADeadReplicasPlaceInLineLapses(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyCost(50_000), "claude")
	w.answers(func(c *fakeprovider.Call) { c.Answer(fakeprovider.Usage{Input: 10, Output: 10}, "Hi") })
	w.sql(`INSERT INTO waiters VALUES ($1, '00000000-0000-7000-8000-000000000000', 'person', '', 4000, 50000, now() + interval '1 hour')`, ada.account)
	behind := ada.open(patient("Hi", time.Minute))
	w.awaitWaiters(2)
	w.sql(`UPDATE waiters SET lease_until = now() WHERE tokens = 4000`)
	must(t, behind.rest().err)
}
