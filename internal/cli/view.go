package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/inert"
)

// AnswerView shows an answer's events to a person.
type AnswerView struct {
	// Text gets the answer, and Notes everything else.
	Text, Notes io.Writer
	// Reasoning says whether to show the model's reasoning.
	Reasoning bool
	Currency  string
	// Asked is the assistant's id, where it is known before the answer starts.
	Asked string

	asked string
	// openLine is the writer whose last line is not ended, or nil.
	openLine io.Writer
	thinking bool
}

// Show prints one event.
func (v *AnswerView) Show(event *pb.AskResponse) {
	switch e := event.GetEvent().(type) {
	case *pb.AskResponse_Started:
		v.asked = cmp.Or(v.Asked, e.Started.GetAssistant())
		for _, option := range e.Started.GetIgnoredOptions() {
			if option == "strict" {
				v.Note("[the provider does not enforce this schema: require every property, and allow no others]")
			} else {
				v.Note("[%s is left out]", option)
			}
		}
	case *pb.AskResponse_TextDelta:
		v.Print(e.TextDelta.GetText())
	case *pb.AskResponse_ReasoningDelta:
		v.Think(e.ReasoningDelta.GetText())
	case *pb.AskResponse_ToolStarted:
		v.ToolStarted(e.ToolStarted)
	case *pb.AskResponse_ToolEnded:
		v.ToolEnded(e.ToolEnded)
	case *pb.AskResponse_Finished:
		if by := e.Finished.GetAssistant(); by != "" && by != v.asked {
			v.Note("[answered by the fallback %s]", by)
		}
		v.Summary(e.Finished)
	case *pb.AskResponse_Unfinished:
		v.Summary(e.Unfinished)
	}
}

// Print prints a piece of the answer.
func (v *AnswerView) Print(text string) { v.write(v.Text, false, text) }

// Think prints a piece of reasoning, if that is shown.
func (v *AnswerView) Think(text string) {
	if v.Reasoning {
		v.write(v.Notes, true, text)
	}
}

// ToolStarted prints a tool call.
func (v *AnswerView) ToolStarted(call *pb.ToolCall) {
	v.Note("[%s %.200s]", call.GetName(), oneLine.Replace(call.GetInputJson()))
}

// ToolEnded prints a tool call's outcome.
func (v *AnswerView) ToolEnded(o *pb.ToolOutcome) {
	result := strings.Join(append([]string{cmp.Or(o.GetErrorMessage(), o.GetOutput())}, o.GetReceipts()...), " ")
	v.Note("[%s %s in %v: %.200s]", o.GetName(), cmp.Or(o.GetErrorCode(), "completed"), o.GetDuration().AsDuration().Round(time.Millisecond), oneLine.Replace(result))
}

// Note prints a line that is not part of the answer.
func (v *AnswerView) Note(format string, args ...any) {
	v.EndLine()
	fmt.Fprintln(v.Notes, inert.Text(fmt.Sprintf(format, args...)))
}

func (v *AnswerView) write(w io.Writer, thinking bool, text string) {
	if thinking != v.thinking {
		v.EndLine()
	}
	fmt.Fprint(w, inert.Text(text))
	v.thinking, v.openLine = thinking, w
	if strings.HasSuffix(text, "\n") {
		v.openLine = nil
	}
}

// EndLine ends the last line, if it is still open.
func (v *AnswerView) EndLine() {
	if v.openLine != nil {
		fmt.Fprintln(v.openLine)
		v.openLine = nil
	}
}

var stopNotes = map[pb.Stop]string{
	pb.Stop_STOP_MAX_TOKENS: "cut at the output ceiling",
	pb.Stop_STOP_BUDGET:     "cut short by the budget",
	pb.Stop_STOP_REFUSAL:    "the model declined",
}

// Summary prints an answer's usage and cost.
func (v *AnswerView) Summary(f *pb.Finished) {
	u := f.GetUsage()
	facts := []string{amount.Count(u.GetInputTokens()) + " tokens in", amount.Count(u.GetOutputTokens()) + " out"}
	if u != nil && u.AudioSeconds != nil {
		if u.GetInputTokens() == 0 {
			facts = nil
		}
		facts = append(facts, amount.Count(u.GetAudioSeconds())+" s of audio")
	}
	if f.CostMicros != nil {
		facts = append(facts, amount.Money(f.GetCostMicros())+" "+v.Currency)
	}
	if u.GetEstimated() {
		facts = append(facts, "estimated")
	}
	if note := stopNotes[f.GetStop()]; note != "" {
		facts = append(facts, note)
	}
	if f.GetBadJson() {
		facts = append(facts, "not JSON")
	}
	if n := f.GetDroppedTurns(); n > 0 {
		facts = append(facts, fmt.Sprintf("old turns left out: %d", n))
	}
	v.Note("[%s]", strings.Join(facts, ", "))
}
