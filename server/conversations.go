package server

import (
	"context"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
)

func (s *Server) createConversation(ctx context.Context, call *gate.Call, req *pb.CreateConversationRequest) (*pb.CreateConversationResponse, error) {
	conversation, err := s.config.Conversations.Create(ctx, call.Person, req, call.Share)
	return &pb.CreateConversationResponse{Conversation: conversation}, err
}

func (s *Server) getConversation(ctx context.Context, call *gate.Call, req *pb.GetConversationRequest) (*pb.GetConversationResponse, error) {
	conversation, err := s.config.Conversations.Get(ctx, call.Person, req.GetConversationId(), call.Share)
	return &pb.GetConversationResponse{Conversation: conversation}, err
}

func (s *Server) listConversations(ctx context.Context, call *gate.Call, req *pb.ListConversationsRequest) (*pb.ListConversationsResponse, error) {
	return s.config.Conversations.List(ctx, call.Person, req, call.Share)
}

func (s *Server) renameConversation(ctx context.Context, call *gate.Call, req *pb.RenameConversationRequest) (*pb.RenameConversationResponse, error) {
	conversation, err := s.config.Conversations.Rename(ctx, call.Person, req.GetConversationId(), req.GetTitle(), call.Share)
	return &pb.RenameConversationResponse{Conversation: conversation}, err
}

func (s *Server) archiveConversation(ctx context.Context, call *gate.Call, req *pb.ArchiveConversationRequest) (*pb.ArchiveConversationResponse, error) {
	conversation, err := s.config.Conversations.Archive(ctx, call.Person, req.GetConversationId(), !req.GetUnarchive(), call.Share)
	return &pb.ArchiveConversationResponse{Conversation: conversation}, err
}

func (s *Server) deleteConversation(ctx context.Context, call *gate.Call, req *pb.DeleteConversationRequest) (*pb.DeleteConversationResponse, error) {
	return &pb.DeleteConversationResponse{}, s.config.Conversations.Delete(ctx, call.Person, req.GetConversationId())
}

func (s *Server) sendTurn(ctx context.Context, call *gate.Call, req *pb.SendTurnRequest) (*pb.SendTurnResponse, error) {
	return s.config.Conversations.Send(ctx, call.Person, req, call.Share)
}

func (s *Server) reply(ctx context.Context, call *gate.Call, req *pb.ReplyRequest) (*pb.ReplyResponse, error) {
	return &pb.ReplyResponse{}, s.config.Conversations.Reply(ctx, call.Person, req, call.Share)
}

func (s *Server) stopTurn(ctx context.Context, call *gate.Call, req *pb.StopTurnRequest) (*pb.StopTurnResponse, error) {
	conversation, err := s.config.Conversations.Stop(ctx, call.Person, req.GetConversationId(), req.GetTurnId(), call.Share)
	return &pb.StopTurnResponse{Conversation: conversation}, err
}

func (s *Server) listEvents(ctx context.Context, call *gate.Call, req *pb.ListEventsRequest) (*pb.ListEventsResponse, error) {
	page, err := s.config.Conversations.Events(ctx, call.Person, req.GetConversationId(), req.GetAfter(), int(req.GetPageSize()), call.Share)
	return &pb.ListEventsResponse{Events: page.Events, More: page.More}, err
}
