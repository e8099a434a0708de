package console

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// CallFunc makes one of the API's calls, named by its path, with the values of an
// authorization header. It gives reply each message that comes, until it returns
// or reply fails. Its error is a *gate.Failure.
type CallFunc func(ctx context.Context, path string, authorization []string, request proto.Message, reply func(proto.Message) error) error

// api calls with the token of whoever is signed in.
type api struct{ call CallFunc }

func (a api) stream(ctx context.Context, path string, request proto.Message, reply func(proto.Message) error) error {
	return a.call(ctx, path, userOf(ctx).authorization, request, reply)
}

// Invoke lets the generated clients make unary calls.
func (a api) Invoke(ctx context.Context, path string, request, response any, _ ...grpc.CallOption) error {
	return a.stream(ctx, path, request.(proto.Message), func(reply proto.Message) error {
		proto.Merge(response.(proto.Message), reply)
		return nil
	})
}

// NewStream completes the interface that those clients need. Streams use follow.
func (api) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}
