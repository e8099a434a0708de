package assistants

import (
	"strconv"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

var failureWords = map[refusal.Reason]string{
	refusal.ProviderKey:     "cannot answer: its provider refuses the key, or the credit has run out. Tell the operator.",
	refusal.ProviderBusy:    "is busy. Ask again in a while.",
	refusal.ProviderRefused: "cannot answer: its provider would not take this question.",
	refusal.ContextOverflow: "cannot read a conversation this long. Shorten it, or start a new one.",
}

// refusalOf logs a provider's failure, and puts it in our own words.
func (d *admitter) refusalOf(a *Assistant, failure *llm.Failure, evidence llm.Evidence, questionID string) error {
	if d.running.Err() != nil {
		return refusal.ShutDown()
	}
	d.logFailure(a, failure, evidence, questionID)
	return a.refusalFor(failure).After(failure.RetryAfter).With("provider_request_id", evidence.RequestID).With("question_id", questionID)
}

func (d *admitter) logFailure(a *Assistant, failure *llm.Failure, evidence llm.Evidence, questionID string) {
	d.log.Warn("a provider failed", "assistant", a.ID, "reason", failure.Reason, "cause", failure.Cause,
		"status", failure.Status, "type", failure.Type, "request_id", evidence.RequestID, "question", questionID, "setting", a.settingAt(failure))
}

// settingAt returns the setting that is likely at fault, or "".
func (a *Assistant) settingAt(failure *llm.Failure) string {
	if failure.Setting == "" {
		return ""
	}
	return a.Setting(failure.Setting)
}

// refusalFor has what anyone may learn of a failure, whoever's question met it.
func (a *Assistant) refusalFor(failure *llm.Failure) *refusal.Error {
	setting := a.settingAt(failure)
	words, ok := failureWords[failure.Reason]
	switch {
	case setting != "":
		words = "cannot answer: " + failure.Cause + ". Tell the operator to check " + setting + "."
	case failure.Reason == refusal.ContextOverflow && !a.Chats():
		words = "cannot take an input this long. Split it."
	case !ok:
		words = "could not answer: " + failure.Cause + "."
	}
	refused := refusal.New(failure.Reason, "%s %s", a.Name, words).With("setting", setting).With("assistant", a.ID).With("provider_error", failure.Type)
	if failure.Status != 0 {
		refused = refused.With("provider_status", strconv.Itoa(failure.Status))
	}
	return refused
}
