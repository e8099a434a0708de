package protocols_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/protocols"
	"github.com/stipend/stipend/internal/refusal"
)

func FuzzAnthropic(f *testing.F) { fuzzDecoder(f, llm.Anthropic) }
func FuzzOpenAI(f *testing.F)    { fuzzDecoder(f, llm.OpenAI) }
func FuzzResponses(f *testing.F) { fuzzDecoder(f, llm.Responses) }
func FuzzGemini(f *testing.F)    { fuzzDecoder(f, llm.Gemini) }

func fuzzDecoder(f *testing.F, protocol string) {
	s := scripts[protocol]
	f.Add(events(s.toolTurn...), uint64(1))
	f.Add(events(s.whole(`\ud83d\udc08 犬`)...), uint64(2))
	f.Add(events(s.start, s.say("a"), s.busy), uint64(3))
	f.Fuzz(func(t *testing.T, body string, seed uint64) {
		// On the fake clock, the pauses before retries take no time.
		synctest.Test(t, func(t *testing.T) {
			c := inMemory(t, protocol, func(*http.Request) io.Reader { return strings.NewReader(body) })
			whole := ask(t, c, hello())
			checkOutcome(t, whole)
			saysOutput := strings.Contains(body, "output_tokens") || strings.Contains(body, "completion_tokens")
			if u := whole.Usage; len(whole.text) > 0 && (u.Input == 0 || u.Output == 0 && !saysOutput) {
				t.Errorf("text was free, though the provider did not say so: %s", toJSON(u))
			}
			split := ask(t, inMemory(t, protocol, func(*http.Request) io.Reader { return inPieces(body, seed, 40) }), hello())
			equal(t, "the outcome in pieces", split.steady(), whole.steady())
			for _, next := range protocols.Names() {
				checkSendable(t, next, continueWith(hello(), whole.Parts))
			}
		})
	})
}

func checkOutcome(t *testing.T, o outcome) {
	if (o.failure == nil) != (o.Stop != 0) || o.Stop == llm.StopToolCalls && callsOf(o.Parts) == nil {
		t.Errorf("stop %d with failure %v", o.Stop, o.failure)
	}
	u := o.Usage
	parts := int64(0)
	for _, part := range []*int64{u.Cached, u.CacheWrite} {
		if part != nil {
			parts += *part
		}
	}
	if parts < 0 || parts > u.Input || u.Output < 0 || max(u.Input, u.Output) > 1<<31 {
		t.Errorf("usage: %s", toJSON(u))
	}
	texts := slices.Concat(o.text, o.reasoning)
	if slices.Contains(texts, "") {
		t.Error("an empty delta")
	}
	texts = append(texts, o.Evidence.Model, o.Evidence.Lane, o.Evidence.RequestID)
	for _, p := range o.Parts {
		texts = append(texts, p.Text, p.Extra)
		if p.Call != nil {
			texts = append(texts, p.Call.ID, p.Call.Name, p.Call.Input)
		}
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			t.Errorf("invalid UTF-8: %q", text)
		}
	}
}

// steady leaves out what differs from run to run.
func (o outcome) steady() string {
	o.Evidence.Latency = 0
	all := toJSON([]any{o.Answer, o.text, o.reasoning, o.failure})
	for _, call := range callsOf(o.Parts) {
		if strings.HasPrefix(call.ID, llm.GeneratedCallIDPrefix) {
			all = strings.ReplaceAll(all, call.ID, "made")
		}
	}
	return all
}

// checkSendable tests that q passes Prepare and leaves as valid JSON.
func checkSendable(t *testing.T, protocol string, q llm.Question) {
	c := inMemory(t, protocol, func(r *http.Request) io.Reader {
		body, _ := io.ReadAll(r.Body)
		if !json.Valid(body) || !utf8.Valid(body) || int64(len(body)) != r.ContentLength {
			t.Errorf("%s was sent %d bytes as %d: %q", protocol, len(body), r.ContentLength, body)
		}
		return http.NoBody
	})
	q = prepare(t, c, q)
	checkNormalized(t, q)
	equal(t, "prepared again", prepare(t, c, q), q)
	if estimate := c.Estimate(q); estimate <= 0 || estimate > c.Bound(q) {
		t.Errorf("estimate %d, bound %d", estimate, c.Bound(q))
	}
	ask(t, c, q)
}

// FuzzPrepare builds a history from a plan, one byte a step.
func FuzzPrepare(f *testing.F) {
	f.Add([]byte{0, 2, 3, 1, 7, 2, 4, 0, 5, 2}, "c", `{"type":"thinking","signature":"s","thought":true,"thoughtSignature":"s"}`)
	f.Add([]byte{1, 7, 8, 4, 4, 6, 0, 5, 9}, "", `{"type":"reasoning","encrypted_content":"e","phase":"commentary","reasoning_details":[{"type":"reasoning.text"}]}`)
	f.Fuzz(func(t *testing.T, plan []byte, word, object string) {
		for _, protocol := range protocols.Names() {
			parts := []llm.Part{
				2: text("Hi"), image("image/png", []byte(word)), call(word, "f", object), result(word, word, true),
				withExtra(call("c", "f", "{}"), object), block(protocol, object), withExtra(text(word), object), result("c", "", false),
			}
			q := llm.Question{System: word, Tools: []llm.Tool{{Name: "f", Description: word, Schema: object}}}
			for _, step := range plan {
				if step %= 10; step < 2 {
					q.Messages = append(q.Messages, llm.Message{Role: llm.Role(step + 1)})
				} else if n := len(q.Messages); n > 0 {
					q.Messages[n-1].Parts = append(q.Messages[n-1].Parts, parts[step])
				}
			}
			before := toJSON(q)
			_, err := offline(t, protocol).Prepare(q)
			equal(t, "the argument", toJSON(q), before)
			if err == nil {
				checkSendable(t, protocol, q)
			} else if reason := refusal.ReasonOf(err); reason != refusal.Malformed && reason != refusal.TooLarge {
				t.Errorf("error: %v", err)
			}
		}
	})
}
