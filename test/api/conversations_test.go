package api_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

const (
	idle     = pb.ConversationState_CONVERSATION_STATE_IDLE
	thinking = pb.ConversationState_CONVERSATION_STATE_THINKING
	waiting  = pb.ConversationState_CONVERSATION_STATE_WAITING
	failed   = pb.ConversationState_CONVERSATION_STATE_ERROR
)

// A talk is a caller at one conversation, who remembers what they have seen of it.
type talk struct {
	*caller
	id   string
	seen []*pb.Event
}

func (c *caller) talk(mode string) *talk {
	c.w.t.Helper()
	created, err := c.CreateConversation(c.ctx, &pb.CreateConversationRequest{Title: "A talk", Mode: mode})
	must(c.w.t, err)
	return &talk{caller: c, id: created.GetConversation().GetId()}
}

func (k *talk) try(requestID, words string) (*pb.SendTurnResponse, error) {
	return k.SendTurn(k.ctx, &pb.SendTurnRequest{ConversationId: k.id, RequestId: requestID, Message: user(text(words))})
}

func (k *talk) send(words string) *talk {
	k.w.t.Helper()
	must(k.w.t, errOf(k.try(uuid.NewString(), words)))
	return k
}

func (k *talk) get() *pb.Conversation {
	k.w.t.Helper()
	got, err := k.GetConversation(k.ctx, &pb.GetConversationRequest{ConversationId: k.id})
	must(k.w.t, err)
	return got.GetConversation()
}

// until watches on from what was seen, up to an event whose telling has the text
// or until no turn is thinking, and tells the new events in a line.
func (k *talk) until(text string) string {
	k.w.t.Helper()
	ctx, cancel := context.WithCancel(k.ctx)
	defer cancel()
	stream, err := k.WatchEvents(ctx, &pb.WatchEventsRequest{ConversationId: k.id, After: int64(len(k.seen)), WhileThinking: true})
	must(k.w.t, err)
	var story string
	for text == "" || !strings.Contains(story, text) {
		item, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		must(k.w.t, err)
		if event := item.GetEvent(); event != nil {
			k.seen = append(k.seen, event)
			equal(k.w.t, event.GetNumber(), int64(len(k.seen)))
			story += tell(event)
		}
	}
	return story
}

func (k *talk) rest() string { return k.until("") }

func (k *talk) last() *pb.Event { return k.seen[len(k.seen)-1] }

func tell(event *pb.Event) string {
	switch e := event.GetKind().(type) {
	case *pb.Event_Message:
		return "<" + e.Message.GetParts()[0].GetText() + ">"
	case *pb.Event_TextDelta:
		return e.TextDelta.GetText()
	case *pb.Event_ReasoningDelta:
		return "~" + e.ReasoningDelta.GetText()
	case *pb.Event_ToolStarted:
		return "[" + e.ToolStarted.GetName() + "?]"
	case *pb.Event_ToolCompleted:
		return "[" + e.ToolCompleted.GetName() + "!]"
	case *pb.Event_ToolFailed:
		return "[" + e.ToolFailed.GetErrorCode() + "]"
	case *pb.Event_PermissionAsked:
		return "[may " + e.PermissionAsked.GetCall().GetName() + "]"
	case *pb.Event_PermissionAnswered:
		return "[answered]"
	case *pb.Event_TurnFailed:
		return "[" + e.TurnFailed.GetReason() + "]"
	case *pb.Event_TurnStopped:
		return "[stopped]"
	}
	return "[done]"
}

// callAll makes every call that names a conversation, and returns the errors by method.
func (c *caller) callAll(id string) map[string]error {
	errs, service := map[string]error{}, pb.File_stipend_v1_conversations_proto.Services().Get(0)
	for i := range service.Methods().Len() {
		method := service.Methods().Get(i)
		if field := method.Input().Fields().ByName("conversation_id"); field != nil {
			req := dynamicpb.NewMessage(method.Input())
			req.Set(field, protoreflect.ValueOfString(id))
			errs[string(method.Name())] = c.Invoke(c.ctx, "/"+string(service.FullName())+"/"+string(method.Name()), req, &emptypb.Empty{})
		}
	}
	return errs
}

func TestConversationsAreOffUnlessTurnedOnAndAppsAreTold(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	equal(t, ada.offered().GetStoresConversations(), false)
	for _, method := range callsOf(pb.Conversations_ServiceDesc) {
		refused(t, w.bearing("").call(method), "INVALID_TOKEN")
		refused(t, ada.call(method), "CONVERSATIONS_OFF")
	}
	w.restart(env{"STIPEND_CONVERSATIONS": "on"})
	equal(t, ada.offered().GetStoresConversations(), true)
}

func TestToAnyoneButItsOwnerAConversationIsNotFound(t *testing.T) {
	w, shop, ada := shopWorld(t)
	w.plays("pay {}")
	k := ada.talk("helper").send("my private question")
	k.rest()
	before := k.get()

	for _, other := range []*caller{w.person("ben", noLimits(), "claude"), w.operator(), w.as("Ada"), w.as(ada.account)} {
		errs := other.callAll(k.id)
		equal(t, len(errs), 9)
		for _, err := range errs {
			refused(t, err, "NOT_FOUND")
		}
		refused(t, errOf(other.Reply(t.Context(), &pb.ReplyRequest{
			ConversationId: k.id, PermissionId: before.GetPermission().GetId(), Decision: pb.Decision_DECISION_ALLOW,
		})), "NOT_FOUND")
		listed, err := other.ListConversations(t.Context(), &pb.ListConversationsRequest{})
		must(t, err)
		equal(t, len(listed.GetConversations()), 0)
	}
	for _, err := range ada.callAll("not an id\x00") {
		refused(t, err, "NOT_FOUND")
	}
	equal(t, k.get(), before)
	equal(t, shop.ran(), []string{})
	equal(t, strings.Contains(w.logged(), "private"), false)
}

func (c *caller) titles(archived bool) []string {
	titles := []string{}
	for req, more := (&pb.ListConversationsRequest{Archived: archived, PageSize: 1}), true; more; more = req.GetPageToken() != "" {
		page, err := c.ListConversations(c.ctx, req)
		must(c.w.t, err)
		for _, conversation := range page.GetConversations() {
			titles = append(titles, conversation.GetTitle())
		}
		req.PageToken = page.GetNextPageToken()
	}
	return titles
}

func TestConversationsAreListedRenamedArchivedAndDeleted(t *testing.T) {
	w, _, ada := shopWorld(t, env{"STIPEND_MAX_CONVERSATIONS": "2"})
	create := func(req *pb.CreateConversationRequest) error { return errOf(ada.CreateConversation(t.Context(), req)) }
	refused(t, create(&pb.CreateConversationRequest{Assistant: "local"}), "NOT_GRANTED")
	refused(t, create(&pb.CreateConversationRequest{Mode: "chef"}), "UNKNOWN_MODE")
	refused(t, create(&pb.CreateConversationRequest{Title: "a\x00"}), "MALFORMED")
	first, second := ada.talk("helper"), ada.talk("")
	equal(t, refused(t, create(&pb.CreateConversationRequest{}), "CONVERSATION_LIMIT").facts["limit"], "conversations")
	got := first.get()
	equal(t, [2]string{got.GetAssistant(), got.GetMode()}, [2]string{"claude", "helper"})
	equal(t, got.GetState(), idle)

	w.setClock("2026-10-25T22:31:00Z")
	must(t, errOf(ada.RenameConversation(t.Context(), &pb.RenameConversationRequest{ConversationId: first.id, Title: "'; Cats"})))
	equal(t, ada.titles(false), []string{"'; Cats", "A talk"})
	must(t, errOf(ada.ArchiveConversation(t.Context(), &pb.ArchiveConversationRequest{ConversationId: first.id})))
	equal(t, ada.titles(false), []string{"A talk"})
	equal(t, ada.titles(true), []string{"'; Cats"})
	equal(t, first.get().GetArchived(), true)
	must(t, errOf(ada.ArchiveConversation(t.Context(), &pb.ArchiveConversationRequest{ConversationId: first.id, Unarchive: true})))

	second.send("my private question").rest()
	must(t, errOf(ada.DeleteConversation(t.Context(), &pb.DeleteConversationRequest{ConversationId: second.id})))
	equal(t, ada.titles(false), []string{"'; Cats"})
	equal(t, w.rowsWith("my private question"), 0)
}

func TestAFullConversationTakesNoNewTurnAndLargeImagesStayOutOfEvents(t *testing.T) {
	w, _, ada := shopWorld(t, env{"STIPEND_MAX_CONVERSATION_MIB": "6"})
	k := ada.talk("")
	photo := &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Look"), image("image/png", make([]byte, 5e6)))}
	must(t, errOf(ada.SendTurn(t.Context(), photo)))
	equal(t, k.rest(), "<Look>Hello, world[done]")
	equal(t, k.seen[0].GetMessage().GetParts()[1], image("image/png", nil))

	equal(t, refused(t, errOf(ada.SendTurn(t.Context(), photo)), "CONVERSATION_LIMIT").facts["limit"], "conversation_size")
	k.send("And?").rest()
	equal(t, len(w.lastSent().Body) > 5e6, true)
}

func TestConversationsGoWithThePersonEvenInMidTurn(t *testing.T) {
	w, _, ada := shopWorld(t)
	ada.talk("").send("my private question").rest()
	release := w.pauses(1, 1)
	k := ada.talk("").send("my private question")
	k.until("Hello")
	equal(t, w.rowsWith("my private question"), 4)
	watch, err := ada.on(w.start(env{"STIPEND_CONVERSATIONS": "on"})).WatchEvents(t.Context(), &pb.WatchEventsRequest{ConversationId: k.id, After: 2})
	must(t, err)
	must(t, errOf(watch.Recv()))

	must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Account: ada.account})))
	refused(t, errOf(watch.Recv()), "NOT_FOUND")
	release()
	eventually(t, "the turn has ended", func() bool { return w.metric("stipend_open_questions") == "0" })
	for _, theirs := range []string{"my private question", "Hello", "world", "A talk", ada.account} {
		equal(t, w.rowsWith(theirs), 0)
	}
}

func TestRetentionForgetsConversationsUntouchedForThreeMonths(t *testing.T) {
	w, _, ada := shopWorld(t)
	w.setClock("2026-07-31T23:59:59Z")
	old, kept := ada.talk(""), ada.talk("")
	old.send("my private question").rest()
	w.setClock("2026-08-01T00:00:00Z")
	kept.send("Hi").rest()

	w.setClock("2026-10-25T22:30:00Z")
	done, err := w.operator().ForgetOldFigures(t.Context(), &pb.ForgetOldFiguresRequest{})
	must(t, err)
	equal(t, done.GetForgottenConversations(), 1)
	equal(t, w.rowsWith("my private question"), 0)
	equal(t, kept.get().GetLastEvent(), int64(len(kept.seen)))
}

func TestRetentionTakesLargeConversationsOneAtATimeAndSmallOnesTogether(t *testing.T) {
	w, _, ada := shopWorld(t)
	w.sql("CREATE TABLE deletions (tx xid8 DEFAULT pg_current_xact_id())")
	w.sql("CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO deletions DEFAULT VALUES; RETURN OLD; END'")
	w.sql("CREATE TRIGGER note AFTER DELETE ON conversations FOR EACH ROW EXECUTE FUNCTION note()")
	for size, transactions := range map[int]int64{100: 1, 1 << 20: 3} {
		w.setClock("2026-07-31T23:59:59Z")
		for range 3 {
			k := ada.talk("")
			must(t, errOf(ada.SendTurn(t.Context(), &pb.SendTurnRequest{ConversationId: k.id, Message: user(text("Look"), image("image/png", make([]byte, size)))})))
			k.rest()
		}
		w.setClock("2026-10-25T22:30:00Z")
		done, err := w.operator().ForgetOldFigures(t.Context(), &pb.ForgetOldFiguresRequest{})
		must(t, err)
		equal(t, done.GetForgottenConversations(), 3)
		equal(t, w.sql("SELECT count(DISTINCT tx) FROM deletions"), transactions)
		w.sql("DELETE FROM deletions")
	}
}

func TestAWatchEndsWithItsToken(t *testing.T) {
	w, _, ada := shopWorld(t, env{"STIPEND_HEARTBEAT": "50ms"})
	watch, err := ada.WatchEvents(t.Context(), &pb.WatchEventsRequest{ConversationId: ada.talk("").id})
	must(t, err)
	for range 3 {
		item, err := watch.Recv()
		must(t, err)
		equal(t, item.GetHeartbeat(), &pb.Heartbeat{})
	}
	w.setClock("2026-10-27T00:00:00Z")
	for err == nil {
		_, err = watch.Recv()
	}
	refused(t, err, "INVALID_TOKEN")
}
