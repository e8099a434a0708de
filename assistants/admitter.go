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
)

// Request is a question as a person asks it.
type Request struct {
	// Assistant is an id, or empty for the first one offered to the person.
	Assistant string
	System    string
	Messages  []llm.Message
	Tools     []llm.Tool
	// Mode is the name of the mode whose prompt and tools are in the request, or empty.
	// OwnSystem says that a part of a mode's System is the person's.
	Mode      string
	OwnSystem bool
	// MaxOutput and Effort are the person's picks, where set.
	MaxOutput *int64
	Effort    llm.Effort
	// Label names the app's feature. RequestID, where set, makes a repeat a refusal.
	Label, RequestID string
	// Account is set for a question that continues earlier work. If that person
	// was deleted meanwhile, it must not make them known again.
	Account uuid.UUID
}

// An admitter turns requests into questions that may go out.
type admitter struct {
	assistants lookup
	standings  *standings
	ledger     *budget.Ledger
	metrics    *metrics.Metrics
	log        *slog.Logger

	defaults     defaultHints
	counts       *pace.Table
	pseudonymKey atomic.Pointer[[]byte]
	// running is the context of all calls to providers. No client's leaving ends it.
	running context.Context
	cut     context.CancelFunc
}

func newAdmitter(config Config, assistants lookup, standings *standings) *admitter {
	d := &admitter{assistants: assistants, standings: standings, ledger: config.Ledger, metrics: config.Metrics, log: config.Log}
	d.counts = pace.NewTable(pace.Rate{PerSecond: float64(cmp.Or(config.CountsPerMinute, defaultCountsPerMinute)) / 60, Burst: countBurst})
	d.running, d.cut = context.WithCancel(context.Background())
	return d
}

// SetPseudonymKey gives the key of the pseudonyms, which may have to wait for the database.
func (d *admitter) SetPseudonymKey(key []byte) { d.pseudonymKey.Store(&key) }

// Cut ends all calls to providers, now and later. They are counted as far as they came.
func (d *admitter) Cut() { d.cut() }

// Admit checks a request, and holds budget for it. Nothing but a request to count
// its input has reached the provider. The caller must Run or Cancel the question.
//
// Refusals come in this order: block, grant, agreement, the request's content, the
// plan's modes, pause, questions at once, budget. That of a repeat follows the block.
func (d *admitter) Admit(ctx context.Context, caller people.Name, r Request) (*Question, error) {
	asked, c := time.Now(), d.assistants.catalogue()
	a, q, hold, err := d.admit(ctx, c, caller, r)
	if err == nil && ctx.Err() != nil {
		hold.Release()
		err = ctx.Err()
	}
	if err != nil {
		d.count(cmp.Or(a, c.find(r.Assistant)), err)
		return nil, err
	}
	q.MaxOutput, q.Pseudonym = hold.Ceiling, d.Pseudonym(hold.Account)
	return &Question{
		ID: hold.ID, Account: hold.Account, Assistant: a, Effort: q.Effort, Ceiling: hold.Ceiling,
		admitter: d, prepared: q, hold: hold, asked: asked,
	}, nil
}

// maxPicks is one guess, one pick from the person's grants, and more only while those keep changing.
const maxPicks = 10

// admit guesses the assistant and simply tries it, since nearly every question is
// allowed and well formed. The ledger verifies the guess under the person's lock.
// The assistant is returned also beside a refusal, if the request got that far.
func (d *admitter) admit(ctx context.Context, c *catalogue, caller people.Name, r Request) (*Assistant, llm.Question, *budget.Hold, error) {
	if err := budget.CheckLabel(r.Label); err != nil {
		return nil, llm.Question{}, nil, err
	}
	if fault := people.CheckText(r.RequestID); fault != nil {
		return nil, llm.Question{}, nil, fault.At("request_id")
	}
	a := c.find(r.Assistant)
	if r.Assistant == "" && len(c.list) > 0 {
		a = cmp.Or(c.find(d.defaults.get(caller.Subject)), c.list[0])
	}
	for pick := range maxPicks {
		var q llm.Question
		err := budget.ErrNotAllowed
		if a != nil {
			if q, err = a.prepare(r); err != nil && pick > 0 {
				return nil, q, nil, err
			}
		}
		if err == nil {
			var hold *budget.Hold
			if hold, err = d.hold(ctx, c, caller, a, r, q); !errors.Is(err, budget.ErrNotAllowed) {
				return a, q, hold, err
			}
		}
		var has budget.Access
		if told, ok := errors.AsType[*budget.NotAllowedError](err); ok {
			has = told.Access
		} else if has, err = d.standings.accessOf(ctx, caller, r.Account); err != nil {
			return nil, q, nil, err
		}
		if a, err = c.allow(r.Assistant, has); err != nil {
			return nil, q, nil, err
		}
		if r.Assistant == "" {
			d.defaults.set(caller.Subject, a.ID)
		}
	}
	return nil, llm.Question{}, nil, refusal.New(refusal.ReplicaBusy, "Your assistants kept changing while you asked. Ask again.").After(time.Second)
}

func (d *admitter) hold(ctx context.Context, c *catalogue, caller people.Name, a *Assistant, r Request, q llm.Question) (*budget.Hold, error) {
	claim := budget.Claim{
		Subject: caller.Subject, Assistant: a.ID, Host: a.Host(), Prices: a.Prices, Ceiling: q.MaxOutput,
		Input: a.client.Bound(q), LikelyInput: a.client.Estimate(q), LeastInput: a.leastInput, CanCount: a.client.CanCount(),
		LeastCeiling: a.client.MinOutput(), Mode: r.Mode, OwnSystem: r.OwnSystem, Token: caller.Claims,
		Model: a.Endpoint.Model, Label: r.Label, AskedBy: caller.By, RequestID: r.RequestID,
	}
	if r.Assistant == "" {
		claim.Preferred = c.ids[:c.position(a.ID)]
	}
	hold, err := d.ledger.Admit(ctx, claim)
	if !errors.Is(err, budget.ErrCountFirst) {
		return hold, err
	}
	return d.countAndAdmit(ctx, claim, a, q)
}

// Pseudonym is all that a provider learns of who is asking.
func (d *admitter) Pseudonym(account uuid.UUID) string {
	mac := hmac.New(sha256.New, *d.pseudonymKey.Load())
	mac.Write([]byte(account.String()))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// count tells the metrics how a question ended. The assistant may be nil.
func (d *admitter) count(a *Assistant, err error) {
	outcome := string(refusal.ReasonOf(err))
	switch {
	case err == nil:
		outcome = "OK"
	case outcome != "":
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		outcome = "CANCELLED"
	case postgres.Unavailable(err):
		outcome = string(refusal.StoreUnavailable)
	default:
		outcome = "INTERNAL"
	}
	d.metrics.Question(cmp.Or(a, &Assistant{}).ID, outcome)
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
		if _, err := d.assistants.catalogue().allow(a.ID, told.Access); err != nil {
			return nil, err
		}
	case !errors.Is(err, budget.ErrNotAllowed):
		return nil, err
	}
	return nil, notGranted(nil)
}
