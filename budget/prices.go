package budget

import (
	"errors"
	"math/big"
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/llm"
)

// Price is an exact price per million tokens, and so of one token in millionths.
// The zero value is a price that was not set.
type Price struct {
	exact *big.Rat
	// premium is what a cache write costs by default, where this is the price of input.
	premium *big.Rat
}

// Seven digits before the point keep any question's cost far inside an int64.
var priceForm = regexp.MustCompile(`^(\d{1,7}(\.\d{0,12})?|\.\d{1,12})$`)

// ParsePrice reads a decimal such as 0.075.
func ParsePrice(text string) (Price, error) {
	if strings.Contains(text, ",") {
		return Price{}, errors.New("write the price with a decimal point and no commas, such as 0.15")
	}
	if !priceForm.MatchString(text) {
		return Price{}, errors.New("a price is a plain decimal, such as 0.15, below ten million and with at most 12 decimals")
	}
	exact, _ := new(big.Rat).SetString(text)
	return Price{exact, new(big.Rat).Mul(exact, writePremium)}, nil
}

// String returns the shortest decimal, or "" for a price that was not set.
func (p Price) String() string {
	if p.exact == nil {
		return ""
	}
	digits, _ := p.exact.FloatPrec()
	return p.exact.FloatString(digits)
}

// Prices are what an assistant costs. Input and Output must be set; a nil
// *Prices costs nothing.
type Prices struct {
	Input, Output Price
	// CacheRead defaults to Input, and CacheWrite to 1.25 times Input.
	CacheRead, CacheWrite Price
	// Above LongAbove input tokens, where that is set, the whole question costs
	// LongInput and LongOutput, and cache prices scale with the input's.
	LongAbove             int64
	LongInput, LongOutput Price
	// These two, where set, take the place of that scaling.
	LongCacheRead, LongCacheWrite Price
	// Audio is for input tokens of audio, at any length, and defaults to that of other input.
	// Minute is for each minute of audio, and not per million.
	Audio, Minute Price
	// USD says that the prices are in US dollars, as the costs that providers report
	// are. A question then costs at least what its provider reports.
	USD bool
}

// rates are the prices of one tier, with defaults filled in.
type rates struct{ input, output, read, write *big.Rat }

var writePremium = big.NewRat(5, 4)

// ratesFor returns the rates of a question with that much input.
func (p *Prices) ratesFor(input int64) rates {
	premium := p.Input.premium
	r := rates{p.Input.exact, p.Output.exact, p.CacheRead.exact, p.CacheWrite.exact}
	if p.LongAbove > 0 && input > p.LongAbove {
		premium = p.LongInput.premium
		r = rates{p.LongInput.exact, p.LongOutput.exact, p.scaled(r.read, p.LongCacheRead), p.scaled(r.write, p.LongCacheWrite)}
	}
	if r.read == nil {
		r.read = r.input
	}
	if r.write == nil {
		r.write = premium
	}
	return r
}

func (p *Prices) scaled(cache *big.Rat, given Price) *big.Rat {
	if given.exact != nil {
		return given.exact
	}
	if cache == nil || p.Input.exact.Sign() == 0 {
		return cache
	}
	long := new(big.Rat).Mul(cache, p.LongInput.exact)
	return long.Quo(long, p.Input.exact)
}

// Cost returns what the usage costs, in millionths.
func (p *Prices) Cost(u llm.Usage) int64 {
	if p == nil {
		return 0
	}
	r := p.ratesFor(u.Input)
	var audio item
	if p.Audio.exact != nil {
		audio = item{min(orZero(u.Audio), u.Input), p.Audio.exact}
	}
	text := u.Input - audio.tokens
	read := min(orZero(u.Cached), text)
	written := min(orZero(u.CacheWrite), text-read)
	cost := charge(item{text - read - written, r.input}, item{read, r.read}, item{written, r.write}, item{u.Output, r.output}, audio, p.timed(orZero(u.Seconds)))
	if p.USD {
		return max(cost, u.BilledMicros)
	}
	return cost
}

// logged returns the rates of a question with that much input as the log has them, or "" without prices.
func (p *Prices) logged(input int64) string {
	if p == nil {
		return ""
	}
	r := p.ratesFor(input)
	var decimals [4]string
	for i, rate := range []*big.Rat{r.input, r.output, r.read, r.write} {
		decimals[i] = strings.TrimSuffix(strings.TrimRight(rate.FloatString(14), "0"), ".")
	}
	return strings.Join(decimals[:], " ")
}

// outputPrice returns about what an output token costs beside that much input, in millionths.
func (p *Prices) outputPrice(input int64) (price float64) {
	if p != nil {
		price, _ = p.ratesFor(input).output.Float64()
	}
	return price
}

// maxCost returns the most that a question within these bounds can cost, with or without cache writes.
func (p *Prices) maxCost(input, output int64, writes bool) int64 {
	if p == nil {
		return 0
	}
	r := p.ratesFor(input)
	highest := r.input
	if r.read.Cmp(highest) > 0 {
		highest = r.read
	}
	if writes && r.write.Cmp(highest) > 0 {
		highest = r.write
	}
	cost := charge(item{input, highest}, item{output, r.output})
	if p.LongAbove > 0 && input > p.LongAbove {
		// The true input may be short, and nothing says that long is more expensive.
		cost = max(cost, p.maxCost(p.LongAbove, output, writes))
	}
	return cost
}

type item struct {
	tokens int64
	rate   *big.Rat
}

// charge sums the items exactly, and rounds up once.
func charge(items ...item) int64 {
	var sum, term big.Int
	over := big.NewInt(1)
	for _, it := range items {
		if it.tokens == 0 {
			continue
		}
		term.SetInt64(it.tokens).Mul(&term, it.rate.Num()).Mul(&term, over)
		sum.Mul(&sum, it.rate.Denom()).Add(&sum, &term)
		over.Mul(over, it.rate.Denom())
	}
	sum.Add(&sum, over).Sub(&sum, big.NewInt(1)).Quo(&sum, over)
	if !sum.IsInt64() {
		return maxLimit
	}
	return min(sum.Int64(), maxLimit)
}

func orZero(n *int64) int64 {
	if n == nil {
		return 0
	}
	return *n
}
