package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// Until polls until try returns nil. If ctx ends first, the error includes
// try's last error.
func Until(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Probe returns nil if the replica answers a path such as /readyz with 200.
func (r *Replica) Probe(ctx context.Context, path string) error {
	_, err := r.Get(ctx, path)
	return err
}

// Get returns the body of a page such as /metrics.
func (r *Replica) Get(ctx context.Context, path string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.HTTPAddr+path, nil)
	if err != nil {
		return "", err
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %d %s", path, resp.StatusCode, strings.TrimSpace(string(body)))
	}
	return string(body), err
}

// AwaitReady waits until the replica is ready.
func (r *Replica) AwaitReady(ctx context.Context) error {
	return Until(ctx, func() error { return r.Probe(ctx, "/readyz") })
}

// Enrol adds a person, grants them the assistants with a budget, agrees to each
// in their name, and returns their account.
func Enrol(ctx context.Context, conn grpc.ClientConnInterface, subject string, budget *pb.Limits, assistants ...string) (string, error) {
	operator, asOperator := pb.NewAssistantOperatorClient(conn), Bearing(ctx, OperatorToken())
	added, err := operator.AddPeople(asOperator, &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: subject}}})
	if err != nil {
		return "", err
	}
	account := added.GetPeople()[0].GetAccount()
	if _, err := operator.Grant(asOperator, &pb.GrantRequest{Accounts: []string{account}, Assistants: assistants, Budget: budget}); err != nil {
		return "", err
	}
	for _, id := range assistants {
		if _, err := pb.NewAssistantClient(conn).Agree(Bearing(ctx, Token(subject)), &pb.AgreeRequest{Assistant: id}); err != nil {
			return "", err
		}
	}
	return account, nil
}

// Question returns a question of one message, with an output ceiling.
func Question(assistant, words string, ceiling int32) *pb.AskRequest {
	return &pb.AskRequest{Assistant: assistant, MaxOutputTokens: &ceiling, Messages: []*pb.Message{
		{Role: pb.Role_ROLE_USER, Parts: []*pb.Part{{Kind: &pb.Part_Text{Text: words}}}},
	}}
}

// Answer is a question's stream, and what has been read of it.
type Answer struct {
	Started    *pb.Started
	Text       string
	Heartbeats int
	Finished   *pb.Finished
	// Err is how the stream failed, or nil.
	Err error

	// next is nil once the stream has ended.
	next func() (*pb.AskResponse, error)
}

// Ask sends a question, and reads nothing yet. The context carries the token.
func Ask(ctx context.Context, conn grpc.ClientConnInterface, question *pb.AskRequest) *Answer {
	stream, err := pb.NewAssistantClient(conn).Ask(ctx, question)
	if err != nil {
		return &Answer{Err: err}
	}
	return Reading(stream.Recv)
}

// Reading returns the answer whose events next returns, up to io.EOF or another error.
func Reading(next func() (*pb.AskResponse, error)) *Answer { return &Answer{next: next} }

// ReadUntil reads until enough returns true or the stream ends.
func (a *Answer) ReadUntil(enough func(*Answer) bool) *Answer {
	for a.next != nil && !enough(a) {
		event, err := a.next()
		if err != nil {
			if a.next = nil; !errors.Is(err, io.EOF) {
				a.Err = err
			}
			break
		}
		switch e := event.GetEvent().(type) {
		case *pb.AskResponse_Started:
			a.Started = e.Started
		case *pb.AskResponse_TextDelta:
			a.Text += e.TextDelta.GetText()
		case *pb.AskResponse_Heartbeat:
			a.Heartbeats++
		case *pb.AskResponse_Finished:
			a.Finished = e.Finished
		}
	}
	return a
}

// Rest reads to the stream's end.
func (a *Answer) Rest() *Answer { return a.ReadUntil(func(*Answer) bool { return false }) }

// HasStarted reports whether the question was admitted.
func HasStarted(a *Answer) bool { return a.Started != nil }

// HasText reports whether a first delta has come.
func HasText(a *Answer) bool { return a.Text != "" }

// HasFinished reports whether the last event has come.
func HasFinished(a *Answer) bool { return a.Finished != nil }

// Reason returns the reason of a refusal, and else the name of the error's code.
func Reason(err error) string {
	if info := Refusal(err); info != nil {
		return info.GetReason()
	}
	return status.Code(err).String()
}

// Refusal returns the reason and metadata of a refusal, and nil for another error.
func Refusal(err error) *errdetails.ErrorInfo {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info
		}
	}
	return nil
}
