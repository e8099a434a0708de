// Package amount parses and formats money and token counts for people, without rounding.
package amount

import (
	"fmt"
	"strconv"
	"strings"
)

// Money formats millionths exactly, with at least two decimals: 2.50, -0.000125.
func Money(micros int64) string {
	sign, n := splitSign(micros)
	text := fmt.Sprintf("%s%d.%06d", sign, n/1e6, n%1e6)
	return text[:len(text)-4] + strings.TrimRight(text[len(text)-4:], "0")
}

// Count formats a count in groups of three digits: 1,234,567.
func Count(count int64) string {
	sign, n := splitSign(count)
	digits := strconv.FormatUint(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return sign + digits
}

// splitSign returns the magnitude unsigned, since that of math.MinInt64 fits no int64.
func splitSign(n int64) (sign string, magnitude uint64) {
	if n < 0 {
		return "-", -uint64(n)
	}
	return "", uint64(n)
}
