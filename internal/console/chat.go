package console

import (
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wire"
)

type chatData struct {
	Offered *pb.ListOfferedResponse
	// Self is the operator as a person, for their budget's bars.
	Self  *pb.Person
	Modes []*pb.Mode
	// Assistants is set only for an operator who has none yet.
	Assistants assistantsSet
	// Conversation is the one that is open, or nil.
	Conversation *pb.Conversation
	Recent       []*pb.Conversation
}

// Efforts lists the efforts that an offer takes, as the form sends them.
func (chatData) Efforts(o *pb.Offer) string {
	var words []string
	for _, effort := range o.GetEfforts() {
		words = append(words, word(effort.String(), "EFFORT_"))
	}
	return strings.Join(words, " ")
}

// Plain reports whether to offer a chat without a mode. One that is open keeps what it began with.
func (d chatData) Plain() bool {
	return !d.Offered.GetModesOnly() || d.Conversation != nil && d.Conversation.GetMode() == ""
}

// Stopped and Lost are the ends that the script gives a turn whose stream has gone.
func (chatData) Stopped() *turn { return &turn{State: stopped} }

func (chatData) Lost(assistant string) *turn {
	return &turn{State: failed, Assistant: assistant, Failure: &pb.TurnFailed{Message: "The connection to Stipend broke.", Retryable: true}}
}

func (c *console) chat(w http.ResponseWriter, r *http.Request) (err error) {
	var d chatData
	ctx := r.Context()
	if d.Offered, err = c.person.ListOffered(ctx, &pb.ListOfferedRequest{}); err != nil {
		return err
	}
	if d.Self, err = c.personWith(r, d.Offered.GetAccount()); err != nil {
		return err
	}
	if d.Self.GetBlocked() {
		return refusal.PersonBlocked()
	}
	if len(d.Offered.GetAssistants()) == 0 {
		if d.Assistants, err = c.assistants(r); err != nil {
			return err
		}
		return c.show(w, r, http.StatusOK, page{View: "no-grant", Title: "Chat", Section: "chat", Data: d})
	}
	modes, err := c.person.ListModes(ctx, &pb.ListModesRequest{})
	if err != nil {
		return err
	}
	d.Modes = modes.GetModes()
	if d.Offered.GetStoresConversations() {
		recent, err := c.conversations.ListConversations(ctx, &pb.ListConversationsRequest{PageSize: 8})
		if err != nil {
			return err
		}
		d.Recent = recent.GetConversations()
		if id := r.URL.Query().Get("c"); id != "" {
			open, err := c.conversations.GetConversation(ctx, &pb.GetConversationRequest{ConversationId: id})
			if err != nil {
				return err
			}
			d.Conversation = open.GetConversation()
		}
	}
	return c.show(w, r, http.StatusOK, page{View: "chat", Title: "Chat", Section: "chat", Data: d})
}

func (c *console) agree(r *http.Request) (outcome, error) {
	_, err := c.person.Agree(r.Context(), &pb.AgreeRequest{Assistant: r.PostForm.Get("assistant"), Host: r.PostForm.Get("host")})
	return outcome{}, err
}

func promptOf(r *http.Request) *pb.Message {
	return &pb.Message{Role: pb.Role_ROLE_USER, Parts: []*pb.Part{{Kind: &pb.Part_Text{Text: r.PostForm.Get("prompt")}}}}
}

func effortOf(r *http.Request) pb.Effort {
	return pb.Effort(pb.Effort_value["EFFORT_"+strings.ToUpper(r.PostForm.Get("effort"))])
}

// ask runs a turn of a chat whose history the page holds.
func (c *console) ask(f *feed, r *http.Request) error {
	form := r.PostForm
	req := &pb.AskRequest{Assistant: form.Get("assistant"), Mode: form.Get("mode"), Effort: effortOf(r), Wait: durationpb.New(wire.UsualWait)}
	if err := readHistory(form.Get("history"), req); err != nil {
		return err
	}
	// A retry goes on from the tool results that the failed turn left, so that no tool runs twice.
	held := len(req.Messages)
	if !form.Has("resume") || held == 0 || req.Messages[held-1].GetRole() != pb.Role_ROLE_USER {
		req.Messages = append(req.Messages, promptOf(r))
	}
	id := form.Get("request")
	f.happen(id, &pb.Event{Kind: &pb.Event_Message{Message: promptOf(r)}})
	f.flush()

	var result *pb.Finished
	err := follow(r.Context(), f, pb.Assistant_Ask_FullMethodName, req, func(m *pb.AskResponse) {
		if m.GetFinished() != nil {
			result = m.GetFinished()
		} else if m.GetUnfinished() != nil {
			result = m.GetUnfinished()
		} else if e := eventOf(m); e != nil {
			f.happen(id, e)
		}
	})
	reason, _ := explain(err)
	if f.turn.Result = result; len(result.GetMessages()) > 0 && !reason.InContent() && result.GetStop() != pb.Stop_STOP_REFUSAL {
		for _, message := range append(req.Messages[held:], result.GetMessages()...) {
			text, _ := protojson.Marshal(message) // it has just been through protobuf
			f.added = append(f.added, string(text))
		}
	}
	if err != nil {
		f.refuse(id, err)
	} else {
		f.happen(id, &pb.Event{Kind: &pb.Event_TurnCompleted{TurnCompleted: result}})
	}
	return nil
}

// readHistory reads the messages that frames have added, one to a line.
func readHistory(lines string, into *pb.AskRequest) error {
	for line := range strings.Lines(lines) {
		message := &pb.Message{}
		if protojson.Unmarshal([]byte(line), message) != nil {
			return mistake("The chat's history cannot be read. Start a new chat.")
		}
		into.Messages = append(into.Messages, message)
	}
	return nil
}

// eventOf returns a step of an answer as a conversation would have stored it, or nil.
func eventOf(m *pb.AskResponse) *pb.Event {
	switch e := m.GetEvent().(type) {
	case *pb.AskResponse_TextDelta:
		return &pb.Event{Kind: &pb.Event_TextDelta{TextDelta: e.TextDelta}}
	case *pb.AskResponse_ReasoningDelta:
		return &pb.Event{Kind: &pb.Event_ReasoningDelta{ReasoningDelta: e.ReasoningDelta}}
	case *pb.AskResponse_ToolStarted:
		return &pb.Event{Kind: &pb.Event_ToolStarted{ToolStarted: e.ToolStarted}}
	case *pb.AskResponse_ToolEnded:
		return &pb.Event{Kind: &pb.Event_ToolCompleted{ToolCompleted: e.ToolEnded}} // the outcome has its status
	}
	return nil
}
