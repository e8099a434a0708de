package assistants

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
)

// Standing is what a person has been given, has agreed to, and has used.
type Standing struct {
	Account         uuid.UUID
	Subject, Handle string
	// Grants are in the order in which the assistants are offered, with those
	// that are no longer configured at the end.
	Grants     []Grant
	Agreements []Agreement
	// Budget is their own limits. Binding has their plan's where they have none.
	Budget, Binding budget.Limits
	Used            figures.Used
	people.Membership
}

// Grant is one assistant that a person has.
type Grant struct {
	ID string
	// Assistant is nil if it is no longer configured.
	Assistant *Assistant
	// ByPlan says that it is only their plan's. GrantedAt is then zero.
	ByPlan    bool
	GrantedAt time.Time
	// AgreedAt is zero until the person agrees to the assistant's present host.
	AgreedAt time.Time
}

// AgreedAt returns when the person agreed to a host, or the zero time.
func (s Standing) AgreedAt(host string) time.Time {
	if i := slices.IndexFunc(s.Agreements, func(a Agreement) bool { return a.Host == host }); i >= 0 {
		return s.Agreements[i].AgreedAt
	}
	return time.Time{}
}

// covers returns the assistant with that id, if it is the grant's or one of its fallbacks, and else nil.
func (g Grant) covers(id string) *Assistant {
	for _, a := range append([]*Assistant{g.Assistant}, g.Assistant.fallbacks...) {
		if a.ID == id {
			return a
		}
	}
	return nil
}

// Agreement is a person's consent that their questions go to a host.
type Agreement struct {
	Host     string
	AgreedAt time.Time
}

// Offered returns the grants that the person can use.
func (s Standing) Offered() []Grant {
	if i := slices.IndexFunc(s.Grants, func(g Grant) bool { return g.Assistant == nil }); i >= 0 {
		return s.Grants[:i]
	}
	return s.Grants
}

// standings reads what people have.
type standings struct {
	db         *postgres.DB
	figures    *figures.Book
	assistants lookup
	now        func() time.Time
	metrics    *metrics.Metrics
}

// Know returns the person who is calling, and stores their token's claims. At their first
// call they get the default grant, or at their first after one of its assistants is configured.
func (s *standings) Know(ctx context.Context, caller people.Name) (people.Person, error) {
	person, err := people.Know(ctx, s.db, caller)
	if err != nil {
		return person, err
	}
	stored := people.StoredClaims{Plans: person.ClaimedPlans, Groups: person.ClaimedGroups, IssuedAt: person.ClaimedAt, Expires: person.ClaimedUntil}
	if store, _ := caller.Claims.Against(stored); store {
		var unknown []string
		unknown, err = caller.Claims.Store(ctx, s.db.Queries, person.Account)
		s.metrics.UnknownClaims(unknown)
	}
	if err != nil || person.Welcomed {
		return person, err
	}
	welcome := queries.WelcomeParams{Account: person.Account, GrantedAt: s.now(), Configured: s.assistants.catalogue().ids}
	if err := s.db.Welcome(ctx, welcome); err != nil {
		return person, err
	}
	return people.Know(ctx, s.db, caller)
}

// Standings returns the standing of each of the people, in order.
func (s *standings) Standings(ctx context.Context, persons ...people.Person) ([]Standing, error) {
	list, err := s.read(ctx, persons...)
	if err != nil {
		return nil, err
	}
	used, err := s.figures.UsedBy(ctx, accountsOf(persons))
	for i := range list {
		list[i].Used = used[list[i].Account]
	}
	return list, err
}

// read returns standings without their use.
func (s *standings) read(ctx context.Context, persons ...people.Person) ([]Standing, error) {
	accounts := accountsOf(persons)
	var grantRows []queries.Grant
	var agreementRows []queries.Agreement
	var membershipRows []queries.MembershipsOfRow
	now := s.now()
	err := s.db.Batch(ctx, func(q *queries.Queries) (err error) {
		if grantRows, err = q.GrantsOf(ctx, accounts); err == nil {
			agreementRows, err = q.AgreementsOf(ctx, accounts)
		}
		if err == nil {
			membershipRows, err = q.MembershipsOf(ctx, now, accounts)
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	byAccount := make(map[uuid.UUID]*Standing, len(persons))
	for _, p := range persons {
		byAccount[p.Account] = &Standing{Account: p.Account, Subject: p.Subject, Handle: p.Handle, Budget: budget.Limits{
			DailyCostMicros: p.DailyCostMicros, MonthlyCostMicros: p.MonthlyCostMicros, DailyTokens: p.DailyTokens, MonthlyTokens: p.MonthlyTokens,
		}}
	}
	for _, row := range agreementRows {
		p := byAccount[row.Account]
		p.Agreements = append(p.Agreements, Agreement{row.Host, row.AgreedAt})
	}
	c := s.assistants.catalogue()
	for _, row := range grantRows {
		byAccount[row.Account].add(Grant{ID: row.Assistant, GrantedAt: row.GrantedAt}, c)
	}
	for _, row := range membershipRows {
		p := byAccount[row.Account]
		p.Membership, p.Binding = people.MembershipOf(row, now), p.Budget.Or(budget.Limits{
			DailyCostMicros: row.DailyCostMicros, MonthlyCostMicros: row.MonthlyCostMicros, DailyTokens: row.DailyTokens, MonthlyTokens: row.MonthlyTokens,
		})
		for _, id := range row.Assistants {
			p.add(Grant{ID: id, ByPlan: true}, c)
		}
	}
	list := make([]Standing, len(persons))
	for i, p := range persons {
		list[i] = *byAccount[p.Account]
		slices.SortStableFunc(list[i].Grants, func(a, b Grant) int { return c.position(a.ID) - c.position(b.ID) })
	}
	return list, nil
}

// add adds an assistant that the person does not have yet. Their agreements must be there.
func (s *Standing) add(g Grant, c *catalogue) {
	if slices.ContainsFunc(s.Grants, func(has Grant) bool { return has.ID == g.ID }) {
		return
	}
	if g.Assistant = c.find(g.ID); g.Assistant != nil {
		g.AgreedAt = s.AgreedAt(g.Assistant.Host())
	}
	s.Grants = append(s.Grants, g)
}

func accountsOf(persons []people.Person) []uuid.UUID {
	accounts := make([]uuid.UUID, len(persons))
	for i, p := range persons {
		accounts[i] = p.Account
	}
	return accounts
}

// StandingFor returns the caller's standing, without its use, and their grant of
// an assistant that chats. An empty id is the first one offered to them.
func (s *standings) StandingFor(ctx context.Context, caller people.Name, id string) (Standing, Grant, error) {
	standing, grant, err := s.findGrant(ctx, caller, func(g Grant) bool { return id == "" && g.Assistant.Chats() || g.ID == id })
	if err == nil {
		err = grant.Assistant.checkKind(llm.Chat)
	}
	return standing, grant, err
}

func (s *standings) findGrant(ctx context.Context, caller people.Name, wanted func(Grant) bool) (Standing, Grant, error) {
	standing, err := s.readOne(ctx, caller, uuid.Nil)
	if err != nil {
		return standing, Grant{}, err
	}
	offered := standing.Offered()
	if i := slices.IndexFunc(offered, wanted); i >= 0 {
		return standing, offered[i], nil
	}
	return standing, Grant{}, notGranted(idsOf(offered))
}

// OwnStanding returns the caller's standing, without its use. It refuses someone who is blocked.
func (s *standings) OwnStanding(ctx context.Context, caller people.Name) (Standing, error) {
	return s.readOne(ctx, caller, uuid.Nil)
}

// StillAllowed checks block, grant, agreement and pause for work between a person's
// model calls, such as a tool's, and returns the assistant.
func (s *standings) StillAllowed(ctx context.Context, account uuid.UUID, id string) (*Assistant, error) {
	has, err := s.accessOf(ctx, people.Name{}, account)
	if err != nil {
		return nil, err
	}
	a, err := s.assistants.catalogue().allow(id, llm.Chat, has)
	if err != nil {
		return nil, err
	}
	return a, s.db.WhileUp(ctx, func(ctx context.Context) error {
		instance, err := s.db.GetInstance(ctx)
		if instance.Paused {
			return refusal.AllPaused()
		}
		return err
	})
}

// accessOf returns a person's grants and agreements, as readOne finds them.
func (s *standings) accessOf(ctx context.Context, caller people.Name, account uuid.UUID) (budget.Access, error) {
	var standing Standing
	err := s.db.WhileUp(ctx, func(ctx context.Context) (err error) {
		standing, err = s.readOne(ctx, caller, account)
		return err
	})
	has := budget.Access{Granted: idsOf(standing.Grants)}
	for _, agreement := range standing.Agreements {
		has.Agreed = append(has.Agreed, agreement.Host)
	}
	return has, err
}

// readOne reads an account, or with uuid.Nil the caller, whom it then makes known.
// It refuses someone who is blocked.
func (s *standings) readOne(ctx context.Context, caller people.Name, account uuid.UUID) (_ Standing, err error) {
	person := people.Person{Account: account}
	if account == uuid.Nil {
		if person, err = s.Know(ctx, caller); err != nil {
			return Standing{}, err
		}
	}
	list, err := s.read(ctx, person)
	if err != nil {
		return Standing{}, err
	}
	if list[0].Blocked {
		return Standing{}, refusal.PersonBlocked()
	}
	return list[0], nil
}

func idsOf(grants []Grant) []string {
	ids := make([]string, len(grants))
	for i, g := range grants {
		ids[i] = g.ID
	}
	return ids
}
