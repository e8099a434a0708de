package alerts

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

const (
	pollEvery = time.Second / 2
	// maxInFlight is how many attempts a replica has open.
	maxInFlight = 32
	// lease is how long an attempt keeps other replicas from its alert.
	lease     = attemptTimeout + 5*time.Second
	dbTimeout = 5 * time.Second

	// The wait after a failure triples from firstRetry up to lastRetry. maxAttempts then span more than a day.
	firstRetry, lastRetry = 3 * time.Second, time.Hour
	maxAttempts           = 32
)

// Sender delivers the alerts that are due. It has no database connection while it waits for the receiver.
type Sender struct {
	DB        *postgres.DB
	Webhook   *Webhook
	Transport http.RoundTripper
	Metrics   *metrics.Metrics
	Log       *slog.Logger
	// Ready reports whether the database has its schema.
	Ready func() bool
}

// Run delivers until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ended, poll := make(chan struct{}, maxInFlight), time.NewTicker(pollEvery)
	defer poll.Stop()
	for open, backlog := 0, false; ; {
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
		case <-ended:
			if open--; !backlog || open > maxInFlight/2 {
				continue
			}
		}
		if open == maxInFlight || !s.Ready() {
			continue
		}
		due := s.take(ctx, maxInFlight-open)
		open += len(due)
		backlog = open == maxInFlight
		for _, alert := range due {
			attempts.Go(func() {
				s.attempt(ctx, alert)
				ended <- struct{}{}
			})
		}
	}
}

func (s *Sender) take(ctx context.Context, most int) (due []queries.TakeDueAlertsRow) {
	s.store(ctx, func(ctx context.Context) (err error) {
		due, err = s.DB.TakeDueAlerts(ctx, lease.Seconds(), int64(most))
		return err
	})
	return due
}

func (s *Sender) attempt(ctx context.Context, alert queries.TakeDueAlertsRow) {
	note := queries.NoteDeliveryParams{Key: alert.Key}
	switch note.Result, note.Delivered = s.Webhook.post(ctx, s.Transport, alert.ID.String(), alert.Body); {
	case note.Delivered:
		s.Metrics.Alert("delivered")
	case ctx.Err() != nil:
		note.Result, note.RetrySeconds = "the replica stopped", new(0.0)
	case alert.Attempts >= maxAttempts:
		s.Metrics.Alert("given_up")
		s.Log.Error("gave up an alert that the webhook did not take for a day", "alert", alert.ID, "result", note.Result)
	default:
		note.RetrySeconds = new(retryAfter(int(alert.Attempts)).Seconds())
		s.Metrics.Alert("failed")
		s.Log.Warn("the webhook did not take an alert; will try again", "alert", alert.ID, "result", note.Result, "attempts", alert.Attempts)
	}
	s.store(ctx, func(ctx context.Context) error { return s.DB.NoteDelivery(ctx, note) })
}

func retryAfter(attempts int) time.Duration {
	wait := firstRetry
	for range attempts - 1 {
		wait = min(3*wait, lastRetry)
	}
	return wait
}

// store runs a query to its end, also while the replica stops. What fails is made up for by the lease.
func (s *Sender) store(ctx context.Context, query func(context.Context) error) {
	ctx, cancel := postgres.WithTimeout(context.WithoutCancel(ctx), dbTimeout)
	defer cancel()
	if err := s.DB.WhileUp(ctx, query); err != nil && !postgres.Unavailable(err) {
		s.Log.Error("could not keep track of alerts", "error", err)
	}
}
