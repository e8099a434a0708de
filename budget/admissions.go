package budget

import (
	"slices"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// allowAdmissions returns the admissions that come as far as the budget, and wants their
// pools. It also returns those whose tokens have claims to store.
func (b *batch) allowAdmissions(people lockedPeople, pools *pools) (allowed, newTokens []*entry) {
	for _, e := range b.admissions {
		person := people[e.subject]
		if _, locked := b.lockOf(e.subject); person != nil && !locked {
			e.err = postgres.ErrLocked
			continue
		}
		var store, differ bool
		if person != nil {
			store, differ = e.claim.Token.Against(person.storedClaims())
		}
		if store && !slices.ContainsFunc(newTokens, func(other *entry) bool { return other.claim.Token == e.claim.Token }) {
			newTokens = append(newTokens, e)
		}
		if differ {
			e.refused = errNewClaims
		} else if e.refused = person.allow(e.claim, b.earlier.check(e), &b.ledger.config); e.refused == nil {
			if allowed = append(allowed, e); e.claim.Input+e.claim.Ceiling > 0 {
				pools.want(person.balances)
			}
		}
	}
	return allowed, newTokens
}

// decideAdmissions decides in order of arrival, and returns the holds to store.
func (b *batch) decideAdmissions(allowed []*entry, people lockedPeople) queries.InsertHoldsParams {
	l := b.ledger
	p := queries.InsertHoldsParams{Now: b.now, Today: b.calendar.Today, Writer: b.writer, LeaseSeconds: l.config.Lease.Seconds()}
	for _, e := range allowed {
		person := people[e.subject]
		if e.refused = b.earlier.check(e); e.refused != nil {
			continue
		}
		claim, ceiling, refused := person.decide(b.inputs.correct(*e.claim, slices.Index(b.admissions, e)), &b.line, &l.config)
		if e.refused = refused; refused != nil {
			continue
		}
		h := l.newHold(&claim, ceiling, person.Account, b.calendar.Today)
		e.hold = h
		if person.add(h); e.key != uuid.Nil {
			b.earlier = append(b.earlier, queries.FindRequestsRow{Key: e.key, ID: h.ID, InFlight: true})
		}
		estimate := h.storedEstimate()
		p.Ids, p.Accounts, p.Assistants = append(p.Ids, h.ID), append(p.Accounts, h.Account), append(p.Assistants, h.assistant)
		p.Tokens, p.CostMicros = append(p.Tokens, h.reserved.Tokens), append(p.CostMicros, h.reserved.CostMicros)
		p.Plans, p.Groups = append(p.Plans, person.PlanID), append(p.Groups, person.GroupID)
		p.EstimatedInputTokens, p.EstimatedOutputTokens = append(p.EstimatedInputTokens, estimate.input), append(p.EstimatedOutputTokens, estimate.output)
		p.EstimatedCostMicros, p.OutputSpeeds = append(p.EstimatedCostMicros, estimate.costMicros), append(p.OutputSpeeds, estimate.speed)
		p.OutputRooms, p.OutputPrices = append(p.OutputRooms, estimate.room), append(p.OutputPrices, h.prices.outputPrice(estimate.input))
		p.Models, p.Hosts, p.Labels = append(p.Models, claim.Model), append(p.Hosts, claim.Host), append(p.Labels, claim.Label)
		p.Prices, p.AskedBy, p.RequestKeys = append(p.Prices, h.prices.logged(estimate.input)), append(p.AskedBy, claim.AskedBy), append(p.RequestKeys, e.key)
	}
	return p
}
