package assistants

import (
	"context"
	"net/netip"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// consent keeps people's agreements to hosts.
type consent struct {
	db        *postgres.DB
	standings *standings
	now       func() time.Time
}

// Agree stores the caller's agreement to the host of a granted assistant or of a fallback of one, and
// returns when it was first given. If shown is not empty, it must be that host.
func (c *consent) Agree(ctx context.Context, caller people.Name, id, shown string) (time.Time, error) {
	standing, grant, err := c.standings.findGrant(ctx, caller, func(g Grant) bool { return g.covers(id) != nil })
	if err != nil {
		return time.Time{}, err
	}
	account, a := standing.Account, grant.covers(id)
	if shown != "" && !strings.EqualFold(shown, a.Host()) {
		return time.Time{}, refusal.New(refusal.NotAgreed,
			"%s now sends questions to %s, which is not the host that was shown. Show it, and agree again.", a.Name, a.Host()).With("host", a.Host())
	}
	var agreed []time.Time
	err = c.db.Batch(ctx, func(q *queries.Queries) (err error) {
		// Under the lock, no agreement can slip in behind a revoke.
		if _, err = q.LockAccounts(ctx, []uuid.UUID{account}); err == nil {
			agreed, err = q.Agree(ctx, queries.AgreeParams{Account: account, Assistant: grant.ID, Host: a.Host(), AgreedAt: c.now()})
		}
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	if len(agreed) == 0 {
		return time.Time{}, refusal.New(refusal.NotGranted, "%s was taken from you just now.", a.Name).At("assistant")
	}
	return agreed[0], nil
}

// Withdraw takes back the caller's agreement to a host, if there is one.
func (c *consent) Withdraw(ctx context.Context, caller people.Name, host string) error {
	if fault := people.CheckText(host); fault != nil {
		return fault.At("host")
	}
	// A URL or a port would match nothing, and leave the person thinking that they had withdrawn.
	if _, err := netip.ParseAddr(host); err != nil && (host == "" || strings.ContainsAny(host, "/: ")) {
		return refusal.New(refusal.Malformed, "Give a host name alone, as ListOffered shows it.").At("host")
	}
	person, err := c.standings.Know(ctx, caller)
	if err != nil {
		return err
	}
	return c.db.Batch(ctx, func(q *queries.Queries) error {
		if _, err := q.LockAccounts(ctx, []uuid.UUID{person.Account}); err != nil {
			return err
		}
		return endAgreements(ctx, q, queries.EndAgreementsParams{Account: person.Account, Host: strings.ToLower(host), Now: c.now()})
	})
}

// maxPastAgreements bounds what one person can store by agreeing and withdrawing.
const maxPastAgreements = 1000

// endAgreements moves agreements to their person's history. It needs the person's lock.
func endAgreements(ctx context.Context, q *queries.Queries, p queries.EndAgreementsParams) error {
	if err := q.SkipV1Triggers(ctx); err != nil {
		return err
	}
	p.Kept = maxPastAgreements
	return q.EndAgreements(ctx, p)
}
