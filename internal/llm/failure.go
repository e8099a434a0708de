package llm

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/stipend/stipend/internal/refusal"
)

// Failure is a call that the provider did not answer to its end. It holds none
// of the provider's message, which can echo a key or a question.
type Failure struct {
	// Reason is ProviderKey, ProviderBusy, ProviderRefused, ContextOverflow or
	// ProviderFailed.
	Reason refusal.Reason
	// Cause is what happened in our own words, such as "the stream ended early".
	Cause string
	// Status is the HTTP status, or 0 where none came.
	Status int
	// Type is the provider's name for the error, where it gave a safe one.
	Type string
	// RetryAfter is the wait that the provider named, or 0.
	RetryAfter time.Duration
	// Setting is the end of the name of the assistant's setting that is likely
	// at fault, such as "MODEL", or empty.
	Setting string
	// Refused are the options that the provider's error names.
	Refused Options
	// Unreached says that no connection was made, or no token got. BySize says that a smaller question might pass.
	Unreached, BySize bool

	sizes sizes
	// tool is the place of the tool whose definition was refused, counted from 1, or 0.
	tool int
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%s: %s (status %d, type %q)", f.Reason, f.Cause, f.Status, f.Type)
}

// unencodable is the failure of a question that its codec cannot express. Nothing was sent.
func unencodable() *Failure {
	return &Failure{Reason: refusal.ProviderRefused, Cause: "the question cannot be written in the provider's protocol"}
}

// Reasons to abandon a call. Their text becomes a Failure's cause.
var (
	errIdleTimeout = errors.New("the provider was silent for too long")
	errDeadline    = errors.New("the answer took longer than 30 minutes")
	errCancelled   = errors.New("the call was cancelled")
	errTooLong     = errors.New("the answer is too large")
	errEarlyEnd    = errors.New("the stream ended early")
)

// ErrBrokenFrame is a Framing's error for what it cannot read.
var ErrBrokenFrame = errors.New("the stream held a broken event")

// unauthorized describes an Authorizer's error.
func unauthorized(ctx context.Context, err error) *Failure {
	if refused, ok := errors.AsType[*SignInError](err); ok {
		return &Failure{Reason: refusal.ProviderKey, Cause: refused.Error(), Setting: refused.Setting, Status: refused.Status, Type: refused.Code, Unreached: true}
	}
	f := networkFailure(ctx, nil, "the cloud's token service gave no token")
	f.Unreached = true
	return f
}

// networkFailure describes an error in our own words, since its text can hold a
// URL or the provider's bytes. The cause is fallback if no other fits.
func networkFailure(ctx context.Context, err error, fallback string) *Failure {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
		fallback = errCancelled.Error()
	}
	f := &Failure{Reason: refusal.ProviderFailed, Cause: fallback}
	for _, own := range []error{errIdleTimeout, errDeadline, errTooLong, ErrBrokenFrame, errEarlyEnd} {
		if errors.Is(err, own) {
			f.Cause = own.Error()
		}
	}
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		f.Cause = "the provider speaks HTTP, not HTTPS"
	case errors.Is(err, syscall.ECONNREFUSED):
		f.Cause += ": nothing listens at its address"
	case errors.As(err, new(*net.DNSError)):
		f.Cause = "the provider's host name was not found"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		f.Cause = "the provider's TLS certificate is not trusted"
	}
	return f
}
