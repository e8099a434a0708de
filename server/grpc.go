package server

import (
	"context"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/internal/gate"
)

// reflectionBytes is what a reflection stream can have queued, in and out.
const reflectionBytes = 192 << 10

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

// builtIn registers one of gRPC's own services, whose calls then take the gate's rule of that name.
type builtIn struct {
	server *Server
	rule   string
}

func (b builtIn) GetServiceInfo() map[string]grpc.ServiceInfo { return b.server.grpc.GetServiceInfo() }

func (b builtIn) RegisterService(original *grpc.ServiceDesc, impl any) {
	desc := &grpc.ServiceDesc{ServiceName: original.ServiceName, Metadata: original.Metadata, Streams: slices.Clone(original.Streams)}
	for _, m := range original.Methods {
		desc.Streams = append(desc.Streams, grpc.StreamDesc{StreamName: m.MethodName, Handler: func(impl any, stream grpc.ServerStream) error {
			reply, err := m.Handler(impl, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(reply)
		}})
	}
	for i, m := range desc.Streams {
		desc.Streams[i].Handler = func(_ any, stream grpc.ServerStream) error {
			return b.server.serveGRPC(stream, func(x *grpcExchange) error {
				call, err := b.server.gate.Enter(stream.Context(), x.share, b.rule, gate.Credentials{})
				if err == nil && m.ClientStreams {
					err = x.share.Reserve(reflectionBytes)
				}
				if err == nil {
					err = m.Handler(impl, &gatedStream{stream, x, call, !m.ClientStreams})
				}
				if _, own := status.FromError(err); own {
					return err
				}
				return b.server.gate.FailureOf(stream.Context(), b.rule, err)
			})
		}
	}
	b.server.grpc.RegisterService(desc, nil)
}

// A gatedStream reads and writes within a call's limits.
type gatedStream struct {
	grpc.ServerStream
	x          *grpcExchange
	call       *gate.Call
	oneRequest bool
}

func (s *gatedStream) RecvMsg(m any) error {
	if s.oneRequest {
		return s.x.receive(s.call, m.(proto.Message))
	}
	return s.x.read(s.call, m.(proto.Message), false)
}

func (s *gatedStream) SendMsg(m any) error { return s.x.send(m.(proto.Message)) }
