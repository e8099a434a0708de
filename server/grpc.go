package server

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"github.com/stipend/stipend/internal/gate"
)

func (s *Server) newGRPCServer() *grpc.Server {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(replyCodec{encoding.GetCodecV2(grpcproto.Name)}),
		grpc.MaxHeaderListSize(64 << 10),
		grpc.ConnectionTimeout(handshakeTimeout),
		// A client queues what is past this, so it lies above all that the gate lets in.
		grpc.MaxConcurrentStreams(uint32(min(s.capacity.MaxCalls(), math.MaxInt32))),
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
				return s.serveGRPC(stream, func(x *grpcExchange) error {
					ctx := stream.Context()
					return s.serve(ctx, x.share, m, credentialsOf(ctx), x)
				})
			},
		})
	}
	s.grpc.RegisterService(desc, nil)
}

// credentialsOf also takes a subject as binary metadata, since text metadata is only ASCII.
func credentialsOf(ctx context.Context) gate.Credentials {
	values := func(name string) []string { return metadata.ValueFromIncomingContext(ctx, name) }
	from := gate.CredentialsOf(values)
	from.OnBehalfOf = append(from.OnBehalfOf, values(gate.OnBehalfOf+"-bin")...)
	return from
}
