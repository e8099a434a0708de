// Package gemini speaks the Gemini API, at Google AI and at Vertex.
//
// A thought signature must go back on the very part that carried it, so a signed
// part is never merged with another. Thinking is reported apart from the output
// and is added to it. A stream has no last event: it is whole if it closes
// cleanly after a finish reason.
package gemini

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

type object = rawjson.Object

const signature = "thoughtSignature"

type protocol struct {
	host, model      string
	askURL, countURL string
	header           http.Header
	vertex           bool
	// old models, before Gemini 3, think by a budget and cut images into tiles.
	old bool
}

// New returns the protocol for an endpoint.
func New(e llm.Endpoint) (llm.Protocol, error) {
	base, err := e.Base("https://generativelanguage.googleapis.com")
	if err == nil && strings.HasSuffix(base.Host, ".googleapis.com") {
		err = e.RequireKey(base.Host)
	}
	if err != nil {
		return nil, err
	}
	if i := strings.LastIndex(base.Path+"/", "/models/"); i >= 0 {
		base.Path = base.Path[:i]
	} else if !base.HasVersion() {
		base.Path += "/v1beta"
	}
	model := strings.TrimPrefix(e.Model, "models/")
	p := &protocol{
		host: base.Host, model: model, header: http.Header{},
		vertex: strings.Contains(base.Path, "/publishers/"),
		old:    strings.HasPrefix(model, "gemini-1.") || strings.HasPrefix(model, "gemini-2."),
	}
	if e.Key != "" {
		p.header.Set("X-Goog-Api-Key", e.Key)
	}
	path := "/models/" + url.PathEscape(model)
	query, _ := url.ParseQuery(base.Query) // leaves out what is no pair
	query.Del("alt")
	base.Query = query.Encode()
	p.countURL = base.URL(path + ":countTokens")
	query.Set("alt", "sse")
	base.Query = query.Encode()
	p.askURL = base.URL(path + ":streamGenerateContent")
	return p, nil
}

func (p *protocol) Traits() llm.Traits {
	traits := llm.Traits{
		Name: llm.Gemini, Host: p.host, Header: p.header,
		ImageTokens: 2240,
		ToolTokens:  200,
		NoGIF:       true,
		CanCount:    true,
		TakesCallID: func(id string) bool { return len(id) <= 64 },
	}
	if p.old {
		traits.ImageTokens = 16 * 258 // tiles of 768 pixels, in 3,072 a side
	}
	return traits
}

// KeepBlock keeps a thought that was signed.
func (*protocol) KeepBlock(block rawjson.Value) string {
	if !block.Get("thought").IsTrue() {
		return ""
	}
	return thoughtBlock(block)
}

func (*protocol) KeepExtra(extra rawjson.Value, _ llm.Part) string { return signatureExtra(extra) }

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
