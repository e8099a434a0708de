package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

var checkAdvice = map[refusal.Reason]string{
	refusal.ProviderKey:     "check its _KEY, and the account's credit",
	refusal.ProviderBusy:    "try again later",
	refusal.ProviderRefused: "check its _MODEL, _DIALECT and _MAX_OUTPUT_TOKENS",
	refusal.ContextOverflow: "check its _CONTEXT_WINDOW and _MAX_OUTPUT_TOKENS",
	refusal.ProviderFailed:  "check its _BASE_URL and _PROTOCOL, and that the server is up",
}

func checkAssistant(ctx context.Context, a assistants.Assistant, providers *http.Client, modes []assistants.Trial, currency string) (string, error) {
	report, err := assistants.Try(ctx, a, providers, modes)
	if err != nil {
		return "", err
	}
	used := "the check used " + amount.Count(report.Tokens) + " tokens"
	if a.Prices != nil {
		used += " and " + amount.Money(report.CostMicros) + " " + currency
	}
	passed := strings.Join(report.Passed, ", ")
	if len(report.Failed) == 0 {
		if a.Prices == nil {
			used += "; it has no prices, so only token limits stop it"
		}
		found := fmt.Sprintf("%s at %s answers %s; %s", a.Endpoint.Model, report.Host, passed, used)
		if doubts := warningOf(report.Doubts); doubts != nil {
			return "", fmt.Errorf("%w. %s", doubts, found)
		}
		return found, nil
	}
	var found []string
	for _, f := range report.Failed {
		found = append(found, fmt.Sprintf("%s: %v; %s", f.Name, f.Err, adviceFor(a.Endpoint.Credentials, f, passed != "")))
	}
	if passed != "" {
		found = append(found, "It answers "+passed)
	}
	return "", fmt.Errorf("%s: %s; %s", report.Host, strings.Join(found, ". "), used)
}

// adviceFor says where to look. Where other questions pass, the fault is in how this one differs.
func adviceFor(cloud llm.Credentials, f assistants.TrialFailure, othersPass bool) string {
	failure, sent := errors.AsType[*llm.Failure](f.Err)
	switch {
	case sent && failure.Setting != "":
		return "check its _" + failure.Setting
	case sent && failure.Reason == refusal.ProviderKey && (cloud.Workload || cloud.AccessKeyID+cloud.ServiceAccount+cloud.ClientSecret != ""):
		return "check that its cloud credentials are current, and have the role or permission for this model"
	case f.Setting == "PDF" && sent && failure.Reason == refusal.ProviderFailed:
		return "check its _PDF, and set its _CONTEXT_WINDOW if the server cannot count"
	case sent && failure.Reason != refusal.ProviderRefused:
		return checkAdvice[failure.Reason]
	case f.Mode:
		return "check the mode's tools and options, and that the model takes them"
	case f.Setting != "":
		return "check its _" + f.Setting
	case f.Request.Job != llm.Chat:
		return "check its _KIND and _MODEL"
	case othersPass:
		return "check its _EFFORTS and _MAX_OUTPUT_TOKENS"
	}
	return checkAdvice[refusal.ProviderRefused]
}
