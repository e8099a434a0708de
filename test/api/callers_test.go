package api_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth"
)

// A caller calls with one token: the world's present replica, unless it is tied to one.
type caller struct {
	pb.AssistantClient
	pb.AssistantOperatorClient
	pb.ConversationsClient
	w       *world
	ctx     context.Context
	tied    *replica
	account string
	// token is asked for each call, so that it follows the clock.
	token func() string
}

func (w *world) withToken(token func() string) *caller {
	c := &caller{w: w, ctx: w.t.Context(), token: token}
	c.AssistantClient, c.AssistantOperatorClient = pb.NewAssistantClient(c), pb.NewAssistantOperatorClient(c)
	c.ConversationsClient = pb.NewConversationsClient(c)
	return c
}

func (w *world) bearing(token string) *caller { return w.withToken(func() string { return token }) }

func (w *world) claiming(claims auth.Claims) *caller {
	return w.withToken(func() string {
		fresh := claims
		fresh.IssuedAt, fresh.TTL = w.now(), time.Hour
		token, _ := auth.Mint([]byte(secret), fresh)
		return token
	})
}

func (w *world) as(subject string, scopes ...string) *caller {
	return w.claiming(auth.Claims{Subject: subject, Scopes: scopes})
}

func (w *world) operator() *caller { return w.as("the-operator", "stipend:operator") }

// on returns the same caller at another replica.
func (c *caller) on(r *replica) *caller {
	there := c.w.withToken(c.token)
	there.tied, there.account = r, c.account
	return there
}

func (c *caller) route(ctx context.Context) (context.Context, *grpc.ClientConn) {
	if token := c.token(); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	if c.tied != nil {
		return ctx, c.tied.conn
	}
	return ctx, c.w.conn
}

func (c *caller) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	ctx, conn := c.route(ctx)
	return conn.Invoke(ctx, method, args, reply, opts...)
}

func (c *caller) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	ctx, conn := c.route(ctx)
	return conn.NewStream(ctx, desc, method, opts...)
}

// known returns a person whom the operator has added, with their subject as handle.
func (w *world) known(subject string) *caller {
	w.t.Helper()
	added, err := w.operator().AddPeople(w.t.Context(), &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: subject}}})
	must(w.t, err)
	c := w.as(subject)
	c.account = added.GetPeople()[0].GetAccount()
	return c
}

// person returns someone who is granted the assistants and has agreed to them.
func (w *world) person(subject string, budget *pb.Limits, assistants ...string) *caller {
	w.t.Helper()
	c := w.known(subject)
	c.granted(budget, assistants...)
	for _, id := range assistants {
		c.agrees(id)
	}
	return c
}

func (c *caller) granted(budget *pb.Limits, assistants ...string) {
	c.w.t.Helper()
	_, err := c.w.operator().Grant(c.ctx, &pb.GrantRequest{Accounts: []string{c.account}, Assistants: assistants, Budget: budget})
	must(c.w.t, err)
}

func (c *caller) agrees(assistant string) {
	c.w.t.Helper()
	_, err := c.Agree(c.ctx, &pb.AgreeRequest{Assistant: assistant})
	must(c.w.t, err)
}

func (c *caller) offered() *pb.ListOfferedResponse {
	c.w.t.Helper()
	offered, err := c.ListOffered(c.ctx, &pb.ListOfferedRequest{})
	must(c.w.t, err)
	return offered
}

// seen returns the person as the operator sees them.
func (c *caller) seen() *pb.Person {
	c.w.t.Helper()
	page, err := c.w.operator().ListPeople(c.ctx, &pb.ListPeopleRequest{Accounts: []string{c.account}})
	must(c.w.t, err)
	equal(c.w.t, len(page.GetPeople()), 1)
	return page.GetPeople()[0]
}

// total returns this month's requests, estimated requests, input, output and cost.
func (c *caller) total() [5]int64 {
	c.w.t.Helper()
	report, err := c.w.operator().ListFigures(c.ctx, &pb.ListFiguresRequest{Account: c.account})
	must(c.w.t, err)
	f := report.GetTotal()
	return [5]int64{f.GetRequests(), f.GetEstimatedRequests(), f.GetInputTokens(), f.GetOutputTokens(), f.GetCostMicros()}
}

// uses asks a question for which the provider reports these counts.
func (c *caller) uses(assistant string, input, output int64) *pb.Finished {
	c.w.t.Helper()
	c.w.reports(input, output)
	return c.answered(question(assistant, "Hi")).finished
}

// An answer is what a stream has given so far.
type answer struct {
	stream grpc.ServerStreamingClient[pb.AskResponse]
	cancel context.CancelFunc
	events []*pb.AskResponse
	// started is without its id, which differs each time.
	started         *pb.Started
	questionID      string
	text, reasoning string
	finished        *pb.Finished
	ended           bool
	err             error
}

func (c *caller) open(req *pb.AskRequest) *answer {
	a := &answer{}
	var ctx context.Context
	ctx, a.cancel = context.WithCancel(c.ctx)
	a.stream, a.err = c.Ask(ctx, req)
	a.ended = a.err != nil
	return a
}

func (a *answer) readUntil(enough func() bool) *answer {
	for !a.ended && !enough() {
		event, err := a.stream.Recv()
		if a.ended = err != nil; a.ended {
			if !errors.Is(err, io.EOF) {
				a.err = err
			}
			break
		}
		a.events = append(a.events, event)
		a.text += event.GetTextDelta().GetText()
		a.reasoning += event.GetReasoningDelta().GetText()
		if event.GetStarted() != nil {
			a.started = event.GetStarted()
			a.questionID, a.started.QuestionId = a.started.GetQuestionId(), ""
		}
		if event.GetFinished() != nil {
			a.finished = event.GetFinished()
		}
	}
	return a
}

func (a *answer) rest() *answer { return a.readUntil(func() bool { return false }) }

func (c *caller) ask(req *pb.AskRequest) *answer { return c.open(req).rest() }

func (c *caller) answered(req *pb.AskRequest) *answer {
	c.w.t.Helper()
	a := c.ask(req)
	must(c.w.t, a.err)
	if a.finished == nil {
		c.w.t.Fatal("the stream ended without `finished`")
	}
	return a
}

// begin asks, and returns after the first text.
func (c *caller) begin(req *pb.AskRequest) *answer {
	c.w.t.Helper()
	a := c.open(req)
	must(c.w.t, a.readUntil(func() bool { return a.text != "" }).err)
	return a
}

func text(s string) *pb.Part { return &pb.Part{Kind: &pb.Part_Text{Text: s}} }

func image(mediaType string, data []byte) *pb.Part {
	return &pb.Part{Kind: &pb.Part_Image{Image: &pb.InlineImage{MediaType: mediaType, Data: data}}}
}

func toolCall(id, name, input string) *pb.Part {
	return &pb.Part{Kind: &pb.Part_ToolCall{ToolCall: &pb.ToolCall{CallId: id, Name: name, InputJson: input}}}
}

func toolResult(id, text string, failed bool) *pb.Part {
	return &pb.Part{Kind: &pb.Part_ToolResult{ToolResult: &pb.ToolResult{CallId: id, Text: text, IsError: failed}}}
}

func block(protocol, json string) *pb.Part {
	return &pb.Part{Kind: &pb.Part_ProviderBlock{ProviderBlock: &pb.ProviderBlock{Protocol: protocol, Json: json}}}
}

func user(parts ...*pb.Part) *pb.Message { return &pb.Message{Role: pb.Role_ROLE_USER, Parts: parts} }

func model(parts ...*pb.Part) *pb.Message {
	return &pb.Message{Role: pb.Role_ROLE_ASSISTANT, Parts: parts}
}

func history(assistant string, messages ...*pb.Message) *pb.AskRequest {
	return &pb.AskRequest{Assistant: assistant, Messages: messages}
}

func question(assistant, words string) *pb.AskRequest { return history(assistant, user(text(words))) }

func noLimits() *pb.Limits              { return &pb.Limits{} }
func dailyTokens(n int64) *pb.Limits    { return &pb.Limits{DailyTokens: &n} }
func dailyCost(micros int64) *pb.Limits { return &pb.Limits{DailyCostMicros: &micros} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

// eventually waits for something that no signal announces.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

type refusal struct {
	reason, message, field, violation string
	facts                             map[string]string
	retry                             time.Duration
}

func refusalOf(err error) refusal {
	s := status.Convert(err)
	r := refusal{message: s.Message()}
	for _, detail := range s.Details() {
		switch d := detail.(type) {
		case *errdetails.ErrorInfo:
			if d.GetDomain() == "stipend" {
				r.reason, r.facts = d.GetReason(), d.GetMetadata()
			}
		case *errdetails.BadRequest:
			r.field, r.violation = d.GetFieldViolations()[0].GetField(), d.GetFieldViolations()[0].GetDescription()
		case *errdetails.RetryInfo:
			r.retry = d.GetRetryDelay().AsDuration()
		}
	}
	return r
}

var reasonsByCode = map[codes.Code][]string{
	codes.Unauthenticated:    {"INVALID_TOKEN"},
	codes.PermissionDenied:   {"MISSING_SCOPE", "NOT_GRANTED", "BLOCKED", "NOT_IN_PLAN"},
	codes.FailedPrecondition: {"NOT_AGREED", "PAUSED", "PROVIDER_KEY", "INVALID_STATE", "CONVERSATIONS_OFF", "IN_USE"},
	codes.InvalidArgument: {
		"INVALID_EFFORT", "IMAGES_NOT_READ", "MALFORMED", "TOO_LARGE", "PROVIDER_REFUSED", "CONTEXT_OVERFLOW", "ASSISTANT_NOT_SET", "INVALID_LIMIT",
		"UNKNOWN_MODE", "FILES_NOT_READ", "NOT_SUPPORTED",
	},
	codes.ResourceExhausted: {"LIMIT_REACHED", "QUESTION_OVER_BUDGET", "TOO_MANY_AT_ONCE", "BUDGET_HELD", "TOOL_LIMIT", "CONVERSATION_LIMIT"},
	codes.Unavailable:       {"PROVIDER_BUSY", "PROVIDER_FAILED", "STORE_UNAVAILABLE", "ISSUER_UNAVAILABLE", "REPLICA_BUSY", "SHUTTING_DOWN"},
	codes.NotFound:          {"NOT_FOUND"},
	codes.AlreadyExists:     {"ALREADY_ASKED"},
}

// refused checks an error's reason, that its code is the reason's, and that the API documents it.
func refused(t testing.TB, err error, reason string) refusal {
	t.Helper()
	r := refusalOf(err)
	if r.reason != reason || !slices.Contains(reasonsByCode[status.Code(err)], reason) || r.message == "" {
		t.Fatalf("want %s, got %q: %v", reason, r.reason, err)
	}
	if _, ok := pb.ErrorReason_value["ERROR_REASON_"+reason]; !ok {
		t.Fatalf("%s is not in errors.proto", reason)
	}
	return r
}

// errOf drops a call's response.
func errOf[T any](_ T, err error) error { return err }
