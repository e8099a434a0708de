package budget

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sort"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/test/rig"
)

func TestMain(m *testing.M) {
	// The command line can still pick others.
	_ = flag.Set("rapid.seed", fmt.Sprint(1+rand.Uint32()))
	_ = flag.Set("rapid.checks", "40")
	_ = flag.Set("rapid.steps", "40")
	os.Exit(pgtest.Main(m))
}

const atOnce = 3

// A model runs three real ledgers beside a plain list of what was asked, and compares them.
type model struct {
	ctx     context.Context
	db      *postgres.DB
	raw     *pgx.Conn
	ledgers []*Ledger
	// proxy stands between the ledgers and the database.
	proxy *rig.Proxy
	clock *atomic.Int64

	persons       [3]*person
	plans, groups [2]*pool
	defaultPlan   *pool
	// caps has only the limits of money.
	caps      Limits
	questions []*asked
}

type asked struct {
	by    *person
	hold  *Hold
	claim Claim
	// plan and group are those that it was admitted in.
	plan, group   *pool
	admitted, day time.Time
	// disturbed says that its limits have changed, or their use has grown by more than was held.
	disturbed bool
	estimate  llm.Usage
	lapsed    bool
	settled   bool
	counted   figures.Use
	requests  int64
	estimated int64
}

// The model prices by itself: input at 4, or 5 if it may be written to a cache, and output at 10.
var modelPrices = &Prices{Input: price("4"), Output: price("10")}

func useOf(c Claim, input, output, inputPrice int64) figures.Use {
	if c.Prices == nil {
		return figures.Use{Tokens: input + output}
	}
	return figures.Use{Tokens: input + output, CostMicros: input*inputPrice + output*10}
}

func TestUsedAndHeldNeverPassALimitAndEachQuestionCountsOnce(t *testing.T) {
	ctx, url, clock := t.Context(), pgtest.URL(t), new(atomic.Int64)
	log := slog.New(slog.DiscardHandler)
	db, stop := openDB(t, url)
	defer stop()
	raw, err := pgx.Connect(ctx, url)
	check(t, err)
	defer raw.Close(ctx)
	proxy, proxied, err := rig.StartProxyTo(url)
	check(t, err)
	defer proxy.Close()
	distant, stopDistant := openDB(t, proxied)
	defer stopDistant()
	t.Logf("to draw the same cases again: -rapid.seed=%s", flag.Lookup("rapid.seed").Value)

	rapid.Check(t, func(t *rapid.T) {
		m := &model{ctx: ctx, db: db, raw: raw, clock: clock, proxy: proxy}
		clock.Store(time.Date(2026, 10, 30, 12, 0, 0, 0, time.UTC).Unix())
		for range 3 {
			l := Open(Config{DB: distant, MaxAtOnce: atOnce, Lease: time.Hour, Now: m.now, Metrics: metrics.New(), Log: log})
			defer l.Close(ctx)
			m.ledgers = append(m.ledgers, l)
		}
		m.exec(t, `DELETE FROM instance_use; DELETE FROM pool_use; DELETE FROM holds; DELETE FROM lapsed_holds; DELETE FROM people`)
		// A plan and a group may have the same id.
		for i, id := range []string{"x", "y"} {
			m.plans[i], m.groups[i] = &pool{kind: "plan", id: id}, &pool{kind: "group", id: id}
			m.setPool(t, m.plans[i])
			m.setPool(t, m.groups[i])
		}
		m.setPolicy(t)
		for i, subject := range []string{"ada", "ben", uuid.NewString()} {
			m.persons[i] = m.add(t, subject)
		}
		t.Repeat(map[string]func(*rapid.T){
			"admit": m.admit, "admit again": m.admit, "admit once more": m.admit, "settle": m.settle, "settle again": m.settle,
			"renew": m.renew, "lapse": m.lapse, "wait": m.wait, "change": m.change, "delete": m.delete, "": m.compare,
			"burst": m.burst, "burst again": m.burst, "credit": m.changeCredit,
		})
	})
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (m *model) now() time.Time { return time.Unix(m.clock.Load(), 0) }

func (m *model) exec(t *rapid.T, sql string, args ...any) {
	_, err := m.raw.Exec(m.ctx, sql, args...)
	check(t, err)
}

func (q *asked) open() bool { return !q.lapsed && !q.settled }

func (q *asked) in(p *pool) bool { return q.plan == p || q.group == p }

func (q *asked) held() figures.Use {
	if !q.open() {
		return figures.Use{}
	}
	return useOf(q.claim, q.claim.Input, q.hold.Ceiling, 5)
}

func (m *model) drawLedger(t *rapid.T) *Ledger {
	return m.ledgers[rapid.IntRange(0, len(m.ledgers)-1).Draw(t, "replica")]
}

func (m *model) drawClaim(t *rapid.T) (*person, Claim) {
	p := m.drawPerson(t)
	return p, Claim{
		Subject: p.subject, Assistant: "a", Host: "host", LeastInput: 10, LikelyInput: 5,
		Input:   rapid.Int64Range(10, 1200).Draw(t, "input"),
		Ceiling: rapid.SampledFrom([]int64{1, 300, 900, 8192}).Draw(t, "ceiling"),
		Prices:  rapid.SampledFrom([]*Prices{modelPrices, modelPrices, nil}).Draw(t, "prices"),
	}
}

func (m *model) openBy(p *person) (open int) {
	for _, q := range m.questions {
		if q.by == p && q.open() {
			open++
		}
	}
	return open
}

func (m *model) admit(t *rapid.T) {
	p, c := m.drawClaim(t)
	open, least := m.openBy(p), min(256, c.Ceiling)
	hold, err := m.drawLedger(t).Admit(m.ctx, c)

	// inWay finds a limit that lacks room, and wants it to be one that the refusal blames.
	inWay := func(input, output int64, held bool) bool {
		var names []string
		for _, b := range m.bounds(p) {
			if b.lacks(useOf(c, input, output, 5), held) && (!held || b.held > 0) {
				names = append(names, b.name)
			}
		}
		if r, ok := errors.AsType[*refusal.Error](err); ok && len(names) > 0 {
			if blamed := r.Facts["scope"] + " " + strings.Replace(r.Facts["limit"], "_cap_", "_cost_", 1); !slices.Contains(names, blamed) {
				t.Fatalf("%v blames %q, want one of %q", err, blamed, names)
			}
		}
		return len(names) > 0
	}
	// Use lowers the ceiling, and holds do not.
	ceiling := int64(sort.Search(int(c.Ceiling), func(output int) bool { return m.over(p, useOf(c, c.Input, int64(output)+1, 5), false) }))
	var want refusal.Reason
	switch {
	case open >= atOnce:
		want = refusal.TooManyAtOnce
	case inWay(c.LeastInput, least, false):
		want = refusal.LimitReached
	case inWay(c.Input, least, false):
		want = refusal.QuestionOverBudget
	case inWay(c.Input, ceiling, true):
		want = refusal.BudgetHeld
	}
	if refusal.ReasonOf(err) != want || (err == nil) != (want == "") {
		t.Fatalf("got %v, want %q", err, want)
	}
	if err != nil {
		return
	}
	if m.over(p, useOf(c, c.Input, hold.Ceiling, 5), true) {
		t.Fatalf("used and held pass a limit with a ceiling of %d", hold.Ceiling)
	}
	if hold.Ceiling < least || hold.Ceiling < c.Ceiling && !m.over(p, useOf(c, c.Input, hold.Ceiling+1, 5), true) {
		t.Fatalf("the ceiling was lowered to %d, though more fits", hold.Ceiling)
	}
	m.admitted(p, c, hold)
}

func (m *model) admitted(p *person, c Claim, hold *Hold) {
	plan := m.planOf(p)
	// Holds that were admitted under two plans share no limit that both were checked against.
	mixed := slices.ContainsFunc(m.questions, func(q *asked) bool { return q.by == p && q.open() && (q.plan != plan || q.disturbed) })
	if mixed {
		m.disturb(p)
	}
	m.questions = append(m.questions, &asked{
		plan: plan, group: p.group, admitted: m.now(), disturbed: mixed,
		by: p, hold: hold, claim: c, day: figures.CalendarAt(m.now()).Today, estimate: llm.Usage{Input: min(c.LikelyInput*6/5, c.Input)},
	})
}

func (m *model) pick(t *rapid.T, fits func(*asked) bool) *asked {
	fitting := slices.DeleteFunc(slices.Clone(m.questions), func(q *asked) bool { return !fits(q) })
	if len(fitting) == 0 {
		t.Skip("no such question")
	}
	return fitting[rapid.IntRange(0, len(fitting)-1).Draw(t, "question")]
}

func (q *asked) usage(t *rapid.T) llm.Usage {
	return llm.Usage{
		Input:  q.claim.Input - rapid.Int64Range(0, q.claim.Input).Draw(t, "input unused"),
		Output: q.hold.Ceiling - rapid.Int64Range(0, q.hold.Ceiling).Draw(t, "output unused"),
	}
}

// settle also settles late, after a lapse, and twice, as after a lost acknowledgement.
func (m *model) settle(t *rapid.T) {
	q := m.pick(t, func(q *asked) bool { return !q.settled })
	u := q.usage(t)
	for range rapid.IntRange(1, 2).Draw(t, "times") {
		if q.hold.Settle(u).Overrun {
			t.Fatal("a question within its hold was called an overrun")
		}
	}
	if q.lapsed {
		m.disturb(q.by)
		m.adoptCharges(t, func() { q.settle(u) }, nil)
		return
	}
	m.charge(t, q, useOf(q.claim, u.Input, u.Output, 4).CostMicros)
	q.settle(u)
}

func (q *asked) settle(u llm.Usage) {
	q.settled, q.counted, q.requests, q.estimated = true, useOf(q.claim, u.Input, u.Output, 4), 1, 0
}

func (m *model) renew(t *rapid.T) {
	q := m.pick(t, (*asked).open)
	q.estimate = q.usage(t)
	q.hold.Estimate(q.estimate.Input, q.estimate.Output)
	check(t, q.hold.ledger.renew(m.ctx))
}

func (m *model) lapse(t *rapid.T) {
	q := m.pick(t, (*asked).open)
	m.exec(t, "UPDATE holds SET lease_until = now() - interval '1 second' WHERE id = $1", q.hold.ID)
	check(t, errors.Join(m.ledgers[0].lapse(m.ctx), m.ledgers[1].lapse(m.ctx)))
	m.charge(t, q, useOf(q.claim, q.estimate.Input, q.estimate.Output, 4).CostMicros)
	q.lapsed, q.counted, q.requests, q.estimated = true, useOf(q.claim, q.estimate.Input, q.estimate.Output, 4), 1, 1
}

// wait lets some hours pass, and often a midnight.
func (m *model) wait(t *rapid.T) {
	m.clock.Add(rapid.SampledFrom([]int64{5, 24}).Draw(t, "hours") * 60 * 60)
}

// compareShared compares the running sums of the cap, the plans and the groups.
func (m *model) compareShared(t *rapid.T) {
	for _, in := range slices.Concat([]*pool{nil}, m.plans[:], m.groups[:]) {
		var want, got [2]int64
		for _, q := range m.questions {
			if in == nil || q.in(in) {
				want = [2]int64{want[0] + q.counted.CostMicros, want[1] + q.held().CostMicros}
			}
		}
		sql, args := "instance_use", []any{}
		if in != nil {
			sql, args = "pool_use WHERE kind = $1 AND pool = $2 AND monthly", []any{in.kind, in.id}
		}
		check(t, m.raw.QueryRow(m.ctx, "SELECT coalesce(sum(cost_micros), 0), coalesce(sum(held_micros), 0) FROM "+sql, args...).Scan(&got[0], &got[1]))
		if got != want {
			t.Fatalf("%v has %v used and held, want %v", in, got, want)
		}
	}
}

func (m *model) compare(t *rapid.T) {
	m.compareShared(t)
	today := figures.CalendarAt(m.now()).Today
	for _, p := range m.persons {
		m.compareCredit(t, p)
		var want, got struct {
			requests, estimated, tokensToday int64
			used, held                       figures.Use
		}
		for _, q := range m.questions {
			if q.by != p {
				continue
			}
			want.requests, want.estimated = want.requests+q.requests, want.estimated+q.estimated
			want.used = figures.Use{CostMicros: want.used.CostMicros + q.counted.CostMicros, Tokens: want.used.Tokens + q.counted.Tokens}
			if q.day.Equal(today) {
				want.tokensToday += q.counted.Tokens
			}
			want.held = figures.Use{CostMicros: want.held.CostMicros + q.held().CostMicros, Tokens: want.held.Tokens + q.held().Tokens}
		}
		check(t, m.raw.QueryRow(m.ctx, `SELECT coalesce(sum(requests), 0), coalesce(sum(estimated_requests), 0),
			coalesce(sum(input_tokens + output_tokens) FILTER (WHERE day = $2), 0),
			coalesce(sum(input_tokens + output_tokens), 0), coalesce(sum(cost_micros), 0) FROM figures WHERE account = $1`, p.account, today).
			Scan(&got.requests, &got.estimated, &got.tokensToday, &got.used.Tokens, &got.used.CostMicros))
		var err error
		got.held, err = m.ledgers[0].Held(m.ctx, p.account)
		check(t, err)
		var months figures.Use
		check(t, m.raw.QueryRow(m.ctx, "SELECT coalesce(sum(cost_micros), 0), coalesce(sum(tokens), 0) FROM monthly_use WHERE account = $1", p.account).
			Scan(&months.CostMicros, &months.Tokens))
		if got != want || months != want.used {
			t.Fatalf("%s has %+v and by month %+v, want %+v", p.subject, got, months, want)
		}
	}
}

func openDB(t *testing.T, url string) (db *postgres.DB, stop func()) {
	db, err := postgres.Open(url, slog.New(slog.DiscardHandler))
	check(t, err)
	_, err = db.Prepare(t.Context(), "USD")
	check(t, err)
	go db.Watch(t.Context())
	for !db.Up() {
		time.Sleep(time.Millisecond)
	}
	return db, db.Close
}
