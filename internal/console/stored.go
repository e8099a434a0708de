package console

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/wire"
)

// send runs a turn of a stored conversation, which it starts if there is none. A repeat finds the same conversation and turn.
func (c *console) send(f *feed, r *http.Request) error {
	ctx, form := r.Context(), r.PostForm
	id := form.Get("request")
	prompt, err := promptOf(r)
	if err != nil {
		return err
	}
	refused := func(err error) error {
		f.happen(id, &pb.Event{Kind: &pb.Event_Message{Message: prompt}})
		f.refuse(id, err)
		return nil
	}
	empty := false
	if f.conversation == "" {
		created, err := c.conversations.CreateConversation(ctx, &pb.CreateConversationRequest{
			Title: titleOf(form.Get("prompt")), Assistant: form.Get("assistant"), Mode: form.Get("mode"), RequestId: id,
		})
		if err != nil {
			return refused(err)
		}
		f.conversation, empty = created.GetConversation().GetId(), created.GetConversation().GetLastEvent() == 0
	}
	sent, err := c.conversations.SendTurn(ctx, &pb.SendTurnRequest{
		ConversationId: f.conversation, RequestId: id, Message: prompt, Effort: effortOf(r), Assistant: form.Get("assistant"),
		Wait: durationpb.New(wire.UsualWait),
	})
	if err != nil {
		// Once the user has gone, the turn may have started, and this call fails. At worst an empty conversation stays.
		if empty {
			_, _ = c.conversations.DeleteConversation(ctx, &pb.DeleteConversationRequest{ConversationId: f.conversation})
			f.conversation = ""
		}
		return refused(err)
	}
	// Another tab may have added turns, or ended the last that this page has.
	if seen, _ := strconv.ParseInt(form.Get("seen"), 10, 64); seen < sent.GetAfter() {
		return c.watch(f, r)
	}
	// The page learns of the turn at once, so that it can watch again if this stream breaks.
	f.happen(sent.GetTurnId(), &pb.Event{Number: sent.GetAfter() + 1, Kind: &pb.Event_Message{Message: prompt}})
	f.flush()
	f.turn = nil
	return c.followEvents(ctx, f, sent.GetAfter())
}

// titleOf returns the start of a prompt, as one line.
func titleOf(prompt string) string {
	const longest = 60
	title := []rune(strings.Join(strings.FieldsFunc(prompt, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	if len(title) > longest {
		return string(title[:longest]) + "…"
	}
	return string(title)
}

// watch streams the turns after an event, until none is running.
func (c *console) watch(f *feed, r *http.Request) error {
	after, _ := strconv.ParseInt(r.PostForm.Get("after"), 10, 64)
	return c.followEvents(r.Context(), f, after)
}

func (c *console) followEvents(ctx context.Context, f *feed, after int64) error {
	offered, err := c.person.ListOffered(ctx, &pb.ListOfferedRequest{})
	if err != nil {
		return err
	}
	f.names = map[string]string{}
	for _, a := range offered.GetAssistants() {
		f.names[a.GetId()] = a.GetName()
	}
	req := &pb.WatchEventsRequest{ConversationId: f.conversation, After: after, WhileThinking: true}
	return follow(ctx, f, pb.Conversations_WatchEvents_FullMethodName, req, func(m *pb.WatchEventsResponse) {
		if m.GetEvent() != nil {
			f.apply(m.GetEvent())
		}
	})
}

func (c *console) reply(r *http.Request) (outcome, error) {
	form := r.PostForm
	_, err := c.conversations.Reply(r.Context(), &pb.ReplyRequest{
		ConversationId: form.Get("conversation"), PermissionId: form.Get("permission"), Decision: pb.Decision(pb.Decision_value[form.Get("decision")]),
	})
	return outcome{}, err
}

func (c *console) stop(r *http.Request) (outcome, error) {
	_, err := c.conversations.StopTurn(r.Context(), &pb.StopTurnRequest{ConversationId: r.PostForm.Get("conversation"), TurnId: r.PostForm.Get("turn")})
	return outcome{}, err
}

func (c *console) deleteConversation(r *http.Request) (outcome, error) {
	_, err := c.conversations.DeleteConversation(r.Context(), &pb.DeleteConversationRequest{ConversationId: r.PostForm.Get("conversation")})
	return outcome{Location: home + "chat", Message: "The conversation is deleted."}, err
}
