package api_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// proxiedShop is shopWorld with a proxy before its database.
func proxiedShop(t *testing.T, more ...env) (*world, *rig.Proxy, *caller) {
	t.Parallel()
	w, shop := emptyWorld(t), newWorkshop(t)
	proxy, url, err := rig.StartProxyTo(w.database)
	must(t, err)
	t.Cleanup(func() { _ = proxy.Close() })
	w.replica = w.start(append(more, shop.env(t, "1m"), env{"DATABASE_URL": url})...)
	w.awaitTools(1)
	return w, proxy, w.person("ada", noLimits(), "claude")
}

// fetches returns how many bytes the database sends during a call.
func fetches(proxy *rig.Proxy, call func()) int64 {
	before := proxy.Replied.Load()
	call()
	return proxy.Replied.Load() - before
}

func TestOnlyASendFetchesTheSystemPrompt(t *testing.T) {
	w, proxy, ada := proxiedShop(t)
	k := &talk{caller: ada}
	for range 200 {
		created, err := ada.CreateConversation(t.Context(), &pb.CreateConversationRequest{System: strings.Repeat("a", 256<<10)})
		must(t, err)
		k.id = created.GetConversation().GetId()
	}
	release := w.pauses(1, 1)
	sending := fetches(proxy, func() { k.send("Hi").until("Hello") })
	others := fetches(proxy, func() {
		listed, err := ada.ListConversations(t.Context(), &pb.ListConversationsRequest{PageSize: 200})
		must(t, err)
		equal(t, len(listed.GetConversations()), 200)
		k.get()
		must(t, errOf(ada.RenameConversation(t.Context(), &pb.RenameConversationRequest{ConversationId: k.id, Title: "Long"})))
		must(t, errOf(ada.ArchiveConversation(t.Context(), &pb.ArchiveConversationRequest{ConversationId: k.id})))
		must(t, errOf(ada.ListEvents(t.Context(), &pb.ListEventsRequest{ConversationId: k.id})))
		k.stop("")
		equal(t, k.rest(), "[stopped]")
		must(t, errOf(ada.DeleteConversation(t.Context(), &pb.DeleteConversationRequest{ConversationId: k.id})))
	})
	release()
	if sending > 400<<10 || others > 128<<10 {
		t.Errorf("the database sent %d bytes for a turn, and %d for all other calls", sending, others)
	}
}

func TestLargePermissionsComeWholeAndMakeAListsPagesShorter(t *testing.T) {
	w, _, ada := shopWorld(t)
	arguments := fmt.Sprintf(`{"note":%q}`, strings.Repeat("a", 400<<10))
	w.plays("pay " + arguments)
	var k *talk
	for range 3 {
		k = ada.talk("helper").send("Pay")
		k.rest()
	}
	var pages []int
	for req, more := (&pb.ListConversationsRequest{}), true; more; more = req.GetPageToken() != "" {
		page, err := ada.ListConversations(t.Context(), req)
		must(t, err)
		for _, c := range page.GetConversations() {
			equal(t, c.GetPermission().GetCall().GetInputJson() == arguments, true)
		}
		pages, req.PageToken = append(pages, len(page.GetConversations())), page.GetNextPageToken()
	}
	equal(t, pages, []int{2, 1})
	w.plays("Paid.")
	must(t, k.reply(k.get().GetPermission(), allow))
	equal(t, k.rest(), "[answered][pay?][pay!]Paid.[done]")
}

func TestTheDatabaseSendsNothingLargeForSomeoneWhoIsRefusedAndTheirWatchWaits(t *testing.T) {
	_, proxy, ada := proxiedShop(t, env{"STIPEND_PERSON_MIB_PER_SECOND": "1"})
	k := ada.withPhoto()
	for name, call := range map[string]func() error{
		"ListEvents": func() error { return errOf(ada.ListEvents(t.Context(), &pb.ListEventsRequest{ConversationId: k.id})) },
		"SendTurn": func() error {
			return errOf(ada.SendTurn(t.Context(), &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Hi")), Assistant: "local"}))
		},
	} {
		var sent int64
		eventually(t, name+" is refused", func() bool {
			var err error
			sent = fetches(proxy, func() { err = call() })
			return refusalOf(err).facts["limit"] == "bytes_per_second"
		})
		if sent > 64<<10 {
			t.Errorf("the database sent %d bytes for a refused %s", sent, name)
		}
	}
	again := &talk{caller: ada, id: k.id}
	equal(t, again.rest(), "<>Hello, world[done]")
}

func TestImageTurnsThatTheProviderRefusesStayWithinThePersonsTotal(t *testing.T) {
	small := env{"STIPEND_MAX_STORED_MIB": "4", "STIPEND_MAX_AT_ONCE": "20"}
	w := newWorld(t, conversationsOn, small)
	replicas := []*replica{w.replica, w.start(conversationsOn, small)}
	w.answers(func(c *fakeprovider.Call) { c.Reply(400, `{"error":{"message":"Could not process image"}}`) })
	ada := w.person("ada", noLimits(), "claude")
	photo := func(k *talk) error {
		return errOf(k.SendTurn(k.ctx, &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Look"), image("image/png", make([]byte, 300<<10)))}))
	}
	create := func(c *caller) error {
		return errOf(c.CreateConversation(c.ctx, &pb.CreateConversationRequest{System: strings.Repeat("a", 256<<10)}))
	}
	kept := ada.talk("")
	must(t, photo(kept))
	equal(t, kept.rest(), "<Look>[PROVIDER_REFUSED]")

	var talks []*talk
	for i := range 12 {
		talks = append(talks, ada.on(replicas[i%2]).talk(""))
	}
	errs := make(chan error, 2*len(talks))
	var calling sync.WaitGroup
	for _, k := range talks {
		calling.Go(func() { errs <- photo(k) })
		calling.Go(func() { errs <- create(k.caller) })
	}
	calling.Wait()
	for range cap(errs) {
		if err := <-errs; err != nil {
			equal(t, refused(t, err, "CONVERSATION_LIMIT").facts["limit"], "stored_size")
		}
	}
	for _, k := range talks {
		k.rest()
	}
	// The events of the turns' ends may pass it.
	if stored := w.sql("SELECT sum(bytes) FROM conversations"); stored > 4<<20+8<<10 || stored < 3<<20 {
		t.Errorf("%d bytes are stored", stored)
	}
	must(t, create(w.person("ben", noLimits(), "claude")))

	// Far over the total, all can still be read and deleted, and deleting makes space.
	w.restart(conversationsOn, env{"STIPEND_MAX_STORED_MIB": "1"})
	refused(t, errOf(kept.try("", "Hi")), "CONVERSATION_LIMIT")
	kept.seen = nil
	equal(t, kept.rest(), "<Look>[PROVIDER_REFUSED]")
	listed, err := ada.ListConversations(t.Context(), &pb.ListConversationsRequest{})
	must(t, err)
	for _, c := range listed.GetConversations() {
		must(t, errOf(ada.DeleteConversation(t.Context(), &pb.DeleteConversationRequest{ConversationId: c.GetId()})))
	}
	must(t, photo(ada.talk("")))
}

func TestATurnThatPassesThePersonsTotalEndsAfterItsTool(t *testing.T) {
	w, shop, ada := shopWorld(t, env{"STIPEND_MAX_STORED_MIB": "1"})
	w.plays("pay {}", fmt.Sprintf(`look {"n":$n,"note":%q}`, strings.Repeat("a", 200<<10)))
	paying := ada.talk("helper").send("Pay")
	paying.rest()
	k := ada.talk("helper").send("Look")
	equal(t, k.rest(), "<Look>[look?][look!][look?][look!][look?][look!][CONVERSATION_LIMIT]")
	equal(t, k.last().GetTurnFailed().GetMetadata()["limit"], "stored_size")
	equal(t, k.last().GetTurnFailed().GetUnfinished().GetUsage().GetInputTokens(), 300)

	refused(t, paying.reply(paying.get().GetPermission(), allow), "CONVERSATION_LIMIT")
	must(t, errOf(ada.DeleteConversation(t.Context(), &pb.DeleteConversationRequest{ConversationId: k.id})))
	w.plays("Paid.")
	must(t, paying.reply(paying.get().GetPermission(), allow))
	equal(t, paying.rest(), "[answered][pay?][pay!]Paid.[done]")
	equal(t, shop.ran(), []string{"look", "look", "look", "pay"})
}

func TestALockedOrDeletedConversationHoldsUpNoOtherTurn(t *testing.T) {
	w, _, ada := shopWorld(t)
	release := w.pauses(1, 1)
	locked, lockedTurn, deleted, free := ada.talk("").send("Hi"), ada.talk("").send("Hi"), ada.talk("").send("Hi"), ada.talk("").send("Hi")
	for _, k := range []*talk{locked, lockedTurn, deleted, free} {
		k.until("Hello")
	}
	must(t, errOf(ada.DeleteConversation(t.Context(), &pb.DeleteConversationRequest{ConversationId: deleted.id})))
	unlock := w.lock(fmt.Sprintf("SELECT FROM conversations c, conversation_turns t WHERE c.id = '%s' AND t.conversation = '%s' FOR UPDATE", locked.id, lockedTurn.id))
	release()
	equal(t, free.rest(), ", world[done]")
	equal(t, free.send("Again").rest(), "<Again>Hello, world[done]")
	equal(t, locked.get().GetState(), thinking)
	unlock()
	equal(t, locked.rest(), ", world[done]")
	equal(t, lockedTurn.rest(), ", world[done]")
}

func TestTurnsExpireBesideOneThatIsLocked(t *testing.T) {
	w := newWorld(t, conversationsOn)
	ada := w.person("ada", noLimits(), "claude")
	var talks []*talk
	for range 3 {
		k := ada.talk("").send("Hi")
		k.rest()
		talks = append(talks, k)
	}
	// As a replica that died leaves them.
	w.sql("UPDATE conversations SET state = 'thinking', runner = gen_random_uuid(), lease_until = now()")
	unlock := w.lock("SELECT FROM conversations WHERE id = '" + talks[0].id + "' FOR UPDATE")
	w.restart(conversationsOn, env{"STIPEND_HOLD_LEASE": "500ms"})
	equal(t, talks[1].rest()+talks[2].rest(), "[INTERRUPTED][INTERRUPTED]")
	unlock()
	equal(t, talks[0].rest(), "[INTERRUPTED]")
}

func TestAWriteWhoseAcknowledgementIsLostIsStoredOnce(t *testing.T) {
	w, proxy, ada := proxiedShop(t)
	k := ada.talk("helper")
	for _, marker := range []string{"Looking.", "a cat", "A dog."} {
		w.plays("Looking. + look {}", "A dog.")
		lost := proxy.SwallowCommit([]byte(marker))
		equal(t, k.send("What?").rest(), "<What?>Looking.[look?][look!]A dog.[done]")
		<-lost
	}
	k.send("And?").rest()
	equal(t, w.history(), "["+strings.Repeat(`["What?"],["Looking."],[],["A dog."],`, 3)+`["And?"]]`)
}
