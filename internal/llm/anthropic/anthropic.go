// Package anthropic is the codec for Anthropic's Messages API.
//
// Thinking comes back as signed blocks, which the next request must carry
// unchanged and in order. Input is reported in three parts that are added up.
package anthropic

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/llm/schema"
)

const (
	vendorHost = "api.anthropic.com"
	vendorURL  = "https://" + vendorHost
	// version is the one that every compatible server knows.
	version    = "2023-06-01"
	betaHeader = "Anthropic-Beta"
)

var (
	callID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	// smallImages are the models before Claude 4.7.
	smallImages = regexp.MustCompile(`claude-(3|(haiku|sonnet|opus)-4([-.][0-6])?([-@]\d{8}.*)?$)`)
	// otherMakers' models are served in this protocol too, without Anthropic's limits.
	// Any other name may be a proxy's alias for Claude.
	otherMakers = regexp.MustCompile(`(?i)deepseek|gemini|gemma|glm|gpt|grok|kimi|llama|minimax|mistral|qwen`)
)

// refusedKeywords are those that Anthropic's SDK takes out of a schema, and that would change which answers follow it.
var refusedKeywords = []string{
	"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "oneOf", "not", "if",
}

type codec struct {
	host, model      string
	askURL, countURL string
	// cloud is set where the request is not that of Messages itself.
	cloud string
	// breakpoints says that the host caches only up to a block that is marked.
	cache, breakpoints bool
}

// New returns the codec for an endpoint.
func New(e llm.Endpoint) (llm.Codec, error) {
	base, err := e.Base(vendorURL)
	if err != nil {
		return nil, err
	}
	c := &codec{host: base.Host, model: e.Model, cache: e.Cache}
	if err := c.locate(e, base); err != nil {
		return nil, err
	}
	return c, nil
}

// KeyScheme returns how an endpoint takes an API key.
func KeyScheme(e llm.Endpoint) llm.KeyScheme {
	scheme := llm.KeyScheme{Header: "X-Api-Key"}
	if base, _ := e.Base(vendorURL); base.Host == vendorHost { // New reports a bad URL
		scheme.RequiredAt = base.Host
	}
	return scheme
}

func (c *codec) Traits() llm.Traits {
	traits := llm.Traits{
		Name: llm.Anthropic, Host: c.host, Header: http.Header{"Anthropic-Version": {version}},
		ImageTokens:     4800, // larger images are scaled down to 4,784 tokens
		ToolTokens:      900,  // the system prompt for tools has been seen at 300 to 700
		NoTrailingBlock: true,
		WritesCache:     c.cache,
		CanCount:        true,
		AcceptsCallID:   callID.MatchString,
		Schemas:         schema.Rules{PlainRoot: true},
		ImagesInResults: true,
		// Others who serve this protocol ignore a schema, and say nothing.
		Takes: llm.Abilities{NoSchema: true, NoStrictTools: true, Rejects: llm.Seed},
	}
	if c.host == vendorHost || !otherMakers.MatchString(c.model) {
		traits.Media = llm.MediaLimits{RequestBytes: 32 << 20, Side: 8000, Many: 20, SideOfMany: 2000}
		traits.Schemas.Validates, traits.Schemas.PlainKeys = true, true
		traits.Takes = llm.Abilities{
			Strict: schema.Strict{Closed: true, Refuses: refusedKeywords}, Rejects: llm.Seed, RejectsThinking: llm.Temperature | llm.TopP, MaxTemperature: 1,
		}
		traits.Takes.ForClaude(c.model)
	}
	if c.cloud != "" {
		traits.Header = nil
	}
	if strings.Contains(strings.ToLower(c.model), "claude") {
		traits.ImageCost = c.imageCost
	}
	return traits
}

// imageCost is by squares of 28 pixels, or by the older rule of 750 pixels to a token, whichever is more.
func (c *codec) imageCost(width, height int) int64 {
	cost := max(llm.Squares(width, height, 28), int64(width)*int64(height)/750+1)
	if smallImages.MatchString(c.model) {
		return min(cost, 1700) // they scale down to about 1,600
	}
	return cost
}

func (*codec) SanitizeBlock(block rawjson.Value) string {
	switch kind := block.Get("type"); {
	case kind.Is("thinking") && block.Get("signature").HasText():
		return thinkingBlock(block.Get("thinking").String(), block.Get("signature").String())
	case kind.Is("redacted_thinking") && block.Get("data").HasText():
		return block.Strings("type", "data").String()
	}
	return ""
}

func (*codec) SanitizeExtra(rawjson.Value, llm.Part) string { return "" }

// thinkingBlock returns "" without a signature, since the API would refuse that.
// The text may be empty.
func thinkingBlock(text, signature string) string {
	if signature == "" {
		return ""
	}
	return rawjson.Object{"type": "thinking", "thinking": text, "signature": signature}.String()
}
