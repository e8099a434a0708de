package assistants

import (
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

// callOf names the call for each kind of assistant.
var callOf = map[llm.Job]string{llm.Chat: "Ask", llm.Embedding: "Embed", llm.Transcription: "Transcribe"}

// Chats reports whether the assistant is of the kind chat.
func (a *Assistant) Chats() bool { return a.Endpoint.Job == llm.Chat }

// checkKind refuses work of another kind than the assistant's.
func (a *Assistant) checkKind(job llm.Job) error {
	if own := a.Endpoint.Job; own != job {
		return refusal.New(refusal.NotSupported, "%s is for %s, not %s. Call %s with it.", a.Name, own, job, callOf[own]).At("assistant").With("kind", own.String())
	}
	return nil
}

// prepareOther is prepare for an embedding or a transcription, whose output no one can limit.
func (a *Assistant) prepareOther(r Request) (llm.Question, error) {
	q, err := a.client.Prepare(llm.Question{Inputs: r.Inputs, Dimensions: r.Dimensions, Recording: r.Recording, Language: r.Language, ByTime: a.Prices.ByTime()})
	q.MaxOutput = a.mostOutput(q)
	q.MinOutput = q.MaxOutput
	return q, err
}

// mostOutput takes the operator's word for the longest transcript of their model.
func (a *Assistant) mostOutput(q llm.Question) int64 {
	if a.MaxOutput > 0 && a.Endpoint.Job == llm.Transcription {
		return a.MaxOutput
	}
	return q.MaxOutput
}

// FileTypes returns the media types of the files that the assistant reads.
func (a *Assistant) FileTypes() []string {
	return a.client.FileTypes(a.PDF, a.Audio || a.Endpoint.Job == llm.Transcription)
}

// Takes returns the options of a question that picks no effort.
func (a *Assistant) Takes() llm.Offer { return a.client.Offer(a.Effort) }
