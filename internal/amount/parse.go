package amount

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// None is how no limit is written.
const None = "none"

// Parser reads limits as people and spreadsheets write them: 2.50, 2,50 €,
// 1'234.50, 200k, 2E+05. It refuses what could be read in two ways.
type Parser struct {
	// Currency is the code that money may be marked with.
	Currency string
	// Decimal is the writer's decimal mark where other numbers have shown it, else "".
	Decimal string
}

var symbols = map[string][]string{
	"$": {"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"}, "US$": {"USD"}, "R$": {"BRL"}, "€": {"EUR"}, "£": {"GBP"},
	"¥": {"JPY", "CNY"}, "₹": {"INR"}, "₩": {"KRW"}, "KR": {"SEK", "NOK", "DKK"}, "ZŁ": {"PLN"},
}

var (
	marked  = regexp.MustCompile(`^([^\d.,+-]*)(.*?)([^\d.,]*)$`)
	number  = regexp.MustCompile(`^([\d., ']*\d[.,]?)(?:E([+-]?\d{1,2}))?$`)
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}(_\d{2,3})*_\d{3}$`)
	// ambiguous matches 1,234, which is a little more than one, or more than a thousand.
	ambiguous = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
)

// split returns a limit's number and the unit around it, or none for no limit.
func split(text string) (digits, unit string, none bool) {
	text = strings.ToUpper(strings.TrimSpace(strings.NewReplacer("’", "'", "_", " ", "−", "-").Replace(norm.NFKC.String(text))))
	if text == "" || text == "NONE" || text == "UNLIMITED" || text == "NO LIMIT" {
		return "", "", true
	}
	match := marked.FindStringSubmatch(text)
	if match == nil {
		return text, "", false
	}
	return strings.TrimSpace(match[2]), strings.TrimSpace(match[1]) + strings.TrimSpace(match[3]), false
}

// Money returns millionths, or nil for no limit.
func (p Parser) Money(text string) (*int64, error) {
	digits, unit, none := split(text)
	if none {
		return nil, nil
	}
	if err := checkUnsigned(text); err != nil {
		return nil, err
	}
	value, err := p.read(digits, false, "an amount such as 2.50")
	if err != nil {
		return nil, err
	}
	if unit != "" && unit != p.Currency && !slices.Contains(symbols[unit], p.Currency) {
		return nil, fmt.Errorf("amounts are in %s; write a plain one, such as 2.50", cmp.Or(p.Currency, "the instance's currency"))
	}
	millionths := value.Mul(value, big.NewRat(1e6, 1))
	// Spreadsheets write 0.3 as 0.30000000000000004.
	if rounded, _ := new(big.Rat).SetString(millionths.FloatString(6)); rounded.IsInt() {
		millionths = rounded
	}
	return whole(millionths, "an amount has at most six decimals")
}

// Tokens returns a count, or nil for no limit. It takes k and M for thousands and millions.
func (p Parser) Tokens(text string) (*int64, error) {
	const example = "a count such as 200000, 200k or 1.5M"
	digits, unit, none := split(text)
	if none {
		return nil, nil
	}
	if err := checkUnsigned(text); err != nil {
		return nil, err
	}
	factor, ok := map[string]int64{"": 1, "K": 1e3, "M": 1e6}[unit]
	if !ok {
		return nil, errors.New("write " + example + ", or " + None)
	}
	value, err := p.read(digits, factor == 1, example)
	if err != nil {
		return nil, err
	}
	return whole(value.Mul(value, big.NewRat(factor, 1)), "tokens come whole")
}

func whole(value *big.Rat, notWhole string) (*int64, error) {
	switch {
	case !value.IsInt():
		return nil, errors.New(notWhole)
	case value.Cmp(big.NewRat(1e18, 1)) > 0:
		return nil, errors.New("it is too large; for no limit, write " + None)
	}
	return new(value.Num().Int64()), nil
}

// read reads a number. In a count, 200.000 can only be two hundred thousand,
// unless the point is known to be the writer's decimal mark.
func (p Parser) read(text string, count bool, example string) (*big.Rat, error) {
	bad := errors.New("write " + example + ", or " + None)
	match := number.FindStringSubmatch(text)
	if match == nil {
		return nil, bad
	}
	digits, exponent := match[1], match[2]
	mark := decimalMark(digits)
	if ambiguous.MatchString(digits) && exponent == "" {
		switch {
		case count && p.Decimal != mark, p.Decimal != "" && p.Decimal != mark:
			mark = ""
		case count, p.Decimal == "":
			before, after, _ := strings.Cut(digits, mark)
			return nil, fmt.Errorf("it is ambiguous: write %s%s, or %s.%s0", before, after, before, after)
		}
	}
	integer, fraction := digits, ""
	if mark != "" {
		integer, fraction, _ = strings.Cut(digits, mark)
	}
	integer = strings.NewReplacer(".", "_", ",", "_", " ", "_", "'", "_").Replace(integer)
	if strings.Contains(integer, "_") && !grouped.MatchString(integer) {
		return nil, bad
	}
	value, ok := new(big.Rat).SetString("0" + strings.ReplaceAll(integer, "_", "") + "." + fraction + "0e" + cmp.Or(exponent, "0"))
	if !ok {
		return nil, bad
	}
	return value, nil
}

// decimalMark returns a number's last point or comma, if it has only one of that kind.
func decimalMark(digits string) string {
	if i := strings.LastIndexAny(digits, ".,"); i >= 0 && strings.Count(digits, digits[i:i+1]) == 1 {
		return digits[i : i+1]
	}
	return ""
}

// DecimalOf returns the decimal mark that some limits show beyond doubt, or "".
func DecimalOf(texts []string) string {
	found := ""
	for _, text := range texts {
		digits, _, _ := split(text)
		if mark := decimalMark(digits); mark != "" && !ambiguous.MatchString(digits) {
			if found != "" && found != mark {
				return ""
			}
			found = mark
		}
	}
	return found
}
