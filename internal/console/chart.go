package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// A measure is what a chart shows: money or tokens.
type measure struct {
	of     func(*pb.Use) int64
	format func(int64) string
	// exact writes the round amounts of an axis, which format could round further.
	exact func(int64) string
}

// A chart is a month as stacked bars. Positions are percentages, so that the
// SVG stretches to any width while its text keeps its size.
type chart struct {
	Series []series
	Days   []column
	Ticks  []tick
}

// A series is the month of one assistant, model, plan or label.
type series struct {
	Name, Total string
	Colour      int
	Percent     float64
}

type column struct {
	Day         int
	Date, Total string
	Labelled    bool
	Past        bool
	X, Mid      string
	Width       string
	Pieces      []piece
}

type piece struct {
	series
	Amount, Y, Height string
}

type tick struct{ Label, Y string }

// colours is how many the style sheet has. The last is for all further series.
const colours = 8

func percent(share float64) string { return fmt.Sprintf("%.2f%%", share*100) }

// A cell is one day of one series.
type cell struct {
	day string
	key seriesKey
	use *pb.Use
}

type seriesKey struct {
	id, name string
	// rest marks a sum of what is not told apart, which comes last.
	rest bool
}

func newChart(given []cell, month, today time.Time, m measure) (c chart) {
	var whole, tallest int64
	bySeries, byDay, cells := map[seriesKey]int64{}, map[string]int64{}, map[cell]int64{}
	for _, d := range given {
		n := m.of(d.use)
		whole += n
		bySeries[d.key] += n
		byDay[d.day] += n
		cells[cell{day: d.day, key: d.key}] = n
		tallest = max(tallest, byDay[d.day])
	}
	ids := slices.SortedFunc(maps.Keys(bySeries), func(a, b seriesKey) int {
		return cmp.Or(cmp.Compare(map[bool]int{true: 1}[a.rest], map[bool]int{true: 1}[b.rest]), cmp.Compare(bySeries[b], bySeries[a]), cmp.Compare(a.name, b.name))
	})
	for i, id := range ids {
		s := series{Name: id.name, Total: m.format(bySeries[id]), Colour: min(i, colours-1), Percent: 100 * float64(bySeries[id]) / float64(max(whole, 1))}
		if id.rest {
			s.Colour = colours - 1
		}
		c.Series = append(c.Series, s)
	}

	step := roundStep(tallest)
	top := max(1, (tallest+step-1)/step) * step
	for n := int64(0); n <= top; n += step {
		c.Ticks = append(c.Ticks, tick{m.exact(n), percent(1 - float64(n)/float64(top))})
	}
	last := month.AddDate(0, 1, -1)
	slot := 1 / float64(last.Day())
	for i := range last.Day() {
		date := last.AddDate(0, 0, i+1-last.Day())
		key, left := date.Format(time.DateOnly), float64(i)*slot
		col := column{
			Day: i + 1, Date: date.Format("Mon 2 Jan"), Total: m.format(byDay[key]), Labelled: i == 0 || i%5 == 4, Past: !date.After(today),
			X: percent(left + slot*0.14), Width: percent(slot * 0.72), Mid: percent(left + slot/2),
		}
		y := 1.0
		for s, id := range ids {
			if n := cells[cell{day: key, key: id}]; n > 0 {
				height := float64(n) / float64(top)
				y -= height
				col.Pieces = append(col.Pieces, piece{c.Series[s], m.format(n), percent(y), percent(height)})
			}
		}
		c.Days = append(c.Days, col)
	}
	return c
}

// roundStep returns the least of 1, 2, 5, 10, 20... that reaches a value in five steps.
func roundStep(value int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, step := range []int64{power, 2 * power, 5 * power} {
			if step >= (value+4)/5 {
				return step
			}
		}
	}
}
