package api_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

const ourConnections = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'stipend'"

// clogPool has ten people's calls wait for their rows, with as many connections as they can get.
func (w *world) clogPool(connections int64) (unlock func()) {
	var noisy []*caller
	for i := range 10 {
		noisy = append(noisy, w.person(fmt.Sprint("noisy ", i), noLimits(), "claude"))
	}
	unlock = w.lock("SELECT FROM people WHERE subject LIKE 'noisy%' FOR UPDATE")
	for _, p := range noisy {
		all(5, func() error { return errOf(p.Agree(p.ctx, &pb.AgreeRequest{Assistant: "claude"})) })
	}
	eventually(w.t, "the pool is full", func() bool { return w.sql(ourConnections+" AND wait_event_type = 'Lock'") == connections })
	return unlock
}

func TestQuestionsAndLeasesGoOnWhileAllOtherConnectionsAreTaken(t *testing.T) {
	for setting, common := range map[string]int64{"": 8, "&pool_max_conns=3": 1, "&pool_max_conns=2": 1} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			w := emptyWorld(t)
			lease := env{"STIPEND_HOLD_LEASE": "2s"}
			w.replica = w.start(conversationsOn, lease, env{"DATABASE_URL": w.database + setting})
			w.start(conversationsOn, lease, env{"DATABASE_URL": w.database + "&application_name=other"})
			ada, ben := w.person("ada", dailyTokens(8000), "claude"), w.person("ben", noLimits(), "claude")
			release := w.pauses(10, 7000)
			first := ada.begin(question("claude", "Hi"))
			k := ben.talk("").send("Hi")
			k.until("Hello")
			unlock := w.clogPool(common)

			// Both leases are renewed until the first ones would long have lapsed.
			from := w.sql("SELECT extract(epoch FROM now())::bigint")
			eventually(t, "the leases are renewed", func() bool {
				return w.sql("SELECT extract(epoch FROM least((SELECT min(lease_until) FROM holds), (SELECT lease_until FROM conversations)))::bigint") > from+6
			})
			refused(t, ada.ask(question("claude", "Hi")).err, "BUDGET_HELD")
			release()
			equal(t, first.rest().finished.GetUsedToday().GetTokens(), 7010)
			ben.uses("claude", 1, 1)
			equal(t, w.sql(ourConnections) <= common+3, true)

			unlock()
			equal(t, k.rest(), ", world[done]")
			equal(t, w.sql("SELECT count(*) FROM lapsed_holds"), 0)
		})
	}
}

func TestEverythingWorksOnOneConnection(t *testing.T) {
	t.Parallel()
	w, shop := emptyWorld(t), newWorkshop(t)
	w.replica = w.start(shop.env(t, "1m"), env{"DATABASE_URL": w.database + "&pool_max_conns=1"})
	w.awaitTools(1)
	ada := w.person("ada", noLimits(), "claude")
	w.plays("look {}", "A cat.")
	equal(t, ada.talk("helper").send("Hi").rest(), "<Hi>[look?][look!]A cat.[done]")
	ada.uses("claude", 1, 1)
	equal(t, w.sql(ourConnections), 2)
}

func TestCancelledCallsCostNoConnection(t *testing.T) {
	w := newWorld(t, conversationsOn)
	ada := w.person("ada", noLimits(), "claude")
	unlock := w.lock("LOCK conversations")
	ctx, cancel := context.WithCancel(t.Context())
	ended := all(1, func() error { return errOf(ada.ListConversations(ctx, &pb.ListConversationsRequest{})) })
	const waiting = "SELECT coalesce(max(pid), 0) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%name: ListConversations%' AND pid <> pg_backend_pid()"
	eventually(t, "the list waits", func() bool { return w.sql(waiting) != 0 })
	pid := w.sql(waiting)
	cancel()
	equal(t, status.Code(<-ended), codes.Canceled)
	ada.offered() // the cancellation has arrived before this
	unlock()
	eventually(t, "the call has ended", func() bool { return strings.Contains(w.metrics(), `calls_total{method="ListConversations"`) })
	eventually(t, "its connection is idle", func() bool {
		return w.sql("SELECT count(*) FROM pg_stat_activity WHERE pid = $1 AND state = 'idle'", pid) == 1
	})
}

func TestALockedPersonsExpiredHoldKeepsNoOtherFromLapsing(t *testing.T) {
	w := newWorld(t, env{"STIPEND_HOLD_LEASE": "200ms"})
	w.known("ada")
	ben := w.known("ben")
	w.lock("SELECT FROM people WHERE subject = 'ada' FOR NO KEY UPDATE")
	w.sql("INSERT INTO holds SELECT account, account, '2026-10-25', 'claude', 9, 0, 5, 1, 0, now() FROM people")
	eventually(t, "Ben's is counted", func() bool { return ben.total() == [5]int64{1, 1, 5, 1, 0} })
	equal(t, w.sql("SELECT count(*) FROM holds"), 1)
}

func TestAReplicaWithAnotherCurrencyDoesNotStartBesideARunningOne(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	eventually(t, "the replica has named its currency", func() bool { return w.sql(ourConnections+" AND query LIKE '%-- USD'") == 1 })
	s, err := w.settings(env{"ASSISTANT_CURRENCY": "JPY"})
	must(t, err)
	if _, err := w.launch(s); err == nil || !strings.Contains(err.Error(), "ASSISTANT_CURRENCY is JPY, but a running replica counts in USD") {
		t.Fatalf("got %v", err)
	}

	// Where the new one could not see it, the running one refuses.
	w.sql("UPDATE instance SET currency = 'JPY'")
	equal(t, ada.ask(question("claude", "Hi")).started, nil)
	equal(t, strings.Contains(w.logged(), "another replica has changed the database's to JPY"), true)
	equal(t, len(w.sent()), 0)
}
