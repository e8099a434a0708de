//go:build unix

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"github.com/tidwall/gjson"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// A way is how an app asks over HTTP.
type way struct {
	name string
	// ask returns the answer's events. They end with io.EOF, a refusal's status, or the transport's error.
	ask func(ctx context.Context, q *question, base string) events
}

type events func() (*pb.AskResponse, error)

var ways = []*way{
	{"Connect", overConnect()},
	{"gRPC-Web", overConnect(connect.WithGRPCWeb())},
	{"server-sent events", overEvents},
	{"Chat Completions", chatCompletions.ask},
	{"Responses", responses.ask},
	{"Messages", messages.ask},
}

// web shares its connections among all people, as a proxy does.
var web = func() *http.Client {
	var cleartext http.Protocols
	cleartext.SetUnencryptedHTTP2(true)
	return &http.Client{Transport: &http.Transport{Protocols: &cleartext}}
}()

// answer asks, and gives a lost connection the code that it has over gRPC.
func (w *way) answer(ctx context.Context, q *question, r *replica) *rig.Answer {
	next := w.ask(ctx, q, "http://"+r.HTTPAddr)
	return rig.Reading(func() (*pb.AskResponse, error) {
		event, err := next()
		switch {
		case err == nil || err == io.EOF || rig.Refusal(err) != nil: //nolint:errorlint // a wrapped one is a lost connection
			return event, err
		case ctx.Err() != nil:
			return nil, status.Error(codes.Canceled, err.Error())
		}
		return nil, status.Error(codes.Unavailable, err.Error())
	})
}

func failed(err error) events { return func() (*pb.AskResponse, error) { return nil, err } }

// refusalOf returns a status with the reason and the metadata of an error in JSON.
func refusalOf(message, reason string, metadata gjson.Result) error {
	info := &errdetails.ErrorInfo{Reason: reason, Metadata: map[string]string{}}
	for name, value := range metadata.Map() {
		info.Metadata[name] = value.String()
	}
	refusal, err := status.New(codes.Unknown, message).WithDetails(info)
	return cmp.Or(err, refusal.Err())
}

func overConnect(options ...connect.ClientOption) func(context.Context, *question, string) events {
	return func(ctx context.Context, q *question, base string) events {
		req := connect.NewRequest(q.request())
		req.Header().Set("Authorization", "Bearer "+q.person.token)
		stream, err := connect.NewClient[pb.AskRequest, pb.AskResponse](web, base+pb.Assistant_Ask_FullMethodName, options...).CallServerStream(ctx, req)
		if err != nil {
			return failed(err)
		}
		return func() (*pb.AskResponse, error) {
			if stream.Receive() {
				return stream.Msg(), nil
			}
			defer stream.Close()
			if failure, ok := errors.AsType[*connect.Error](stream.Err()); ok && len(failure.Details()) > 0 {
				detail, _ := failure.Details()[0].Value()
				if info, ok := detail.(*errdetails.ErrorInfo); ok {
					refusal, err := status.New(codes.Code(failure.Code()), failure.Message()).WithDetails(info)
					return nil, cmp.Or(err, refusal.Err())
				}
			}
			return nil, cmp.Or(stream.Err(), io.EOF)
		}
	}
}

func overEvents(ctx context.Context, q *question, base string) events {
	request, _ := protojson.Marshal(q.request()) // its text is valid
	_, next, err := post(ctx, base+pb.Assistant_Ask_FullMethodName, q.person.token, http.Header{}, request)
	if err != nil {
		return failed(err)
	}
	return func() (*pb.AskResponse, error) {
		data, err := next()
		if err != nil {
			return nil, err
		}
		if info := gjson.Get(data, "details.0.debug"); info.Exists() {
			return nil, refusalOf(gjson.Get(data, "message").Str, info.Get("reason").Str, info.Get("metadata"))
		}
		event := &pb.AskResponse{}
		return event, protojson.Unmarshal([]byte(data), event)
	}
}

// post sends JSON. Next returns the data of each server-sent event, or the whole of a refusal.
// The reply is closed when ctx ends.
func post(ctx context.Context, url, token string, header http.Header, body []byte) (_ http.Header, next func() (string, error), err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	req.Header = header
	header.Set("Content-Type", "application/json")
	header.Set("Authorization", "Bearer "+token)
	resp, err := web.Do(req)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = resp.Body.Close() })
	lines := bufio.NewReader(resp.Body)
	return resp.Header, func() (string, error) {
		if resp.StatusCode != http.StatusOK {
			whole, err := io.ReadAll(lines)
			if len(whole) == 0 {
				err = cmp.Or(err, io.ErrUnexpectedEOF)
			}
			return string(whole), err
		}
		for {
			line, err := lines.ReadString('\n')
			if data, found := strings.CutPrefix(line, "data: "); found || err != nil {
				return data, err
			}
		}
	}, nil
}
