package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/inert"
)

func (a *app) peopleShowCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:               "show PERSON",
		Short:             "Show why a person can or cannot ask",
		Long:              "It has their plan, limits, use, credit, open holds, agreements, and the refusals of the last seven days.",
		Example:           "  stipend people show ada",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completing(suggestPeople, nil),
	}, func(o operator, args []string) error {
		p, err := o.find(args[0])
		if errors.As(err, new(unknownPerson)) {
			if _, bySubject := o.GetPerson(o.ctx, &pb.GetPersonRequest{Subject: args[0]}); cli.FactsOf(bySubject)["blocked"] != "" {
				return bySubject
			}
		}
		if err != nil {
			return err
		}
		record, err := o.GetPerson(o.ctx, &pb.GetPersonRequest{Account: p.GetAccount()})
		if err != nil {
			return err
		}
		if o.json {
			return o.print(record, nil)
		}
		for i, table := range [][][]string{
			summaryTable(record), assistantsTable(record), balancesTable(record), holdsTable(record), refusalsTable(record), agreementsTable(record),
		} {
			if i > 0 {
				fmt.Fprintln(o.stdout)
			}
			if err := cli.WriteTable(o.stdout, table); err != nil {
				return err
			}
		}
		return nil
	})
}

func summaryTable(record *pb.GetPersonResponse) [][]string {
	p, currency := record.GetPerson(), " "+record.GetCurrency()
	used := func(u *pb.Use) string {
		return amount.Money(u.GetCostMicros()) + currency + " (" + amount.Money(u.GetCreditMicros()) + " from credit), " + amount.Count(u.GetTokens()) + " tokens"
	}
	rows := [][]string{
		{"Handle", p.GetHandle()}, {"Subject", p.GetSubject()}, {"Account", p.GetAccount()}, {"Blocked", yesOrNo(p.GetBlocked())},
		{"Plan", planCell(p)}, {"Group", cmp.Or(p.GetGroup(), "-") + sourceNotes[p.GetGroupSource()]},
		{"Credit left", amount.Money(p.GetCreditMicros()) + currency}, {"Used today", used(p.GetUsedToday())}, {"Used this month", used(p.GetUsedThisMonth())},
	}
	if record.GetPaused() {
		rows = append(rows, []string{"Paused", "yes, for everyone"})
	}
	return rows
}

// orNone returns a table, or the sentence in place of one without rows.
func orNone(rows [][]string, sentence string) [][]string {
	if len(rows) == 1 {
		return [][]string{{sentence}}
	}
	return rows
}

func assistantsTable(record *pb.GetPersonResponse) [][]string {
	rows := [][]string{{"ASSISTANT", "FROM", "AGREED"}}
	add := func(from string, grants []*pb.GrantedAssistant) {
		for _, g := range grants {
			agreed := "no"
			if !g.GetAssistantSet() {
				agreed = "(not set)"
			} else if g.GetAgreedAt() != nil {
				agreed = formatTime(g.GetAgreedAt())
			}
			rows = append(rows, []string{g.GetAssistant(), from, agreed})
		}
	}
	add("grant", record.GetPerson().GetAssistants())
	add("plan", record.GetPerson().GetPlanAssistants())
	return orNone(rows, "No assistant, by a grant or a plan.")
}

// limitName writes daily_cost_micros as "daily cost".
func limitName(limit string) string {
	return strings.ReplaceAll(strings.TrimSuffix(limit, "_micros"), "_", " ")
}

func balancesTable(record *pb.GetPersonResponse) [][]string {
	rows := [][]string{{"LIMIT", "OF", "AMOUNT", "USED", "LEFT", "OF THAT HELD", "RESETS"}}
	for _, b := range record.GetBalances() {
		format := amount.Count
		if strings.HasSuffix(b.GetLimit(), "_micros") {
			format = amount.Money
		}
		rows = append(rows, []string{
			limitName(b.GetLimit()), b.GetScope(), format(b.GetAmount()), format(b.GetUsed()), format(b.GetLeft()), format(b.GetHeld()), formatTime(b.GetResetsAt()),
		})
	}
	return orNone(rows, "No limits.")
}

func holdsTable(record *pb.GetPersonResponse) [][]string {
	rows := [][]string{{"IN FLIGHT", "ASSISTANT", "LABEL", "HELD", "HELD TOKENS", "SINCE"}}
	for _, h := range record.GetHolds() {
		since := "-"
		if h.GetAskedAt() != nil {
			since = formatTime(h.GetAskedAt())
		}
		rows = append(rows, []string{
			h.GetQuestionId(), h.GetAssistant(), cmp.Or(h.GetLabel(), "-"), amount.Money(h.GetHeld().GetCostMicros()), amount.Count(h.GetHeld().GetTokens()), since,
		})
	}
	return orNone(rows, "No question in flight.")
}

func refusalsTable(record *pb.GetPersonResponse) [][]string {
	rows := [][]string{{"REFUSED", "LIMIT", "OF", "TIMES", "FIRST", "LAST"}}
	for _, r := range record.GetRefusals() {
		rows = append(rows, []string{
			r.GetReason(), cmp.Or(limitName(r.GetLimit()), "-"), cmp.Or(r.GetScope(), "-"), amount.Count(r.GetCount()), formatTime(r.GetFirstAt()), formatTime(r.GetLastAt()),
		})
	}
	return orNone(rows, "No refusal in the last seven days.")
}

// shownPastAgreements keeps the table short. JSON has them all.
const shownPastAgreements = 10

func agreementsTable(record *pb.GetPersonResponse) [][]string {
	rows, past := [][]string{{"HOST", "AGREED", "ENDED"}}, record.GetPastAgreements()
	for _, a := range past[max(len(past)-shownPastAgreements, 0):] {
		how := " (withdrawn)"
		if a.GetRevoked() {
			how = " (revoked)"
		}
		rows = append(rows, []string{a.GetHost(), formatTime(a.GetAgreedAt()), formatTime(a.GetWithdrawnAt()) + how})
	}
	for _, a := range record.GetAgreements() {
		rows = append(rows, []string{a.GetHost(), formatTime(a.GetAgreedAt()), "-"})
	}
	return orNone(rows, "No agreement.")
}

func (a *app) peopleExportCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:               "export PERSON",
		Short:             "Print all that is stored of a person, as JSON",
		Long:              "It has no text of their conversations. Only they get that, from ExportOwnData.",
		Example:           "  stipend people export ada > ada.json",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completing(suggestPeople, nil),
	}, func(o operator, args []string) error {
		p, err := o.find(args[0])
		if err != nil {
			return err
		}
		stream, err := o.ExportPerson(o.ctx, &pb.ExportPersonRequest{Account: p.GetAccount()})
		for err == nil {
			var piece *pb.ExportPersonResponse
			if piece, err = stream.Recv(); err == nil {
				_, err = io.WriteString(inert.Escaping(o.stdout), piece.GetJson())
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}
