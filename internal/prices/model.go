package prices

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"time"
)

// Model is one entry of a table.
type Model struct {
	ID            string
	Match         *match
	ContextWindow int64 `json:"context_window"`
	// Prices are read only for a model that is used, so a form that is not known spoils no other.
	Prices json.RawMessage
}

// Rates are a model's prices at some times.
type Rates struct {
	// Of has them by the end of their setting's name, such as INPUT.
	Of map[string]*big.Rat
	// LongAbove is where those that begin with LONG_ apply, or 0.
	LongAbove int64

	since time.Time
	// daily is the start and the end of their hours, as times of day, or nil.
	daily []time.Duration
}

// Schedule has a model's rates. At any time, the last that applies is in force.
type Schedule []Rates

// endings has the settings for the table's prices.
var endings = map[string]string{
	"input_mtok": "INPUT", "output_mtok": "OUTPUT", "cache_read_mtok": "CACHE_READ", "cache_write_mtok": "CACHE_WRITE", "input_audio_mtok": "AUDIO",
	"audio_hours": "MINUTE", "input_audio_hours": "MINUTE",
}

// neverBilled are the prices of what no question uses, and of cached media, which count at the higher price of media.
var neverBilled = []string{
	"cache_write_1h_mtok", "web_searches_kcount", "storage_searches_kcount", "output_audio_mtok", "output_image_mtok", "output_video_mtok",
	"input_video_mtok", "cache_audio_read_mtok", "cache_image_read_mtok",
}

// A price is a number, or one with tiers.
type price struct {
	Base  json.Number
	Tiers []struct {
		Start int64
		Price json.Number
	}
}

func (p *price) UnmarshalJSON(data []byte) error {
	type tiered price
	if data[0] == '{' {
		return json.Unmarshal(data, (*tiered)(p))
	}
	return json.Unmarshal(data, &p.Base)
}

type conditional struct {
	Constraint map[string]string
	Prices     map[string]price
}

// Schedule returns the model's rates, or says why they cannot be counted by. With images, the assistant takes those.
func (m *Model) Schedule(images bool) (s Schedule, err error) {
	all := make([]conditional, 1)
	if len(m.Prices) > 0 && m.Prices[0] == '[' {
		err = json.Unmarshal(m.Prices, &all)
	} else {
		err = json.Unmarshal(m.Prices, &all[0].Prices)
	}
	if err != nil || len(all) == 0 {
		return nil, errors.New("its prices are in a form that is not known")
	}
	for _, c := range all {
		if !images {
			delete(c.Prices, "input_image_mtok")
		}
		r := Rates{Of: map[string]*big.Rat{}}
		if err := cmp.Or(r.readPrices(c.Prices), r.readConstraint(c.Constraint)); err != nil {
			return nil, err
		}
		s = append(s, r)
	}
	return s, nil
}

func (r *Rates) readPrices(prices map[string]price) error {
	long := map[string]*big.Rat{}
	for _, key := range slices.Sorted(maps.Keys(prices)) {
		p, ending := prices[key], endings[key]
		if slices.Contains(neverBilled, key) || p.Base == "" {
			continue
		}
		if ending == "" || len(p.Tiers) > 1 || len(p.Tiers) == 1 && (ending == "AUDIO" || r.LongAbove != 0 && r.LongAbove != p.Tiers[0].Start) {
			return fmt.Errorf("its price %.40q is of a kind that is not counted", key)
		}
		r.Of[ending], long[ending] = exact(p.Base), exact(p.Base)
		if len(p.Tiers) == 1 {
			r.LongAbove, long[ending] = p.Tiers[0].Start, exact(p.Tiers[0].Price)
		}
		if r.Of[ending] == nil || long[ending] == nil {
			return fmt.Errorf("its price %.40q is no number of 0 or more", key)
		}
	}
	if hour := r.Of["MINUTE"]; hour != nil {
		r.Of = map[string]*big.Rat{"MINUTE": hour.Quo(hour, big.NewRat(60, 1))}
	} else if delete(long, "AUDIO"); r.LongAbove > 0 {
		for ending, rate := range long {
			r.Of["LONG_"+ending] = rate
		}
	}
	return nil
}

// exact returns nil for what is no price.
func exact(n json.Number) *big.Rat {
	f, err := n.Float64()
	if err != nil || f < 0 {
		return nil
	}
	rat, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'f', 12, 64))
	return rat
}

func (r *Rates) readConstraint(constraint map[string]string) (err error) {
	switch delete(constraint, "type"); {
	case len(constraint) == 0:
	case len(constraint) == 1:
		r.since, err = time.Parse(time.DateOnly, constraint["start_date"])
	case len(constraint) == 2:
		from, fromErr := time.Parse("15:04:05Z07:00", constraint["start_time"])
		until, untilErr := time.Parse("15:04:05Z07:00", constraint["end_time"])
		r.daily, err = []time.Duration{timeOfDay(from), timeOfDay(until)}, cmp.Or(fromErr, untilErr)
	}
	if err != nil || len(constraint) > 2 {
		return errors.New("its prices have a condition that is not known")
	}
	return nil
}

const day = 24 * time.Hour

func timeOfDay(t time.Time) time.Duration { return t.Sub(t.Truncate(day)) }

// At returns the place of the rates that are in force at a time.
func (s Schedule) At(t time.Time) int {
	for i, r := range slices.Backward(s) {
		if !t.Before(r.since) && (r.daily == nil || (timeOfDay(t)-r.daily[0]+day)%day < (r.daily[1]-r.daily[0]+day)%day) {
			return i
		}
	}
	return 0
}

// Peak returns the highest of each price on the UTC day of t.
func (s Schedule) Peak(t time.Time) Rates {
	midnight := t.Truncate(day)
	peak := s[s.At(midnight)]
	peak.Of = maps.Clone(peak.Of)
	for _, r := range s {
		for _, change := range r.daily {
			for ending, rate := range s[s.At(midnight.Add(change))].Of {
				if highest := peak.Of[ending]; highest == nil || rate.Cmp(highest) > 0 {
					peak.Of[ending] = rate
				}
			}
		}
	}
	return peak
}

// Past reports whether later rates have replaced those at a place for good.
func (s Schedule) Past(i int, now time.Time) bool {
	return i < len(s) && slices.ContainsFunc(s[i+1:], func(r Rates) bool { return r.daily == nil && !now.Before(r.since) })
}
