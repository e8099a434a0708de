package instance

import (
	"context"
	"time"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/internal/alerts"
	"github.com/stipend/stipend/internal/route"
	"github.com/stipend/stipend/internal/wait"
	"github.com/stipend/stipend/server"
)

const (
	healthEvery = 250 * time.Millisecond
	// An assistant that comes and goes has one alert in each alertWindow.
	alertWindow = 5 * time.Minute
)

func gaugeHealth(c server.Config) {
	gauge := func(name, help string, of func(route.Health) int) {
		c.Metrics.AssistantGauge(name, help, func() map[string]float64 {
			values := map[string]float64{}
			for _, a := range c.Assistants.Set() {
				values[a.ID] = float64(of(a.Health()))
			}
			return values
		})
	}
	gauge("assistant_failing", "1 while all of an assistant's keys are failing.", func(h route.Health) int { return h.FailingKeys / h.Keys })
	gauge("assistant_failing_keys", "Keys that are in a cool-down, or have had no answer since one.", func(h route.Health) int { return h.FailingKeys })
}

// told is what the log and the webhook have been told of an assistant.
type told struct {
	failingKeys int
	// outage is the last one, and open says that its end is still to be told.
	outage alerts.Outage
	open   bool
}

// watchHealth tells when assistants start to fail, and when they answer again.
func (in *Instance) watchHealth(ctx context.Context, c server.Config) {
	all := map[string]*told{}
	for wait.For(ctx, healthEvery) {
		for _, a := range c.Assistants.Set() {
			if all[a.ID] == nil {
				all[a.ID] = &told{}
			}
			t, h := all[a.ID], a.Health()
			if h.FailingKeys > t.failingKeys {
				c.Log.Warn("leaving a provider alone for a while", "assistant", a.ID, "failing_keys", h.FailingKeys, "keys", h.Keys, "reason", h.Failure.Reason, "cause", h.Failure.Cause,
					"key", h.Place, "until", h.RetryAt.UTC())
			} else if h.FailingKeys < t.failingKeys {
				c.Log.Info("a provider is no longer left alone", "assistant", a.ID, "failing_keys", h.FailingKeys, "keys", h.Keys)
			}
			if t.failingKeys = h.FailingKeys; in.settings.Webhook != nil && h.Failing() != t.open && in.server.Ready() {
				t.alert(ctx, c, a, h)
			}
		}
	}
}

// alert raises the alert of a change. Where that fails, the next look tries again.
func (t *told) alert(ctx context.Context, c server.Config, a *assistants.Assistant, h route.Health) {
	now, outage, alert := c.Now(), t.outage, t.outage.Recovered()
	if h.Failing() {
		outage = alerts.Outage{
			Assistant: a.ID, Host: a.Host(), Reason: string(h.Failure.Reason), Cause: h.Failure.Cause,
			Since: h.Since.UTC().Truncate(time.Millisecond), Window: now.Truncate(alertWindow),
		}
		if alert = outage.Failing(); outage.Window.Equal(t.outage.Window) {
			return
		}
	}
	if c.DB.WhileUp(ctx, func(ctx context.Context) error { return alerts.Raise(ctx, c.DB.Queries, []alerts.Alert{alert}, now) }) == nil {
		t.outage, t.open = outage, h.Failing()
	}
}
