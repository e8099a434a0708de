package assistants

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
)

const (
	trialPrompt  = "Reply with the one word OK."
	trialTimeout = time.Minute
	// trialPseudonym has the form of a person's.
	trialPseudonym = "00000000000000000000000000c0ffee"
)

// Trial is one kind of question that an assistant must take.
type Trial struct {
	// Name says how it differs from a plain question, such as "effort low".
	Name string
	// Mode says that the request has a mode's prompt and tools.
	Mode bool
	// Setting is the end of the name of the setting that it tries, or empty.
	Setting string
	// key is the place of the key that it tries.
	key int
	// Request needs no messages.
	Request Request
}

// TrialReport is what an assistant's trials found, and what they used.
type TrialReport struct {
	Host string
	// Passed are the trials' names.
	Passed []string
	Failed []TrialFailure

	Tokens, CostMicros int64
	// Doubts are sentences about trials that passed.
	Doubts []string
}

// TrialFailure is a trial that a real question would fail too.
type TrialFailure struct {
	Trial
	// Err is an *llm.Failure, or a refusal before anything was sent.
	Err error
}

// Try asks a configured assistant each kind of question that people can: a plain
// one, each effort, an image, each kind of file, each of the modes, and each further key. They are prepared as people's
// are, but need no database and count in no figure. If the plain one fails
// whatever its effort, no other is asked.
func Try(ctx context.Context, configured Assistant, hc *http.Client, modes []Trial) (TrialReport, error) {
	a, err := connect(configured, hc)
	if err != nil {
		return TrialReport{}, err
	}
	report := TrialReport{Host: a.Host()}
	trials := a.trials(modes)
	for i := range a.Endpoint.MoreKeys {
		trials = append(trials, Trial{Name: fmt.Sprint("a question with key ", i+2), Setting: "KEYS", Request: trials[0].Request, key: i + 1})
	}
	for i, trial := range trials {
		answer, err := a.try(ctx, trial.Request, trial.key)
		usage := answer.Usage
		report.Tokens += usage.Input + usage.Output
		report.CostMicros += a.Prices.Cost(usage)
		if err == nil {
			report.Passed = append(report.Passed, trial.Name)
			if doubt := doubtAbout(trial.Request, answer); doubt != "" && !slices.Contains(report.Doubts, doubt) {
				report.Doubts = append(report.Doubts, doubt)
			}
			continue
		}
		if report.Failed = append(report.Failed, TrialFailure{trial, err}); i == 0 && !mayBeTheEffort(a.Effort, err) {
			break
		}
	}
	return report, nil
}

// doubtAbout says what is amiss with an answer to the trials' prompt, or returns "".
func doubtAbout(r Request, answer *llm.Answer) string {
	switch {
	case answer.Stop == llm.StopEnd && r.Controls.Schema != "" && answer.Text() != "" && !json.Valid([]byte(answer.Text())):
		return "it did not follow a schema"
	case answer.Stop == llm.StopRefusal:
		return "the model or a filter declined a harmless question"
	case answer.Stop == llm.StopMaxTokens:
		return "an answer of one word reached its ceiling; check its _MAX_OUTPUT_TOKENS and _CONTEXT_WINDOW"
	case answer.Stop == llm.StopEnd && r.Job == llm.Chat && answer.Text() == "":
		return "an answer had no text"
	case answer.Stop != 0 && answer.Usage.Estimated:
		return "it reports no usage, so budgets will be counted by estimate"
	}
	return ""
}

func mayBeTheEffort(effort llm.Effort, err error) bool {
	failure, ok := errors.AsType[*llm.Failure](err)
	return ok && effort != 0 && failure.Reason == refusal.ProviderRefused
}

func (a *Assistant) trials(modes []Trial) []Trial {
	switch job := a.Endpoint.Job; job {
	case llm.Embedding:
		return []Trial{{Name: "two texts", Request: Request{Job: job, Inputs: []string{"one", "two"}}}}
	case llm.Transcription:
		return []Trial{{Name: "a recording", Request: Request{Job: job, Recording: trialAudio()}}}
	case llm.Chat:
	}
	trials := []Trial{{Name: "a plain question"}}
	if a.Effort != 0 {
		trials[0].Name = "effort " + a.Effort.String()
	}
	for _, effort := range a.Efforts {
		if effort != a.Effort {
			trials = append(trials, Trial{Name: "effort " + effort.String(), Request: Request{Effort: effort}})
		}
	}
	for _, media := range []struct {
		reads         bool
		name, setting string
		part          llm.Part
	}{
		{a.Images, "an image", "IMAGES", trialImage()},
		{a.PDF, "a PDF", "PDF", llm.Part{Kind: llm.FilePart, File: trialPDF()}},
		{a.Audio, "a recording", "AUDIO", llm.Part{Kind: llm.FilePart, File: trialAudio()}},
	} {
		if media.reads {
			trials = append(trials, Trial{Name: media.name, Setting: media.setting, Request: Request{Messages: trialMessages(media.part)}})
		}
	}
	trials = append(trials, modes...)
	// Some models take tools, and take efforts, but not both at once.
	withTools := slices.IndexFunc(modes, func(t Trial) bool { return len(t.Request.Tools) > 0 })
	if withTools >= 0 && a.Effort == 0 && len(a.Efforts) > 0 {
		both := modes[withTools]
		both.Name, both.Request.Effort = fmt.Sprintf("%s at effort %s", both.Name, a.Efforts[0]), a.Efforts[0]
		trials = append(trials, both)
	}
	return trials
}

func (a *Assistant) try(ctx context.Context, r Request, key int) (*llm.Answer, error) {
	if len(r.Messages) == 0 {
		r.Messages = trialMessages()
	}
	q, err := a.prepare(r)
	if err != nil {
		return &llm.Answer{}, err
	}
	q.Pseudonym, q.Key = trialPseudonym, key
	if a.client.Bound(q) == llm.NoBound { // as a person's would be
		if _, err := a.client.Count(ctx, q); err != nil {
			return &llm.Answer{}, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	answer, err := route.Check(ctx, a.client, &q)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = &llm.Failure{Reason: refusal.ProviderFailed, Cause: "no answer came within a minute"}
	}
	return answer, err
}

func trialMessages(parts ...llm.Part) []llm.Message {
	return []llm.Message{{Role: llm.User, Parts: append(parts, llm.Part{Kind: llm.TextPart, Text: trialPrompt})}}
}
