package main

import (
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/refusal"
)

// advice says what to do about a refusal, where the service's message cannot.
var advice = map[refusal.Reason]string{
	refusal.InvalidToken: "Set STIPEND_TOKEN to a fresh token, or give this command the service's settings with --env-file.",
	refusal.MissingScope: "`stipend token --operator` mints an operator's token.",
	refusal.NotGranted:   "An operator grants with `stipend grant PERSON --assistant ID --daily-cost 1`.",
	refusal.NotAgreed:    "Pass --agree to agree.",
}

// explain formats an error for the terminal.
func explain(err error) string {
	var call interface {
		error
		GRPCStatus() *status.Status
	}
	if !errors.As(err, &call) {
		return err.Error()
	}
	s, reason := call.GRPCStatus(), cli.ReasonOf(call)
	text := strings.Replace(err.Error(), call.Error(), s.Message(), 1)
	switch {
	case reason != "":
		return strings.TrimSpace(text + " (" + string(reason) + ")\n" + advice[reason])
	case s.Code() == codes.Unavailable:
		return "cannot reach the service: " + text +
			"\nIs `stipend serve` running? Set STIPEND_ADDR to host:port, with http:// before it for a remote one without TLS."
	case s.Code() == codes.Canceled:
		return "interrupted"
	}
	return text
}
