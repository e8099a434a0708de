package assistants

import (
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/refusal"
)

// Request is a question as a person asks it.
type Request struct {
	// Job is the kind of assistant that it is for.
	Job llm.Job
	// Assistant is an id, or empty for the first one of that kind that is offered to the person.
	Assistant string
	// OrModel lets that be the name of a model too, which only one of the person's assistants has.
	OrModel  bool
	System   string
	Messages []llm.Message
	Tools    []llm.Tool
	Controls llm.Controls
	// These are as in llm.Question, for the other kinds.
	Inputs     []string
	Dimensions int
	Recording  *llm.File
	Language   string
	// Mode is the name of the mode whose prompt and tools are in the request, or empty.
	// OwnSystem says that a part of a mode's System is the person's.
	Mode      string
	OwnSystem bool
	// MaxOutput and Effort are the person's picks, where set.
	MaxOutput *int64
	Effort    llm.Effort
	// NearEffort has the assistant's nearest effort taken in place of a refusal. No effort then means the least.
	NearEffort bool
	// Thinks asks for a middle effort of an assistant that has no default one.
	Thinks bool
	// MinOutput is the lowest ceiling worth paying for, or 0.
	MinOutput int64
	// Wait is how long to wait for holds to end, or nil for the default.
	Wait *time.Duration
	// Left, where set, ends that wait when it is closed, as the end of the context does.
	Left <-chan struct{}
	// MayDrop lets the oldest turns be left out where the context or the budget is too small for them.
	MayDrop bool
	// Label names the app's feature. RequestID, where set, makes a repeat a refusal.
	Label, RequestID string
	// Account is set for a question that continues earlier work. If that person
	// was deleted meanwhile, it must not make them known again.
	Account uuid.UUID
}

// check refuses what is wrong with a request for any assistant.
func (r *Request) check() error {
	switch fault := people.CheckText(r.RequestID); {
	case fault != nil:
		return fault.At("request_id")
	case r.Wait != nil && *r.Wait < 0:
		return refusal.New(refusal.Malformed, "The wait is below 0.").At("wait")
	case r.MinOutput < 0:
		return refusal.New(refusal.Malformed, "The least output is below 0.").At("min_output_tokens")
	}
	return budget.CheckLabel(r.Label)
}
