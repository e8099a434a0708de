package budget

import (
	"math/big"

	"github.com/stipend/stipend/internal/llm"
)

// microsPerSecond turns a price for a minute into millionths for a second.
var microsPerSecond = big.NewRat(1_000_000, 60)

// ByTime reports whether the prices are for each minute of audio. It may be called on nil.
func (p *Prices) ByTime() bool { return p != nil && p.Minute.exact != nil }

// timed returns what so many seconds add to a cost.
func (p *Prices) timed(seconds int64) item {
	if seconds == 0 || !p.ByTime() {
		return item{}
	}
	return item{seconds, new(big.Rat).Mul(p.Minute.exact, microsPerSecond)}
}

// maxAudioCost returns the most that audio adds to maxCost, which has its tokens at the price of text.
func (p *Prices) maxAudioCost(a llm.Audio) int64 {
	if p == nil || a.Tokens == 0 {
		return 0
	}
	var dearer item
	text := p.Input.exact
	if p.LongAbove > 0 && p.LongInput.exact.Cmp(text) < 0 {
		text = p.LongInput.exact
	}
	if p.Audio.exact != nil && p.Audio.exact.Cmp(text) > 0 {
		dearer = item{a.Tokens, new(big.Rat).Sub(p.Audio.exact, text)}
	}
	return charge(dearer, p.timed(a.Seconds+1)) // a provider may round its own measure up
}

// audioWithin returns as much of a claim's audio as that much input could hold.
func (c *Claim) audioWithin(input int64) llm.Audio {
	if a := c.Audio; input < a.Tokens {
		return llm.Audio{Tokens: input, Seconds: a.Seconds * input / a.Tokens}
	}
	return c.Audio
}

// withAudio fills in what a usage does not tell of the hold's audio, with the most that it can have been.
func (h *Hold) withAudio(u llm.Usage) llm.Usage {
	if h.audio.Tokens == 0 {
		return u
	}
	if orZero(u.Audio) == 0 {
		u.Audio = new(min(h.audio.Tokens, u.Input))
	}
	if u.Seconds == nil && u.Estimated && h.prices.ByTime() {
		u.Seconds = &h.audio.Seconds
	}
	return u
}
