package main

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/refusal"
)

// advice says what to do about a refusal, where the service's message cannot.
var advice = map[refusal.Reason]string{
	refusal.InvalidToken: "Set STIPEND_TOKEN to a fresh token, or give this command the service's settings with --env-file.",
	refusal.MissingScope: "`stipend token --operator` mints an operator's token, and `stipend token --help` lists the other roles.",
	refusal.NotGranted:   "An operator grants with `stipend grant PERSON --assistant ID --daily-cost 1`, or with `stipend plan assign PLAN PERSON`.",
	refusal.NotAgreed:    "Pass --agree to agree.",
	refusal.BudgetHeld:   "A longer --wait may outlast them.",
	refusal.Blocked:      "An operator ends a block with `stipend people unblock PERSON`.",
}

// adviceOn returns the advice for a refusal with this metadata, or "".
func adviceOn(reason refusal.Reason, facts map[string]string) string {
	if id, why := facts["fallback"], facts["fallback_reason"]; why == string(refusal.NotAgreed) {
		return "Its fallback " + id + " was not asked, for want of an agreement. Pass --agree-fallbacks to agree."
	} else if why != "" {
		return "Its fallback " + id + " was passed over (" + why + ")."
	}
	switch reason {
	case refusal.NotInPlan:
		if facts["max_output_tokens"] != "" {
			return "Pass a lower --min-output-tokens."
		}
		return fmt.Sprintf("Pass a --mode that the plan %s allows, and no --system if it allows only modes. An operator sees its modes with `stipend plan list`.", facts["plan"])
	case refusal.MissingScope:
		if facts["role"] != "" {
			return "`stipend token --" + facts["role"] + "` mints such a token, for STIPEND_TOKEN."
		} else if facts["scope"] == "" {
			return ""
		}
		return advice[reason]
	case refusal.NotGranted:
		if facts["known"] == "false" {
			return "Check the subject, which is no handle. They may have been deleted."
		}
		return advice[reason]
	case refusal.AlreadyAsked:
		return fmt.Sprintf("It is the question %s, which is %s.", facts["question_id"], map[string]string{"in_flight": "in flight", "ended": "over"}[facts["state"]])
	case refusal.LimitReached, refusal.QuestionOverBudget:
		if facts["cause"] == "history" {
			return "`stipend chat --drop-old-turns` leaves them out. " + whoseLimit(facts)
		}
		return whoseLimit(facts)
	default:
		return advice[reason]
	}
}

// whoseLimit says whose budget ran out, and what raises it.
func whoseLimit(facts map[string]string) string {
	flag := strings.ReplaceAll(strings.TrimSuffix(facts["limit"], "_micros"), "_", "-")
	switch facts["scope"] {
	case "person":
		text := "It is the person's limit. An operator raises it with `stipend change PERSON --" + flag + " N` or in their plan"
		if strings.HasSuffix(flag, "-cost") {
			text += ", or tops up with `stipend credit add`"
		}
		return text + "."
	case "group":
		return fmt.Sprintf("It is the budget of the group %s. An operator raises it with `stipend group set %[1]s --%s N`.", facts["group"], flag)
	case "plan":
		return fmt.Sprintf("It is the budget that everyone on the plan %s shares. An operator raises it with `stipend plan set %[1]s --shared-%s N`.", facts["plan"], flag)
	case "instance":
		return "It is the cap for everyone. An operator raises it with `stipend policy --" + flag + " N`."
	}
	return ""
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
		return strings.TrimSpace(text + " (" + string(reason) + ")\n" + adviceOn(reason, cli.FactsOf(call)))
	case s.Code() == codes.Unavailable:
		return "cannot reach the service: " + text +
			"\nIs `stipend serve` running? Set STIPEND_ADDR to host:port, with http:// before it for a remote one without TLS."
	case s.Code() == codes.Unimplemented:
		return text + "\nThe service is older than this command, and does not have that call. Upgrade it, or check that STIPEND_ADDR is Stipend's gRPC port."
	case s.Code() == codes.Canceled:
		return "interrupted"
	}
	return text
}
