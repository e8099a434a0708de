package api_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

var conversationsOn = env{"STIPEND_CONVERSATIONS": "on"}

// signedInCalls returns every call that needs a token.
func signedInCalls() []string {
	all := slices.Concat(callsOf(pb.Assistant_ServiceDesc), callsOf(pb.Conversations_ServiceDesc), callsOf(pb.AssistantOperator_ServiceDesc))
	return slices.DeleteFunc(all, func(method string) bool { return method == pb.Assistant_GetBasics_FullMethodName })
}

// reasonsOverHTTP makes an empty call in each protocol of the HTTP port, and returns what is said of its reason.
func (c *caller) reasonsOverHTTP(method string) map[string]string {
	kinds := []string{"application/json", "application/proto", "application/grpc-web"}
	if strings.HasSuffix(method, "/Ask") || strings.HasSuffix(method, "/WatchEvents") || strings.Contains(method, "/Export") {
		kinds[1] = "application/connect+proto"
	}
	said := map[string]string{}
	for _, kind := range kinds {
		var body []byte
		if strings.Contains(kind, "connect") || strings.Contains(kind, "grpc") {
			body = binary.BigEndian.AppendUint32([]byte{0}, 0)
		}
		p := c.fetch(http.MethodPost, method, bytes.NewReader(body), "Content-Type", kind)
		said[kind] = p.header.Get("Stipend-Reason") + p.body
	}
	return said
}

// lock runs a statement in a transaction from outside, which lasts until unlock.
func (w *world) lock(statement string) (unlock func()) {
	conn, err := pgx.Connect(w.t.Context(), w.database)
	must(w.t, err)
	must(w.t, errOf(conn.Exec(w.t.Context(), "BEGIN; "+statement)))
	unlock = sync.OnceFunc(func() { _ = conn.Close(context.Background()) })
	w.t.Cleanup(unlock)
	return unlock
}

// all runs n calls at once, and gives each one's error as it ends.
func all(n int, call func() error) <-chan error {
	errs := make(chan error, n)
	for range n {
		go func() { errs <- call() }()
	}
	return errs
}

func (w *world) number(series string) int {
	n, err := strconv.ParseFloat(w.metric(series), 64)
	must(w.t, err)
	return int(n)
}

func TestEveryCallOnEveryFrontCountsAgainstItsCallersRate(t *testing.T) {
	w := newWorld(t, conversationsOn, env{"STIPEND_PERSON_CALLS_PER_SECOND": "1"})
	for _, method := range signedInCalls() {
		p := w.as("noisy " + method)
		if strings.Contains(method, "Operator") {
			p = w.as("noisy "+method, "stipend:operator")
		}
		for range 100 { // an operator's burst
			_ = p.call(method)
		}
		// Calls come back at a steady pace, so it may take a few tries to find none.
		eventually(t, method+" is refused", func() bool {
			r := refusalOf(p.call(method))
			return r.reason == "TOO_MANY_AT_ONCE" && r.facts["limit"] == "calls_per_second" && r.retry > 0
		})
		eventually(t, method+" is refused over HTTP", func() bool {
			return !slices.ContainsFunc(slices.Collect(maps.Values(p.reasonsOverHTTP(method))), func(said string) bool { return !strings.Contains(said, "TOO_MANY_AT_ONCE") })
		})
	}
	operator := w.as("noisy console", "stipend:operator")
	eventually(t, "the console is refused", func() bool {
		return operator.fetch(http.MethodGet, "/console/nowhere", nil, "Cookie", "stipend_console_0="+operator.token()).status == http.StatusTooManyRequests
	})
	w.person("ben", noLimits(), "local").uses("local", 1, 1)
}

func TestEveryCallTakesOneOfItsCallersPlacesBeforeItsRequestComes(t *testing.T) {
	w := newWorld(t, conversationsOn, env{"STIPEND_PERSON_MAX_CALLS": "1", "STIPEND_MAX_AT_ONCE": "1"})
	for _, method := range signedInCalls() {
		p := w.as("noisy "+method, "stipend:operator")
		ctx, cancel := context.WithCancel(t.Context())
		// No kind of call has more than 61 places here.
		ended := all(62, func() error {
			stream, err := p.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
			if err != nil {
				return err
			}
			return stream.RecvMsg(&pb.Heartbeat{})
		})
		equal(t, refused(t, <-ended, "TOO_MANY_AT_ONCE").retry > 0, true)
		eventually(t, method+" is refused over HTTP", func() bool {
			return strings.Contains(p.reasonsOverHTTP(method)["application/json"], "TOO_MANY_AT_ONCE")
		})
		cancel()
	}
}

func TestAFloodOfListsIsRefusedAndOthersAreServed(t *testing.T) {
	w := newWorld(t, conversationsOn)
	noisy, ben := w.person("noisy", dailyTokens(0), "local"), w.person("ben", noLimits(), "local")
	unlock := w.lock("LOCK conversations") // so that no list ends, however fast the machine
	ended := all(400, func() error { return errOf(noisy.ListConversations(t.Context(), &pb.ListConversationsRequest{})) })
	for range 400 - 64 {
		equal(t, refused(t, <-ended, "TOO_MANY_AT_ONCE").facts["limit"], "calls_at_once")
	}
	ben.uses("local", 1, 1)
	ben.offered()
	equal(t, w.sql(ourConnections+" AND wait_event_type = 'Lock'") <= 2, true)
	unlock()
	for range 64 {
		if err := <-ended; err != nil {
			refused(t, err, "STORE_UNAVAILABLE") // on a machine so slow that it waited for 10 s
		}
	}
}

func TestFiftyQuestionsThatWaitForALockedRowDelayNoOneElse(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", noLimits(), "local"), w.person("ben", noLimits(), "local")
	unlock := w.lock("SELECT FROM people WHERE subject = 'ada' FOR UPDATE")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ada.ctx = ctx
	ended := all(50, func() error { return ada.ask(question("local", "Hi")).err })
	eventually(t, "they all wait", func() bool { return w.metric("stipend_open_questions") == "50" })
	for range 10 {
		ben.uses("local", 1, 1)
	}
	equal(t, len(w.sent()), 10)

	cancel()
	for range 50 {
		equal(t, status.Code(<-ended), codes.Canceled)
	}
	eventually(t, "those that were cancelled wait no more", func() bool { return w.metric("stipend_open_questions") == "0" })
	unlock()
	equal(t, len(w.sent()), 10)
}

func TestASettlementThatWaitsForALockedRowOfFiguresLeavesTheBatches(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", noLimits(), "local"), w.person("ben", noLimits(), "local")
	ada.uses("local", 1, 1)
	unlock := w.lock("SELECT FROM figures FOR UPDATE")
	equal(t, ada.uses("local", 1, 1).GetUsedToday(), nil)

	// It keeps trying, but not on the connection that counts everyone else's questions.
	ben.uses("local", 1, 1)
	const waiting = "SELECT coalesce(max(pid), 0) FROM pg_stat_activity WHERE datname = current_database() AND "
	var stuck int64
	eventually(t, "it waits", func() bool { stuck = w.sql(waiting + "wait_event_type = 'Lock'"); return stuck != 0 })
	defer w.pauses(1, 1)()
	ben.begin(question("local", "Hi"))
	equal(t, w.sql(waiting+"query = 'COMMIT'") != stuck && w.sql(waiting+"query = 'COMMIT'") != 0, true)

	unlock()
	eventually(t, "it is counted", func() bool { return ada.total() == [5]int64{2, 0, 2, 2, 0} })
}

// distantWorld has its database 20 ms away.
func distantWorld(t *testing.T, envs ...env) *world {
	t.Parallel()
	w := emptyWorld(t)
	proxy, url, err := rig.StartProxyTo(w.database)
	must(t, err)
	t.Cleanup(func() { _ = proxy.Close() })
	w.replica = w.start(append(envs, env{"DATABASE_URL": url})...)
	proxy.SetLatency(20 * time.Millisecond)
	return w
}

func TestQuestionsThatTheCapRefusesHoldNothingAgainstOthers(t *testing.T) {
	w := distantWorld(t)
	noisy, ben := w.person("noisy", dailyCost(10_000_000), "claude"), w.person("ben", noLimits(), "claude")
	w.setPolicy(&pb.Policy{DailyCapMicros: new(int64(200_000))})
	var stop atomic.Bool
	ended := all(4, func() error {
		for long := question("claude", strings.Repeat("x", 100_000)); !stop.Load(); {
			if err := noisy.ask(long).err; !slices.Contains([]string{"QUESTION_OVER_BUDGET", "TOO_MANY_AT_ONCE"}, refusalOf(err).reason) {
				return fmt.Errorf("the long question got %w", err)
			}
		}
		return nil
	})
	for range 15 {
		ben.uses("claude", 10, 10)
	}
	stop.Store(true)
	must(t, errors.Join(<-ended, <-ended, <-ended, <-ended))
}

func TestCountingTakesAPlaceAmongTheQuestionsAtOnceOnAllReplicas(t *testing.T) {
	w := newWorld(t, env{"STIPEND_PERSON_COUNTS_PER_MINUTE": "6000"})
	other := w.start()
	ada := w.person("ada", dailyTokens(1000), "claude")
	var counting atomic.Int64
	resume := make(chan struct{})
	w.counts(func(c *fakeprovider.Call) {
		counting.Add(1)
		<-resume
		c.Count(5000)
	})
	long := question("claude", strings.Repeat("x", 20_000))
	ended := all(40, func() error { return ada.ask(long).err })
	for range 36 {
		refused(t, <-ended, "TOO_MANY_AT_ONCE")
	}
	refused(t, ada.on(other).ask(long).err, "TOO_MANY_AT_ONCE")
	equal(t, ada.offered().GetHeld(), &pb.Use{})
	close(resume)
	for range 4 {
		refused(t, <-ended, "QUESTION_OVER_BUDGET")
	}
	equal(t, counting.Load(), 4)
	equal(t, ada.total(), [5]int64{})
	equal(t, w.sql("SELECT count(*) FROM holds"), 0)
}

func TestCountingHasARateForEachPerson(t *testing.T) {
	w := newWorld(t, env{"STIPEND_PERSON_COUNTS_PER_MINUTE": "1"})
	ada, ben := w.person("ada", dailyTokens(1000), "claude"), w.person("ben", dailyTokens(1000), "claude")
	var counted atomic.Int64
	w.counts(func(c *fakeprovider.Call) {
		counted.Add(1)
		c.Count(5000)
	})
	long := question("claude", strings.Repeat("x", 20_000))
	refused(t, ada.ask(long).err, "QUESTION_OVER_BUDGET")
	r := refused(t, ada.ask(long).err, "TOO_MANY_AT_ONCE")
	equal(t, r.facts["limit"], "counts_per_minute")
	equal(t, r.retry > 0, true)
	refused(t, ben.ask(long).err, "QUESTION_OVER_BUDGET")
	equal(t, counted.Load(), 2)
	ada.uses("claude", 1, 1) // a short one needs no count
}

func TestAToolCallTakesAPlaceAmongTheQuestionsAtOnce(t *testing.T) {
	w, shop, ada := shopWorld(t, env{"STIPEND_MAX_AT_ONCE": "1"})
	w.plays("look {}", "A cat.")
	var meanwhile error
	shop.meanwhile(func(context.Context) { meanwhile = ada.ask(question("claude", "Hi")).err })
	equal(t, ada.answered(inMode("helper")).story(), "started look? look! A cat. finished:3")
	refused(t, meanwhile, "TOO_MANY_AT_ONCE")
	equal(t, ada.total()[0], 2)
	equal(t, w.sql("SELECT count(*) FROM holds"), 0)
}

func TestAPermissionStillWaitsWhereItsToolFindsNoPlace(t *testing.T) {
	w, shop, ada := shopWorld(t, env{"STIPEND_MAX_AT_ONCE": "1"})
	w.plays("pay {}")
	k := ada.talk("helper")
	k.send("Pay").rest()
	release := w.pauses(1, 1)
	other := ada.begin(question("claude", "Hi"))
	refused(t, k.reply(k.get().GetPermission(), allow), "TOO_MANY_AT_ONCE")
	equal(t, shop.ran(), []string{})

	release()
	must(t, other.rest().err)
	w.plays("Paid.")
	must(t, k.reply(k.get().GetPermission(), allow))
	equal(t, k.rest(), "[answered][pay?][pay!]Paid.[done]")
}

func TestAPlaceThatLapsesCountsAsNoRequest(t *testing.T) {
	w := newWorld(t, env{"STIPEND_HOLD_LEASE": "200ms"})
	ada := w.person("ada", noLimits(), "claude")
	w.sql("INSERT INTO holds VALUES (gen_random_uuid(), $1, '2026-10-25', 'claude', 0, 0, 0, 0, 0, now())", ada.account)
	eventually(t, "it is gone", func() bool { return w.sql("SELECT count(*) FROM holds") == 0 })
	equal(t, ada.total(), [5]int64{})
	equal(t, w.metric("stipend_lapsed_holds_total"), "0")
}
