package llm

import (
	"cmp"
	"regexp"
	"strconv"
)

// leastUsefulOutput is the lowest ceiling that a question is sent again with.
// With less room than that, it does not fit.
const leastUsefulOutput = 16

// FitWindow returns the ceiling with which a prepared question is likely to fit
// its context window. It refuses nothing: the bound is several times the true
// input and the estimate errs both ways, so only the provider knows what fits.
func (c *Client) FitWindow(q *Question) int64 {
	if q.Window == 0 {
		return q.MaxOutput
	}
	return max(min(q.MaxOutput, c.likelyRoom(q, q.Window)), c.MinOutput(), q.MinOutput)
}

// likelyRoom returns how much output a window probably has room for.
func (c *Client) likelyRoom(q *Question, window int64) int64 {
	certain := window - c.Bound(*q)
	if certain >= q.MaxOutput {
		return certain
	}
	const template, worthAsking = 128, 1024
	estimate := c.Estimate(*q)
	return max(certain, window-estimate*3/2-template, (window-estimate)/2, min(window/8, worthAsking))
}

// LowerCeiling returns a lower ceiling with which a question that failed so may
// pass, or 0 if there is none.
func (c *Client) LowerCeiling(q *Question, f *Failure) int64 {
	s, sent, least := f.sizes, q.MaxOutput, max(leastUsefulOutput, c.MinOutput(), q.MinOutput)
	window := cmp.Or(s.window, q.Window)
	var lower int64
	switch {
	case s.maxOutput > 0 && s.maxOutput < sent:
		lower = s.maxOutput
	case s.excess > 0:
		lower = sent - s.excess
	case !s.overflow, window > 0 && s.leastInput+least > window:
		return 0
	case s.window > 0 && s.input > 0:
		lower = s.window - s.input
	case s.window > 0 && s.total > s.window:
		lower = sent - (s.total - s.window)
	case !s.namesOutput && (q.Window == 0 || c.Estimate(*q) >= window || c.Bound(*q)+sent <= window):
		return 0 // neither the provider nor FitWindow's guess points at the ceiling
	case window == 0:
		lower = max(sent/4, least)
	default:
		if lower = c.likelyRoom(q, window); lower >= sent {
			lower = max(sent/4, least)
			if certain := window - c.Bound(*q); certain < sent {
				lower = max(lower, certain)
			}
		}
	}
	if lower < least || lower >= sent {
		return 0
	}
	return lower
}

// sizes are the token counts that an error states. Zero is not stated.
type sizes struct {
	// overflow says that the context window was passed, and namesOutput that the ceiling had a part in it.
	overflow, namesOutput bool
	// total is the input and the ceiling together.
	window, input, leastInput, total int64
	// maxOutput is the highest ceiling that the model takes.
	maxOutput int64
	// excess is by how much the input and the ceiling pass the account's whole rate limit.
	excess int64
}

const ceilingField = `max_?(?:completion_|output_?|new_)?tokens`

// Each of these wordings captures one count.
var (
	windowWordings = []wording{
		says(`context length (?:is|of) (?:only )?(\d+)`, "vllm-project/vllm#20409, proxysoul/Empryo#52"),
		says(`max_model_len=(?:max_total_tokens=)?(\d+)`, "vLLM: NousResearch/hermes-agent#102527"),
		says(`context limit: \d+ \+ \d+ > (\d+)`, "Anthropic: continuedev/continue#6080"),
		says("`max_new_tokens` must be <= (\\d+)\\. given", "Text Generation Inference: huggingface/chat-ui#1149"),
	}
	inputWordings = []wording{
		says(`(?:request has|prompt contains|you passed) (\d+) input tokens`, "vLLM: NousResearch/hermes-agent#56250"),
		says(`context limit: (\d+) \+`, "Anthropic: continuedev/continue#6080"),
		says("given: (\\d+) `inputs` tokens", "Text Generation Inference: huggingface/chat-ui#1149"),
	}
	// vLLM stops counting at the first token too many, so this says nothing of the room.
	leastInputWordings = []wording{says(`at\s+least (\d+) input tokens`, "vllm-project/vllm#42474")}
	totalWordings      = []wording{
		says(`you requested (?:about |a total of )?(\d+) tokens[^\n]*(?:completion|output)`, "vllm-project/vllm#20409; OpenRouter and SGLang"),
	}
	maxOutputWordings = []wording{
		says(`max_tokens: \d+ > (\d+)`, "Anthropic: NousResearch/hermes-agent#90376"),
		says(`supports at most (\d+) completion tokens`, "OpenAI"),
		says(ceilingField+`[^\n]* \[1, ?(\d+)\]`, "DeepSeek, Alibaba and SenseNova: we0-dev/we0#56, NousResearch/hermes-agent#118176"),
		says(`maximum output tokens \((\d+)\)`, "Novita: NousResearch/hermes-agent#72283"),
		says(ceilingField+"[^\\n]*(?:a value <=|less than or equal to) `?(\\d+)", "Groq; Volcengine: NousResearch/hermes-agent#51787"),
	}
	rateLimitWordings   = []wording{says(`request too large for [^\n]*limit (\d+), requested`, "OpenAI and Groq")}
	rateRequestWordings = []wording{says(`request too large for [^\n]*limit \d+, requested (\d+)`, "OpenAI and Groq")}

	namesOutput = regexp.MustCompile(ceilingField + `|output tokens|(or|the) completion`)
)

func (e errorBody) sizes(overflow bool) sizes {
	return sizes{
		overflow: overflow, namesOutput: overflow && namesOutput.MatchString(e.words),
		window: e.count(windowWordings), input: e.count(inputWordings), leastInput: e.count(leastInputWordings),
		total: e.count(totalWordings), maxOutput: e.count(maxOutputWordings),
		excess: e.count(rateRequestWordings) - e.count(rateLimitWordings),
	}
}

func (e errorBody) count(wordings []wording) int64 {
	for _, w := range wordings {
		if match := w.pattern.FindStringSubmatch(e.words); match != nil {
			if n, err := strconv.ParseInt(match[1], 10, 32); err == nil {
				return n
			}
		}
	}
	return 0
}
