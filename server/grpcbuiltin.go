package server

import (
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/internal/gate"
)

// reflectionBytes is what a reflection stream can have queued, in and out.
const reflectionBytes = 192 << 10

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
