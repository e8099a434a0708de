package compat

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

var embeddingFields = map[string]string{"inputs": "input"}

// readEmbeddings reads a request for embeddings, and whether they are wanted in base64.
func readEmbeddings(body []byte) (a *asked, packed bool) {
	a = &asked{fieldAt: embeddingFields}
	o := a.readCommon(body)
	input, format := o.get("input").needed(), o.get("encoding_format")
	if first := input.First(); first.Exists() && !first.IsString() && !first.IsObject() {
		input.refuse(refusal.NotSupported, "Send texts, and no token ids. In LangChain for Python, set check_embedding_ctx_length=False.")
	}
	a.Job, a.Inputs, a.Dimensions = llm.Embedding, input.texts(), int(min(orZero(o.get("dimensions").positive()), math.MaxInt32))
	format.is(format.Is("float") || format.Is("base64"), "float or base64")
	return a, format.Is("base64")
}

func (x *exchange) embed(ctx context.Context) error {
	var packed bool
	err := x.askWhole(ctx, true, func(body []byte) (a *asked) {
		a, packed = readEmbeddings(body)
		return a
	})
	if err != nil {
		return err
	}
	// The reply is written as it is made, since as text it is some three times the vectors' size.
	out, tokens := x.out.json(), x.answer.Usage.Input
	out.raw(`{"object":"list","data":[`)
	for i, vector := range x.answer.Vectors {
		if out.err != nil {
			return out.err
		} else if i > 0 {
			out.raw(",")
		}
		out.raw(`{"object":"embedding","index":`, strconv.Itoa(i), `,"embedding":`)
		out.buffer = appendVector(out.buffer, vector, packed)
		out.raw("}")
	}
	out.raw(`],"model":`)
	out.quoted(x.answer.Assistant.ID)
	out.raw(`,"usage":`)
	out.object(obj{"prompt_tokens": tokens, "total_tokens": tokens})
	out.raw(`,"stipend":`)
	out.object(x.receipt())
	out.raw("}")
	return nil
}

func appendVector(out []byte, vector []float32, packed bool) []byte {
	if packed {
		data, _ := binary.Append(nil, binary.LittleEndian, vector) // floats have a fixed size
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), data), '"')
	}
	out = append(out, '[')
	for i, v := range vector {
		if i > 0 {
			out = append(out, ',')
		}
		out = strconv.AppendFloat(out, float64(v), 'g', -1, 32)
	}
	return append(out, ']')
}

// askWhole reads an embedding or a transcription, and gets its answer.
func (x *exchange) askWhole(ctx context.Context, json bool, read func([]byte) *asked) (err error) {
	if err := x.read(json, read); err != nil {
		return err
	}
	if x.answer, err = x.Agent.AskWhole(ctx, agent.Task{Caller: x.call.Person, Request: x.asked.Request, Share: x.call.Share}); x.answer != nil {
		x.setHeaders()
	}
	return err
}
