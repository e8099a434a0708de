package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

func (a *app) creditCommand() *cobra.Command {
	return parentCommand("credit", "Add, revoke and list a person's prepaid credit", a.creditAddCommand(), a.creditRevokeCommand(), a.creditListCommand())
}

// needID is the error for a missing --id.
const needID = "give the credit's --id, such as its payment's; "

func (a *app) creditAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add PERSON AMOUNT --id ID",
		Short: "Give a person credit",
		Long: "Credit pays for what the person's money limits no longer cover, the soonest to expire first.\n" +
			"Token limits, shared budgets and the caps still bind. A repeat of an id adds nothing.",
		Example:           "  stipend credit add ada 5 --id pay_1042\n  stipend credit add ada 0.50 --id outage-0612 --expires 30d --reason 'Sorry for Friday'",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completing(suggestPeople, nil),
	}
	id := cmd.Flags().String("id", "", "your `id` for it, such as a payment's; unique for this person")
	reason := cmd.Flags().String("reason", "", "a `note` for operators, which the person can also export")
	cmd.Flags().String("expires", "", "the `time` at which what is left expires: "+timeForms)
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		if *id == "" {
			return errors.New(needID + "a repeat then adds nothing")
		}
		expires, err := readTimeFlag(cmd.Flags(), "expires")
		if err != nil {
			return err
		}
		micros, err := o.readAmount(args[1])
		if err != nil {
			return err
		}
		p, err := o.findOrTake(args[0])
		if err != nil {
			return err
		}
		added, err := o.AddCredit(o.ctx, &pb.AddCreditRequest{Subject: p.GetSubject(), Id: *id, CostMicros: micros, ExpiresAt: expires, Reason: *reason})
		if err != nil {
			return err
		}
		if added.GetRepeated() {
			o.say("%q has had the credit %q since %s, so nothing was added or changed.", p.GetHandle(), *id, formatTime(added.GetCredit().GetAddedAt()))
		}
		if budget := p.GetEffectiveBudget(); budget != nil && budget.DailyCostMicros == nil && budget.MonthlyCostMicros == nil {
			o.say("%q has no money limit, and credit is spent only beyond one.", p.GetHandle())
		}
		return o.printCredits(added, p, added.GetCredit())
	})
}

// readAmount reads money above 0. With a role's token, which can't read the currency, it takes only a bare number.
func (o operator) readAmount(text string) (int64, error) {
	setUp, err := o.setUp()
	if err != nil && !lacksScope(err) {
		return 0, err
	}
	micros, err := amount.Parser{Currency: setUp.GetCurrency()}.Money(text)
	if err != nil {
		return 0, fmt.Errorf("the amount %q won't do: %w", text, err)
	} else if micros == nil || *micros == 0 {
		return 0, fmt.Errorf("the amount %q won't do: write one above 0, such as 2.50", text)
	}
	return *micros, nil
}

func (a *app) creditRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "revoke PERSON --id ID",
		Short:             "Take back what is left of a credit, as for a refund",
		Long:              "Questions in flight may still spend some of it, and the command says how much. It is safe to repeat.",
		Example:           "  stipend credit revoke ada --id pay_1042",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completing(suggestPeople, nil),
	}
	id := cmd.Flags().String("id", "", "the credit's `id`")
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		if *id == "" {
			return errors.New(needID + "`stipend credit list PERSON` shows them")
		}
		p, err := o.findOrTake(args[0])
		if err != nil {
			return err
		}
		revoked, err := o.RevokeCredit(o.ctx, &pb.RevokeCreditRequest{Subject: p.GetSubject(), Id: *id})
		if err != nil {
			return err
		}
		if most := revoked.GetInFlightMicros(); most > 0 {
			o.say("Questions in flight may still spend up to %s %s of what was revoked. For the final amount, run this again when they have ended.",
				amount.Money(most), revoked.GetCurrency())
		}
		return o.printCredits(revoked, p, revoked.GetCredit())
	})
}

func (a *app) creditListCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:               "list PERSON",
		Short:             "List a person's credits, and what became of each",
		Example:           "  stipend credit list ada",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completing(suggestPeople, nil),
	}, func(o operator, args []string) error {
		p, err := o.find(args[0])
		if err != nil {
			return err
		}
		all := &pb.ListCreditsResponse{}
		for req, more := (&pb.ListCreditsRequest{Subject: p.GetSubject(), PageSize: pageSize}), true; more; more = req.GetPageToken() != "" {
			page, err := o.ListCredits(o.ctx, req)
			if err != nil {
				return err
			}
			all.Credits, all.CreditMicros, all.Currency = append(all.Credits, page.GetCredits()...), page.GetCreditMicros(), page.GetCurrency()
			req.PageToken = page.GetNextPageToken()
		}
		return o.printCredits(all, p, all.GetCredits()...)
	})
}

// A creditResult is a response that has all the credit that a person has left.
type creditResult interface {
	proto.Message
	GetCreditMicros() int64
	GetCurrency() string
}

func (o operator) printCredits(result creditResult, p *pb.Person, credits ...*pb.Credit) error {
	rows := [][]string{{"ID", "AMOUNT", "SPENT", "LEFT", "EXPIRED", "REVOKED", "ADDED", "EXPIRES", "REASON"}}
	for _, c := range credits {
		expires := "never"
		if c.GetExpiresAt() != nil {
			expires = formatTime(c.GetExpiresAt())
		}
		rows = append(rows, []string{
			c.GetId(), amount.Money(c.GetCostMicros()), amount.Money(c.GetSpentMicros()), amount.Money(c.GetLeftMicros()),
			amount.Money(c.GetExpiredMicros()), amount.Money(c.GetRevokedMicros()), formatTime(c.GetAddedAt()), expires, cmp.Or(c.GetReason(), "-"),
		})
	}
	return o.print(result, append(rows, []string{
		fmt.Sprintf("%s has %s %s of credit left.", p.GetHandle(), amount.Money(result.GetCreditMicros()), result.GetCurrency()),
	}))
}
