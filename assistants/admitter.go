package assistants

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/pace"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/tracing"
)

// An admitter turns requests into questions that may go out.
type admitter struct {
	assistants lookup
	standings  *standings
	ledger     *budget.Ledger
	metrics    *metrics.Metrics
	log        *slog.Logger
	now        func() time.Time

	defaults    defaultHints
	counts      *pace.Table
	tokenizing  *pace.Table
	defaultWait time.Duration
	// waitsEnd ends when no question is to wait any more.
	waitsEnd     context.Context
	endWaits     context.CancelFunc
	pseudonymKey atomic.Pointer[[]byte]
	// running is the context of all calls to providers. No client's leaving ends it.
	running context.Context
	cut     context.CancelFunc
}

func newAdmitter(config Config, assistants lookup, standings *standings) *admitter {
	d := &admitter{assistants: assistants, standings: standings, ledger: config.Ledger, metrics: config.Metrics, log: config.Log, now: config.Now}
	d.counts = pace.NewTable(pace.Rate{PerSecond: float64(cmp.Or(config.CountsPerMinute, defaultCountsPerMinute)) / 60, Burst: countBurst})
	d.tokenizing, d.defaultWait = pace.NewTable(tokenizingRate), config.Wait
	d.waitsEnd, d.endWaits = context.WithCancel(context.Background())
	d.running, d.cut = context.WithCancel(context.Background())
	return d
}

// SetPseudonymKey gives the key of the pseudonyms, which may have to wait for the database.
func (d *admitter) SetPseudonymKey(key []byte) { d.pseudonymKey.Store(&key) }

// EndWaits refuses the questions that wait for holds, now and later, as a replica that stops must.
func (d *admitter) EndWaits() { d.endWaits() }

// Cut ends all calls to providers, now and later. They are counted as far as they came.
func (d *admitter) Cut() { d.cut() }

// Admit checks a request, and holds budget for it. Nothing but a request to count
// its input has reached the provider. The caller must Run or Cancel the question.
//
// Refusals come in this order: block, grant, agreement, the request's content, the plan's
// modes, pause, cool-down, questions at once, budget. That of a repeat follows the block.
// In place of an assistant's own pause or cool-down, one of its fallbacks may admit it.
func (d *admitter) Admit(ctx context.Context, caller people.Name, r Request) (*Question, error) {
	call := tracing.From(ctx)
	span := call.StartAdmission()
	q, err := d.admitAnywhere(ctx, caller, r)
	if err != nil {
		span.End(outcomeOf(err))
		return nil, err
	}
	q.call = call
	call.Admitted(q.ID, q.Assistant.ID)
	span.Admitted(q.ID, q.Assistant.ID)
	span.End("")
	return q, nil
}

// admitAnywhere admits a question to its assistant, or while that is away to a fallback.
func (d *admitter) admitAnywhere(ctx context.Context, caller people.Name, r Request) (*Question, error) {
	asked, c, wait := time.Now(), d.assistants.catalogue(), d.newWait(r)
	a, q, err := d.admit(ctx, c, caller, r, wait)
	wait.End(ctx)
	if a != nil && len(a.fallbacks) > 0 {
		t := &detour{ctx: ctx, caller: caller, request: r, asked: a, left: a.fallbacks}
		if err == nil {
			q.detour = t
		} else if isAway(err) {
			if q = t.next(d, nil); q != nil {
				err = nil
			}
			err = t.explain(err)
		}
	}
	if err != nil {
		d.count(cmp.Or(a, c.find(r.Assistant)), err)
		return nil, err
	}
	if q.asked = asked; ctx.Err() != nil {
		q.Cancel(ctx.Err())
		return nil, ctx.Err()
	}
	return q, nil
}

func (d *admitter) newWait(r Request) *budget.Wait {
	return d.ledger.NewWait(*cmp.Or(r.Wait, &d.defaultWait), d.waitsEnd.Done(), r.Left)
}

// Pseudonym is all that a provider learns of who is asking.
func (d *admitter) Pseudonym(account uuid.UUID) string {
	mac := hmac.New(sha256.New, *d.pseudonymKey.Load())
	mac.Write([]byte(account.String()))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// count tells the metrics how a question ended. The assistant may be nil.
func (d *admitter) count(a *Assistant, err error) {
	d.metrics.Question(cmp.Or(a, &Assistant{}).ID, outcomeOf(err))
}

func outcomeOf(err error) string {
	switch reason := refusal.ReasonOf(err); {
	case err == nil:
		return "OK"
	case reason != "":
		return string(reason)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return "CANCELLED"
	case postgres.Unavailable(err):
		return string(refusal.StoreUnavailable)
	}
	return "INTERNAL"
}

// Occupy takes a place among a person's questions at once, for work between their
// model calls such as a tool's. It checks their access as Admit does.
func (d *admitter) Occupy(ctx context.Context, caller people.Name, account uuid.UUID, a *Assistant, mode string) (release func(), err error) {
	place, err := d.ledger.Admit(ctx, budget.Claim{Subject: caller.Subject, Assistant: a.ID, Host: a.Host(), Mode: mode, Token: caller.Claims})
	switch told, known := errors.AsType[*budget.NotAllowedError](err); {
	case err == nil && place.Account == account:
		return place.Release, nil
	case err == nil:
		place.Release() // the person was deleted, and someone new has their subject
	case known:
		if _, err := d.assistants.catalogue().allow(a.ID, llm.Chat, told.Access); err != nil {
			return nil, err
		}
	case !errors.Is(err, budget.ErrNotAllowed):
		return nil, err
	}
	return nil, notGranted(nil)
}
