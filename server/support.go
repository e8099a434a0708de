package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wire"
)

// refusalDays is how many days of refusals GetPerson shows, with today.
const refusalDays = 7

func (s *Server) getPerson(ctx context.Context, _ *gate.Call, req *pb.GetPersonRequest) (*pb.GetPersonResponse, error) {
	person, err := s.namedPerson(ctx, req.GetAccount(), req.GetSubject())
	if err != nil {
		return nil, err
	}
	reply, err := s.recordOf(ctx, person, figures.CalendarAt(s.config.Now()).Today.AddDate(0, 0, 1-refusalDays))
	if err != nil {
		return nil, err
	}
	balances, _, err := s.config.Ledger.Balances(ctx, person.Subject)
	if err != nil {
		return nil, err
	}
	policy, err := s.config.Assistants.Policy(ctx)
	reply.Balances, reply.Paused = each(balances, balanceOf), policy.Paused
	granted := slices.Concat(reply.GetPerson().GetAssistants(), reply.GetPerson().GetPlanAssistants())
	for _, a := range s.config.Assistants.Set() {
		if req.GetWithAssistantStates() && slices.ContainsFunc(granted, func(g *pb.GrantedAssistant) bool { return g.GetAssistant() == a.ID }) {
			reply.AssistantStates = append(reply.AssistantStates, &pb.AssistantState{
				Assistant: a.ID, Name: a.Name, Paused: slices.Contains(policy.PausedAssistants, a.ID), Failing: a.Health().Failing(), SmallestQuestion: wire.UseOf(a.Least()),
			})
		}
	}
	return reply, err
}

// namedPerson returns the person whom an operator names, with all their refusals on this replica stored.
func (s *Server) namedPerson(ctx context.Context, account, subject string) (people.Person, error) {
	who, err := people.One(account, subject)
	if err != nil {
		return people.Person{}, err
	}
	person, err := who.Person(ctx, s.config.DB)
	if err == nil {
		s.config.Refused.Flush(person.Subject)
	} else if refusal.ReasonOf(err) == refusal.NotFound && subject != "" {
		if blocked, _ := s.config.DB.IsBlocked(ctx, subject); blocked {
			err = refusal.New(refusal.NotFound, "No person has this subject, but it is blocked: they were deleted, or have never called.").With("blocked", "true").At("subject")
		}
	}
	return person, err
}

// recordOf returns the parts of GetPerson that are the person's own data, with the refusals from a day on.
func (s *Server) recordOf(ctx context.Context, person people.Person, since time.Time) (*pb.GetPersonResponse, error) {
	standings, err := s.config.Assistants.Standings(ctx, person)
	if err != nil {
		return nil, err
	}
	var holds []queries.HoldsOfRow
	var past []queries.PastAgreement
	var refusals []queries.Refusal
	err = s.config.DB.Batch(ctx, func(q *queries.Queries) (err error) {
		if holds, err = q.HoldsOf(ctx, person.Account); err == nil {
			past, err = q.PastAgreementsOf(ctx, person.Account)
		}
		if err == nil {
			refusals, err = q.RefusalsOf(ctx, person.Account, since)
		}
		return err
	})
	return &pb.GetPersonResponse{
		Person: personOf(standings[0]), Currency: s.config.Currency, Holds: each(holds, holdOf), Agreements: each(standings[0].Agreements, agreementOf),
		PastAgreements: each(past, func(a queries.PastAgreement) *pb.PastAgreement {
			return &pb.PastAgreement{Host: a.Host, AgreedAt: timestampOf(a.AgreedAt), WithdrawnAt: timestampOf(a.WithdrawnAt), Revoked: a.Revoked}
		}),
		Refusals: each(refusals, refusalOf),
	}, err
}

func holdOf(h queries.HoldsOfRow) *pb.Hold {
	hold := &pb.Hold{QuestionId: h.ID.String(), Assistant: h.Assistant, Label: h.Label, Held: &pb.Use{CostMicros: h.CostMicros, Tokens: h.Tokens}}
	if h.AdmittedAt != nil {
		hold.AskedAt = timestampOf(*h.AdmittedAt)
	}
	return hold
}

// accountOf returns a subject's account, or uuid.Nil for someone unknown.
func (s *Server) accountOf(ctx context.Context, subject string) (account uuid.UUID, err error) {
	err = s.config.DB.WhileUp(ctx, func(ctx context.Context) error {
		person, err := s.config.DB.PersonBySubject(ctx, subject)
		if account = person.Account; errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		return err
	})
	return account, err
}
