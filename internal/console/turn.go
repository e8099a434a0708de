package console

import (
	"cmp"
	"html/template"
	"strings"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/refusal"
)

// The states of a turn, as the script and the style sheet know them.
const (
	streaming = "streaming"
	waiting   = "waiting"
	finished  = "finished"
	stopped   = "stopped"
	failed    = "failed"
)

// A turn is a prompt and what came of it, folded from events.
type turn struct {
	ID, State, Prompt string
	Attachments       []*attachment
	// Assistant is a name.
	Assistant string
	// After is the number of the event before its first.
	After      int64
	Steps      []*step
	Permission *pb.Permission
	// Result is set once the turn has finished, and for one that failed midway.
	Result  *pb.Finished
	Failure *pb.TurnFailed
	// Lost says that its stream broke, so that it may have been answered.
	Lost bool

	promptHTML template.HTML
	// last is the time of the latest event.
	last time.Time
}

// A step is a stretch of text or of reasoning, or a tool call.
type step struct {
	// Kind is the name of its template.
	Kind    string
	Text    strings.Builder
	Call    *pb.ToolCall
	Outcome *pb.ToolOutcome
	// Took is how long the model reasoned. Open says that the step is not over.
	Took time.Duration
	Open bool
	// Saved says that it is in the history that the page holds.
	Saved bool

	began time.Time
	// html is empty when the step has changed.
	html template.HTML
}

// Status is a tool call's, in a word.
func (s *step) Status() string {
	switch {
	case s.Outcome != nil:
		return word(s.Outcome.GetStatus().String(), "TOOL_STATUS_")
	case s.Open:
		return "running"
	}
	return "unfinished"
}

// word returns an enum's name without its prefix, for people.
func word(name, prefix string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(name, prefix)), "_", " ")
}

func (t *turn) apply(e *pb.Event) {
	at := e.GetTime().AsTime()
	switch kind := e.GetKind().(type) {
	case *pb.Event_Message:
		for _, part := range kind.Message.GetParts() {
			t.Prompt += part.GetText()
			if a := attachmentOf(part); a != nil {
				t.Attachments = append(t.Attachments, a)
			}
		}
	case *pb.Event_TextDelta:
		t.write("answer", kind.TextDelta.GetText(), at)
	case *pb.Event_ReasoningDelta:
		t.write("reasoning", kind.ReasoningDelta.GetText(), at)
	case *pb.Event_ToolStarted:
		t.begin("tool", at).Call = kind.ToolStarted
	case *pb.Event_ToolCompleted:
		t.endTool(kind.ToolCompleted, at)
	case *pb.Event_ToolFailed:
		t.endTool(kind.ToolFailed, at)
	case *pb.Event_PermissionAsked:
		t.endWriting(at)
		t.State, t.Permission = waiting, kind.PermissionAsked
	case *pb.Event_PermissionAnswered:
		t.State, t.Permission = streaming, nil
	case *pb.Event_TurnCompleted:
		t.Result = kind.TurnCompleted
		t.end(finished, at)
	case *pb.Event_TurnFailed:
		t.Failure, t.Result = kind.TurnFailed, cmp.Or(kind.TurnFailed.GetUnfinished(), t.Result)
		t.end(failed, at)
	case *pb.Event_TurnStopped:
		t.end(stopped, at)
	}
	t.last = at
}

// writing returns the text or reasoning that is being written, or nil.
func (t *turn) writing() *step {
	if n := len(t.Steps); n > 0 && t.Steps[n-1].Open && t.Steps[n-1].Kind != "tool" {
		return t.Steps[n-1]
	}
	return nil
}

func (t *turn) write(kind, text string, at time.Time) {
	s := t.writing()
	if s == nil || s.Kind != kind {
		s = t.begin(kind, at)
	}
	s.Text.WriteString(text)
	s.html = ""
}

// begin dates a step from the event before it: a model reasons before it says so.
func (t *turn) begin(kind string, at time.Time) *step {
	t.endWriting(at)
	s := &step{Kind: kind, Open: true, began: t.last}
	t.Steps = append(t.Steps, s)
	return s
}

func (t *turn) endWriting(at time.Time) {
	if s := t.writing(); s != nil {
		s.Open, s.Took, s.html = false, at.Sub(s.began), ""
	}
}

func (t *turn) endTool(outcome *pb.ToolOutcome, at time.Time) {
	var ended *step
	for _, s := range t.Steps {
		if s.Kind == "tool" && s.Open && s.Call.GetCallId() == outcome.GetCallId() {
			ended = s
			break
		}
	}
	if ended == nil {
		ended = t.begin("tool", at)
		ended.Call = &pb.ToolCall{Name: outcome.GetName()}
	}
	ended.Outcome, ended.Open, ended.html = outcome, false, ""
}

func (t *turn) end(state string, at time.Time) {
	t.endWriting(at)
	for _, s := range t.Steps {
		if s.Open {
			s.Open, s.html = false, ""
		}
	}
	t.State, t.Permission = state, nil
}

func (t *turn) markSaved() {
	for _, s := range t.Steps {
		if !s.Saved {
			s.Saved, s.html = true, ""
		}
	}
}

// Repeated says that the turn was refused as one that was asked before.
func (t *turn) Repeated() bool { return t.Failure.GetReason() == string(refusal.AlreadyAsked) }

func (t *turn) has(kind string) bool {
	for _, s := range t.Steps {
		if s.Kind == kind {
			return true
		}
	}
	return false
}
