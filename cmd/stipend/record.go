package main

import (
	"errors"

	"github.com/spf13/cobra"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

func (a *app) recordCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record PERSON AMOUNT --id ID",
		Short: "Count what the app spent elsewhere against a person's budgets",
		Long:  "It is counted also past a limit or the cap. A repeat of an id counts nothing.\nWith a billing token, PERSON is a subject.",
		Example: "  stipend record 'auth0|64f1c2' 0.04 --id image-8812 --label avatars\n" +
			"  stipend record 'auth0|64f1c2' --id image-8812 --revoke",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: a.completing(suggestPeople, nil),
		PreRunE:           refuseEmpty("label"),
	}
	req := &pb.RecordUseRequest{}
	cmd.Flags().StringVar(&req.Id, "id", "", "your `id` for it, such as a job's; unique for this person")
	cmd.Flags().StringVar(&req.Label, "label", "", "the `name` of the app's feature")
	revoke := cmd.Flags().Bool("revoke", false, "take a mistaken record back, as an operator")
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		switch {
		case req.GetId() == "":
			return errors.New("give the use's --id, such as its job's; a repeat then counts nothing")
		case *revoke != (len(args) == 1):
			return errors.New("give either an amount or --revoke")
		}
		p, err := o.findOrTake(args[0])
		if req.Subject = p.GetSubject(); err != nil {
			return err
		} else if *revoke {
			return o.revokeUse(req)
		}
		if req.CostMicros, err = o.readAmount(args[1]); err != nil {
			return err
		}
		done, err := o.RecordUse(o.ctx, req)
		if err != nil {
			return err
		}
		said := "Recorded " + amount.Money(req.GetCostMicros()) + " for " + p.GetHandle() + ", as " + done.GetQuestionId() + "."
		if done.GetRepeated() {
			said = "It was recorded before, as " + done.GetQuestionId() + ". Nothing was counted now."
		} else if done.GetAddedPerson() {
			o.say("No one had the subject %q, so a NEW person was added. If that is a mistake, have an operator --revoke this and delete them.", req.GetSubject())
		}
		return o.print(done, [][]string{{said}})
	})
}

func (o operator) revokeUse(req *pb.RecordUseRequest) error {
	done, err := o.RevokeUse(o.ctx, &pb.RevokeUseRequest{Subject: req.GetSubject(), Id: req.GetId()})
	if err != nil {
		return err
	}
	if done.GetCostMicros() == 0 {
		return o.print(done, [][]string{{"The person has no record with that id."}})
	}
	return o.print(done, [][]string{{"Took back " + amount.Money(done.GetCostMicros()) + "."}})
}
