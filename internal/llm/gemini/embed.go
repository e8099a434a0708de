package gemini

import (
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// embedder is the codec for embeddings, which Vertex has in two forms of its own.
type embedder struct {
	llm.Plain
	host, model string
	// method is one of the keys of maxInputs, and url ends with it.
	method, url string
}

var maxInputs = map[string]int{"batchEmbedContents": 100, "predict": 250, "embedContent": 1}

func newEmbedder(c *codec, urlOf func(method string) string) *embedder {
	method := "batchEmbedContents"
	if c.vertex {
		if method = "predict"; strings.Contains(c.model, "gemini") && c.model != "gemini-embedding-001" {
			method = "embedContent"
		}
	}
	return &embedder{host: c.host, model: c.model, method: method, url: urlOf(method)}
}

func (c *embedder) Traits() llm.Traits {
	return llm.Traits{Name: llm.Gemini, Host: c.host, MaxInputs: maxInputs[c.method], NoPDF: true}
}

func (c *embedder) Request(q llm.Question) (llm.Request, error) {
	shortened := func(o object) object {
		if q.Dimensions > 0 {
			o["outputDimensionality"] = int64(q.Dimensions)
		}
		return o
	}
	items := make([]object, len(q.Inputs))
	for i, text := range q.Inputs {
		switch content := (object{"parts": []object{{"text": text}}}); c.method {
		case "predict":
			items[i] = object{"content": text}
		case "embedContent":
			items[i] = object{"content": content, "embedContentConfig": shortened(object{})}
		default:
			items[i] = shortened(object{"model": "models/" + c.model, "content": content})
		}
	}
	body := map[string]object{
		"batchEmbedContents": {"requests": items}, "predict": {"instances": items, "parameters": shortened(object{})}, "embedContent": items[0],
	}[c.method]
	return llm.Request{URL: c.url, Body: body}, nil
}

func (*embedder) Decoder(acc *llm.Accumulator) func(rawjson.Value) {
	return llm.VectorDecoder(acc, false)
}
