package llm

import (
	"sync"
	"sync/atomic"
	"time"
)

// Options is a set of request fields that an answer can do without, and that
// some accounts or servers refuse.
type Options uint32

// The options.
const (
	// Summary asks for a summary of the model's reasoning.
	Summary Options = 1 << iota
	// ServiceTier asks for the tier that the listed prices are for.
	ServiceTier
	// The rest are the asker's, who is told when they are left out.
	Temperature
	TopP
	StopTexts
	Seed
)

var optionWordings = map[Options]wording{
	Summary:     says(`reasoning\.summary|reasoning summaries`, "OpenAI, to an unverified organisation: continuedev/continue#12031"),
	ServiceTier: says(`service_tier`, "the field's name, from a server that has no tiers"),
	Temperature: says(`unsupported (parameter|value): 'temperature'|temperature.? is deprecated`, "OpenAI's reasoning models; Claude from 4.7"),
	TopP:        says(`unsupported parameter: 'top_p'|top_p.? is deprecated`, "the same"),
	StopTexts:   says(`unsupported parameter: 'stop'`, "OpenAI's reasoning models"),
}

// refusedOptions returns the options that an error names.
func (e errorBody) refusedOptions() (named Options) {
	for option, w := range optionWordings {
		if w.pattern.MatchString(e.words) {
			named |= option
		}
	}
	return named
}

// omitFor is how long refused options are left out. An account may be verified meanwhile.
const omitFor = time.Hour

// omissions are the options that a provider has lately refused.
type omissions struct {
	options atomic.Uint32
	mu      sync.Mutex
	until   time.Time
}

// Omitted returns the options that new questions should leave out.
func (c *Client) Omitted() Options {
	o := &c.omissions
	if o.options.Load() == 0 {
		return 0
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !time.Now().Before(o.until) {
		o.options.Store(0)
	}
	return Options(o.options.Load())
}

// Omit notes that the provider refused a question with these options, and answered it without.
func (c *Client) Omit(options Options) {
	o := &c.omissions
	o.mu.Lock()
	defer o.mu.Unlock()
	o.options.Or(uint32(options))
	o.until = time.Now().Add(omitFor)
}
