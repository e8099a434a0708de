package llm

import (
	"slices"
	"sync"

	"github.com/tiktoken-go/tokenizer/codec"
)

const (
	// maxTokenized is how many bytes of one question are tokenized, which takes about 0.2 s.
	maxTokenized = 256 << 10
	// A text gets one token in tokenizerMargin more, since the library is not the provider's own.
	tokenizerMargin = 50
)

// o200k is loaded by the first question that needs it.
var o200k = sync.OnceValue(codec.NewO200kBase)

// tokenized has the tokens of some of a question's prose.
type tokenized map[string]int64

func (t tokenized) of(text string, prose bool) (tokens int64, known bool) {
	if !prose || t == nil {
		return 0, false
	}
	tokens, known = t[text]
	return tokens, known
}

// CanTokenize reports whether the model's tokenizer is known, and was not yet run on the question.
func (c *Client) CanTokenize(q Question) bool { return c.traits.O200k && q.tokenized == nil }

// Tokenize has Bound and Estimate take a question's newest prose by its tokens. It
// tokenizes only if afford allows that many bytes.
func (c *Client) Tokenize(q *Question, afford func(bytes int) bool) {
	q.tokenized = tokenized{}
	var texts, chosen []string
	walk(*q, func(text string, prose bool) {
		if prose {
			texts = append(texts, text)
		}
	})
	bytes := 0
	for _, text := range slices.Backward(texts) {
		if bytes+len(text) <= maxTokenized {
			bytes, chosen = bytes+len(text), append(chosen, text)
		}
	}
	if !afford(bytes) {
		return
	}
	for _, text := range chosen {
		if n, err := o200k().Count(text); err == nil {
			q.tokenized[text] = int64(min(n+n/tokenizerMargin+1, len(text)))
		}
	}
}
