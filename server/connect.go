package server

import (
	"bytes"
	"context"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// connectHandler frames a method as Connect and gRPC-Web do. The request's context has its httpExchange, and its body is bounded.
func connectHandler(m *method) http.Handler {
	options := []connect.HandlerOption{
		connect.WithCodec(connectCodec("proto")), connect.WithCodec(connectCodec("json")), connect.WithCodec(connectCodec("json; charset=utf-8")),
		// Deltas are too small to gain by it, and a request's size would say nothing.
		connect.WithCompression("gzip", nil, nil),
	}
	if m.stream != nil {
		return connect.NewServerStreamHandler[rawRequest, anyReply](m.path, nil, append(options, connect.WithInterceptors(streamHandler{}))...)
	}
	return connect.NewUnaryHandlerSimple(m.path, func(ctx context.Context, body *rawRequest) (*anyReply, error) {
		x := ctx.Value(exchangeKey{}).(*httpExchange)
		x.read = func() (*rawRequest, error) { return body, nil }
		reply, err := x.handle(ctx)
		return &anyReply{reply}, err
	}, options...)
}

// streamHandler handles a stream as an interceptor, which alone gets it before its request is read.
type streamHandler struct{}

func (streamHandler) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc { return next }

func (streamHandler) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func (streamHandler) WrapStreamingHandler(connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		x := ctx.Value(exchangeKey{}).(*httpExchange)
		x.read = func() (*rawRequest, error) {
			body := &rawRequest{}
			return body, conn.Receive(body)
		}
		x.write = func(message proto.Message) error { return conn.Send(&anyReply{message}) }
		_, err := x.handle(ctx)
		return err
	}
}

type anyReply struct{ message proto.Message }

// connectCodec is one of Connect's codecs. It leaves a request's bytes as they
// are, so that their faults become refusals like any other.
type connectCodec string

func (c connectCodec) Name() string { return string(c) }

func (c connectCodec) Marshal(v any) ([]byte, error) {
	if reply, ok := v.(*anyReply); ok {
		v = reply.message
	}
	if c == "proto" {
		return proto.Marshal(v.(proto.Message))
	}
	return protojson.Marshal(v.(proto.Message))
}

func (c connectCodec) Unmarshal(data []byte, v any) error {
	*v.(*rawRequest) = rawRequest{data: bytes.Clone(data), json: c != "proto"}
	return nil
}
