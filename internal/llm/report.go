package llm

import "github.com/stipend/stipend/internal/llm/rawjson"

// Proxies translate between protocols and leave traces of the one behind them, so
// a report is read by the names of all protocols, whichever one carries it.

// countKind is what a name in a report stands for.
type countKind uint8

const (
	// promptTokens includes the cache. Whether inputTokens does depends on the protocol.
	promptTokens countKind = iota
	inputTokens
	outputTokens
	totalTokens
	// OpenAI's names for the cache are for parts of the input, and Anthropic's for additions to it.
	readWithin
	writeWithin
	readBeside
	writeBeside
	// Likewise OpenAI's reasoning is a part of the output, and Gemini's an addition.
	reasoningWithin
	reasoningBeside
	toolInput
	audioInput
	audioSeconds
	countKinds
)

var countNames = map[string]countKind{
	"prompt_tokens": promptTokens, "promptTokens": promptTokens, "promptTokenCount": promptTokens, "prompt_token_count": promptTokens,
	"input_tokens": inputTokens, "inputTokens": inputTokens,

	"completion_tokens": outputTokens, "completionTokens": outputTokens, "output_tokens": outputTokens, "outputTokens": outputTokens,
	"candidatesTokenCount": outputTokens, "candidates_token_count": outputTokens, "responseTokenCount": outputTokens,

	"total_tokens": totalTokens, "totalTokens": totalTokens, "totalTokenCount": totalTokens, "total_token_count": totalTokens,

	"cached_tokens":           readWithin, // Moonshot, Together
	"prompt_cache_hit_tokens": readWithin, // DeepSeek
	"num_cached_tokens":       readWithin, // Mistral
	"cache_read_tokens":       readWithin, "cached_input_tokens": readWithin, "cachedInputTokens": readWithin,
	"cachedContentTokenCount": readWithin, "cached_content_token_count": readWithin,
	"cache_write_tokens": writeWithin, "cache_creation_tokens": writeWithin,

	"cache_read_input_tokens": readBeside, "cacheReadInputTokens": readBeside,
	"cache_creation_input_tokens": writeBeside, "cacheCreationInputTokens": writeBeside,
	"cache_write_input_tokens": writeBeside, "cacheWriteInputTokens": writeBeside,

	"reasoning_tokens": reasoningWithin, "reasoningTokens": reasoningWithin, "thinking_tokens": reasoningWithin,
	"thoughtsTokenCount": reasoningBeside, "thoughts_token_count": reasoningBeside,
	"toolUsePromptTokenCount": toolInput, "tool_use_prompt_token_count": toolInput,

	"seconds": audioSeconds, "prompt_audio_seconds": audioSeconds,
}

var (
	inputDetails = map[string]countKind{
		"cached_tokens": readWithin, "cachedTokens": readWithin, "cache_read_tokens": readWithin,
		"cached_read_tokens": readWithin, "cache_read_input_tokens": readWithin, "cache_read": readWithin,
		"cache_write_tokens": writeWithin, "cached_write_tokens": writeWithin, "write_cached_tokens": writeWithin,
		"cache_creation_tokens": writeWithin, "cached_creation_tokens": writeWithin, "cache_creation_input_tokens": writeWithin,
		"cache_creation": writeWithin, "caching_tokens": writeWithin,
		"audio_tokens": audioInput,
	}
	outputDetails = map[string]countKind{
		"reasoning_tokens": reasoningWithin, "reasoningTokens": reasoningWithin, "thinking_tokens": reasoningWithin, "reasoning": reasoningWithin,
	}
	detailNames = map[string]map[string]countKind{
		"prompt_tokens_details": inputDetails, "prompt_token_details": inputDetails, "promptTokensDetails": inputDetails,
		"input_tokens_details": inputDetails, "input_token_details": inputDetails,
		"completion_tokens_details": outputDetails, "completionTokensDetails": outputDetails,
		"output_tokens_details": outputDetails, "output_token_details": outputDetails,
	}
)

// counts has one report's numbers by meaning. Of several names for one meaning
// the highest wins, since proxies fill the names that they do not use with 0.
type counts [countKinds]Count

func (c *counts) read(usage rawjson.Value) {
	for key, value := range usage.Fields() {
		if value.IsArray() && string(key) == "promptTokensDetails" { // Gemini's
			for part := range value.Items() {
				if part.Get("modality").Is("AUDIO") {
					c[audioInput] = CountOf(part.Get("tokenCount"))
				}
			}
		} else if !value.IsObject() {
			c.set(countNames, key, value)
		} else if names := detailNames[string(key)]; names != nil {
			for key, value := range value.Fields() {
				c.set(names, key, value)
			}
		} else if string(key) == "cache_creation" { // by lifetime
			sum := Count{Known: true}
			for _, part := range value.Fields() {
				sum = sum.Plus(CountOf(part))
			}
			c[writeBeside] = c[writeBeside].higher(sum)
		}
	}
}

func (c *counts) set(names map[string]countKind, key []byte, value rawjson.Value) {
	if m, ok := names[string(key)]; ok {
		c[m] = c[m].higher(CountOf(value))
	}
}

// ReadReport reads a usage object that stands for itself, as those of Chat
// Completions, Responses and Gemini do.
func ReadReport(usage rawjson.Value) (r Report) {
	var c counts
	c.read(usage)
	c.report(&r)
	r.BilledMicros = Billed(usage)
	return r
}

// report resolves which counts are parts of which.
func (c *counts) report(r *Report) {
	r.Input, r.Output, r.Total = c[promptTokens].higher(c[inputTokens]).Plus(c[toolInput]), c[outputTokens], c[totalTokens]
	r.Cached, r.CacheWrite = c[readWithin].higher(c[readBeside]), c[writeWithin].higher(c[writeBeside])
	r.Reasoning, r.Audio, r.Seconds = c[reasoningWithin].higher(c[reasoningBeside]), c[audioInput], c[audioSeconds]

	// Some of Gemini's models and proxies include thoughts after all, which the total shows.
	if thoughts := c[reasoningBeside]; thoughts.N > 0 && (thoughts.N > r.Output.N || r.Total.N != r.Input.N+r.Output.N) {
		r.Output = thoughts.Plus(r.Output)
	} else if r.Total.N == 0 && r.Reasoning.N > r.Output.N {
		r.Output = r.Output.Plus(r.Reasoning)
	}

	if r.Input.N > 0 || r.Total.N <= r.Output.N {
		r.Input = r.Input.Plus(c.cacheBeside(r))
	}
	r.reachTotal(c[audioInput].N)
}

// maxHiddenPrefix is the most that a vendor's own prompt adds to the cached tokens
// but not to the input, as Grok's does on Azure.
const maxHiddenPrefix = 1024

// cacheBeside returns the cached tokens that the input evidently leaves out: a part
// cannot exceed its whole. One token can be both written and read, as at
// OpenRouter, but not under Anthropic's names.
func (c *counts) cacheBeside(r *Report) Count {
	read, written, input := r.Cached.N, r.CacheWrite.N, r.Input.N
	beside, gap := c[readBeside].N+c[writeBeside].N, r.gap()
	passedOn := beside > 0 && c[promptTokens].N+c[readWithin].N+c[writeWithin].N+r.Total.N == 0
	switch {
	case gap > 0 && gap == written && read <= input:
		return r.CacheWrite
	case passedOn, max(written, beside) > input, read > input+maxHiddenPrefix, read > input && gap != 0:
		return Count{read + written, true}
	}
	return Count{}
}

// gap returns how many tokens of the total are in neither input nor output.
func (r *Report) gap() int64 { return r.Total.N - r.Input.N - r.Output.N }

// reachTotal adds to input and output what only the total has. A gap that equals
// named parts of the input is input. Any other is reasoning, whether or not a
// count names it, and so output, which is also the more expensive.
func (r *Report) reachTotal(audio int64) {
	gap := r.gap()
	switch {
	case gap <= 0:
	case r.Input.N == 0 && r.Output.N == 0: // the meter divides a total that stands alone
	case r.Input.N == 0:
		r.Input = Count{gap, true}
	default:
		if gap != r.Reasoning.N {
			for _, part := range [...]int64{r.Cached.N + r.CacheWrite.N, r.CacheWrite.N, r.Cached.N, audio} {
				if part > 0 && (gap == part || gap == part+r.Reasoning.N) {
					r.Input.N += part
					break
				}
			}
		}
		r.Output = Count{r.Total.N - r.Input.N, true}
	}
}

// PartialReports merges the usage objects of a Messages stream. Each may leave
// counts out, and gateways put 0 for those that they do not know.
type PartialReports struct{ uncached, read, written Count }

// Add returns the report with one more usage object.
func (p *PartialReports) Add(usage rawjson.Value) (r Report) {
	var c counts
	c.read(usage)
	c.addIterations(usage.Get("iterations"))
	p.merge(&c)
	r = Report{
		Input: p.uncached.Plus(p.read).Plus(p.written), Cached: p.read, CacheWrite: p.written,
		Output: c[outputTokens], Reasoning: c[reasoningWithin], Total: c[totalTokens], BilledMicros: Billed(usage),
	}
	r.reachTotal(0)
	return r
}

// addIterations raises the counts to the sum of the model calls that a request
// made. All are billed, and Anthropic's own counts leave out such as a compaction.
func (c *counts) addIterations(iterations rawjson.Value) {
	var sum counts
	for iteration := range iterations.Items() {
		var one counts
		one.read(iteration)
		for kind, count := range one {
			sum[kind] = count.Plus(sum[kind]).Or(sum[kind])
		}
	}
	for kind := range sum {
		c[kind] = c[kind].higher(sum[kind])
	}
}

func (p *PartialReports) merge(c *counts) {
	before, input := p.uncached.N+p.read.N+p.written.N, c[inputTokens]
	read, written := c[readBeside].higher(c[readWithin]), c[writeBeside].higher(c[writeWithin])
	// Zeros erase the cache's counts only beside an input that is news.
	if read.N+written.N > 0 || p.read.N+p.written.N == 0 || input.N > 0 && input.N != before && input != p.uncached {
		p.read, p.written = read.Or(p.read), written.Or(p.written)
	}
	cache := p.read.N + p.written.N
	switch prompt := c[promptTokens].N; {
	case prompt > 0 && prompt >= cache:
		p.uncached = Count{prompt - cache, true}
	case input.N >= cache && cache > 0 && c[readBeside].N+c[writeBeside].N == 0 && (input.N == before || read.N+written.N > 0):
		// The whole input again, or the cache under OpenAI's names alone.
		p.uncached = Count{input.N - cache, true}
	case input.N > 0:
		p.uncached = input
	case input.Known, prompt == 0 && c[readWithin].N > 0:
		// The report only divides the input that an earlier one gave.
		p.uncached = Count{max(before-cache, 0), true}
	case prompt > 0:
		p.uncached = Count{prompt, true}
	}
}
