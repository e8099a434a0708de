// Package responses is the codec for OpenAI's Responses API.
//
// Nothing is stored at the provider. So reasoning travels with the history, as
// encrypted blocks, and no item is ever sent as a bare id that refers to one.
package responses

import (
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/openai"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

type object = rawjson.Object

var callID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

type codec struct{ *openai.Server }

// New returns the codec for an endpoint.
func New(e llm.Endpoint) (llm.Codec, error) {
	server, err := openai.NewServer(e)
	if err != nil {
		return nil, err
	}
	return codec{server}, nil
}

func (c codec) Traits() llm.Traits {
	traits := c.SharedTraits()
	traits.Name, traits.AcceptsCallID = llm.Responses, callID.MatchString
	traits.Media, traits.Schemas = c.MediaLimits(), c.SchemaRules()
	traits.MinOutput, traits.NoTrailingBlock, traits.CanCount = 16, true, true
	traits.ImagesInResults, traits.NoPDF = !c.IsLocal(), c.IsLocal()
	traits.Takes.Rejects |= llm.StopTexts | llm.Seed
	return traits
}

func (codec) SanitizeBlock(block rawjson.Value) string { return reasoningBlock(block) }

func (codec) SanitizeExtra(extra rawjson.Value, on llm.Part) string {
	if on.Kind != llm.TextPart || strings.TrimSpace(on.Text) == "" {
		return ""
	}
	return phaseExtra(extra)
}

// reasoningBlock rebuilds a reasoning item. It returns "" for one that does not
// hold its reasoning, since the provider would look for that in its store.
func reasoningBlock(item rawjson.Value) string {
	content := texts(item.Get("content"), "reasoning_text")
	if !item.Get("type").Is("reasoning") || !item.Get("encrypted_content").HasText() && content == nil {
		return ""
	}
	// The last two are OpenRouter's, for the models behind it.
	block := item.Strings("type", "id", "encrypted_content", "signature", "format")
	block["summary"] = texts(item.Get("summary"), "summary_text")
	if content != nil {
		block["content"] = content
	}
	return block.String()
}

// texts rebuilds those parts in a list that are text of one type.
func texts(list rawjson.Value, kind string) []object {
	var kept []object
	for part := range list.Items() {
		if part.Get("type").Is(kind) {
			kept = append(kept, object{"type": kind, "text": part.Get("text").String()})
		}
	}
	return kept
}

// phaseExtra returns the phase of a message as an extra, or "".
func phaseExtra(message rawjson.Value) string {
	if phase := message.Get("phase"); phase.Is("commentary") || phase.Is("final_answer") {
		return message.Strings("phase").String()
	}
	return ""
}
