// Package anthropic speaks Anthropic's Messages API.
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
)

const (
	vendorHost = "api.anthropic.com"
	// version is the one that every compatible server knows.
	version = "2023-06-01"
)

var callID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

type protocol struct {
	base   llm.Base
	header http.Header
	model  string
	cache  bool
}

// New returns the protocol for an endpoint.
func New(e llm.Endpoint) (llm.Protocol, error) {
	base, err := e.Base("https://" + vendorHost)
	if err == nil && base.Host == vendorHost {
		err = e.RequireKey(base.Host)
	}
	if err != nil {
		return nil, err
	}
	if path, pasted := strings.CutSuffix(base.Path, "/messages"); pasted {
		base.Path = path
	} else {
		base.Path = strings.TrimSuffix(base.Path, "/v1") + "/v1"
	}
	header := http.Header{"Anthropic-Version": {version}}
	if e.Key != "" {
		header.Set("X-Api-Key", e.Key)
	}
	return &protocol{base: base, header: header, model: e.Model, cache: e.Cache}, nil
}

func (p *protocol) Traits() llm.Traits {
	return llm.Traits{
		Name: llm.Anthropic, Host: p.base.Host, Header: p.header,
		ImageTokens: 4800, // larger images are scaled down to 4,784 tokens
		ToolTokens:  900,  // the system prompt for tools has been seen at 300 to 700
		BlocksLead:  true,
		CanCount:    true,
		TakesCallID: callID.MatchString,
	}
}

func (*protocol) KeepBlock(block rawjson.Value) string {
	switch kind := block.Get("type"); {
	case kind.Is("thinking") && block.Get("signature").HasText():
		return thinkingBlock(block.Get("thinking").String(), block.Get("signature").String())
	case kind.Is("redacted_thinking") && block.Get("data").HasText():
		return block.Strings("type", "data").String()
	}
	return ""
}

func (*protocol) KeepExtra(rawjson.Value, llm.Part) string { return "" }

// thinkingBlock returns "" without a signature, since the API would refuse that.
// The text may be empty.
func thinkingBlock(text, signature string) string {
	if signature == "" {
		return ""
	}
	return rawjson.Object{"type": "thinking", "thinking": text, "signature": signature}.String()
}
