package openai

import (
	"cmp"
	"strings"

	"github.com/stipend/stipend/internal/audio"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// embedder is the codec for /embeddings.
type embedder struct {
	llm.Plain
	*Server
}

func (c embedder) Traits() llm.Traits {
	return llm.Traits{Name: llm.OpenAI, Host: c.Base.Host, MaxInputs: llm.MaxInputs, Takes: c.abilities(), NoPDF: true}
}

func (c embedder) Request(q llm.Question) (llm.Request, error) {
	body, dimensions := object{"model": c.Model, "input": q.Inputs}, "dimensions"
	switch c.dialect.name {
	case "mistral":
		dimensions = "output_dimension"
	case "openai", "azure": // some others refuse both fields
		body["encoding_format"] = "base64"
		body.SetText("user", q.Pseudonym)
	}
	if q.Dimensions > 0 {
		body[dimensions] = int64(q.Dimensions)
	}
	return llm.Request{URL: c.Base.URL("/embeddings"), Body: body}, nil
}

func (c embedder) Decoder(acc *llm.Accumulator) func(rawjson.Value) {
	return llm.VectorDecoder(acc, strings.Contains(c.Model, "pplx-embed"))
}

// transcriber is the codec for /audio/transcriptions.
type transcriber struct {
	llm.Plain
	*Server
}

func (c transcriber) labelsSpeakers() bool { return strings.Contains(c.Model, "diarize") }

func (c transcriber) Traits() llm.Traits {
	traits := llm.Traits{Name: llm.OpenAI, Host: c.Base.Host, Audio: audio.Formats(), AudioCost: c.audioCost, NoPDF: true, TranscriptRate: 12}
	if c.labelsSpeakers() {
		traits.TranscriptRate = 50 // 39 were seen
	}
	return traits
}

func (c transcriber) Request(q llm.Question) (llm.Request, error) {
	fields := map[string]string{"model": c.Model, "language": q.Language}
	if c.labelsSpeakers() {
		fields["chunking_strategy"] = "auto" // which it needs above 30 s
	}
	return llm.Request{URL: c.Base.URL("/audio/transcriptions"), Form: &llm.Form{Fields: fields, File: q.Recording}}, nil
}

// Decoder takes the whole reply, or the last event of a server that streams.
func (transcriber) Decoder(acc *llm.Accumulator) func(rawjson.Value) {
	return func(reply rawjson.Value) {
		text, kind := reply.Get("text"), cmp.Or(string(reply.Get("type").Word()), "transcript.text.done")
		switch {
		case reply.Get("error").Exists():
			acc.Fail(reply)
		case text.IsString() && kind == "transcript.text.done":
			acc.Model(reply.Get("model"))
			acc.ID(reply.Get("x_groq", "id"))
			acc.Text(text)
			acc.MayEnd()
			acc.Report(llm.ReadReport(reply.Get("usage")))
			acc.End()
		}
	}
}
