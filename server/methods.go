package server

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/gate"
)

// A method is one of the API's calls, apart from any transport.
type method struct {
	name, path string
	newRequest func() proto.Message
	// One of these handles it.
	unary  func(context.Context, *gate.Call) (proto.Message, error)
	stream func(context.Context, *gate.Call, exchange) error
}

// An exchange is one call as its front carries it.
type exchange interface {
	// receive reads the one request, within the call's limits.
	receive(call *gate.Call, request proto.Message) error
	// send writes one of a stream's messages. It may block on the client, until the handler has returned.
	send(proto.Message) error
	// credit returns how many bytes the stream takes before a send can block.
	credit() int
}

// A service is a gRPC service's name and file, and its methods.
type service struct {
	desc    *grpc.ServiceDesc
	methods []*method
}

// services joins each RPC to its handler. Who may call it is in package gate.
func (s *Server) services() []service {
	return []service{
		newService(&pb.Assistant_ServiceDesc,
			unary(s.getBasics), unary(s.listOffered), unary(s.agree), unary(s.withdraw), unary(s.listOwnFigures), unary(s.listModes),
			streaming(s.ask), unary(s.embed), unary(s.transcribe), streaming(s.exportOwnData)),
		newService(&pb.AssistantOperator_ServiceDesc,
			unary(s.getSetUp), unary(s.addPeople), unary(s.listPeople), unary(s.deletePerson), unary(s.grant), unary(s.change), unary(s.revoke),
			unary(s.listFigures), unary(s.forgetOldFigures), unary(s.getPolicy), unary(s.setPolicy), unary(s.getOverview), unary(s.listAlerts),
			unary(s.setPlan), unary(s.listPlans), unary(s.deletePlan), unary(s.assignPlan),
			unary(s.setGroup), unary(s.listGroups), unary(s.deleteGroup), unary(s.assignGroup),
			unary(s.addCredit), unary(s.revokeCredit), unary(s.listCredits), unary(s.blockPerson), unary(s.unblockPerson),
			unary(s.getPerson), streaming(s.exportPerson), unary(s.listQuestions), unary(s.listSpend), unary(s.recordUse), unary(s.revokeUse)),
		newService(&pb.Conversations_ServiceDesc,
			unary(s.createConversation), unary(s.getConversation), unary(s.listConversations), unary(s.renameConversation),
			unary(s.archiveConversation), unary(s.deleteConversation), unary(s.sendTurn), unary(s.listEvents), unary(s.reply), unary(s.stopTurn),
			streaming(s.watchEvents)),
	}
}

func newService(desc *grpc.ServiceDesc, methods ...*method) service {
	for _, m := range methods {
		m.path = "/" + desc.ServiceName + "/" + m.name
	}
	return service{desc, methods}
}

// newMethod names a method after its request, as buf's lint makes every RPC do.
func newMethod[Req proto.Message]() *method {
	var zero Req
	request := zero.ProtoReflect().Type()
	return &method{
		name:       strings.TrimSuffix(string(request.Descriptor().Name()), "Request"),
		newRequest: func() proto.Message { return request.New().Interface() },
	}
}

func unary[Req, Reply proto.Message](handle func(context.Context, *gate.Call, Req) (Reply, error)) *method {
	m := newMethod[Req]()
	m.unary = func(ctx context.Context, call *gate.Call) (proto.Message, error) {
		return handle(ctx, call, call.Request.(Req))
	}
	return m
}

func streaming[Req proto.Message](handle func(context.Context, *gate.Call, Req, exchange) error) *method {
	m := newMethod[Req]()
	m.stream = func(ctx context.Context, call *gate.Call, x exchange) error {
		return handle(ctx, call, call.Request.(Req), x)
	}
	return m
}

// handle reads the request of a call that the gate has let in, runs its handler,
// and ends it. The reply is nil for a stream, and the error is a *gate.Failure.
func (s *Server) handle(ctx context.Context, call *gate.Call, m *method, x exchange) (reply proto.Message, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		err = call.End(ctx, err)
	}()
	if call.Rule.Access == gate.Anyone {
		// Such a call has no fields, and no one's request is read without a token.
		call.Request = m.newRequest()
		return m.unary(ctx, call)
	}
	request := m.newRequest()
	if err := x.receive(call, request); err != nil {
		return nil, err
	}
	if ctx = call.Context(ctx); m.stream != nil {
		call.Request = request
		return nil, m.stream(ctx, call, x)
	}
	err = s.config.DB.WhileUp(ctx, func(ctx context.Context) (err error) {
		call.Request = request
		reply, err = m.unary(ctx, call)
		return err
	})
	return reply, err
}

// serve takes a call through the gate and its handler, for a front that reads nothing unasked.
func (s *Server) serve(ctx context.Context, share *capacity.Share, m *method, from gate.Credentials, x exchange) error {
	call, err := s.gate.Enter(ctx, share, m.name, from)
	if err != nil {
		return call.End(ctx, err)
	}
	reply, err := s.handle(ctx, call, m, x)
	if err == nil && reply != nil {
		_ = x.send(reply) // only a client that has gone makes it fail
	}
	return err
}
