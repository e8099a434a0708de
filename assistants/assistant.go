package assistants

import (
	"slices"
	"strings"
	"time"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/route"
)

// Assistant is a model as the operator configured it.
type Assistant struct {
	ID, Name string
	Endpoint llm.Endpoint
	// Provider and PrivacyURL are shown when a person agrees. Provider defaults to the host.
	Provider, PrivacyURL string
	Images, PDF, Audio   bool
	// Effort is for questions that pick none, and Efforts are what they may pick,
	// in rising order. Both may be empty.
	Effort  llm.Effort
	Efforts []llm.Effort
	// MaxOutput caps every output ceiling. It and ContextWindow are 0 where not set.
	MaxOutput, ContextWindow int64
	// Prices is nil for an assistant that costs nothing.
	Prices *budget.Prices
	// PricesAt is nil unless they change with the time. Questions are then held at Prices, which are the day's highest.
	PricesAt func(time.Time) *budget.Prices
	// Fallback has the ids of the assistants that answer where this one cannot.
	Fallback []string

	client    *llm.Client
	keys      *route.Keys
	fallbacks []*Assistant
	metrics   *metrics.Assistant
	// leastInput is the input bound of a one-word question, and leastCeiling the lowest ceiling.
	leastInput, leastCeiling int64
	// setUp stands for the settings that its overruns are of.
	setUp string
}

// Host is where the assistant's questions go, and what a person agrees to.
func (a *Assistant) Host() string { return a.client.Host() }

// Least returns what a budget must have left for the smallest question, before any allowance that was learned.
func (a *Assistant) Least() figures.Use {
	claim := budget.Claim{Prices: a.Prices, LeastInput: a.leastInput, LeastCeiling: a.leastCeiling, NotChat: !a.Chats(), NoCacheWrites: !a.writesCache()}
	return claim.Least()
}

// Limits returns the limits on a question's size. Those on images and files are zero unless it reads them.
func (a *Assistant) Limits() llm.Limits {
	limits := a.client.Limits()
	requestBytes := limits.RequestBytes
	if !a.Images {
		limits.MediaLimits, limits.ImageBytes, limits.ImageTypes = llm.MediaLimits{}, 0, nil
	}
	if len(a.FileTypes()) > 0 {
		limits.RequestBytes = requestBytes
	} else {
		limits.FileBytes, limits.Files = 0, 0
	}
	if !a.Audio && a.Endpoint.Job != llm.Transcription {
		limits.AudioSeconds = 0
	}
	return limits
}

// prepare checks a request against the assistant, and makes the question to send.
func (a *Assistant) prepare(r Request) (llm.Question, error) {
	if err := a.checkKind(r.Job); err != nil {
		return llm.Question{}, err
	}
	if !a.Chats() {
		return a.prepareOther(r)
	}
	if r.Thinks && r.Effort == 0 && a.Effort == 0 {
		r.Effort, r.NearEffort = llm.Medium, true
	}
	effort, err := a.effortFor(r.Effort, r.NearEffort)
	if err != nil {
		return llm.Question{}, err
	}
	ceiling := a.ceiling(effort, r.MaxOutput)
	if r.MinOutput > ceiling {
		return llm.Question{}, refusal.New(refusal.Malformed,
			"It is above the output ceiling of %d, which max_output_tokens, the effort and the assistant set.", ceiling).At("min_output_tokens")
	}
	if window := a.ContextWindow; window > 0 && r.MinOutput >= window {
		return llm.Question{}, refusal.New(refusal.Malformed, "It leaves no room for a question in the context window of %d.", window).At("min_output_tokens")
	}
	if r.MinOutput > 0 {
		r.MinOutput = max(r.MinOutput, a.client.MinOutput())
	}
	if !a.Images {
		r.Messages = llm.WithoutOptional(r.Messages, func(p llm.Part) bool { return p.Kind == llm.ImagePart })
	}
	if r.Messages, err = llm.KeepFiles(r.Messages, a.FileTypes()); err != nil {
		return llm.Question{}, err
	}
	q, err := a.client.Prepare(llm.Question{
		System: r.System, Messages: r.Messages, Tools: r.Tools, Controls: r.Controls, Effort: effort, MaxOutput: ceiling, MinOutput: r.MinOutput, MayDrop: r.MayDrop,
	})
	if err == nil {
		a.suit(&q)
	}
	if err != nil || a.Images {
		return q, err
	}
	return q, llm.RefuseImages(r.Messages, a.Name+" does not read images.")
}

// suit fits a prepared question to the model's window, the provider's habits and the prices.
func (a *Assistant) suit(q *llm.Question) {
	q.Window, q.Omit = a.ContextWindow, q.Omit|a.client.Omitted()
	a.client.DropForWindow(q)
	q.MaxOutput = a.client.FitWindow(q)
	if p := a.Prices; p != nil && a.Endpoint.EnforcePrices {
		// The tier is the one that the question is held at.
		input, output := p.Input, p.Output
		if p.LongAbove > 0 && a.client.Bound(*q) > p.LongAbove {
			input, output = p.LongInput, p.LongOutput
		}
		q.MaxPrice = &llm.MaxPrice{Input: input.String(), Output: output.String()}
	}
}

// Setting returns the name of the assistant's setting that has this ending, such as "MODEL".
func (a *Assistant) Setting(ending string) string {
	return "ASSISTANT_" + strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToUpper(a.ID)) + "_" + ending
}

func (a *Assistant) effortFor(pick llm.Effort, near bool) (llm.Effort, error) {
	switch {
	case near && (len(a.Efforts) == 0 || pick == 0 && a.Effort == 0):
		return a.Effort, nil
	case near:
		above, _ := slices.BinarySearch(a.Efforts, pick+1)
		return a.Efforts[max(above-1, 0)], nil
	case pick == 0:
		return a.Effort, nil
	case slices.Contains(a.Efforts, pick):
		return pick, nil
	case len(a.Efforts) == 0:
		return 0, refusal.New(refusal.InvalidEffort, "%s has no efforts to pick from. Leave the effort unset.", a.Name).At("effort")
	}
	names := make([]string, len(a.Efforts))
	for i, effort := range a.Efforts {
		names[i] = effort.String()
	}
	return 0, refusal.New(refusal.InvalidEffort, "%s offers these efforts: %s.", a.Name, strings.Join(names, ", ")).At("effort")
}

// effortWithin returns the highest effort up to the default that a ceiling is enough for, or else the lowest.
func (a *Assistant) effortWithin(ceiling int64) llm.Effort {
	within := a.Effort
	for _, effort := range slices.Backward(a.Efforts) {
		if effort < within && ceilingOf(within) > ceiling {
			within = effort
		}
	}
	return within
}

func ceilingOf(effort llm.Effort) int64 {
	switch {
	case effort <= llm.Low:
		return 8192
	case effort == llm.Medium:
		return 16384
	case effort == llm.High:
		return 32768
	}
	return 64000
}

// writesCache reports whether input may be billed at the price of cache writes. Only
// Anthropic's cache is ours to turn on, so elsewhere a price for writes says that there are some.
func (a *Assistant) writesCache() bool {
	return a.client.WritesCache() || a.Endpoint.Protocol != llm.Anthropic && a.Prices != nil && a.Prices.CacheWrite != budget.Price{}
}

// ceiling returns the output ceiling before the budget lowers it.
func (a *Assistant) ceiling(effort llm.Effort, asked *int64) int64 {
	ceiling := ceilingOf(effort)
	if a.MaxOutput > 0 {
		ceiling = min(ceiling, a.MaxOutput)
	}
	if asked != nil {
		ceiling = min(ceiling, *asked)
	}
	return max(ceiling, a.client.MinOutput())
}
