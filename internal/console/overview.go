package console

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/inert"
	"github.com/stipend/stipend/internal/refusal"
)

const monthLayout = "2006-01"

// keptMonths returns the first day of each month that has figures, the newest first.
func keptMonths(now time.Time) (months []time.Time) {
	for month := figures.CalendarAt(now).Month; !month.Before(figures.KeptFrom(now)); month = month.AddDate(0, -1, 0) {
		months = append(months, month)
	}
	return months
}

type totals struct{ CostMicros, Tokens, Requests int64 }

// totalOf sums one day, or all where that is empty.
func totalOf(days []*pb.DayUse, day string) (t totals) {
	for _, d := range days {
		if day == "" || d.GetDay() == day {
			t = totals{t.CostMicros + d.GetUse().GetCostMicros(), t.Tokens + d.GetUse().GetTokens(), t.Requests + d.GetRequests()}
		}
	}
	return t
}

type overviewData struct {
	*User
	// Month is the one that is shown, and Current says that it is this one.
	Month    time.Time
	Months   []time.Time
	Current  bool
	Split    string
	ByTokens bool

	Total, Today totals
	// Pace is the month's cost if its remaining days are like its DaysInUse so far.
	Pace, DaysInUse int64
	Deleted         *pb.Use
	// NeverUsed says that no day has any use.
	NeverUsed      bool
	Chart          chart
	UsedMost, Near []rank
	NearCount      int64
	Refused        *pb.ListPeopleResponse

	// Support sees none of these. The caps are nil where there is none.
	Assistants           assistantsSet
	Policy               *pb.Policy
	DailyCap, MonthlyCap *gauge
}

var splits = []string{"assistant", "model", "plan", "label"}

// Splits returns what the chart can be split by.
func (overviewData) Splits() []string { return splits }

// A rank is a person's line in a list.
type rank struct {
	Person *pb.Person
	Gauge  gauge
}

func (c *console) overview(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	d := overviewData{User: userOf(r.Context()), Months: keptMonths(c.Now()), Split: cmp.Or(query.Get("split"), splits[0])}
	calendar, err := figures.ParseMonth(query.Get("month"), c.Now())
	if err != nil {
		return err
	}
	if d.Month, d.Current = calendar.Month, calendar.Month.Equal(d.Months[0]); !slices.ContainsFunc(d.Months, d.Month.Equal) {
		return refusal.New(refusal.NotFound, "Only this month and the two before it are kept.")
	}
	req := &pb.GetOverviewRequest{Month: d.Month.Format(monthLayout), SkipPeople: true}
	overview, err := c.operator.GetOverview(r.Context(), req)
	if err != nil {
		return err
	}
	by, total := query.Get("by"), totalOf(overview.GetDays(), "")
	d.ByTokens = by == "tokens" || by == "" && total.CostMicros == 0 && total.Tokens > 0
	if req.SkipPeople, req.ByTokens = false, d.ByTokens; d.Split != splits[0] {
		req.By = d.Split
	}

	calls, ctx := errgroup.WithContext(r.Context())
	calls.Go(func() (err error) {
		overview, err = c.operator.GetOverview(ctx, req)
		return err
	})
	calls.Go(func() error { return c.readPresent(r.WithContext(ctx), &d) })
	if err := calls.Wait(); err != nil {
		return err
	}
	d.take(overview, c.units)
	return c.show(w, r, http.StatusOK, page{View: "overview", Title: "Overview", Data: d})
}

// readPresent reads what is of now, and not of the month.
func (c *console) readPresent(r *http.Request, d *overviewData) (err error) {
	if d.Current {
		if d.Refused, err = c.operator.ListPeople(r.Context(), &pb.ListPeopleRequest{RefusedOnly: true, WithRefusals: true, PageSize: 8}); err != nil {
			return err
		}
	}
	if d.Assistants, err = c.assistants(r); err != nil || !d.May("GetPolicy") {
		return err
	}
	policy, err := c.operator.GetPolicy(r.Context(), &pb.GetPolicyRequest{})
	d.Policy = policy.GetPolicy()
	return err
}

func (d *overviewData) take(overview *pb.GetOverviewResponse, u units) {
	today, _ := time.Parse(time.DateOnly, overview.GetToday())
	d.Total, d.Today, d.Deleted = totalOf(overview.GetDays(), ""), totalOf(overview.GetDays(), overview.GetToday()), overview.GetDeleted()
	m := measure{(*pb.Use).GetCostMicros, u.money, u.axisMoney}
	if d.ByTokens {
		m = measure{(*pb.Use).GetTokens, short, short}
	}
	d.Chart = newChart(d.cells(overview), d.Month, today, m)

	first, err := time.Parse(time.DateOnly, overview.GetFirstDay())
	d.NeverUsed = err != nil
	length := len(d.Chart.Days)
	from, to := 1, length
	if first.After(d.Month) && first.Month() == d.Month.Month() {
		from = first.Day()
	}
	if d.Current {
		to = today.Day()
	}
	d.DaysInUse = int64(max(1, to-from+1))
	d.Pace = d.Total.CostMicros + d.Total.CostMicros/d.DaysInUse*int64(length-to)
	if d.Current && d.Policy != nil {
		d.DailyCap, d.MonthlyCap = u.capGauge("", d.Today.CostMicros, d.Policy.DailyCapMicros), u.capGauge("", d.Total.CostMicros, d.Policy.MonthlyCapMicros)
	}

	var most int64
	for i, p := range overview.GetUsedMost() {
		use := p.GetUsedThisMonth()
		if then := overview.GetUsedMostInMonth(); len(then) > 0 {
			use = then[i]
		}
		most = max(most, m.of(use), 1)
		d.UsedMost = append(d.UsedMost, rank{p, newGauge("", m.of(use), most, m.format)})
	}
	for _, p := range overview.GetNearLimit() {
		if gauges := u.gauges(p); len(gauges) > 0 {
			d.Near = append(d.Near, rank{p, slices.MaxFunc(gauges, func(a, b gauge) int { return cmp.Compare(a.Share, b.Share) })})
		}
	}
	d.NearCount = overview.GetNearLimitCount()
}

func (d *overviewData) cells(overview *pb.GetOverviewResponse) (cells []cell) {
	if d.Split == splits[0] {
		for _, use := range overview.GetDays() {
			cells = append(cells, cell{use.GetDay(), seriesKey{use.GetAssistant(), d.Assistants.Name(use.GetAssistant()), false}, use.GetUse()})
		}
	}
	for _, split := range overview.GetSplits() {
		key := seriesKey{id: split.GetValue(), name: cmp.Or(inert.Line(split.GetValue()), "No "+d.Split)}
		if rest, ok := restNames[split.GetKind()]; ok {
			key = seriesKey{name: rest, rest: true}
		}
		cells = append(cells, cell{split.GetDay(), key, split.GetUse()})
	}
	return cells
}

var restNames = map[pb.SplitKind]string{pb.SplitKind_SPLIT_KIND_OTHERS: "All others", pb.SplitKind_SPLIT_KIND_UNLOGGED: "Deleted people, or before the log"}
