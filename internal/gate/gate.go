// Package gate admits every call of every front, by one table of rules: who may
// make it, how large it may be, what share of the replica it takes, and what the
// audit log says of it. It also decides what a client learns of an error.
//
// It knows no transport. A front opens a share of the replica, calls Enter before
// it reads the request and End with the handler's error, and releases the share.
package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/tracing"
)

// Config is what a Gate needs.
type Config struct {
	Verifier *auth.Verifier
	// The scopes that calls need. An empty PersonScope lets any valid token in.
	OperatorScope, RetentionScope, PersonScope string
	// RoleScopes has each role's scope. No one has a role without one.
	RoleScopes map[Role]string
	// AccountOf returns a subject's account, or uuid.Nil for someone unknown.
	AccountOf func(ctx context.Context, subject string) (uuid.UUID, error)
	// Refused is told the error of each call that asks a question.
	Refused            func(subject string, err error)
	StoreConversations bool
	Metrics            *metrics.Metrics
	Tracer             *tracing.Tracer
	Log                *slog.Logger
}

// Gate is one replica's.
type Gate struct {
	config Config
	audit  *auditLog
	// Prepared is set once the database has its schema.
	Prepared atomic.Bool
}

// New returns a Gate.
func New(config Config) *Gate { return &Gate{config: config, audit: newAuditLog(config)} }

// Call is one call that has come to the gate.
type Call struct {
	Name string
	Rule Rule
	// Person is who is calling or is called for, and Expires when the token does. Both are zero without a token.
	Person  people.Name
	Expires time.Time
	// Share is the call's part of the replica.
	Share *capacity.Share
	// Request is set by the front when the handler starts. Until then nothing can have changed.
	Request proto.Message

	gate  *Gate
	span  *tracing.Span
	token string
	// authorized says that the token has the call's scope.
	authorized bool
	// staff says that it has roles, or another scope beyond a person's.
	staff    bool
	operator bool
	roles    Role
	// named are the people whom an audited call names.
	named []uuid.UUID
}

// Credentials are all values of the headers that say who is calling, and from which trace.
type Credentials struct{ Authorization, OnBehalfOf, Traceparent []string }

// CredentialsOf reads them from a request's headers.
func CredentialsOf(values func(name string) []string) Credentials {
	return Credentials{values("authorization"), values(OnBehalfOf), values("traceparent")}
}

// Enter checks a call before its request is read, and makes its share the caller's.
// With or without an error, the call must be ended.
func (g *Gate) Enter(ctx context.Context, share *capacity.Share, name string, from Credentials) (*Call, error) {
	c := &Call{Name: name, Rule: RuleOf(name), Share: share, gate: g}
	if c.Rule.Access == Anyone {
		return c, nil
	}
	began := time.Now()
	var scheme string
	if len(from.Authorization) == 1 {
		scheme, c.token, _ = strings.Cut(strings.TrimSpace(from.Authorization[0]), " ")
	}
	if c.token = strings.TrimSpace(c.token); !strings.EqualFold(scheme, "bearer") {
		return c, c.logRefusal(ctx, refusal.New(refusal.InvalidToken, "Send a token, as the one header `authorization: Bearer <token>`."))
	}
	caller, err := g.config.Verifier.Verify(ctx, c.token)
	if err != nil {
		return c, c.logRefusal(ctx, err)
	}
	c.Person = people.Name{Subject: caller.Subject, Handle: caller.Username, Claims: (*people.Claims)(caller.Membership)}
	c.Expires = caller.Expires
	// A call that is then denied counts too, and never against an operator's larger share.
	denied := g.authorize(caller, from.OnBehalfOf, c)
	c.authorized = denied == nil || errors.Is(denied, postgres.ErrAway)
	owner := capacity.Owner{Subject: c.Person.Subject, Operator: c.Rule.Access <= Retention && denied == nil}
	if err := share.Claim(owner, c.Rule.Stream && denied == nil); err != nil {
		return c, err
	}
	// Only now, so that spans are within their caller's rate.
	if name != Console {
		c.span = g.config.Tracer.StartCall(name, from.Traceparent, began)
	}
	return c, c.logRefusal(ctx, denied)
}

// logRefusal returns err, and logs it if it refuses the call's token. Such a refusal
// quotes nothing from the token. Anyone can cause one, so the level is debug.
func (c *Call) logRefusal(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if reason := refusal.ReasonOf(err); reason == refusal.InvalidToken || reason == refusal.IssuerUnavailable || reason == refusal.MissingScope {
		c.gate.config.Log.DebugContext(ctx, "a token was refused", "method", c.Name, "reason", string(reason), "cause", err.Error())
	}
	return err
}

// Context marks the call's work on the database as its caller's, and carries its span.
func (c *Call) Context(ctx context.Context) context.Context {
	if ctx = c.span.In(ctx); c.Rule.Access == Person {
		return postgres.ForPerson(ctx, c.Person.Subject)
	}
	if c.Rule.Audit != nil {
		ctx = people.NoteNamed(ctx, &c.named)
	}
	return postgres.ForOperator(ctx)
}

// CheckToken checks the token again, for a call that could outlast it.
func (c *Call) CheckToken(ctx context.Context) error {
	_, err := c.gate.config.Verifier.Verify(ctx, c.token)
	return c.logRefusal(ctx, err)
}

// ReserveRequest counts a request before it is in memory.
// It refuses one that is too large for the call, or for the caller's share now.
func (c *Call) ReserveRequest(size int) error {
	if size > c.Rule.MaxRequest {
		return c.TooLarge()
	}
	return c.Share.Reserve(size)
}

// TooLarge returns the refusal of a request that is past the call's size limit.
func (c *Call) TooLarge() *refusal.Error {
	limit := fmt.Sprint(c.Rule.MaxRequest>>20, " MiB")
	if c.Rule.MaxRequest < 1<<20 {
		limit = fmt.Sprint(c.Rule.MaxRequest>>10, " KiB")
	}
	return refusal.New(refusal.TooLarge, "The request is larger than %s.", limit).At("request")
}

// End counts and audits how the call ended, and returns what to tell the client:
// nil, or the *Failure that stands for err.
func (c *Call) End(ctx context.Context, err error) error {
	failure := c.gate.FailureOf(ctx, c.Name, err)
	c.gate.audit.record(ctx, c, failure)
	c.gate.config.Metrics.Call(c.Name, failure.Outcome())
	if failure == nil {
		c.span.End("")
		return nil
	}
	c.span.End(failure.Outcome())
	if c.Rule.Asks && failure.Refusal != nil {
		c.gate.config.Refused(c.Person.Subject, failure.Refusal)
	}
	return failure
}
