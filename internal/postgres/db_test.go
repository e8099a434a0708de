package postgres

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/internal/postgres/queries"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) *DB {
	t.Helper()
	db, err := Open(url, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(db.Close)
	return db
}

// silenced drops what is written to it, like a connection that a firewall has forgotten.
type silenced struct{ net.Conn }

func (silenced) Write(b []byte) (int, error) { return len(b), nil }

func TestAnIdleConnectionThatWentSilentIsPassedOver(t *testing.T) {
	db := open(t, pgtest.URL(t))
	defer db.sockets.cut()
	must(t, db.pool.Ping(t.Context()))
	for s := range db.sockets.sockets {
		s.Conn = silenced{s.Conn}
	}
	time.Sleep(1100 * time.Millisecond) // the pool tests a connection that was idle for a second

	ctx, cancel := context.WithTimeout(t.Context(), 4*probeTimeout)
	defer cancel()
	must(t, db.pool.Ping(ctx))
}

func TestThoseWhoQueryHeavilyLeaveThreeQuartersOfTheCommonConnections(t *testing.T) {
	pool := open(t, pgtest.URL(t)).pool
	flooders := strings.Fields("a b c d e f")
	for _, subject := range flooders {
		for range 200 {
			pool.isHeavy(subject)
		}
	}
	// keep takes a connection until the test ends, if one comes soon.
	keep := func(subject string) {
		ctx, cancel := context.WithTimeout(ForPerson(t.Context(), subject), 200*time.Millisecond)
		defer cancel()
		if loan, err := pool.borrow(ctx); err == nil {
			t.Cleanup(loan.end)
		}
	}
	var flooding sync.WaitGroup
	for _, subject := range slices.Repeat(flooders, 2) {
		flooding.Go(func() { keep(subject) })
	}
	flooding.Wait()
	keep("ada")
	if got, want := pool.Stat().AcquiredConns(), pool.size/4+1; got != want {
		t.Fatalf("%d connections are taken, want %d", got, want)
	}
}

func TestAFloodIsHeavyFromItsStart(t *testing.T) {
	pool := open(t, pgtest.URL(t)).pool
	ada := ForPerson(t.Context(), "ada")
	for backlog := 1; backlog <= lightBacklog+1; backlog++ {
		loan, err := pool.borrow(ada)
		must(t, err)
		if heavy := len(pool.heavy) == 1; heavy != (backlog > lightBacklog) {
			t.Errorf("with %d queries at once, heavy is %t", backlog, heavy)
		}
		loan.end()
		pool.join(borrower{subject: "ada"})
	}
}

func TestWorkMayPassLaterWhereANewConnectionIsRefused(t *testing.T) {
	url := pgtest.URL(t)
	db := open(t, url)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() { db.Watch(t.Context()) })
	for !db.Up() {
		time.Sleep(10 * time.Millisecond)
	}
	name := db.pool.Config().ConnConfig.Database
	admin, err := pgx.Connect(t.Context(), strings.Replace(url, "/"+name+"?", "/stipend?", 1))
	must(t, err)
	defer admin.Close(t.Context())
	_, err = admin.Exec(t.Context(), "ALTER DATABASE "+name+" ALLOW_CONNECTIONS false")
	must(t, err)

	if err := db.WhileUp(t.Context(), db.pool.Ping); !Unavailable(err) || errors.Is(err, ErrAway) {
		t.Errorf("work got %v, want an error that may pass and that names its cause", err)
	}
	if _, err := db.Prepare(t.Context(), "USD"); err == nil || Unavailable(err) {
		t.Errorf("a start got %v, want an error that is not waited out", err)
	}
}

func TestATransactionThatTimedOutMayPassLater(t *testing.T) {
	db := open(t, pgtest.URL(t))
	// The code of transaction_timeout, which servers before 17 lack.
	if _, err := db.pool.Exec(t.Context(), "DO $$ BEGIN RAISE SQLSTATE '25P04'; END $$"); !Unavailable(err) {
		t.Errorf("got %v, want an error that may pass", err)
	}
}

func TestOnlyTheDatabasesOwnFailuresCountAsUnavailable(t *testing.T) {
	db := open(t, pgtest.URL(t))
	_, err := db.Prepare(t.Context(), "USD")
	must(t, err)
	for _, other := range []error{io.EOF, io.ErrUnexpectedEOF, context.Canceled, context.DeadlineExceeded, &net.OpError{Op: "read", Err: os.ErrClosed}} {
		if err := db.Tx(t.Context(), func(*queries.Queries) error { return other }); !errors.Is(err, other) || Unavailable(err) {
			t.Errorf("%v from outside the database became %v, or counts as unavailable", other, err)
		}
	}

	read := func(ctx context.Context, q *queries.Queries) error {
		_, err := q.GetInstance(ctx)
		return err
	}
	for name, work := range map[string]func(context.Context) error{
		"row":  func(ctx context.Context) error { return read(ctx, db.Queries) },
		"rows": func(ctx context.Context) error { _, err := db.GrantsOf(ctx, nil); return err },
		"exec": db.ForgetLapsedHolds,
		"tx": func(ctx context.Context) error {
			return db.Tx(ctx, func(q *queries.Queries) error { return read(ctx, q) })
		},
		"batch": func(ctx context.Context) error {
			return db.Batch(ctx, func(q *queries.Queries) error { return read(ctx, q) })
		},
	} {
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if err := work(cancelled); !errors.Is(err, context.Canceled) || Unavailable(err) {
			t.Errorf("a cancelled %s got %v", name, err)
		}
		late, cancel := WithTimeout(t.Context(), 0)
		if err := work(late); !Unavailable(err) {
			t.Errorf("a %s past the database's timeout got %v", name, err)
		}
		cancel()
		must(t, work(t.Context()))
		db.sockets.cut()
		if err := work(t.Context()); !Unavailable(err) {
			t.Errorf("a %s on a cut connection got %v", name, err)
		}
		db.sockets.reopen()
		db.pool.Reset()
	}
}
