package plans

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/fieldmask"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// Group is people who share a budget. A plan has all that a group has.
type Group struct {
	ID, Name string
	// Budget is nil only in a request that gives none. A group's is for all its
	// members together, and a plan's for each.
	Budget *budget.Limits
	// Used is that of all members, and is never set.
	Used figures.Used
	// Members is set where a Query asks for it.
	Members int64
}

func groupOf(r queries.Group) Group {
	return Group{ID: r.ID, Name: r.Name, Budget: &budget.Limits{
		DailyCostMicros: r.DailyCostMicros, MonthlyCostMicros: r.MonthlyCostMicros, DailyTokens: r.DailyTokens, MonthlyTokens: r.MonthlyTokens,
	}}
}

// change sets what the mask names. The kind is the request's field.
func (g *Group) change(k kind, wanted Group, m fieldmask.Mask, exists bool) error {
	switch {
	case !exists && len(m) > 0:
		return k.notFound(g.ID, string(k)+".id")
	case len(m) == 0 && wanted.Budget == nil && *g.Budget != budget.Limits{}:
		return fieldmask.MissingBudget(string(k) + ".budget")
	}
	fieldmask.Set(m, "name", &g.Name, cmp.Or(wanted.Name, g.ID))
	if invalid := people.CheckLine(g.Name); invalid != nil {
		return invalid.At("%s.name", k)
	}
	m.SetLimits("budget", g.Budget, wanted.Budget)
	return g.Budget.Check(string(k) + ".budget")
}

// SetGroup creates or replaces a group, or with a mask changes one, and returns it.
func (s *Service) SetGroup(ctx context.Context, wanted Group, m fieldmask.Mask) (g Group, err error) {
	if err := cmp.Or(groupKind.checkID(wanted.ID, "group.id"), m.Check(append(fieldmask.LimitPaths("budget"), "name"))); err != nil {
		return g, err
	}
	err = s.config.DB.Tx(ctx, func(q *queries.Queries) error {
		// This comes before the lock, which admissions wait for.
		used, err := s.usedIn(ctx, q, groupKind, wanted.ID)
		if err != nil {
			return err
		}
		rows, err := q.GroupToChange(ctx, wanted.ID)
		if err != nil {
			return err
		}
		g = groupOf(append(rows, queries.Group{ID: wanted.ID})[0])
		if err := g.change(groupKind, wanted, m, len(rows) > 0); err != nil {
			return err
		}
		g.Used = used[g.ID]
		return q.StoreGroup(ctx, queries.StoreGroupParams{
			ID: g.ID, Name: g.Name, DailyCostMicros: g.Budget.DailyCostMicros, MonthlyCostMicros: g.Budget.MonthlyCostMicros,
			DailyTokens: g.Budget.DailyTokens, MonthlyTokens: g.Budget.MonthlyTokens,
		})
	})
	return g, err
}

// ListGroups returns a page of groups, and the next page's token.
func (s *Service) ListGroups(ctx context.Context, query Query) ([]Group, string, error) {
	rows, next, err := list(groupKind, query, func(r queries.Group) string { return r.ID }, func(p queries.ListPlansParams) ([]queries.Group, error) {
		return s.config.DB.ListGroups(ctx, queries.ListGroupsParams(p))
	})
	if err != nil {
		return nil, "", err
	}
	groups, shared := make([]Group, len(rows)), make([]*Group, len(rows))
	for i, row := range rows {
		groups[i], shared[i] = groupOf(row), &groups[i]
	}
	return groups, next, s.addUse(ctx, groupKind, shared, query.CountMembers)
}

// addUse sets Used, and if asked Members.
func (s *Service) addUse(ctx context.Context, k kind, groups []*Group, countMembers bool) error {
	ids := make([]string, len(groups))
	for i, g := range groups {
		ids[i] = g.ID
	}
	used, err := s.usedIn(ctx, s.config.DB.Queries, k, ids...)
	var members map[string]int64
	if err == nil && countMembers {
		members, err = s.membersOf(ctx, k, ids)
	}
	for _, g := range groups {
		g.Used, g.Members = used[g.ID], members[g.ID]
	}
	return err
}

// DeleteGroup deletes a group that no one is in.
func (s *Service) DeleteGroup(ctx context.Context, id string) error {
	db := s.config.DB
	if err := groupKind.checkID(id, "id"); err != nil {
		return err
	}
	if err := groupKind.keep(ctx, db.KeepGroup, id, "id"); err != nil {
		return err
	}
	members, err := db.GroupMembers(ctx, id, s.config.Now())
	if err = cmp.Or(err, groupKind.checkMembers(members.Assigned, members.Claimed)); err != nil {
		return err
	}
	rows, err := db.DeleteGroup(ctx, id)
	return groupKind.deleted(id, rows, err)
}

// AssignGroup puts people in a group, or with an empty id ends their assignment.
func (s *Service) AssignGroup(ctx context.Context, who []people.Ref, id string) error {
	return s.assign(ctx, who, id, func(q *queries.Queries, accounts []uuid.UUID) error {
		if err := groupKind.keep(ctx, q.KeepGroup, id, "group"); err != nil {
			return err
		}
		return q.AssignGroup(ctx, id, accounts)
	})
}
