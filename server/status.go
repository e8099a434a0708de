package server

import (
	"errors"
	"math"
	"strconv"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stipend/stipend/internal/gate"
)

// describe returns a failure's message and details, which are the same over gRPC and HTTP.
func describe(f *gate.Failure) (message string, details []protoadapt.MessageV1) {
	r, message := f.Refusal, f.Message
	if r == nil {
		return message, nil
	}
	details = append(details, &errdetails.ErrorInfo{Domain: "stipend", Reason: string(r.Reason), Metadata: r.Facts})
	if r.Field != "" {
		details = append(details, &errdetails.BadRequest{
			FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: r.Field, Description: r.Message}},
		})
		if f.Code == code.Code_INVALID_ARGUMENT {
			message = r.Error() // a developer's mistake: say where, also to those who print no details
		}
	}
	if r.RetryAfter > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(r.RetryAfter)})
	}
	return message, details
}

// grpcStatus returns the status of a call that the gate has ended with err.
func grpcStatus(err error) *status.Status {
	failure, failed := errors.AsType[*gate.Failure](err)
	if !failed {
		return status.Convert(err)
	}
	message, details := describe(failure)
	bare := status.New(codes.Code(failure.Code), message)
	if detailed, err := bare.WithDetails(details...); err == nil {
		return detailed
	}
	return bare
}

// connectError is grpcStatus for HTTP.
func connectError(err error) error {
	failure, failed := errors.AsType[*gate.Failure](err)
	if !failed {
		return err
	}
	message, details := describe(failure)
	web := connect.NewError(connect.Code(failure.Code), errors.New(message))
	for _, detail := range details {
		if packed, err := connect.NewErrorDetail(protoadapt.MessageV2Of(detail)); err == nil {
			web.AddDetail(packed)
		}
	}
	for name, value := range plainRefusal(err) {
		web.Meta().Set(name, value)
	}
	return web
}

// plainRefusal returns a refusal's reason and wait as metadata, for clients that cannot unpack details. It is nil for any other end.
func plainRefusal(err error) map[string]string {
	failure, failed := errors.AsType[*gate.Failure](err)
	if !failed || failure.Refusal == nil {
		return nil
	}
	plain := map[string]string{"stipend-reason": string(failure.Refusal.Reason)}
	if wait := failure.Refusal.RetryAfter; wait > 0 {
		plain["retry-after"] = strconv.Itoa(int(math.Ceil(wait.Seconds())))
	}
	return plain
}
