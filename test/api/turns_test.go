package api_test

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// history returns the texts of the last question's turns.
func (w *world) history() string { return w.lastSent().Get("messages.#.content.#.text").Raw }

func TestATurnRunsWithoutItsClientAndTheNextOneHasItsHistory(t *testing.T) {
	w, _, ada := shopWorld(t)
	w.plays("~Hm. + Looking. + look {} + break {}", "A cat.")
	k := ada.talk("helper")
	sent, err := k.try("r-1", "What is it?")
	must(t, err)
	eventually(t, "the turn has ended", func() bool { return k.get().GetState() == idle })

	equal(t, k.rest(), "<What is it?>~Hm.Looking.[look?][look!][break?][TOOL_ERROR]A cat.[done]")
	started := &pb.Started{QuestionId: sent.GetStarted().GetQuestionId(), Assistant: "claude", Model: "claude-test", MaxOutputTokens: 8192}
	equal(t, sent, &pb.SendTurnResponse{TurnId: k.last().GetTurnId(), Assistant: "claude", State: thinking, Started: started})
	equal(t, k.seen[0].GetAssistant(), "claude")
	equal(t, k.last().GetTurnCompleted().GetCostMicros(), 900)

	var listed []*pb.Event
	for more := true; more; {
		page, err := ada.ListEvents(t.Context(), &pb.ListEventsRequest{ConversationId: k.id, After: int64(len(listed)), PageSize: 2})
		must(t, err)
		listed, more = append(listed, page.GetEvents()...), page.GetMore()
	}
	equal(t, listed, k.seen)
	refused(t, errOf(ada.ListEvents(t.Context(), &pb.ListEventsRequest{ConversationId: k.id, After: 99})), "MALFORMED")

	k.send("Whose?\x00").rest()
	equal(t, w.history(), `[["What is it?"],["Looking."],[],["A cat."],["Whose?\u0000"]]`)
	equal(t, w.lastSent().Get("messages.1.content.0.signature").String(), "signed")
}

func TestARepeatedRequestGivesTheSameTurnAndIsChargedOnce(t *testing.T) {
	w, shop, ada := shopWorld(t)
	replicas := []*replica{w.replica, w.start(shop.env(t, "1m"))}
	k := ada.talk("")
	release := w.pauses(1000, 200)
	turns := make([]string, 4)
	var sending sync.WaitGroup
	for i := range turns {
		sending.Go(func() {
			sent, err := (&talk{caller: ada.on(replicas[i%2]), id: k.id}).try("r-1", "Hi")
			turns[i] = fmt.Sprint(sent.GetTurnId(), sent.GetState(), err)
		})
	}
	sending.Wait()
	equal(t, refused(t, errOf(k.try("r-2", "Hi")), "INVALID_STATE").facts["state"], "thinking")
	release()
	equal(t, k.rest(), "<Hi>Hello, world[done]")
	for _, turn := range turns {
		equal(t, turn, fmt.Sprint(k.last().GetTurnId(), thinking, nil))
	}

	again, err := k.try("r-1", "Hi")
	must(t, err)
	equal(t, again, &pb.SendTurnResponse{TurnId: k.last().GetTurnId(), Assistant: "claude", State: idle})
	equal(t, len(w.sent()), 1)
	equal(t, ada.total(), [5]int64{1, 0, 1000, 200, 6000})
	equal(t, ada.offered().GetHeld(), &pb.Use{})
}

func TestWhatCanBeRefusedAtOnceIsAndStoresNothing(t *testing.T) {
	w, _, ada := shopWorld(t)
	k := ada.talk("")
	before, private := k.get(), text("my private question")
	send := func(req *pb.SendTurnRequest, reason string) refusal {
		t.Helper()
		req.ConversationId, req.RequestId = k.id, "r-1"
		return refused(t, errOf(ada.SendTurn(t.Context(), req)), reason)
	}
	send(&pb.SendTurnRequest{}, "MALFORMED")
	send(&pb.SendTurnRequest{Message: model(private)}, "MALFORMED")
	send(&pb.SendTurnRequest{Message: user(private, toolResult("1", "paid", false))}, "MALFORMED")
	equal(t, send(&pb.SendTurnRequest{Message: user(private, image("image/tiff", []byte("x")))}, "MALFORMED").field, "message.parts[1].image.media_type")
	send(&pb.SendTurnRequest{Message: user(private, text(strings.Repeat("猫", 1<<20)))}, "TOO_LARGE")
	send(&pb.SendTurnRequest{Message: user(private), Effort: pb.Effort_EFFORT_LOW}, "INVALID_EFFORT")
	send(&pb.SendTurnRequest{Message: user(private), Assistant: "local"}, "NOT_GRANTED")
	ada.granted(dailyTokens(0), "local")
	send(&pb.SendTurnRequest{Message: user(private), Assistant: "local"}, "NOT_AGREED")
	send(&pb.SendTurnRequest{Message: user(private)}, "LIMIT_REACHED")

	equal(t, k.get(), before)
	equal(t, w.rowsWith("my private question")+int64(len(w.sent())), 0)
}

func TestAFailedTurnKeepsItsPromptAndSendingWorksAfterIt(t *testing.T) {
	w, _, ada := shopWorld(t)
	k := ada.talk("")
	fails := func(message string) {
		w.answers(func(c *fakeprovider.Call) {
			c.Begin(fakeprovider.Usage{Input: 5})
			c.Text("Hel")
			c.Fail("", message)
		})
	}
	fails("oops")
	equal(t, k.send("First").rest(), "<First>Hel[PROVIDER_FAILED]")
	equal(t, k.last().GetTurnFailed().GetRetryable(), true)
	equal(t, k.get().GetState(), failed)
	w.plays("One.")
	equal(t, k.send("First").rest(), "<First>One.[done]")

	fails("prompt is too long")
	equal(t, k.send("Endless").rest(), "<Endless>Hel[CONTEXT_OVERFLOW]")
	equal(t, k.last().GetTurnFailed().GetRetryable(), false)
	fails("oops")
	k.send("Second").rest()
	w.plays("Two.")
	k.send("Well?").rest()
	equal(t, w.history(), `[["First"],["One."],["Second","Well?"]]`)

	// The endless prompt first fails for a passing reason, and so stays for the next turn.
	fails("oops")
	k.send("Endless").rest()
	fails("prompt is too long")
	k.send("Hello?").rest()
	k.send("Third").rest()
	equal(t, w.history(), `[["First"],["One."],["Second","Well?"],["Two."],["Third"]]`)
}

func TestAToolsOutputThatOverflowsTheContextDoesNotFailLaterTurns(t *testing.T) {
	w, shop, ada := shopWorld(t)
	w.plays("One.", "look {}")
	k := ada.talk("helper")
	k.send("First").rest()
	shop.meanwhile(func(context.Context) {
		w.answers(func(c *fakeprovider.Call) { c.Reply(400, `{"error":{"message":"prompt is too long"}}`) })
	})
	equal(t, k.send("Look").rest(), "<Look>[look?][look!][CONTEXT_OVERFLOW]")
	w.answers(func(c *fakeprovider.Call) {
		c.Header().Set("Retry-After", "30")
		c.Reply(429, `{}`)
	})
	k.send("Well?").rest()
	equal(t, w.history(), `[["First"],["One."],["Well?"]]`)
	equal(t, k.last().GetTurnFailed().GetRetryAfter().AsDuration(), 30*time.Second)
}

func (k *talk) reply(permission *pb.Permission, decision pb.Decision) error {
	return errOf(k.Reply(k.ctx, &pb.ReplyRequest{ConversationId: k.id, PermissionId: permission.GetId(), Decision: decision}))
}

const (
	allow  = pb.Decision_DECISION_ALLOW
	always = pb.Decision_DECISION_ALLOW_ALWAYS
	deny   = pb.Decision_DECISION_DENY
)

func TestAnAskToolWaitsForThePersonAcrossARestart(t *testing.T) {
	w, shop, ada := shopWorld(t)
	k := ada.talk("helper")
	refused(t, k.reply(nil, allow), "INVALID_STATE")
	w.plays(`look {} + pay {"n":1} + pay {"n":2}`, "Paid once.")
	equal(t, k.send("Pay").rest(), "<Pay>[look?][look!][may pay]")
	first := k.last().GetPermissionAsked()
	equal(t, first.GetOptions(), []pb.Decision{allow, always, deny})
	equal(t, w.lastSent().Get("tools.#.name").Raw, `["look","break","files_make","pay"]`)

	w.restart(shop.env(t, "1m"))
	equal(t, k.get().GetState(), waiting)
	equal(t, k.get().GetPermission(), first)
	equal(t, ada.offered().GetHeld(), &pb.Use{})
	equal(t, refused(t, errOf(k.try("", "Hello?")), "INVALID_STATE").facts["state"], "waiting")
	refused(t, k.reply(first, 0), "MALFORMED")

	must(t, k.reply(first, allow))
	equal(t, k.rest(), "[answered][pay?][pay!][may pay]")
	// The same reply again must not approve the second call.
	refused(t, k.reply(first, allow), "INVALID_STATE")
	must(t, k.reply(k.last().GetPermissionAsked(), deny))
	equal(t, k.rest(), "[answered][pay?][DENIED]Paid once.[done]")

	equal(t, strings.HasPrefix(w.lastResult(), "error: The person did not allow"), true)
	equal(t, k.last().GetTurnCompleted().GetUsage().GetInputTokens(), 200)
	equal(t, shop.ran(), []string{"look", "pay"})
	equal(t, shop.requests()[1].Extra.Header.Get("Stipend-Account"), ada.account)
}

func TestACallWithBadArgumentsIsNotRunAfterAWait(t *testing.T) {
	w, shop, ada := shopWorld(t)
	w.plays(`pay {} + look {"at":`, "Done.")
	k := ada.talk("helper")
	k.send("Pay and look").rest()
	must(t, k.reply(k.get().GetPermission(), allow))
	k.rest()
	equal(t, shop.ran(), []string{"pay"})
	equal(t, strings.HasPrefix(w.lastResult(), "error: The arguments are not a JSON object"), true)
}

func TestAConversationWhoseModeIsGoneSaysSo(t *testing.T) {
	w, _, ada := shopWorld(t)
	id := ada.talk("helper").id
	w.restart(env{"STIPEND_CONVERSATIONS": "on"})
	_, err := w.as("ada").SendTurn(t.Context(), &pb.SendTurnRequest{ConversationId: id, Message: user(text("Hi"))})
	equal(t, refused(t, err, "UNKNOWN_MODE").field, "conversation_id")
}

func TestAllowAlwaysHoldsForOneConversation(t *testing.T) {
	w, shop, ada := shopWorld(t)
	k, other := ada.talk("helper"), ada.talk("helper")
	w.plays("pay {}", "Paid.", "pay {}", "Paid.", "pay {}")
	k.send("Pay").rest()
	must(t, k.reply(k.last().GetPermissionAsked(), always))
	k.rest()
	equal(t, k.send("Again").rest(), "<Again>[pay?][pay!]Paid.[done]")
	equal(t, other.send("Pay").rest(), "<Pay>[may pay]")

	// Someone who has lost their grant meanwhile runs no tool, and can still stop.
	must(t, errOf(w.operator().Revoke(t.Context(), &pb.RevokeRequest{Account: ada.account})))
	refused(t, other.reply(other.last().GetPermissionAsked(), allow), "NOT_GRANTED")
	equal(t, other.stop("").GetState(), idle)
	equal(t, shop.ran(), []string{"pay", "pay"})
}

func TestADenialHoldsAfterTheToolIsAllowedAndAPauseKeepsThePermissionWaiting(t *testing.T) {
	w, shop, ada := shopWorld(t)
	w.plays("pay {}", "Not paid.")
	k := ada.talk("helper").send("Pay")
	k.rest()
	w.restart(modesEnv(t, fmt.Sprintf(strings.Replace(modesYAML, "pay: ask", "pay: allow", 1), shop.URL, "1m")))
	pause := func(on bool) {
		must(t, errOf(w.operator().SetPolicy(t.Context(), &pb.SetPolicyRequest{Policy: &pb.Policy{Paused: &on}})))
	}
	pause(true)
	refused(t, k.reply(k.last().GetPermissionAsked(), allow), "PAUSED")
	pause(false)
	must(t, k.reply(k.last().GetPermissionAsked(), deny))
	equal(t, k.rest(), "[answered][pay?][DENIED]Not paid.[done]")
	equal(t, shop.ran(), []string{})
}

func TestTheToolLimitCountsAcrossAWait(t *testing.T) {
	shop := newWorkshop(t)
	w := newWorld(t, modesEnv(t, fmt.Sprintf("servers: {s: {url: %q}}\nmodes: {m: {max_tool_calls: 2, tools: {s: {pay: ask}}}}", shop.URL)))
	w.awaitTools(1)
	w.plays(`pay {"n":$n}`)
	k := w.person("ada", noLimits(), "claude").talk("m").send("Pay")
	for range 2 {
		k.rest()
		must(t, k.reply(k.last().GetPermissionAsked(), allow))
	}
	equal(t, k.rest(), "[answered][pay?][pay!][pay?][TOOL_LIMIT][TOOL_LIMIT]")
	equal(t, len(w.sent()), 3)
}

func (k *talk) stop(turnID string) *pb.Conversation {
	k.w.t.Helper()
	stopped, err := k.StopTurn(k.ctx, &pb.StopTurnRequest{ConversationId: k.id, TurnId: turnID})
	must(k.w.t, err)
	return stopped.GetConversation()
}

func TestStopMakesItIdleAtOnceKeepsTheTextAndCountsTheCallToItsEnd(t *testing.T) {
	w, shop, ada := shopWorld(t)
	gate := make(chan struct{})
	w.answers(func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 800})
		c.Text("Once upon")
		<-gate
		c.Text(" a time")
		c.ToolCall("call_1", "look", "{}")
		c.End(fakeprovider.Done, fakeprovider.Usage{Output: 400})
	})
	k := ada.talk("helper").send("A story")
	k.until("Once upon")
	k.caller = ada.on(w.start(shop.env(t, "1m")))
	equal(t, k.stop("an earlier turn").GetState(), thinking)
	equal(t, k.stop(k.last().GetTurnId()).GetState(), idle)
	equal(t, k.rest(), "[stopped]")

	w.plays("Fine.")
	equal(t, k.send("Shorter").rest(), "<Shorter>Fine.[done]")
	equal(t, w.history(), `[["A story"],["Once upon"],["Shorter"]]`)
	close(gate)
	eventually(t, "the stopped turn has ended", func() bool { return w.metric("stipend_open_questions") == "0" })
	equal(t, ada.total(), [5]int64{2, 0, 900, 410, 8850})
	equal(t, k.stop("").GetLastEvent(), int64(len(k.seen)))
	equal(t, shop.ran(), []string{})
}

func TestAfterAStopInAToolNoFurtherCallStarts(t *testing.T) {
	w, shop, ada := shopWorld(t)
	gate := make(chan struct{})
	shop.meanwhile(func(context.Context) { <-gate })
	w.plays("look {} + break {}", "Never.")
	k := ada.talk("helper").send("Look")
	k.until("[look?]")
	k.stop("")
	close(gate)
	eventually(t, "the turn has ended", func() bool { return w.metric("stipend_open_questions") == "0" })
	equal(t, k.rest(), "[INTERRUPTED][stopped]")
	equal(t, shop.ran(), []string{"look"})
	equal(t, len(w.sent()), 1)
}

func TestAModelCallThatIsAdmittedAfterAStopDoesNotGoOut(t *testing.T) {
	w, shop, ada := shopWorld(t)
	// The budget is so tight that the second call's admission asks the counting endpoint.
	counting, stopped := make(chan struct{}), make(chan struct{})
	shop.meanwhile(func(context.Context) {
		ada.granted(dailyTokens(5000), "claude")
		w.counts(func(c *fakeprovider.Call) {
			close(counting)
			<-stopped
			c.Count(100)
		})
	})
	w.plays("look {}", "Never.")
	k := ada.talk("helper").send("Look")
	<-counting
	k.stop("")
	close(stopped)
	eventually(t, "the turn has ended", func() bool { return w.metric("stipend_open_questions") == "0" })
	equal(t, len(w.sent()), 1)
	equal(t, ada.offered().GetHeld(), &pb.Use{})
}

func TestAReplicaThatShutsDownFailsItsTurnsAsRetryable(t *testing.T) {
	w, shop, ada := shopWorld(t, env{"STIPEND_SHUTDOWN_GRACE": "0s"})
	w.pauses(1, 1)
	k := ada.talk("").send("Hi")
	k.until("Hello")
	w.restart(shop.env(t, "1m"))
	equal(t, k.rest(), "[SHUTTING_DOWN]")
	equal(t, k.last().GetTurnFailed().GetRetryable(), true)
}

// watchSome reads at most so many events on one connection, and then drops it.
type watchSome func(c *caller, id string, after int64, most int) (text string, last int64, done bool)

func overGRPC(c *caller, id string, after int64, most int) (text string, last int64, done bool) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	stream, err := c.WatchEvents(ctx, &pb.WatchEventsRequest{ConversationId: id, After: after})
	for last = after; err == nil && last < after+int64(most) && !done; {
		var item *pb.WatchEventsResponse
		if item, err = stream.Recv(); item.GetEvent() != nil {
			text, last, done = text+item.GetEvent().GetTextDelta().GetText(), item.GetEvent().GetNumber(), item.GetEvent().GetTurnCompleted() != nil
		}
	}
	return text, last, done || err != nil
}

func overEvents(c *caller, id string, after int64, most int) (text string, last int64, done bool) {
	req, _ := http.NewRequestWithContext(c.ctx, http.MethodGet, c.url(pb.Conversations_WatchEvents_FullMethodName+"?after=0&conversation_id="+id), nil)
	req.Header.Set("Last-Event-ID", fmt.Sprint(after))
	resp, err := c.RoundTrip(req)
	if err != nil {
		return "", after, true
	}
	defer resp.Body.Close()
	last = after
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); {
		case field == "id":
			last = gjson.Parse(value).Int()
		case field == "event":
			done = value == "turn_completed"
		case field == "data":
			text += gjson.Get(value, "event.textDelta.text").String()
		case done || last >= after+int64(most):
			return text, last, done
		}
	}
	return text, last, true
}

func TestAClientThatDropsAndResumesAnywhereEndsWithTheSameText(t *testing.T) {
	w, shop, ada := shopWorld(t)
	replicas := []*replica{w.replica, w.start(shop.env(t, "1m"))}
	const pieces = 400
	var whole strings.Builder
	for i := range pieces {
		fmt.Fprint(&whole, i, "猫\n")
	}
	w.answers(func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 1000})
		for piece := range strings.Lines(whole.String()) {
			c.Text(piece)
			time.Sleep(5 * time.Millisecond) // a model's pace, so that there are many batches
		}
		c.End(fakeprovider.Done, fakeprovider.Usage{Output: 200})
	})
	k := ada.talk("").send("Count")

	var watching sync.WaitGroup
	for seed, watch := range []watchSome{overGRPC, overEvents, overGRPC, overEvents} {
		watching.Go(func() {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			var all, more string
			for after, done := int64(0), false; !done; all += more {
				more, after, done = watch(ada.on(replicas[random.IntN(2)]), k.id, after, random.IntN(3))
			}
			if all != whole.String() {
				t.Errorf("watcher %d has:\n%s", seed, all)
			}
		})
	}
	equal(t, k.rest(), "<Count>"+whole.String()+"[done]")
	watching.Wait()
	equal(t, len(k.seen) < pieces/2, true)
	equal(t, ada.total(), [5]int64{1, 0, 1000, 200, 6000})
}
