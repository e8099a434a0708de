// Package gemini is the codec for the Gemini API, at Google AI and at Vertex.
//
// A thought signature must go back on the very part that carried it, so a signed
// part is never merged with another. Thinking is reported apart from the output
// and is added to it. A stream has no last event: it is complete if it closes
// cleanly after a finish reason.
package gemini

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/audio"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

type object = rawjson.Object

const (
	vendorURL = "https://generativelanguage.googleapis.com"
	signature = "thoughtSignature"
)

// afterThree matches the models that may take XHIGH. The API has that level, but
// Google's table of levels ends at HIGH for every model of Gemini 3.
var afterThree = regexp.MustCompile(`^gemini-([4-9]|\d\d)`)

type codec struct {
	host, model      string
	askURL, countURL string
	vertex           bool
	// old models, before Gemini 3, take a thinking budget and split images into tiles.
	old bool
	// highest is the highest thinking level that the model takes.
	highest llm.Effort
}

// New returns the codec for an endpoint.
func New(e llm.Endpoint) (llm.Codec, error) {
	base, err := e.Base(vendorURL)
	if err != nil {
		return nil, err
	}
	if i := strings.LastIndex(base.Path+"/", "/models/"); i >= 0 {
		base.Path = base.Path[:i]
	} else if !base.HasVersion() {
		base.Path += "/v1beta"
	}
	if !strings.Contains(base.Path, "/publishers/") {
		base.Path, _ = llm.AtPublisher(base.Path, "google")
	}
	model := strings.TrimPrefix(e.Model, "models/")
	c := &codec{
		host: base.Host, model: model,
		vertex: strings.Contains(base.Path, "/publishers/"),
		old:    strings.HasPrefix(model, "gemini-1.") || strings.HasPrefix(model, "gemini-2."),
	}
	if c.highest = llm.High; afterThree.MatchString(model) {
		c.highest = llm.XHigh
	}
	path := "/models/" + url.PathEscape(model)
	query, _ := url.ParseQuery(base.Query) // leaves out what is no pair
	query.Del("alt")
	base.Query = query.Encode()
	if e.Job == llm.Embedding {
		return newEmbedder(c, func(method string) string { return base.URL(path + ":" + method) }), nil
	}
	c.countURL = base.URL(path + ":countTokens")
	query.Set("alt", "sse")
	base.Query = query.Encode()
	c.askURL = base.URL(path + ":streamGenerateContent")
	return c, nil
}

// KeyScheme returns how an endpoint takes an API key.
func KeyScheme(e llm.Endpoint) llm.KeyScheme {
	scheme := llm.KeyScheme{Header: "X-Goog-Api-Key"}
	if base, _ := e.Base(vendorURL); strings.HasSuffix(base.Host, ".googleapis.com") { // New reports a bad URL
		scheme.RequiredAt = base.Host
	}
	return scheme
}

func (c *codec) Traits() llm.Traits {
	traits := llm.Traits{
		Name: llm.Gemini, Host: c.host,
		ImageTokens:   2240,
		ToolTokens:    200,
		NoGIF:         true,
		CanCount:      true,
		Audio:         audio.Formats(),
		AudioCost:     func(seconds int64) int64 { return 32 * (seconds + 1) },
		AcceptsCallID: func(id string) bool { return len(id) <= 64 },
	}
	if c.old {
		traits.ImageTokens, traits.ImageCost = 17*tileTokens, tiledCost // 3,072 pixels a side at most
	} else if strings.HasPrefix(c.model, "gemini-3") {
		traits.ImageCost = func(int, int) int64 { return 1120 } // at the default resolution, whatever the size
	}
	return traits
}

const tileTokens = 258

// tiledCost has a tile for the whole image, and for a large one those that cover it.
func tiledCost(width, height int) int64 {
	if max(width, height) <= 384 {
		return tileTokens
	}
	return tileTokens * (1 + llm.Squares(width, height, min(max(min(width, height)*2/3, 256), 768)))
}

// SanitizeBlock keeps only a signed thought.
func (*codec) SanitizeBlock(block rawjson.Value) string {
	if !block.Get("thought").IsTrue() {
		return ""
	}
	return thoughtBlock(block)
}

func (*codec) SanitizeExtra(extra rawjson.Value, _ llm.Part) string { return signatureExtra(extra) }

func thoughtBlock(part rawjson.Value) string {
	if !part.Get(signature).HasText() {
		return ""
	}
	return object{"thought": true, "text": part.Get("text").String(), signature: part.Get(signature).String()}.String()
}

func signatureExtra(part rawjson.Value) string {
	if !part.Get(signature).HasText() {
		return ""
	}
	return part.Strings(signature).String()
}
