package console

import (
	"cmp"
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/wire"
)

// ask runs a turn of a chat whose history the page holds. As the turn goes, frames keep
// that history as it should be if the user stopped then.
func (c *console) ask(f *feed, r *http.Request) error {
	form := r.PostForm
	id := form.Get("request")
	req := &pb.AskRequest{
		Assistant: form.Get("assistant"), Mode: form.Get("mode"), Effort: effortOf(r), Wait: durationpb.New(wire.UsualWait), RequestId: id, Checkpoints: true,
	}
	prompt, err := promptOf(r)
	if err = cmp.Or(err, readHistory(form.Get("history"), req)); err != nil {
		return err
	}
	// A retry goes on from what the failed turn left, so that no tool runs twice.
	held := len(req.Messages)
	if !form.Has("resume") || held == 0 || req.Messages[held-1].GetRole() != pb.Role_ROLE_USER {
		req.Messages = append(req.Messages, prompt)
	}
	f.happen(id, &pb.Event{Kind: &pb.Event_Message{Message: prompt}})
	f.flush()

	var result *pb.Finished
	length := len(req.Messages)
	err = follow(r.Context(), f, pb.Assistant_Ask_FullMethodName, req, func(m *pb.AskResponse) {
		if m.GetStarted() != nil {
			f.setHistory(held, req.Messages[held:])
		} else if added := m.GetCheckpoint().GetMessages(); added != nil {
			f.setHistory(length, added)
			length += len(added)
			f.turn.markSaved()
		} else if e := eventOf(m); e != nil {
			f.happen(id, e)
		}
		result = cmp.Or(m.GetFinished(), m.GetUnfinished(), result)
	})
	reason, _ := explain(err)
	if f.turn.Result = result; len(result.GetMessages()) > 0 && !reason.InContent() && result.GetStop() != pb.Stop_STOP_REFUSAL {
		f.setHistory(len(req.Messages), result.GetMessages())
	} else {
		f.setHistory(held, nil)
	}
	if err != nil {
		f.refuse(id, err)
	} else {
		f.happen(id, &pb.Event{Kind: &pb.Event_TurnCompleted{TurnCompleted: result}})
	}
	return nil
}

// setHistory has the next frame replace the page's messages from an index on.
func (f *feed) setHistory(from int, messages []*pb.Message) {
	change := historyChange{From: from, Messages: []string{}}
	for _, message := range messages {
		text, _ := protojson.Marshal(message) // it has just been through protobuf
		change.Messages = append(change.Messages, string(text))
	}
	f.history, f.dirty = append(f.history, change), true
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
