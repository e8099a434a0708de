package main

import (
	"errors"

	"github.com/spf13/cobra"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

func (a *app) recordCommand() *cobra.Command {
	return parentCommand("record", "Count what the app spent elsewhere against a person's budgets, or take that back", a.recordAddCommand(), a.recordRevokeCommand())
}

// needRecordID is the error for a missing --id.
const needRecordID = "give the record's --id, such as its job's"

func (a *app) recordAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "add PERSON AMOUNT --id ID",
		Short:             "Count what the app spent elsewhere against a person's budgets",
		Long:              "It is counted also past a limit or the cap. A repeat of an id counts nothing.\nWith a billing token, PERSON is a subject.",
		Example:           "  stipend record add ada 0.04 --id image-8812 --label avatars",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completing(suggestPeople, nil),
		PreRunE:           refuseEmpty("label"),
	}
	req := &pb.RecordUseRequest{}
	cmd.Flags().StringVar(&req.Id, "id", "", "your `id` for it, such as a job's; unique for this person")
	cmd.Flags().StringVar(&req.Label, "label", "", "the `name` of the app's feature")
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		if req.GetId() == "" {
			return errors.New(needRecordID + "; a repeat then counts nothing")
		}
		p, err := o.findOrTake(args[0])
		if req.Subject = p.GetSubject(); err != nil {
			return err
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
			o.say("No one had the subject %q, so a NEW person was added. If that is a mistake, have an operator revoke this record and delete them.", req.GetSubject())
		}
		return o.print(done, [][]string{{said}})
	})
}

func (a *app) recordRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "revoke PERSON --id ID",
		Short:             "Take a mistaken record back, as an operator",
		Long:              "It is safe to repeat, so an id that has no record is no failure.",
		Example:           "  stipend record revoke ada --id image-8812",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completing(suggestPeople, nil),
	}
	id := cmd.Flags().String("id", "", "the `id` that it was recorded with")
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		if *id == "" {
			return errors.New(needRecordID)
		}
		p, err := o.findOrTake(args[0])
		if err != nil {
			return err
		}
		done, err := o.RevokeUse(o.ctx, &pb.RevokeUseRequest{Subject: p.GetSubject(), Id: *id})
		if err != nil {
			return err
		}
		if done.GetCostMicros() == 0 {
			return o.print(done, [][]string{{"The person has no record with that id."}})
		}
		return o.print(done, [][]string{{"Took back " + amount.Money(done.GetCostMicros()) + "."}})
	})
}
