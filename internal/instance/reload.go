package instance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/server"
)

// lookEvery is how often the files are looked at. A change is taken up once it has stood for that long, so that none is read half written.
const lookEvery = 250 * time.Millisecond

// Reload has the settings read again, soon. It does nothing without World.Load.
func (in *Instance) Reload() {
	select {
	case in.reloads <- struct{}{}:
	default:
	}
}

// keepReloading takes up new settings when asked to, when their files change, and on each UTC day, whose listed prices may be new.
func (in *Instance) keepReloading(ctx context.Context, c server.Config) {
	today := func() time.Time { return figures.CalendarAt(in.world.Now()).Today }
	read, day, look := in.settings.Files, today(), time.NewTicker(lookEvery)
	defer look.Stop()
	for seen := read; ; {
		select {
		case <-ctx.Done():
			return
		case <-in.reloads:
		case <-look.C:
			before := seen
			if seen = read.Now(); read.Once() || !seen.Same(before) || seen.Same(read) && (day.Equal(today()) || !hasDatedPrices(c)) {
				continue
			}
		}
		day = today()
		if err := in.reload(ctx, c, &read); err != nil {
			c.Metrics.Reload("refused")
			c.Log.Error("the new settings are refused, and nothing has changed", "faults", strings.ReplaceAll(err.Error(), "\n", " | "))
		} else {
			c.Metrics.Reload("taken")
		}
		seen = read
	}
}

func hasDatedPrices(c server.Config) bool {
	for _, a := range c.Assistants.Set() {
		if a.PricesAt != nil {
			return true
		}
	}
	return false
}

// reload takes up assistants and modes. It sets the files that it has read, also where it fails.
func (in *Instance) reload(ctx context.Context, c server.Config, files *settings.Files) error {
	if files.Once() {
		return errors.New("some were read from a pipe, which cannot be read again; restart to change them")
	}
	env, err := in.world.Load()
	if *files, env.Now = env.Files, in.world.Now(); err != nil {
		return err
	}
	next, err := settings.Read(env)
	for _, warning := range next.Warnings {
		c.Log.Warn(warning)
	}
	switch {
	case err != nil:
		return err
	case next.Currency != in.settings.Currency:
		return errors.New("ASSISTANT_CURRENCY: it needs a restart, and so do the prices that are in it")
	case len(next.Assistants) == 0 && len(c.Assistants.Set()) > 0:
		return errors.New("ASSISTANTS: it is empty; to stop all questions, use stipend policy --pause")
	}
	for i, a := range next.Assistants {
		if a.Prices == nil && slices.ContainsFunc(c.Assistants.Set(), func(was *assistants.Assistant) bool { return was.ID == a.ID && was.Prices != nil }) {
			return fmt.Errorf("%s: %s would lose its prices, and no money limit would stop it; if it is free now, set them to 0", a.Setting("PRICES"), a.ID)
		}
		next.Assistants[i].Endpoint.Silence = in.settings.Stall // STIPEND_PROVIDER_TIMEOUT is also the fronts'
	}
	if err := c.Assistants.Reload(next.Assistants); err != nil {
		return err
	}
	c.Agent.Reload(next.Modes)
	if names := in.settings.NeedRestart(next); len(names) > 0 {
		c.Log.Warn("these changes need a restart", "settings", strings.Join(names, " "))
	}
	c.Log.Info("reloaded the settings", "assistants", len(next.Assistants), "modes", len(next.Modes.Modes))
	if in.server.Ready() {
		warnOfPolicy(ctx, c, next.Assistants)
	}
	return nil
}
