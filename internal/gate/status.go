package gate

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/stream"
)

// Status is how an error is sent. HTTP is for fronts whose protocol does not
// derive it from the code, as Connect does.
type Status struct {
	Code code.Code
	HTTP int
}

var (
	unauthenticated = Status{code.Code_UNAUTHENTICATED, http.StatusUnauthorized}
	denied          = Status{code.Code_PERMISSION_DENIED, http.StatusForbidden}
	invalid         = Status{code.Code_INVALID_ARGUMENT, http.StatusBadRequest}
	notFound        = Status{code.Code_NOT_FOUND, http.StatusNotFound}
	wrongState      = Status{code.Code_FAILED_PRECONDITION, http.StatusConflict}
	exists          = Status{code.Code_ALREADY_EXISTS, http.StatusConflict}
	exhausted       = Status{code.Code_RESOURCE_EXHAUSTED, http.StatusTooManyRequests}
	unavailable     = Status{code.Code_UNAVAILABLE, http.StatusServiceUnavailable}
	cancelled       = Status{code.Code_CANCELLED, http.StatusBadRequest}
	timedOut        = Status{code.Code_DEADLINE_EXCEEDED, http.StatusRequestTimeout}
	internal        = Status{code.Code_INTERNAL, http.StatusInternalServerError}
)

// statuses has every reason: the linter checks that against package refusal, and a test against the API.
//
//exhaustive:enforce
var statuses = map[refusal.Reason]Status{
	refusal.InvalidToken:       unauthenticated,
	refusal.MissingScope:       denied,
	refusal.NotGranted:         denied,
	refusal.NotAgreed:          wrongState,
	refusal.InvalidEffort:      invalid,
	refusal.ImagesNotRead:      invalid,
	refusal.Malformed:          invalid,
	refusal.TooLarge:           invalid,
	refusal.LimitReached:       exhausted,
	refusal.QuestionOverBudget: exhausted,
	refusal.TooManyAtOnce:      exhausted,
	refusal.BudgetHeld:         exhausted,
	refusal.Paused:             wrongState,
	refusal.ProviderKey:        wrongState,
	refusal.ProviderBusy:       unavailable,
	refusal.ProviderRefused:    invalid,
	refusal.ContextOverflow:    invalid,
	refusal.ProviderFailed:     unavailable,
	refusal.StoreUnavailable:   unavailable,
	refusal.IssuerUnavailable:  unavailable,
	refusal.ReplicaBusy:        unavailable,
	refusal.ShuttingDown:       unavailable,
	refusal.AssistantNotSet:    invalid,
	refusal.InvalidLimit:       invalid,
	refusal.NotFound:           notFound,
	refusal.UnknownMode:        invalid,
	refusal.ToolLimit:          exhausted,
	refusal.InvalidState:       wrongState,
	refusal.ConversationsOff:   wrongState,
	refusal.ConversationLimit:  exhausted,
	refusal.Interrupted:        unavailable,
	refusal.Blocked:            denied,
	refusal.NotInPlan:          denied,
	refusal.InUse:              wrongState,
	refusal.AlreadyAsked:       exists,
	refusal.FilesNotRead:       invalid,
	refusal.NotSupported:       invalid,
}

// ErrClientGone is a front's error for a client that can no longer be read or written.
var ErrClientGone = errors.New("the client has gone")

// ErrUploadStalled is a front's error for a request that has stopped coming.
var ErrUploadStalled error = &Failure{Status: timedOut, Message: "The request stopped coming. Send it again."}

// Failure is all that a client may learn of an error.
type Failure struct {
	Status
	// Message is a sentence for people.
	Message string
	// Refusal is nil for a cancellation, a timeout and an internal error.
	Refusal *refusal.Error
	// Stalled says that the client has stopped reading.
	Stalled bool
}

func (f *Failure) Error() string { return f.Message }

// Outcome returns the reason of a refusal, the code of another failure, and OK for nil.
func (f *Failure) Outcome() string {
	switch {
	case f == nil:
		return "OK"
	case f.Refusal != nil:
		return string(f.Refusal.Reason)
	}
	return f.Code.String()
}

// FailureOf is the one place where errors become statuses. Only a refusal's
// words reach the client; any other error is logged, once, and leaves as Internal.
func (g *Gate) FailureOf(ctx context.Context, call string, err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok || err == nil {
		return failure
	}
	refused, _ := errors.AsType[*refusal.Error](err)
	switch {
	case refused != nil:
	case errors.Is(err, stream.ErrStalled):
		return &Failure{Status: timedOut, Message: "The client stopped reading.", Stalled: true}
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && (errors.Is(err, ctx.Err()) || errors.Is(err, ErrClientGone)):
		return &Failure{Status: timedOut, Message: ctx.Err().Error()}
	case errors.Is(err, ErrClientGone), ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		return &Failure{Status: cancelled, Message: "The client has gone."}
	case postgres.Unavailable(err):
		if !errors.Is(err, postgres.ErrAway) {
			g.config.Log.Warn("the database failed a call", "method", call, "error", err)
		}
		refused = refusal.StoreAway()
	}
	if refused != nil && statuses[refused.Reason] != (Status{}) {
		return Refuse(refused)
	}
	g.config.Log.Error("a call failed", "method", call, "error", err)
	return &Failure{Status: internal, Message: "Internal error."}
}

// Refuse returns the failure of a refusal.
func Refuse(r *refusal.Error) *Failure {
	return &Failure{Status: cmp.Or(statuses[r.Reason], internal), Message: r.Message, Refusal: r}
}
