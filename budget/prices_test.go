package budget

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/stipend/stipend/internal/llm"
)

func price(text string) Price {
	p, err := ParsePrice(text)
	if err != nil {
		panic(err)
	}
	return p
}

func TestAPriceIsAPlainDecimal(t *testing.T) {
	for text, want := range map[string]string{"3": "3", "2.50": "2.5", ".075": "0.075", "0": "0", "010": "10", "0.000000000001": "0.000000000001"} {
		if got := price(text).String(); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"", ".", "-1", "1,5", "1e3", "1/3", "0x10", "3 USD", "10000000", "NaN"} {
		if _, err := ParsePrice(text); err == nil {
			t.Errorf("%q was taken for a price", text)
		}
	}
}

func TestNoQuestionWithinItsBoundsCostsMoreThanItsHold(t *testing.T) {
	some := rapid.Custom(func(t *rapid.T) Price {
		return price(fmt.Sprintf("%d.%03d", rapid.IntRange(0, 80).Draw(t, "whole"), rapid.IntRange(0, 999).Draw(t, "part")))
	})
	maybe := rapid.OneOf(some, rapid.Just(Price{}))
	rapid.Check(t, func(t *rapid.T) {
		p := &Prices{
			Input: some.Draw(t, "input"), Output: some.Draw(t, "output"), CacheRead: maybe.Draw(t, "read"), CacheWrite: maybe.Draw(t, "write"),
			LongAbove: rapid.Int64Range(0, 1000).Draw(t, "above"), LongInput: some.Draw(t, "long input"), LongOutput: some.Draw(t, "long output"),
		}
		upTo := func(most int64) int64 { return most - rapid.Int64Range(0, most).Draw(t, "less") }
		for range 20 {
			input, output := upTo(2000), upTo(2000)
			u := llm.Usage{Input: upTo(input), Output: upTo(output), Cached: new(upTo(input)), CacheWrite: new(upTo(input))}
			if cost, most := p.Cost(u), p.maxCost(input, output, true); cost > most {
				t.Fatalf("it costs %d, and %d was held", cost, most)
			}
		}
	})
}
