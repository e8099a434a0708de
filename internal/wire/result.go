package wire

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/llm"
)

// UsualWait is how long our own clients' questions wait for holds.
const UsualWait = 30 * time.Second

var stops = map[llm.Stop]pb.Stop{
	llm.StopEnd:       pb.Stop_STOP_END,
	llm.StopToolCalls: pb.Stop_STOP_TOOL_CALLS,
	llm.StopMaxTokens: pb.Stop_STOP_MAX_TOKENS,
	llm.StopRefusal:   pb.Stop_STOP_REFUSAL,
}

// FinishedOf tells what a task has added and used.
func FinishedOf(a agent.Result) *pb.Finished {
	u, e := a.Usage, a.Evidence
	f := &pb.Finished{
		Stop: stops[a.Stop], DroppedTurns: int32(a.DroppedTurns), BadJson: a.BadJSON, Assistant: a.Assistant.ID,
		Usage: &pb.Usage{
			InputTokens: u.Input, OutputTokens: u.Output, CachedTokens: u.Cached, CacheWriteTokens: u.CacheWrite,
			ReasoningTokens: u.Reasoning, TotalTokens: u.Total, Estimated: u.Estimated, AudioTokens: u.Audio, AudioSeconds: u.Seconds,
		},
		Evidence: &pb.Evidence{Model: e.Model, Lane: e.Lane, RequestId: e.RequestID, Latency: durationpb.New(e.Latency)},
	}
	for _, message := range a.Added {
		f.Messages = append(f.Messages, MessageOf(message))
	}
	if a.OutOfBudget {
		f.Stop = pb.Stop_STOP_BUDGET
	}
	if a.Assistant != a.Asked {
		f.IgnoredOptions = a.Ignored
	}
	if a.Assistant.Prices != nil || a.CostMicros > 0 {
		f.CostMicros = new(a.CostMicros)
	}
	if window := a.Assistant.ContextWindow; window > 0 {
		f.Evidence.ContextWindow = &window
	}
	if a.Used != nil {
		f.UsedToday, f.UsedThisMonth = UsedOf(*a.Used)
	}
	return f
}

// ResultFrom reads back as much of FinishedOf as a task needs to go on.
func ResultFrom(f *pb.Finished) agent.Result {
	r := agent.Result{Added: MessagesFrom(f.GetMessages())}
	if u := f.GetUsage(); u != nil {
		r.Usage = llm.Usage{
			Input: u.GetInputTokens(), Output: u.GetOutputTokens(), Cached: u.CachedTokens, CacheWrite: u.CacheWriteTokens,
			Reasoning: u.ReasoningTokens, Total: u.TotalTokens, Estimated: u.GetEstimated(), Audio: u.AudioTokens, Seconds: u.AudioSeconds,
		}
	}
	r.CostMicros, r.Evidence.Latency = f.GetCostMicros(), f.GetEvidence().GetLatency().AsDuration()
	return r
}

// UseOf makes an amount of use.
func UseOf(u figures.Use) *pb.Use { return &pb.Use{CostMicros: u.CostMicros, Tokens: u.Tokens} }

// UsedOf makes the use of today and of this month.
func UsedOf(u figures.Used) (today, month *pb.Use) {
	today, month = UseOf(u.Today), UseOf(u.Month)
	today.CreditMicros, month.CreditMicros = u.TodayCredit, u.MonthCredit
	return today, month
}

// OutcomeOf makes a tool's outcome.
func OutcomeOf(o agent.Outcome) *pb.ToolOutcome {
	status := pb.ToolStatus_TOOL_STATUS_COMPLETED
	if o.Denied() {
		status = pb.ToolStatus_TOOL_STATUS_DENIED
	} else if o.Code != "" {
		status = pb.ToolStatus_TOOL_STATUS_FAILED
	}
	return &pb.ToolOutcome{
		CallId: o.CallID, Name: o.Name, Status: status, ErrorCode: o.Code, ErrorMessage: o.Message,
		Output: o.Output, OutputTruncated: o.Truncated, Duration: durationpb.New(o.Duration), Receipts: o.Receipts, MetadataJson: o.Metadata,
	}
}

// StartedOf returns what a client is told of a question that was admitted.
func StartedOf(q *assistants.Question) *pb.Started {
	return &pb.Started{
		QuestionId: q.ID.String(), Assistant: q.Assistant.ID, Model: q.Assistant.Endpoint.Model, Effort: pb.Effort(q.Effort), MaxOutputTokens: int32(q.Ceiling),
		IgnoredOptions: q.Ignored,
	}
}
