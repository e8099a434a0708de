package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

func (a *app) peopleBlockCommand() *cobra.Command {
	return a.subjectCommand(&cobra.Command{
		Use:   "block PERSON",
		Short: "Refuse a person's questions, whatever their grant or plan",
		Long: "A name that no one has is taken as a subject, so a block works before a first call.\n" +
			"It outlives `stipend people delete`.",
		Example: "  stipend people block ada\n  stipend people block --subject 'auth0|64f1c2'",
	}, func(o operator, subject, shown string) error {
		done, err := o.BlockPerson(o.ctx, &pb.BlockPersonRequest{Subject: subject})
		if err != nil {
			return err
		}
		if !done.GetKnown() {
			o.say("No one is known by the subject %q: they have never been seen, or were deleted. If it is mistyped, undo this with `stipend people unblock`.", subject)
		}
		return o.print(done, [][]string{{"Blocked " + shown + "."}})
	})
}

func (a *app) peopleUnblockCommand() *cobra.Command {
	return a.subjectCommand(&cobra.Command{
		Use:     "unblock PERSON",
		Short:   "End a block",
		Long:    "The person has again what they had. Name someone who was deleted, or never seen, by subject.",
		Example: "  stipend people unblock ada",
	}, func(o operator, subject, shown string) error {
		done, err := o.UnblockPerson(o.ctx, &pb.UnblockPersonRequest{Subject: subject})
		if err != nil {
			return err
		}
		if !done.GetWasBlocked() {
			o.say("A block on someone who was deleted is lifted by their subject, which your identity provider has.")
			return o.print(done, [][]string{{"There was no block on " + shown + "."}})
		}
		return o.print(done, [][]string{{"Unblocked " + shown + "."}})
	})
}

// subjectCommand completes a command on one person, who need not be known.
func (a *app) subjectCommand(cmd *cobra.Command, run func(o operator, subject, shown string) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), a.completing(suggestPeople, nil)
	exact := cmd.Flags().Bool("subject", false, "take the name as a subject, even if it is someone's handle")
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		if !*exact {
			if p, err := o.find(args[0]); err == nil {
				return run(o, p.GetSubject(), fmt.Sprintf("%q (subject %q)", p.GetHandle(), p.GetSubject()))
			} else if !errors.As(err, new(unknownPerson)) {
				return err
			}
		}
		return run(o, args[0], fmt.Sprintf("the subject %q", args[0]))
	})
}
