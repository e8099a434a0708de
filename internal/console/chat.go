package console

import (
	"net/http"
	"slices"
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/refusal"
)

type chatData struct {
	Offered *pb.ListOfferedResponse
	// Self is the operator as a person, for their budget's bars.
	Self       *pb.Person
	Modes      []*pb.Mode
	Assistants assistantsSet
	// Conversation is the one that is open, or nil.
	Conversation *pb.Conversation
	Recent       []*pb.Conversation
	// Page is the token of that page of conversations.
	Page  string
	Pager pager
}

// Efforts lists the efforts that an offer takes, as the form sends them.
func (chatData) Efforts(o *pb.Offer) string {
	var words []string
	for _, effort := range o.GetEfforts() {
		words = append(words, word(effort.String(), "EFFORT_"))
	}
	return strings.Join(words, " ")
}

// Accepts lists the types of the images and files that an offer reads.
func (chatData) Accepts(o *pb.Offer) string {
	return strings.Join(slices.Concat(o.GetSizeLimits().GetImageTypes(), o.GetFileTypes()), ",")
}

// Paused reports whether an assistant is.
func (d chatData) Paused(id string) bool { return d.Assistants.find(id).GetPaused() }

// Plain reports whether to offer a chat without a mode. One that is open keeps what it began with.
func (d chatData) Plain() bool {
	return !d.Offered.GetModesOnly() || d.Conversation != nil && d.Conversation.GetMode() == ""
}

// Stopped and Lost are the ends that the script gives a turn whose stream has gone.
func (chatData) Stopped() *turn { return &turn{State: stopped} }

func (chatData) Lost(assistant string) *turn {
	return &turn{State: failed, Assistant: assistant, Failure: &pb.TurnFailed{Message: "The connection to Stipend broke.", Retryable: true}, Lost: true}
}

func (c *console) chat(w http.ResponseWriter, r *http.Request) (err error) {
	d := chatData{Page: r.URL.Query().Get("page")}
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
	if d.Assistants, err = c.assistants(r); err != nil {
		return err
	}
	if len(d.Offered.GetAssistants()) == 0 {
		return c.show(w, r, http.StatusOK, page{View: "no-grant", Title: "Chat", Section: "chat", Data: d})
	}
	modes, err := c.person.ListModes(ctx, &pb.ListModesRequest{})
	if err != nil {
		return err
	}
	d.Modes = modes.GetModes()
	if d.Offered.GetStoresConversations() {
		recent, err := c.conversations.ListConversations(ctx, &pb.ListConversationsRequest{PageSize: 12, PageToken: d.Page})
		if err != nil {
			return err
		}
		d.Recent, d.Pager = recent.GetConversations(), pagerOf(r, recent.GetNextPageToken())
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
	return outcome{Message: "Agreed."}, err
}
