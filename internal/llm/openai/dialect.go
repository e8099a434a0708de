package openai

import (
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm"
)

// The fields in which servers stream reasoning, and some want it back.
const (
	reasoning        = "reasoning"
	reasoningContent = "reasoning_content"
	reasoningDetails = "reasoning_details"
)

// dialect is how one server's requests differ. The zero value of a field is what
// most servers take. Answers are read the same way for all.
type dialect struct {
	name string
	// hosts choose the dialect and need a key. One that starts with a dot is a suffix.
	hosts []string
	// path follows a bare host. The default is /v1.
	path string
	// keyHeader carries the key, in place of Authorization.
	keyHeader string
	// ceiling is the field that the server obeys. The default is max_tokens.
	ceiling string
	// user is the field for the pseudonym. The default is user.
	user string
	// replayFields are the fields of reasoning that are sent again.
	replayFields []string
	// needsReasoning: a model's turn is refused without reasoning_content, also one without calls.
	needsReasoning bool
	// nestsEffort: the effort goes in reasoning.effort, not in reasoning_effort.
	nestsEffort bool
	// hasTiers: without service_tier, a project's or a deployment's setting could raise the price.
	hasTiers bool
	// capsPrices: the server is a router that takes provider.max_price.
	capsPrices bool
	// strict: the server refuses fields that it does not know, call ids other
	// than nine letters and digits, and a person's message after a tool's.
	strict bool
	// counts: the server has /chat/completions/input_tokens.
	counts bool
	// hiddenTokens is the most that the server's own system prompt costs.
	hiddenTokens int64
	// toolTokens is the most that its prompt for tools costs, where that is more than usual.
	toolTokens int64
	// freeWrites: the server bills no cache writes.
	freeWrites bool
	// imageTokens is the most for an image, where that is above defaultImageTokens.
	imageTokens int64
}

const (
	// defaultImageTokens covers the hosted models at detail "high".
	defaultImageTokens = 4800
	// openImageTokens covers open models that take an image at its full size.
	openImageTokens = 16_400
	// miniImageTokens is gpt-4o-mini's, which counts 33 tokens for gpt-4o's one.
	miniImageTokens = 48_200
)

// dialects has the one for an unknown server first.
var dialects = []dialect{
	{name: "generic", replayFields: []string{reasoningContent, reasoningDetails}},
	{name: "openai", hosts: []string{"api.openai.com", ".api.openai.com"}, ceiling: "max_completion_tokens", user: "safety_identifier", hasTiers: true},
	{
		name: "azure", hosts: []string{".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"},
		path: "/openai/v1", keyHeader: "Api-Key", ceiling: "max_completion_tokens", hasTiers: true,
	},
	{name: "deepseek", hosts: []string{"api.deepseek.com"}, replayFields: []string{reasoningContent}, needsReasoning: true, hiddenTokens: 96, freeWrites: true},
	{name: "groq", hosts: []string{"api.groq.com"}, path: "/openai/v1", hiddenTokens: 32, toolTokens: 800, freeWrites: true},
	{name: "llamacpp", replayFields: []string{reasoningContent}, counts: true, imageTokens: openImageTokens},
	{name: "mistral", hosts: []string{".mistral.ai"}, strict: true, freeWrites: true},
	{name: "ollama", hosts: []string{"ollama.com"}, replayFields: []string{reasoning}, imageTokens: openImageTokens},
	{name: "openrouter", hosts: []string{"openrouter.ai", ".openrouter.ai"}, path: "/api/v1", replayFields: []string{reasoningDetails, reasoning}, nestsEffort: true, capsPrices: true},
	{name: "venice", hosts: []string{"api.venice.ai"}, path: "/api/v1", replayFields: []string{reasoningContent, reasoningDetails}, hiddenTokens: 1900},
	{name: "vllm", replayFields: []string{reasoning, reasoningContent}, imageTokens: openImageTokens},
	{name: "xai", hosts: []string{"api.x.ai", ".api.x.ai"}, hiddenTokens: 700, freeWrites: true},
}

// Dialects returns the names of the dialects.
func Dialects() []string {
	names := make([]string, len(dialects))
	for i, d := range dialects {
		names[i] = d.name
	}
	return names
}

func (d dialect) serves(host string) bool {
	return slices.ContainsFunc(d.hosts, func(h string) bool {
		return h == host || h[0] == '.' && strings.HasSuffix(host, h)
	})
}

// dialectOf returns the dialect that is named or, without a name, that of the
// host. For an unknown name it returns the generic one and an error.
func dialectOf(name, host string) (dialect, error) {
	if name == "" {
		return dialects[max(vendorIndex(host), 0)], nil
	}
	// So that llama.cpp and vLLM may be written as their makers write them.
	i := slices.Index(Dialects(), strings.ToLower(strings.NewReplacer(".", "", "-", "", "_", "").Replace(name)))
	if i < 0 {
		return dialects[0], &llm.EndpointError{Setting: "DIALECT", Problem: "must be one of " + strings.Join(Dialects(), ", ")}
	}
	return dialects[i], nil
}

// vendorIndex returns the index of the dialect that lists host, or -1.
func vendorIndex(host string) int {
	return slices.IndexFunc(dialects, func(d dialect) bool { return d.serves(host) })
}
