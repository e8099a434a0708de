package budget

import (
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/postgres/pgtest"
)

const addAda = `INSERT INTO people VALUES (gen_random_uuid(), 'ada', '', '', true);
	INSERT INTO grants SELECT account, 'a', now() FROM people; INSERT INTO agreements SELECT account, 'host', now() FROM people`

// rowsRead asks once on empty tables, fills them, and returns how many rows that question and five more read.
func rowsRead(t *testing.T, fill ...string) (read int) {
	ctx, url := t.Context(), pgtest.URL(t)
	db, stop := openDB(t, url)
	raw, err := pgx.Connect(ctx, url)
	check(t, err)
	defer raw.Close(ctx)
	exec := func(sql string) {
		_, err := raw.Exec(ctx, sql)
		check(t, err)
	}
	exec(addAda)
	exec("VACUUM ANALYZE")
	ledger := Open(Config{DB: db, MaxAtOnce: 1, Lease: time.Hour, Now: time.Now, Metrics: metrics.New(), Log: slog.New(slog.DiscardHandler)})
	ask := func() {
		unseen := llm.Prefixes{Turns: []llm.Prefix{{Key: llm.Key{1}}}, Opening: llm.Prefix{Key: llm.Key{2}}}
		hold, err := ledger.Admit(ctx, Claim{Subject: "ada", Assistant: "a", Host: "host", Input: 1, Ceiling: 1, Prices: modelPrices, Prefixes: unseen})
		check(t, err)
		hold.Settle(llm.Usage{Input: 1})
	}
	ask()
	for _, sql := range fill {
		exec(sql)
	}
	for range 5 {
		ask()
	}
	ledger.Close(ctx)
	stop()

	// A connection reports what it read as it ends. Those of people are left out,
	// since this test's own inserts check each row's key there.
	var settled int
	for deadline := time.Now().Add(time.Minute); settled < 6 && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		check(t, raw.QueryRow(ctx, `SELECT sum(n_tup_del), sum(seq_tup_read + coalesce(idx_tup_fetch, 0))
			FROM pg_stat_user_tables WHERE relname <> 'people'`).Scan(&settled, &read))
	}
	if settled != 6 {
		t.Fatalf("%d questions were settled", settled)
	}
	return read
}

func TestPlansMadeOnEmptyTablesReadOnlyThePersonsOwnRows(t *testing.T) {
	const others = 3000
	read := rowsRead(t, `WITH p AS (INSERT INTO people SELECT gen_random_uuid(), n::text, '', '', true FROM generate_series(1, 3000) n RETURNING account),
		g AS (INSERT INTO grants SELECT account, 'a', now() FROM p), a AS (INSERT INTO agreements SELECT account, 'host', now() FROM p),
		h AS (INSERT INTO holds SELECT account, account, (SELECT day FROM figures), 'a', 0, 0, 0, 0, 0, 'infinity' FROM p),
		m AS (INSERT INTO monthly_use SELECT account, (SELECT month FROM monthly_use), 0, 0 FROM p)
		INSERT INTO figures SELECT account, (SELECT day FROM figures), 'a', 0, 0, 0, 0, 0, 0, 0, 0 FROM p`)
	if read >= others {
		t.Errorf("the questions read %d rows", read)
	}
}

func TestTheSearchForAnEarlierCountReadsOnlyTheIndexOfTheLog(t *testing.T) {
	// Commits are asynchronous here, and a vacuum passes over those that are not on disk yet.
	read := rowsRead(t, `INSERT INTO questions SELECT copy.* FROM questions q, generate_series(1, 300) n,
		jsonb_populate_record(q, jsonb_build_object('id', md5(n::text), 'day', q.day - 1)) copy`, "CHECKPOINT", "VACUUM questions")
	// Each of five searches would read twice searchedQuestions. The page that new rows go to has to be read.
	if read >= 5*searchedQuestions {
		t.Errorf("the questions read %d rows", read)
	}
}

func TestEachWayToSettleIsPlannedAndBoundedAsABatchIs(t *testing.T) {
	ctx, url := t.Context(), pgtest.URL(t)
	db, stop := openDB(t, url)
	defer stop()
	raw, err := pgx.Connect(ctx, url)
	check(t, err)
	defer raw.Close(ctx)
	_, err = raw.Exec(ctx, addAda+`;
		CREATE TABLE seen (settings text);
		CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO seen VALUES (concat_ws(' ', current_setting('jit'), current_setting('enable_seqscan'), current_setting('lock_timeout')));
			RETURN NULL;
		END $$;
		CREATE TRIGGER see AFTER DELETE ON holds FOR EACH ROW EXECUTE FUNCTION see()`)
	check(t, err)
	ledger := Open(Config{DB: db, MaxAtOnce: 1, Lease: time.Hour, Now: time.Now, Metrics: metrics.New(), Log: slog.New(slog.DiscardHandler)})
	defer ledger.Close(ctx)

	for _, lapses := range []bool{false, true} {
		hold, err := ledger.Admit(ctx, Claim{Subject: "ada", Assistant: "a", Host: "host", Input: 1, Ceiling: 1, Prices: modelPrices})
		check(t, err)
		if lapses {
			_, err = raw.Exec(ctx, "UPDATE holds SET lease_until = now() - interval '1 second'")
			check(t, errors.Join(err, ledger.lapse(ctx)))
		}
		hold.Settle(llm.Usage{Input: 1})
	}
	ledger.pending.Wait()

	// They are a batch's settlement, a lapse, and the true count that replaces its estimate.
	var seen []string
	check(t, raw.QueryRow(ctx, "SELECT array_agg(settings) FROM seen").Scan(&seen))
	if want := slices.Repeat([]string{"off off 250ms"}, 3); !slices.Equal(seen, want) {
		t.Errorf("jit, enable_seqscan and lock_timeout were %q, want %q", seen, want)
	}
}
