package server

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/assistants"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/stream"
	"github.com/stipend/stipend/internal/wire"
)

var askFormat = &stream.Format[proto.Message]{
	Delta: func(e stream.Event) proto.Message {
		if c := e.Call; c != nil {
			delta := &pb.ToolCallDelta{Index: int32(c.Index), CallId: c.ID, Name: c.Name, InputJson: e.Text}
			return &pb.AskResponse{Event: &pb.AskResponse_ToolCallDelta{ToolCallDelta: delta}}
		}
		if e.Kind == stream.Reasoning {
			return &pb.AskResponse{Event: &pb.AskResponse_ReasoningDelta{ReasoningDelta: &pb.Delta{Text: e.Text}}}
		}
		return &pb.AskResponse{Event: &pb.AskResponse_TextDelta{TextDelta: &pb.Delta{Text: e.Text}}}
	},
	Heartbeat: &pb.AskResponse{Event: &pb.AskResponse_Heartbeat{Heartbeat: &pb.Heartbeat{}}},
	Size:      proto.Size,
}

func (s *Server) ask(ctx context.Context, call *gate.Call, req *pb.AskRequest, x exchange) (err error) {
	run, err := s.startRun(call, req)
	if err != nil {
		return err
	}
	defer func() { run.Close(err) }()
	// The first step admits the question. Nothing is sent before it, so a refusal is the call's status.
	if !run.Next(ctx) {
		return run.Err()
	}

	out := stream.NewOutbox(askFormat, x.send, x.credit(), s.config.Heartbeat)
	defer func() { err = cmp.Or(err, out.Close(s.config.Stall)) }()
	out.Add(&pb.AskResponse{Event: &pb.AskResponse_Started{Started: wire.StartedOf(run.Question)}})
	progress := checkpoints{wanted: req.GetCheckpoints(), run: run, out: out}
	for more := true; more; more = run.Next(ctx) {
		if run.Question != nil {
			run.AskModel(out)
		} else {
			callTool(ctx, run, out, &progress)
		}
	}
	if last := endOf(run); last != nil {
		out.Add(last)
	}
	return run.Err()
}

func callTool(ctx context.Context, run *agent.Run, out *stream.Outbox[proto.Message], progress *checkpoints) {
	progress.send()
	out.Add(&pb.AskResponse{Event: &pb.AskResponse_ToolStarted{ToolStarted: wire.CallOf(*run.Call)}})
	outcome := run.CallTool(ctx)
	progress.send()
	out.Add(&pb.AskResponse{Event: &pb.AskResponse_ToolEnded{ToolEnded: wire.OutcomeOf(outcome)}})
}

func (s *Server) startRun(call *gate.Call, req *pb.AskRequest) (*agent.Run, error) {
	mode, err := s.config.Agent.Mode(req.GetMode())
	if err != nil {
		return nil, err
	}
	return s.config.Agent.Start(agent.Task{Caller: call.Person, Request: requestFrom(req), Mode: mode, Share: call.Share})
}

// endOf returns a run's last event, or nil if it failed with nothing to report.
func endOf(run *agent.Run) *pb.AskResponse {
	switch {
	case run.Err() == nil:
		return &pb.AskResponse{Event: &pb.AskResponse_Finished{Finished: wire.FinishedOf(run.Result)}}
	case run.Reportable():
		return &pb.AskResponse{Event: &pb.AskResponse_Unfinished{Unfinished: wire.FinishedOf(run.Result)}}
	}
	return nil
}

func requestFrom(req *pb.AskRequest) assistants.Request {
	r := assistants.Request{
		Assistant: req.GetAssistant(), System: req.GetSystem(), Messages: wire.MessagesFrom(req.GetMessages()), Effort: llm.Effort(req.GetEffort()),
		Label: req.GetLabel(), RequestID: req.GetRequestId(), MinOutput: int64(req.GetMinOutputTokens()),
		Wait: waitFrom(req.GetWait()), Controls: wire.ControlsFrom(req),
	}
	if req.MaxOutputTokens != nil {
		r.MaxOutput = new(int64(req.GetMaxOutputTokens()))
	}
	for _, t := range req.GetTools() {
		r.Tools = append(r.Tools, llm.Tool{Name: t.GetName(), Description: t.GetDescription(), Schema: t.GetInputSchemaJson(), Strict: t.GetStrict()})
	}
	return r
}
