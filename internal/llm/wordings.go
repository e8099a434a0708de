package llm

import (
	"net/http"
	"regexp"

	"github.com/stipend/stipend/internal/refusal"
)

// A meaning is what an error tells us, whichever vendor's words it comes in.
type meaning struct {
	reason refusal.Reason
	cause  string
	// setting is the end of the name of the setting to look at, or "".
	setting string
	// statuses have this meaning whatever their words.
	statuses []int
	// under says with which statuses the wordings count. Nil is all. In a stream the status is 0.
	under    func(status int) bool
	wordings []wording
}

// A wording matches an error's names and messages, in lower case and a line each.
type wording struct {
	pattern *regexp.Regexp
	// source is who says so, and where that was seen. owner/name#n is a GitHub thread.
	source string
}

func says(pattern, source string) wording { return wording{regexp.MustCompile(pattern), source} }

func except(status int) func(int) bool { return func(s int) bool { return s != status } }

// invalid reports whether a status can mean that the request itself is at fault.
func invalid(status int) bool {
	return status == 0 || status == http.StatusBadRequest || status == http.StatusUnprocessableEntity
}

const (
	statusOverloaded   = 529
	statusClientClosed = 499
	statusNoCapacity   = 498 // Groq's flex tier

	piOverflow = "badlogic/pi-mono, packages/ai/src/utils/overflow.ts"
	hermes     = "NousResearch/hermes-agent, agent/error_classifier.py"
)

// meanings sorts providers' errors. Statuses alone cannot: a bad key can be 400,
// no credit 429, a refused question 403, and a stream has none. The first meaning
// that matches wins, so an exception stands before its rule.
var meanings = []meaning{
	{
		reason: refusal.ProviderBusy, cause: "the account's credit is set aside for other requests",
		wordings: []wording{says(`in_flight_budget|current in-flight requests`, "OpenRouter's 402: NousResearch/hermes-agent#102517")},
	},
	{
		reason: refusal.ProviderBusy, cause: "the provider is busy",
		wordings: []wording{says(`(^|\n)allocated quota exceeded`, "Alibaba's limit on tokens a minute, which it calls insufficient_quota")},
	},
	{
		reason: refusal.ProviderKey, cause: "the account at the provider has no credit left",
		statuses: []int{http.StatusPaymentRequired},
		wordings: []wording{
			says(`insufficient_quota|billing_hard_limit|billing_not_active|credit_balance_exhausted|spend_limit|usage_limit_exceeded`, "OpenAI's error codes"),
			says(`billing_error|api usage limits|credit balance is too low`, "Anthropic's guide to errors"),
			says(`credits are depleted|spending cap`, "Gemini's 429"),
			says(`insufficient (account )?(balance|credits)|spending limit`, "DeepSeek, OpenRouter and xAI"),
			says(`arrearage|allocationquota\.freetieronly`, "Alibaba's error codes"),
			says(`exceeded_current_quota_error|budget_exceeded|budget has been exceeded`, "Moonshot's 429; LiteLLM's 400"),
			says(`余额不足|额度不足`, "Z.ai's 429; QuantumNous/new-api#6929"),
			says(`credits (have been )?exhausted|no usable credits|top up your credits|out of funds|balance_depleted`, hermes),
		},
	},
	{
		reason: refusal.ProviderKey, cause: "the account's plan has no quota for the model", setting: "MODEL",
		wordings: []wording{
			says(`quota exceeded for [^\n]*limit: 0(,|\s|$)`, "Gemini's 429, which names a wait all the same: google-gemini/gemini-cli#22486"),
			says(`doesn't have a free quota tier`, "Gemini's 429: ai-christianson/RA.Aid#182"),
			says(`plan does not include|not_supported_on_free_tier|not available on the free tier`, hermes),
		},
	},
	{
		reason: refusal.ProviderRefused, cause: "the provider's moderation refused the question",
		wordings: []wording{
			says(`input was flagged|request blocked:`, "OpenRouter's 403 for moderation and guardrails"),
			says(`content violates usage guidelines|safety_check_type_`, "xAI's 403: theopenco/llmgateway#1785"),
			says(`content exists risk`, "DeepSeek: deepseek-ai/DeepSeek-V2#32"),
			says(`content_filter|content_policy|content management policy|data_?inspection_?failed`, "OpenAI, Azure and Alibaba: vellum-ai/vellum-assistant#43128"),
			says(`responsibleaipolicyviolation|(request|prompt) was flagged|flagged for possible|violates (our|openai's) usage polic|due to safety`, hermes),
		},
	},
	{
		reason: refusal.ProviderRefused, cause: "the question and its output ceiling exceed the account's whole rate limit",
		wordings: []wording{says(`request too large for`, "OpenAI and Groq, which call it a rate limit though no wait helps")},
	},
	{
		reason: refusal.ProviderKey, cause: "the key needs a workspace's id in the header anthropic-workspace-id", setting: "HEADERS",
		wordings: []wording{says(`anthropic-workspace-id`, "Anthropic's 400: cloudflare/cloudflare-os#402, SenteLabsAI/OpenExecutive#128")},
	},
	{
		reason: refusal.ProviderFailed, cause: "the router has no lane within the assistant's prices", setting: "ENFORCE_PRICES",
		wordings: []wording{says(`no endpoints [^\n]*max(imum)?[ _]price`, "OpenRouter's 404")},
	},
	{
		reason: refusal.ProviderRefused, cause: "the model does not take this kind of question",
		wordings: []wording{says(`no endpoints found that support`, "OpenRouter's 404 for images or tools")},
	},
	{
		reason: refusal.ProviderFailed, cause: "the provider does not offer the model, which may be retired", setting: "MODEL",
		under: func(status int) bool {
			return status != http.StatusUnauthorized && status != http.StatusTooManyRequests && status < 500
		},
		wordings: []wording{
			says(`model_not_found|model_decommissioned|is not a valid model`, "OpenAI, Groq and OpenRouter: cooneycw/claude-power-pack#328"),
			says(`model_not_available`, "Together: earendil-works/pi#6748"),
			says(`\bmodel \S+( \S+)? (is|was|has been) (retired|deprecated|decommissioned|no longer (available|supported))`, "Oracle: oracle/ai-optimizer#263; rocketride-org/rocketride-server#2162"),
			says(`(invalid|unknown|unsupported|no such)[ _]model\b|\bmodel( \S+)? (not found|(does )?not exist)`, hermes),
			says(`model identifier is invalid|on-demand throughput isn`, "Bedrock's 400, also for an id that lacks its inference profile"),
			says(`not_found_error\nmodel:`, "Anthropic's 404: anthropics/skills#1603"),
			says(`no endpoints (found for|(found|available) matching)`, "OpenRouter's 404: vyancharuk/nodejs-api-boilerplate#16, truefoundry/models#826"),
		},
	},
	{
		reason: refusal.ProviderKey, cause: "the provider does not serve this account",
		wordings: []wording{
			says(`organization has been (disabled|restricted)|organization_restricted`, "Anthropic's and Groq's 400: anthropics/claude-code#9384, crewAIInc/crewAI#783"),
			says(`user location is not supported`, "Gemini's 400: u14app/neo-chat#7"),
			says(`account is deactivated`, hermes),
		},
	},
	{
		reason: refusal.ProviderKey, cause: "the provider did not accept the key",
		statuses: []int{http.StatusUnauthorized, http.StatusForbidden},
		wordings: []wording{
			says(`authentication_error|permission_error`, "Anthropic's guide to errors"),
			says(`invalid_api_key|incorrect api key|invalid api key`, "OpenAI; xAI, with 400"),
			says(`permission_denied|unauthenticated|api_key_invalid|api key not valid|api key expired|pup_limited_disabled`, "Gemini, also with 400"),
		},
	},
	{
		reason: refusal.ContextOverflow, cause: "the question does not fit the model's context",
		under: except(http.StatusTooManyRequests),
		wordings: []wording{
			says(`context[_ ]length[_ ]exceeded|exceeds the context|maximum context length`, "OpenAI, OpenRouter, Mistral and vLLM: "+piOverflow),
			says(`prompt (is )?too long|input is too long|exceed context limit|context_window_exceeded`, "Anthropic, Bedrock, Ollama and Z.ai: "+piOverflow),
			says(`exceeds the maximum number of (input )?tokens|maximum prompt length|reduce the length of the messages`, "Gemini, xAI and Groq: "+piOverflow),
			says(`greater than the context length|context window exceeds limit|exceeded model token limit`, "LM Studio, MiniMax and Kimi: "+piOverflow),
			says(`prompt token count of \d+ exceeds`, "GitHub Copilot: "+piOverflow),
			says(`exceed_context_size|available context size|context size has been exceeded`, "llama.cpp's server"),
			says(`too_many_prompt_tokens|total length of all messages is too long|input tokens exceeds? \d+`, "Perplexity: BerriAI/litellm#21647"),
			says(`input tokens exceed the configured limit`, "OpenAI: BerriAI/litellm#18927"),
			says(`tokens\) is too large to process|maximum input length|max \d+ tokens per request`, "the embeddings of llama.cpp's server, and of OpenAI"),
			says(`exceeds? context window`, "abetlen/llama-cpp-python#416"),
			says(`tokens\) is too long and exceeds|maximum model length|max_model_len`, "vllm-project/vllm#10440, NousResearch/hermes-agent#102527"),
			says(`context length is only`, "vLLM: proxysoul/Empryo#52"),
			says(`exceeds the maximum allowed input length`, "mario-andreschak/FLUJO#291"),
			says(`range of input length should be`, "Alibaba: anomalyco/opencode#45834"),
			says("`inputs` (tokens \\+|must have less than)", "Text Generation Inference: huggingface/chat-ui#1149, meta-llama/llama#1103"),
			says(`too many tokens:`, "Cohere: cohere-ai/sandbox-topically#4"),
			says(`tokens_limit_reached|max size: \d+ tokens`, "GitHub Models: cline/cline#995"),
			says(`longer than the model's context length`, "SGLang"),
			says(`prompt exceeds max length|超过最大长度|上下文长度`, hermes),
		},
	},
	{
		reason: refusal.ProviderBusy, cause: "the provider is busy",
		statuses: []int{http.StatusTooManyRequests, http.StatusServiceUnavailable, statusOverloaded, statusNoCapacity},
		under:    except(http.StatusBadRequest),
		wordings: []wording{
			says(`rate[_ ]?limit|too[_ ]many[_ ]requests|slow_down|overloaded|capacity_exceeded`, "OpenAI's, Anthropic's and Groq's error codes"),
			says(`resource_exhausted|insufficient_system_resource`, "Gemini; DeepSeek's finish reason"),
			says(`throttl(ed|ing)|too many concurrent requests|rate increased too quickly|(at|over) capacity`, hermes),
		},
	},
	{
		reason: refusal.ProviderRefused, cause: "the server was started without its flags for tools, --enable-auto-tool-choice and --tool-call-parser",
		wordings: []wording{says(`--enable-auto-tool-choice`, "vLLM: soapbucket/sbproxy#591")},
	},
	{
		reason: refusal.ProviderRefused, cause: "the model does not take this effort", setting: "EFFORTS", under: invalid,
		wordings: []wording{
			says(`reasoning_effort`, "Mistral: mozilla-ai/any-llm#1241"),
			says(`(reasoning|output_config)\.effort|thinking_?level`, "the field's name on the other protocols"),
		},
	},
	{
		reason: refusal.ProviderRefused, cause: "the provider refused the request", under: func(status int) bool { return status == 0 },
		wordings: []wording{
			says(`invalid_request|invalid_prompt|_image|image_|_policy|data_residency_mismatch`, "the codes of a failed response in OpenAI's SDK"),
			says(`request_too_large|not_found|invalid_argument|badrequest`, "Anthropic's, Gemini's and vLLM's names for a 4xx"),
		},
	},
}

// brokenSignature matches a refusal of the history's blocks or extras, on any protocol.
var brokenSignature = regexp.MustCompile("signature|`thinking`|block_binding|thinking-binding|encrypted[_ ]content|of type 'reasoning'|item with id 'rs_")

// affordsLess matches OpenRouter's 402 for a ceiling that the credit does not cover.
var affordsLess = regexp.MustCompile(`can only afford|fewer max_tokens`)
