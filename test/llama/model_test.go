package llama_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// fixedAnswer is what the test's model says, whatever it is asked, unless a schema forbids it.
const fixedAnswer = "A stipend is a fixed allowance, paid at regular times."

// model writes a model for llama-server, and returns its path. It has one layer
// of zeros, so that the next token depends on the last alone: each word of the
// answer leads to the next, the last to the end, and any other token to the first.
func model(t *testing.T) string {
	const (
		width, end                     = 64, 2
		normal, unknown, control, char = 1, 2, 3, 6
	)
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, char)
	}
	firstWord := len(tokens)
	for i, word := range strings.Fields(fixedAnswer) {
		if i > 0 {
			word = "▁" + word
		}
		tokens, kinds = append(tokens, word), append(kinds, normal)
	}

	// A token's embedding marks how many words have been said.
	embedding, output := make([]float32, len(tokens)*width), make([]float32, len(tokens)*width)
	for token := range tokens {
		said := max(0, token-firstWord+1)
		embedding[token*width+said] = 1
		if said > 0 {
			output[token*width+said-1] = 10
		}
	}
	output[end*width+len(tokens)-firstWord] = 10

	var g gguf
	g.set("general.architecture", "llama")
	g.set("llama.context_length", uint32(4096))
	g.set("llama.block_count", uint32(1))
	g.set("llama.embedding_length", uint32(width))
	g.set("llama.feed_forward_length", uint32(width))
	g.set("llama.attention.head_count", uint32(1))
	g.set("llama.attention.layer_norm_rms_epsilon", float32(1e-5))
	g.set("tokenizer.ggml.model", "llama")
	g.set("tokenizer.ggml.tokens", tokens)
	g.set("tokenizer.ggml.token_type", kinds)
	g.set("tokenizer.chat_template", "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}")
	g.set("tokenizer.ggml.add_space_prefix", false) // or a grammar would not take the prompt's end
	g.tensor("token_embd", embedding, width, len(tokens))
	g.tensor("output", output, width, len(tokens))
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		g.tensor(name, slices.Repeat([]float32{1}, width), width)
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		g.tensor("blk.0."+name, make([]float32, width*width), width, width)
	}
	file := filepath.Join(t.TempDir(), "saying.gguf")
	if err := os.WriteFile(file, g.file(), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// gguf builds a file in version 3 of llama.cpp's format.
type gguf struct {
	keys, tensors           uint64
	metadata, index, values bytes.Buffer
}

func (g *gguf) set(key string, value any) {
	const anUint32, anInt32, aFloat32, aBool, aString, anArray uint32 = 4, 5, 6, 7, 8, 9
	g.keys++
	switch v := value.(type) {
	case uint32:
		put(&g.metadata, key, anUint32, v)
	case bool:
		put(&g.metadata, key, aBool, v)
	case float32:
		put(&g.metadata, key, aFloat32, v)
	case string:
		put(&g.metadata, key, aString, v)
	case []int32:
		put(&g.metadata, key, anArray, anInt32, uint64(len(v)), v)
	case []string:
		put(&g.metadata, key, anArray, aString, uint64(len(v)))
		for _, s := range v {
			put(&g.metadata, s)
		}
	}
}

func (g *gguf) tensor(name string, values []float32, shape ...int) {
	const ofFloat32 uint32 = 0
	g.tensors++
	put(&g.index, name+".weight", uint32(len(shape)))
	for _, size := range shape {
		put(&g.index, uint64(size))
	}
	put(&g.index, ofFloat32, uint64(g.values.Len()))
	put(&g.values, values)
	align(&g.values)
}

func (g *gguf) file() []byte {
	var file bytes.Buffer
	put(&file, []byte("GGUF"), uint32(3), g.tensors, g.keys, g.metadata.Bytes(), g.index.Bytes())
	align(&file)
	return append(file.Bytes(), g.values.Bytes()...)
}

func put(b *bytes.Buffer, values ...any) {
	for _, value := range values {
		if s, ok := value.(string); ok {
			put(b, uint64(len(s)), []byte(s))
		} else if err := binary.Write(b, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

func align(b *bytes.Buffer) { b.Write(make([]byte, -b.Len()&31)) }
