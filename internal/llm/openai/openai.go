// Package openai is the codec for Chat Completions, at OpenAI and at the many
// servers that are nearly compatible with it.
//
// How their requests differ is in one table, in dialect.go. Answers are read
// without it, so a server of an unknown kind is still counted right.
package openai

import (
	"regexp"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

type object = rawjson.Object

var (
	callID       = regexp.MustCompile(`^[!-~]{1,40}$`)
	strictCallID = regexp.MustCompile(`^[A-Za-z0-9]{9}$`)
)

type codec struct{ *Server }

// New returns the codec for an endpoint.
func New(e llm.Endpoint) (llm.Codec, error) {
	server, err := NewServer(e)
	switch {
	case err != nil:
		return nil, err
	case e.Job == llm.Embedding:
		return embedder{Server: server}, nil
	case e.Job == llm.Transcription:
		return transcriber{Server: server}, nil
	}
	return codec{server}, nil
}

func (c codec) Traits() llm.Traits {
	traits := c.SharedTraits()
	traits.Name, traits.AcceptsCallID = llm.OpenAI, callID.MatchString
	traits.Media, traits.Schemas = c.MediaLimits(), c.SchemaRules()
	traits.CanCount, traits.Audio, traits.AudioCost = c.dialect.counts, c.audioFormats(), c.audioCost
	traits.NoPDF = c.IsLocal()
	if c.dialect.strict {
		traits.AcceptsCallID = strictCallID.MatchString
	}
	return traits
}

// SanitizeBlock keeps the reasoning that the server wants back. A block holds the
// fields of the model's message that it came in.
func (c codec) SanitizeBlock(block rawjson.Value) string {
	for _, field := range c.dialect.replayFields {
		value := block.Get(field)
		if field != reasoningDetails && value.HasText() {
			return block.Strings(field).String()
		}
		if details := sanitizeDetails(value); field == reasoningDetails && len(details) > 0 {
			return object{field: details}.String()
		}
	}
	return ""
}

// SanitizeExtra keeps the signature that Gemini puts on a call when it speaks this
// protocol.
func (c codec) SanitizeExtra(extra rawjson.Value, on llm.Part) string {
	if on.Kind != llm.CallPart || c.dialect.strict {
		return ""
	}
	return callExtra(extra.Get("extra_content"))
}

func callExtra(content rawjson.Value) string {
	for _, maker := range []string{"google", "vertex"} {
		if signed := content.Get(maker).Strings("thought_signature"); len(signed) > 0 {
			return object{"extra_content": object{maker: signed}}.String()
		}
	}
	return ""
}
