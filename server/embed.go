package server

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stipend/stipend/assistants"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/stream"
	"github.com/stipend/stipend/internal/wire"
)

// usualDimensions is what a vector is reckoned at until it has come.
const usualDimensions = 1536

func (s *Server) embed(ctx context.Context, call *gate.Call, req *pb.EmbedRequest) (*pb.EmbedResponse, error) {
	// A small request can have a large reply, so that counts before it is asked for.
	expected := min(len(req.GetInputs()), llm.MaxInputs) * 4 * min(cmp.Or(max(int(req.GetDimensions()), 0), usualDimensions), usualDimensions)
	if err := call.Share.Reserve(expected); err != nil {
		return nil, err
	}
	r := assistants.Request{Job: llm.Embedding, Inputs: req.GetInputs(), Dimensions: int(req.GetDimensions())}
	a, err := s.askWhole(ctx, call, req, r, expected)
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
	a, err := s.askWhole(ctx, call, req, r, 0)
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

// askWhole takes a question down the one path, and returns its whole answer. Of that, reserved bytes count already.
func (s *Server) askWhole(ctx context.Context, call *gate.Call, req spending, r assistants.Request, reserved int) (*assistants.Answer, error) {
	r.Assistant, r.Label, r.RequestID, r.Wait = req.GetAssistant(), req.GetLabel(), req.GetRequestId(), waitFrom(req.GetWait())
	question, err := s.config.Assistants.Admit(ctx, call.Person, r)
	if err != nil {
		return nil, err
	}
	// The reply counts again when it is queued.
	defer call.Share.Free(reserved)
	defer call.Share.SetAnswer(0)
	return question.Run(stream.SinkFunc(func(e stream.Event) {
		if e.Bytes > reserved {
			call.Share.SetAnswer(e.Bytes - reserved)
		}
	}))
}

func waitFrom(wait *durationpb.Duration) *time.Duration {
	if wait == nil {
		return nil
	}
	return new(wait.AsDuration())
}
