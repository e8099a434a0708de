package figures

import (
	"strings"
	"time"

	"github.com/stipend/stipend/internal/refusal"
)

// Calendar is the UTC day and month around a moment. Each is a midnight, UTC.
type Calendar struct {
	Today, Tomorrow  time.Time
	Month, NextMonth time.Time
}

// CalendarAt returns the calendar at a moment, given in any zone.
func CalendarAt(moment time.Time) Calendar {
	year, month, day := moment.UTC().Date()
	return Calendar{
		Today:     time.Date(year, month, day, 0, 0, 0, 0, time.UTC),
		Tomorrow:  time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC),
		Month:     time.Date(year, month, 1, 0, 0, 0, 0, time.UTC),
		NextMonth: time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC),
	}
}

const monthLayout = "2006-01"

// ParseMonth reads a month, or any date in it. Empty text is the month of now.
func ParseMonth(text string, now time.Time) (Calendar, error) {
	if text == "" {
		return CalendarAt(now), nil
	}
	for _, layout := range []string{monthLayout, time.DateOnly, time.RFC3339} {
		if moment, err := time.Parse(layout, strings.TrimSpace(text)); err == nil && moment.UTC().Year() > 0 {
			return CalendarAt(moment), nil
		}
	}
	return Calendar{}, refusal.New(refusal.Malformed, "Give a month as 2026-10, or a date in it as 2026-10-25.").At("month")
}
