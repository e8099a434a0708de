package server

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/refusal"
)

// grpcCredit is well within the 64 KiB that grpc-go queues for a stream before a send blocks.
const grpcCredit = 32 << 10

func (s *Server) newGRPCServer() *grpc.Server {
	options := []grpc.ServerOption{
		grpc.MaxHeaderListSize(64 << 10),
		// Most calls are short, and need not grow a new goroutine's stack.
		grpc.NumStreamWorkers(64),
		// Fixed windows spare a ping after each request. They widen by themselves
		// for a large message, once its handler reads it.
		grpc.StaticStreamWindowSize(64 << 10), grpc.StaticConnWindowSize(4 << 20),
		// Phones ping to keep NAT entries alive, also between calls. We ping to
		// notice those that are gone.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * time.Minute, Timeout: 30 * time.Second}),
	}
	if s.config.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.config.TLS)))
	}
	return grpc.NewServer(options...)
}

// addGRPC serves a service over gRPC. Unary methods are registered as streams of
// one message too: gRPC would read their request before any interceptor ran.
func (s *Server) addGRPC(api service) {
	desc := &grpc.ServiceDesc{ServiceName: api.desc.ServiceName, Metadata: api.desc.Metadata}
	for _, m := range api.methods {
		desc.Streams = append(desc.Streams, grpc.StreamDesc{
			StreamName: m.name, ServerStreams: m.stream != nil,
			Handler: func(_ any, stream grpc.ServerStream) error {
				ctx, share := stream.Context(), s.capacity.Open(nil)
				defer share.Release()
				return grpcStatus(s.serve(ctx, share, m, metadata.ValueFromIncomingContext(ctx, "authorization"), grpcExchange{stream})).Err()
			},
		})
	}
	s.grpc.RegisterService(desc, nil)
}

type grpcExchange struct{ stream grpc.ServerStream }

// rawStream is what grpc-go's transport stream can do beyond its public interface.
// RecvMsg reads a whole message before anyone can see its length, so it could not
// refuse one unread. Every test of the API fails if these methods change.
type rawStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

func (x grpcExchange) receive(call *gate.Call, request proto.Message) error {
	raw := grpc.ServerTransportStreamFromContext(x.stream.Context()).(rawStream)
	var header [5]byte // a flag for compression, and the length
	if err := raw.ReadMessageHeader(header[:]); err != nil {
		return grpcReadError(err)
	}
	if header[0] != 0 {
		return badFraming()
	}
	size := int(min(binary.BigEndian.Uint32(header[1:]), gate.MaxQuestion+1))
	if err := call.ReserveRequest(size); err != nil {
		return err
	}
	frames, err := raw.Read(size)
	if err != nil {
		return grpcReadError(err)
	}
	// A pool would round a large request up, and then keep it.
	wire := frames.Materialize()
	frames.Free()
	if err := raw.ReadMessageHeader(header[:]); err == nil {
		return refusal.New(refusal.Malformed, "This call takes one request.").At("request")
	} else if !errors.Is(err, io.EOF) {
		return grpcReadError(err)
	}
	return decodeProto(wire, request)
}

func grpcReadError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return badFraming()
	}
	return gate.ErrClientGone
}

func (x grpcExchange) send(message proto.Message) error {
	if x.stream.SendMsg(message) != nil {
		return gate.ErrClientGone
	}
	return nil
}

func (grpcExchange) credit() int { return grpcCredit }
