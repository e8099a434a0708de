package server

import (
	"context"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/questions"
	"github.com/stipend/stipend/internal/refusal"
)

func (s *Server) listQuestions(ctx context.Context, _ *gate.Call, req *pb.ListQuestionsRequest) (_ *pb.ListQuestionsResponse, err error) {
	filter := questions.Filter{Month: req.GetMonth(), Label: req.GetLabel(), Assistant: req.GetAssistant()}
	if id := req.GetQuestionId(); id != "" {
		if filter.ID, err = uuid.Parse(id); err != nil || filter.ID == uuid.Nil {
			return nil, refusal.New(refusal.Malformed, "A question's id is a UUID, as `started` gives it.").At("question_id")
		}
	}
	if filter.Account, err = s.accountFilter(ctx, req.GetAccount(), req.GetSubject()); err != nil {
		return nil, err
	}
	rows, next, err := s.config.Questions.List(ctx, filter, paging.Request{Size: int(req.GetPageSize()), Token: req.GetPageToken()})
	return &pb.ListQuestionsResponse{Questions: each(rows, questionOf), NextPageToken: next, Currency: s.config.Currency}, err
}

func questionOf(row questions.Row) *pb.Question {
	q := row.Question
	message := &pb.Question{
		Id: q.ID.String(), AskedAt: timestampOf(q.AskedAt), Account: q.Account.String(), Subject: row.Subject, Handle: row.Handle,
		Assistant: q.Assistant, Model: q.Model, Host: q.Host, Label: q.Label, Plan: q.PlanID, Group: q.GroupID,
		Outcome: q.Outcome, Rejected: q.Rejected, Estimated: q.EstimatedRequests > 0,
		InputTokens: q.InputTokens, OutputTokens: q.OutputTokens,
		CachedTokens: q.CachedTokens, CacheWriteTokens: q.CacheWriteTokens, ReasoningTokens: q.ReasoningTokens,
		AudioTokens: q.AudioTokens, AudioSeconds: q.AudioSeconds,
		CostMicros: q.CostMicros, CreditMicros: q.CreditMicros, ProviderRequestId: q.ProviderRequestID, AskedBy: q.AskedBy,
	}
	if p := strings.Fields(q.Prices); len(p) >= 4 {
		message.Prices = &pb.TokenPrices{Input: p[0], Output: p[1], CacheRead: p[2], CacheWrite: p[3]}
	}
	return message
}

func (s *Server) listSpend(ctx context.Context, _ *gate.Call, req *pb.ListSpendRequest) (*pb.ListSpendResponse, error) {
	account, err := s.accountFilter(ctx, req.GetAccount(), req.GetSubject())
	if err != nil {
		return nil, err
	}
	report, err := s.config.Questions.Spend(ctx, questions.Filter{Month: req.GetMonth(), Assistant: req.GetAssistant(), Account: account},
		req.GetBy(), paging.Request{Size: int(req.GetPageSize()), Token: req.GetPageToken()})
	return &pb.ListSpendResponse{
		Rows: each(report.Rows, spendOf), Total: spendOf(report.Total), NextPageToken: report.NextToken, Currency: s.config.Currency, Month: report.Month,
	}, err
}

func spendOf(r questions.Spend) *pb.Spend {
	var key [8]string
	copy(key[:], r.Key)
	kind, _ := strconv.Atoi(key[0]) // a month without use has a total without a key
	return &pb.Spend{
		Kind: pb.SpendKind(kind), Day: key[1], Assistant: key[2], Model: key[3], Host: key[4], Label: key[5], Plan: key[6], Group: key[7],
		Requests: r.Requests, RejectedRequests: r.RejectedRequests, EstimatedRequests: r.EstimatedRequests,
		Tokens: r.Tokens, InputTokens: r.InputTokens, OutputTokens: r.OutputTokens,
		CachedTokens: r.CachedTokens, CacheWriteTokens: r.CacheWriteTokens, ReasoningTokens: r.ReasoningTokens,
		CostMicros: r.CostMicros, CreditMicros: r.CreditMicros,
	}
}

func (s *Server) recordUse(ctx context.Context, call *gate.Call, req *pb.RecordUseRequest) (*pb.RecordUseResponse, error) {
	done, err := s.config.Ledger.Record(ctx, budget.Record{
		Subject: req.GetSubject(), ID: req.GetId(), CostMicros: req.GetCostMicros(), Label: req.GetLabel(), By: call.Person.Subject,
	})
	return &pb.RecordUseResponse{QuestionId: done.ID.String(), Repeated: done.Repeated, AddedPerson: done.AddedPerson}, err
}

func (s *Server) revokeUse(ctx context.Context, _ *gate.Call, req *pb.RevokeUseRequest) (*pb.RevokeUseResponse, error) {
	micros, err := s.config.Ledger.RevokeRecord(ctx, req.GetSubject(), req.GetId())
	return &pb.RevokeUseResponse{CostMicros: micros}, err
}
