package server

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stipend/stipend/assistants"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/wire"
)

func (s *Server) embed(ctx context.Context, call *gate.Call, req *pb.EmbedRequest) (*pb.EmbedResponse, error) {
	r := assistants.Request{Job: llm.Embedding, Inputs: req.GetInputs(), Dimensions: int(req.GetDimensions())}
	a, err := s.askWhole(ctx, call, req, r)
	if err != nil {
		return nil, err
	}
	f := wire.FinishedOf(agent.Result{Answer: *a})
	return &pb.EmbedResponse{
		Embeddings: each(a.Vectors, func(values []float32) *pb.Embedding { return &pb.Embedding{Values: values} }),
		Assistant:  a.Assistant.ID, QuestionId: a.QuestionID.String(),
		Usage: f.GetUsage(), CostMicros: f.CostMicros, Evidence: f.GetEvidence(), UsedToday: f.GetUsedToday(), UsedThisMonth: f.GetUsedThisMonth(),
	}, nil
}

func (s *Server) transcribe(ctx context.Context, call *gate.Call, req *pb.TranscribeRequest) (*pb.TranscribeResponse, error) {
	r := assistants.Request{Job: llm.Transcription, Recording: wire.FileFrom(req.GetAudio()), Language: req.GetLanguage()}
	a, err := s.askWhole(ctx, call, req, r)
	if err != nil {
		return nil, err
	}
	f := wire.FinishedOf(agent.Result{Answer: *a})
	return &pb.TranscribeResponse{
		Text: a.Text(), Assistant: a.Assistant.ID, QuestionId: a.QuestionID.String(),
		Usage: f.GetUsage(), CostMicros: f.CostMicros, Evidence: f.GetEvidence(), UsedToday: f.GetUsedToday(), UsedThisMonth: f.GetUsedThisMonth(),
	}, nil
}

// spending is what the requests of all kinds of question have.
type spending interface {
	GetAssistant() string
	GetLabel() string
	GetRequestId() string
	GetWait() *durationpb.Duration
}

func (s *Server) askWhole(ctx context.Context, call *gate.Call, req spending, r assistants.Request) (*assistants.Answer, error) {
	r.Assistant, r.Label, r.RequestID, r.Wait = req.GetAssistant(), req.GetLabel(), req.GetRequestId(), waitFrom(req.GetWait())
	defer call.Share.SetAnswer(0) // the reply counts again when it is queued
	return s.config.Agent.AskWhole(ctx, agent.Task{Caller: call.Person, Request: r, Share: call.Share})
}

func waitFrom(wait *durationpb.Duration) *time.Duration {
	if wait == nil {
		return nil
	}
	return new(wait.AsDuration())
}
