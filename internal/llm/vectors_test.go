package llm

import (
	"strings"
	"testing"
)

func FuzzVectors(f *testing.F) {
	f.Add(`{"data":[{"index":1,"embedding":"AACAPw=="},{"index":0,"embedding":[0.5]}],"usage":{"prompt_tokens":2}}`)
	f.Add(`{"predictions":[{"embeddings":{"values":[1],"statistics":{"token_count":1}}},{"embeddings":{"values":[2]}}]}`)
	f.Add(`{"embeddings":[{"values":[1,2]},{"values":[3,4]}],"error":null}`)
	f.Fuzz(func(t *testing.T, reply string) {
		acc := &Accumulator{vectors: vectors{all: make([][]float32, 2)}}
		decode := VectorDecoder(acc, false)
		read := Members(strings.NewReader(reply), 0, func(frame Frame) { decode(frame.Data) })
		for steps := 0; !acc.ended && read() == nil; steps++ {
			if steps > len(reply) {
				t.Fatal("it reads without end")
			}
		}
		if all := acc.vectors.all; acc.ended && acc.fault == nil && (len(all[0]) == 0 || len(all[0]) != len(all[1])) {
			t.Errorf("it passed with %v", all)
		}
	})
}
