// Package refusal is the one error type whose words may reach a client. Any
// package can refuse; only server turns a refusal into a status.
//
// A refusal never holds a key, or any text of a question or an answer.
package refusal

import (
	"errors"
	"fmt"
	"time"
)

// Reason tells programs why a call was refused. It is spelt as on the wire, and
// documented in proto/stipend/v1/errors.proto.
type Reason string

// The reasons.
const (
	InvalidToken       Reason = "INVALID_TOKEN"
	MissingScope       Reason = "MISSING_SCOPE"
	NotGranted         Reason = "NOT_GRANTED"
	NotAgreed          Reason = "NOT_AGREED"
	InvalidEffort      Reason = "INVALID_EFFORT"
	ImagesNotRead      Reason = "IMAGES_NOT_READ"
	Malformed          Reason = "MALFORMED"
	TooLarge           Reason = "TOO_LARGE"
	LimitReached       Reason = "LIMIT_REACHED"
	QuestionOverBudget Reason = "QUESTION_OVER_BUDGET"
	TooManyAtOnce      Reason = "TOO_MANY_AT_ONCE"
	BudgetHeld         Reason = "BUDGET_HELD"
	Paused             Reason = "PAUSED"
	ProviderKey        Reason = "PROVIDER_KEY"
	ProviderBusy       Reason = "PROVIDER_BUSY"
	ProviderRefused    Reason = "PROVIDER_REFUSED"
	ContextOverflow    Reason = "CONTEXT_OVERFLOW"
	ProviderFailed     Reason = "PROVIDER_FAILED"
	StoreUnavailable   Reason = "STORE_UNAVAILABLE"
	IssuerUnavailable  Reason = "ISSUER_UNAVAILABLE"
	ReplicaBusy        Reason = "REPLICA_BUSY"
	ShuttingDown       Reason = "SHUTTING_DOWN"
	AssistantNotSet    Reason = "ASSISTANT_NOT_SET"
	InvalidLimit       Reason = "INVALID_LIMIT"
	NotFound           Reason = "NOT_FOUND"
	UnknownMode        Reason = "UNKNOWN_MODE"
	ToolLimit          Reason = "TOOL_LIMIT"
	InvalidState       Reason = "INVALID_STATE"
	ConversationsOff   Reason = "CONVERSATIONS_OFF"
	ConversationLimit  Reason = "CONVERSATION_LIMIT"
	Interrupted        Reason = "INTERRUPTED"
	Blocked            Reason = "BLOCKED"
	NotInPlan          Reason = "NOT_IN_PLAN"
	InUse              Reason = "IN_USE"
	AlreadyAsked       Reason = "ALREADY_ASKED"
	FilesNotRead       Reason = "FILES_NOT_READ"
	NotSupported       Reason = "NOT_SUPPORTED"
)

// Passing reports whether the same call, made again soon, could pass.
func (r Reason) Passing() bool {
	switch r {
	case TooManyAtOnce, BudgetHeld, ProviderBusy, ProviderFailed, StoreUnavailable, IssuerUnavailable, ReplicaBusy, ShuttingDown, Interrupted:
		return true
	default:
		return false
	}
}

// InContent reports whether the fault lies in what was sent, so that any history
// which keeps it would fail too.
func (r Reason) InContent() bool {
	return r == ContextOverflow || r == ProviderRefused || r == TooLarge || r == Malformed
}

// Error is a refusal.
type Error struct {
	Reason Reason
	// Message is a sentence for people.
	Message string
	// Field is the path of the request's field at fault, such as
	// "messages[2].parts[0].image", or empty.
	Field string
	// Facts are for programs, such as "host" or "resets_at".
	Facts map[string]string
	// RetryAfter is how long to wait before trying again; zero is no advice.
	RetryAfter time.Duration
}

// New returns a refusal with a formatted message.
func New(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Field != "" {
		return e.Field + ": " + e.Message
	}
	return e.Message
}

// At names the field at fault.
func (e *Error) At(field string, args ...any) *Error {
	e.Field = fmt.Sprintf(field, args...)
	return e
}

// With adds a fact, unless its value is empty.
func (e *Error) With(key, value string) *Error {
	if value == "" {
		return e
	}
	if e.Facts == nil {
		e.Facts = map[string]string{}
	}
	e.Facts[key] = value
	return e
}

// After advises a wait before the next try.
func (e *Error) After(wait time.Duration) *Error {
	e.RetryAfter = wait
	return e
}

// ReasonOf returns the reason of the refusal in err's chain, or "".
func ReasonOf(err error) Reason {
	if r, ok := errors.AsType[*Error](err); ok {
		return r.Reason
	}
	return ""
}

// StoreAway is the refusal for a database that cannot serve now.
func StoreAway() *Error {
	return New(StoreUnavailable, "The database is away. Try again shortly.").After(2 * time.Second)
}

// ShutDown is the refusal of a replica that is stopping.
func ShutDown() *Error {
	return New(ShuttingDown, "This replica is shutting down. Ask again.").After(time.Second)
}

// PersonBlocked is the refusal of someone whom an operator has blocked.
func PersonBlocked() *Error { return New(Blocked, "An operator has blocked you from this service.") }

// AllPaused is the refusal while the operator's pause lasts.
func AllPaused() *Error { return New(Paused, "The operator has paused all questions for now.") }
