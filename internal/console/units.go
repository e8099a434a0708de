package console

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stipend/stipend/internal/amount"
)

// units writes money in the instance's currency.
type units struct{ currency string }

var symbols = map[string]string{"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}

func (u units) marked(number string) string {
	if symbol, ok := symbols[u.currency]; ok {
		return symbol + number
	}
	return u.currency + "\u00a0" + number
}

func (u units) exactMoney(micros int64) string { return u.marked(amount.Money(micros)) }

// money rounds to hundredths, but never makes something look like nothing.
func (u units) money(micros int64) string {
	if micros < 10_000 {
		return u.exactMoney(micros)
	}
	cents := (micros + 5_000) / 10_000
	return u.marked(fmt.Sprintf("%s.%02d", amount.Count(cents/100), cents%100))
}

// axisMoney does not round, since an axis can step by half a hundredth.
func (u units) axisMoney(micros int64) string {
	if micros%10_000 != 0 {
		return u.exactMoney(micros)
	}
	return u.money(micros)
}

// short writes a large count to about three digits: 12.5k, 340M.
func short(n int64) string {
	if n < 10_000 {
		return amount.Count(n)
	}
	value, suffixes := float64(n)/1e3, "kMBT"
	for value >= 999.5 && len(suffixes) > 1 {
		value, suffixes = value/1e3, suffixes[1:]
	}
	decimals := 1
	if value >= 100 {
		decimals = 0
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', decimals, 64), ".0") + suffixes[:1]
}

func duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(1, d.Milliseconds()))
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%d min %d s", int(d.Minutes()), int(d.Seconds())%60)
}

func when(moment *timestamppb.Timestamp) string { return moment.AsTime().Format("2 Jan 2006, 15:04") }

// day writes a moment for a date field. Nil is empty.
func day(moment *timestamppb.Timestamp) string {
	if moment == nil {
		return ""
	}
	return moment.AsTime().Format(time.DateOnly)
}

func plural[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return amount.Count(int64(n)) + " " + many
}
