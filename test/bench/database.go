//go:build linux

package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/private"
	"github.com/stipend/stipend/test/rig"
)

// A database is a durable PostgreSQL with its default settings, a cap, and people in it who
// have agreed. Each has a plan with all four limits, and shares a budget in a group of five.
type database struct {
	server     *private.Server
	conn       *pgx.Conn
	postmaster int
	tokens     []string
	// openHolds is how many holds stay open throughout.
	openHolds int64
}

// startDatabase makes one. With history, everyone has asked on every day that is kept.
func startDatabase(ctx context.Context, people int, history bool) (*database, error) {
	return newDatabase(ctx, people, history, func(url string) error {
		pool, err := postgres.Open(url, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		defer pool.Close()
		_, err = pool.Prepare(ctx, "USD")
		return err
	})
}

// startDatabaseOf makes one with the schema of another build. Where that has no plans, people have a grant with those limits.
func startDatabaseOf(ctx context.Context, binary string, people int, history bool) (*database, error) {
	return newDatabase(ctx, people, history, func(url string) error {
		replica, err := rig.Serve(ctx, binary, map[string]string{"DATABASE_URL": url})
		if err != nil {
			return err
		}
		defer replica.Kill()
		return replica.AwaitReady(ctx)
	})
}

// newDatabase leaves it empty without migrate.
func newDatabase(ctx context.Context, people int, history bool, migrate func(url string) error) (db *database, err error) {
	db = &database{}
	if db.server, err = private.Start(ctx, private.Options{Throwaway: true}); err != nil {
		return nil, err
	}
	if db.conn, err = pgx.Connect(ctx, db.server.URL()); err == nil {
		db.postmaster = parentOf(int(db.conn.PgConn().PID()))
	}
	if err == nil && migrate != nil {
		if err = migrate(db.server.URL()); err == nil {
			err = db.fill(ctx, people, history)
		}
	}
	if err != nil {
		db.stop()
		return nil, err
	}
	for i := range people {
		db.tokens = append(db.tokens, rig.Token(fmt.Sprint("person-", i+1)))
	}
	return db, nil
}

func (db *database) fill(ctx context.Context, people int, history bool) error {
	var hasPlans bool
	if err := db.conn.QueryRow(ctx, "SELECT to_regclass('plans') IS NOT NULL").Scan(&hasPlans); err != nil {
		return err
	}

	const limits, high = "daily_cost_micros, monthly_cost_micros, daily_tokens, monthly_tokens", "1e12, 1e13, 1e12, 1e13"
	addPeople := func(columns, values string) string {
		return fmt.Sprintf(`INSERT INTO people (account, subject, handle, handle_key, handle_given, welcomed, %s)
			SELECT gen_random_uuid(), 'person-' || n, md5(n::text), md5(n::text), true, true, %s FROM generate_series(1, %d) n`, columns, values, people)
	}
	statements := []string{addPeople(limits, high), "INSERT INTO grants SELECT account, 'mock', now() FROM people"}
	if hasPlans {
		statements = []string{
			"INSERT INTO plans (id, name, assistants, max_output_tokens, modes, modes_only, " + limits + ") VALUES ('paid', 'Paid', '{mock}', 0, '{}', false, " + high + ")",
			fmt.Sprintf("INSERT INTO groups (id, name, monthly_cost_micros) SELECT 'group-' || n, 'A group', 1e14 FROM generate_series(0, %d) n", people/5),
			addPeople("assigned_plan, assigned_group", "'paid', 'group-' || n / 5"),
		}
	}
	statements = append(statements, "INSERT INTO agreements SELECT account, '127.0.0.1', now() FROM people", "UPDATE instance SET monthly_cap_micros = 1e17")
	if history {
		// Day by day, as real use would write them: one person's rows lie far apart.
		cal := figures.CalendarAt(time.Now())
		statements = append(statements,
			"SET session_replication_role = replica", "SET maintenance_work_mem = '1GB'", "SET work_mem = '256MB'",
			"ALTER TABLE figures DROP CONSTRAINT figures_pkey",
			fmt.Sprintf(`INSERT INTO figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cost_micros)
				SELECT account, day, 'mock', 5, 0, 5000, 1000, 30000
				FROM generate_series('%s'::date, '%s', '1 day') day, LATERAL (SELECT account FROM people WHERE day IS NOT NULL OFFSET 0) p`,
				cal.Month.AddDate(0, -2, 0).Format(time.DateOnly), cal.Today.Format(time.DateOnly)),
			"ALTER TABLE figures ADD PRIMARY KEY (account, day, assistant)",
			`INSERT INTO monthly_use SELECT account, date_trunc('month', day::timestamp), sum(input_tokens + output_tokens), sum(cost_micros)
				FROM figures GROUP BY 1, 2 ORDER BY 2, random()`,
			`INSERT INTO instance_use (day, assistant, writer, requests, tokens, cost_micros)
				SELECT day, assistant, 0, sum(requests), sum(input_tokens + output_tokens), sum(cost_micros) FROM figures GROUP BY 1, 2`)
	}
	return db.exec(ctx, statements...)
}

// exec runs statements, and leaves no work of theirs for a measurement to meet.
func (db *database) exec(ctx context.Context, statements ...string) error {
	for _, statement := range append(statements, "VACUUM ANALYZE", "CHECKPOINT") {
		if _, err := db.conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

type totals struct{ requests, tokens, holds int64 }

// counted sums the figures since the day on which the benchmark started.
func (db *database) counted(ctx context.Context) (b totals, err error) {
	err = db.conn.QueryRow(ctx, `SELECT coalesce(sum(requests), 0), coalesce(sum(input_tokens + output_tokens), 0),
		(SELECT count(*) FROM holds) FROM figures WHERE day >= $1`, startedOn).Scan(&b.requests, &b.tokens, &b.holds)
	return b, err
}

// grewBy checks that the figures have grown by exactly what those people got, and that none of it is still held.
func (db *database) grewBy(ctx context.Context, before totals, people *askers) error {
	after, err := db.counted(ctx)
	want := totals{before.requests + people.answers.Load(), before.tokens + inputTokens*people.answers.Load() + people.words.Load(), db.openHolds}
	if err == nil && after != want {
		err = fmt.Errorf("the books say %+v, and should say %+v", after, want)
	}
	return err
}

var startedOn = figures.CalendarAt(time.Now()).Today

func (db *database) stop() {
	if db.conn != nil {
		_ = db.conn.Close(context.Background())
	}
	_ = db.server.Stop()
}
