package settings

import (
	"maps"
	"slices"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/llm"
)

func (r *reader) job(name string) llm.Job {
	names := llm.JobNames()
	return llm.Job(slices.Index(names, r.oneOf(name, names[llm.Chat], names...)))
}

// onlyFor has the settings that mean nothing to the other kinds of assistant.
var onlyFor = map[string][]llm.Job{
	"IMAGES": {llm.Chat}, "PDF": {llm.Chat}, "AUDIO": {llm.Chat}, "EFFORT": {llm.Chat}, "MAX_EFFORT": {llm.Chat}, "EFFORTS": {llm.Chat}, "ENFORCE_PRICES": {llm.Chat},
	"PRICE_AUDIO": {llm.Chat, llm.Transcription}, "PRICE_MINUTE": {llm.Transcription},
}

// checkKind finds the settings that the assistant's kind or protocol cannot do.
func (r *reader) checkKind(p string, a *assistants.Assistant, client *llm.Client) {
	job := a.Endpoint.Job
	for _, ending := range slices.Sorted(maps.Keys(onlyFor)) {
		if on, err := parseSwitch(r.env.Get(p + ending)); r.env.Get(p+ending) != "" && (on || err != nil) && !slices.Contains(onlyFor[ending], job) {
			r.fault(p+ending, "it is not for the kind %s; see %sKIND", job, p)
		}
	}
	switch {
	case client == nil || job != llm.Chat:
	case a.Audio && len(client.FileTypes(false, true)) == 0:
		r.fault(p+"AUDIO", "the protocol %s carries no audio; openai and gemini do", a.Endpoint.Protocol)
	case a.PDF && len(client.FileTypes(true, false)) == 0:
		r.fault(p+"PDF", "this server reads no PDF")
	case a.PDF && !client.CanCount() && a.ContextWindow == 0:
		r.fault(p+"PDF", "this protocol cannot count a PDF, so it needs %sCONTEXT_WINDOW to hold; the protocol responses can", p)
	}
}
