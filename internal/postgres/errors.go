package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrAway is the error of work that was not tried, or given up, because the
// database does not answer.
var ErrAway = errors.New("the database is away")

// ErrLocked is the error of work that was given up because a row stayed locked.
var ErrLocked = errors.New("a row stayed locked")

var (
	errConnection = errors.New("the connection to the database failed")
	errTimeout    = errors.New("the database took too long")
)

// WithTimeout bounds work on the database. When the time is up, the work fails
// as Unavailable, which a caller's own deadline or cancellation never does.
func WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, d, errTimeout)
}

// Locked reports whether a transaction gave up waiting for a lock, and changed nothing.
func Locked(err error) bool {
	fault, ok := errors.AsType[*pgconn.PgError](err)
	return ok && fault.Code == "55P03" || errors.Is(err, ErrLocked)
}

// Unavailable reports whether err means that the database could not serve now,
// so that the same work may succeed later. A network error counts only if it
// came from the database's own connection.
func Unavailable(err error) bool {
	if fault, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch fault.Code[:min(2, len(fault.Code))] {
		case "08", "40", "53", "57", "58": // connection, rollback, resources, shutdown, system
			return true
		}
		// A standby; the timeouts of an idle transaction, of a long one and of a lock.
		return fault.Code == "25006" || fault.Code == "25P03" || fault.Code == "25P04" || Locked(err)
	}
	_, unconnected := errors.AsType[*pgconn.ConnectError](err)
	return unconnected || errors.Is(err, ErrAway) || errors.Is(err, ErrLocked) || errors.Is(err, errConnection) || errors.Is(err, errTimeout)
}

// classify is applied to every error of the driver, the only place where an EOF
// is known to be the database's. Work whose context ended fails with the cause of that.
func classify(ctx context.Context, err error) error {
	if _, answered := errors.AsType[*pgconn.PgError](err); err == nil || answered {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	_, network := errors.AsType[net.Error](err)
	if network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed) {
		return fmt.Errorf("%w: %w", errConnection, err)
	}
	return err
}
