package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/stipend/stipend/internal/wait"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	// migrationLock is "stipend" in ASCII.
	migrationLock      = 0x73746970656e64
	migrationLockEvery = 50 * time.Millisecond
)

// Prepare brings the schema up to date, checks that the stored figures are in
// the given currency, and returns the key for pseudonyms that the database keeps.
// Replicas may call it at the same time.
func (db *DB) Prepare(ctx context.Context, currency string) (pseudonymKey []byte, err error) {
	if err := db.migrate(ctx); err != nil {
		return nil, withPoolerAdvice(classify(ctx, err))
	}
	if err := db.awaitCurrency(ctx, currency); err != nil {
		return nil, err
	}
	db.currency.Store(&currency)
	instance, err := db.OpenInstance(ctx, currency, []byte(rand.Text()+rand.Text()))
	if err != nil {
		return nil, err
	}
	return instance.PseudonymKey, sameCurrency(currency, instance.Currency)
}

// Check says what would keep Prepare from passing, and changes nothing.
func (db *DB) Check(ctx context.Context, currency string) error {
	conn, err := pgx.ConnectConfig(ctx, db.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(context.WithoutCancel(ctx))
	if err := checkPooler(ctx, conn); err != nil {
		return withPoolerAdvice(err)
	}
	if err := checkServer(ctx, conn); err != nil {
		return err
	}
	var migrated, mayCreate bool
	err = conn.QueryRow(ctx, "SELECT to_regclass('instance_use') IS NOT NULL, coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)").
		Scan(&migrated, &mayCreate)
	switch {
	case err != nil:
		return err
	case !migrated && !mayCreate:
		return errors.New("the user may not create tables; make them the database's owner")
	case !migrated:
		return nil
	}
	return checkCurrency(ctx, conn, currency)
}

func (db *DB) migrate(ctx context.Context) error {
	// goose's own lock belongs to a session, which a pooler breaks. This one lasts
	// as long as a transaction that is kept open beside the migrations.
	conn, err := pgx.ConnectConfig(ctx, db.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(context.WithoutCancel(ctx))
	if err := checkPooler(ctx, conn); err != nil {
		return err
	}
	if err := checkServer(ctx, conn); err != nil {
		return err
	}
	tx, err := lockMigrations(ctx, conn)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(context.WithoutCancel(ctx)) }()

	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	sqlDB := stdlib.OpenDBFromPool(db.pool.Pool)
	defer sqlDB.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, sqlDB, files,
		goose.WithTableName("stipend_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	applied, err := provider.Up(ctx)
	if err != nil {
		return fmt.Errorf("migrating the database: %w", err)
	}
	if len(applied) > 0 {
		db.log.Info("migrated the database", "version", applied[len(applied)-1].Source.Version)
	}
	return nil
}

// lockMigrations returns a transaction that holds the lock. It waits outside of
// one: waiting replicas could otherwise take all of a pooler's connections, and leave
// none for the migrations that they wait for.
func lockMigrations(ctx context.Context, conn *pgx.Conn) (pgx.Tx, error) {
	for {
		tx, err := conn.Begin(ctx)
		if err != nil {
			return nil, err
		}
		var locked bool
		err = tx.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1::bigint)", migrationLock).Scan(&locked)
		if locked {
			return tx, nil
		}
		if err = cmp.Or(err, tx.Rollback(ctx)); err != nil {
			return nil, err
		}
		if !wait.For(ctx, migrationLockEvery) {
			return nil, ctx.Err()
		}
	}
}

// checkServer refuses a server on which text or budgets would not hold.
func checkServer(ctx context.Context, conn *pgx.Conn) error {
	var version int
	var encoding, isolation string
	err := conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, current_setting('server_encoding'),
		current_setting('default_transaction_isolation')`).Scan(&version, &encoding, &isolation)
	switch {
	case err != nil:
		return err
	case version < 140000:
		return fmt.Errorf("the database is PostgreSQL %d; Stipend needs 14 or later", version/10000)
	case encoding != "UTF8":
		return fmt.Errorf("the database's encoding is %s; create it with ENCODING 'UTF8'", encoding)
	case isolation != "read committed":
		// A batch sums after it has locked, and must see what it waited for.
		return fmt.Errorf("the database's default_transaction_isolation is %q; "+
			"run ALTER DATABASE ... SET default_transaction_isolation = 'read committed'", isolation)
	}
	return nil
}
