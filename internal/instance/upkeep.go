package instance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/reasoning"
	"github.com/stipend/stipend/internal/wait"
	"github.com/stipend/stipend/server"
)

// prepare migrates the database, and opens the server to calls.
func (in *Instance) prepare(ctx context.Context, c server.Config) error {
	key, err := c.DB.Prepare(ctx, c.Currency)
	if _, refused := errors.AsType[*pgconn.ConnectError](err); refused {
		return fmt.Errorf("DATABASE_URL: %w", err)
	}
	if err != nil {
		return err
	}
	if in.settings.PseudonymKey != "" {
		key = []byte(in.settings.PseudonymKey)
	}
	c.Assistants.SetPseudonymKey(key)
	// The watcher is at most a moment behind; the first call should not be refused for that.
	for range 500 {
		if c.DB.Up() || !wait.For(ctx, 10*time.Millisecond) {
			break
		}
	}
	warnOfPolicy(ctx, c, in.settings.Assistants)
	in.server.Prepared()
	return nil
}

// warnOfPolicy logs where the stored policy and the settings disagree.
func warnOfPolicy(ctx context.Context, c server.Config, configured []assistants.Assistant) {
	policy, err := c.Assistants.Policy(ctx)
	if err != nil {
		return // a database that is away is logged by its watcher
	}
	for _, warning := range policy.Warnings(configured) {
		c.Log.Warn("check the policy", "finding", warning)
	}
}

// worthWaiting tells a database that is away from one that will never do, such as
// one that refuses the password.
func worthWaiting(err error) bool { return err != nil && postgres.Unavailable(err) }

func (in *Instance) prepareLater(ctx context.Context, c server.Config) {
	for wait.For(ctx, time.Second/4) {
		if err := in.prepare(ctx, c); !worthWaiting(err) {
			if err == nil {
				in.world.Log.Info("the database has come; ready")
			}
			if ctx.Err() == nil {
				in.fail(err)
			}
			return
		}
	}
}

// forgetDaily forgets old figures soon after the start, and then once on each UTC day.
func (in *Instance) forgetDaily(ctx context.Context) {
	var done time.Time
	for wait.For(ctx, in.world.UpkeepEvery) {
		today := figures.CalendarAt(in.world.Now()).Today
		if today.Equal(done) || !in.server.Ready() {
			continue
		}
		rows, conversations, err := in.server.Forget(ctx)
		if err != nil {
			in.world.Log.Warn("could not forget old figures; will try again", "error", err)
			continue
		}
		done = today
		if rows+conversations > 0 {
			in.world.Log.Info("forgot old figures", "rows", rows, "conversations", conversations)
		}
	}
}

// forgetReasoning deletes sealed reasoning soon after it has expired.
func (in *Instance) forgetReasoning(ctx context.Context, store *reasoning.Store) {
	for wait.For(ctx, in.world.UpkeepEvery) {
		if !in.server.Ready() {
			continue
		}
		if err := store.Forget(ctx); err != nil && ctx.Err() == nil {
			in.world.Log.Warn("could not forget expired reasoning; will try again", "error", err)
		}
	}
}
