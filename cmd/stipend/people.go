package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

func (a *app) peopleCommand() *cobra.Command {
	return parentCommand("people", "Add, list, show, block, export and delete people",
		a.peopleAddCommand(), a.peopleListCommand(), a.peopleShowCommand(), a.peopleBlockCommand(), a.peopleUnblockCommand(),
		a.peopleExportCommand(), a.peopleDeleteCommand())
}

func (a *app) peopleAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "add SUBJECT...",
		Short:   "Make people known before their first call",
		Long:    "A subject is the `sub` of a person's tokens. Adding someone again is harmless, and can change their handle.",
		Example: "  stipend people add 'auth0|64f1c2' --handle ada",
		Args:    cobra.MinimumNArgs(1),
	}
	handle := cmd.Flags().String("handle", "", "the person's `name` for operators")
	return a.operatorCommand(cmd, func(o operator, subjects []string) error {
		if *handle != "" && len(subjects) > 1 {
			return errors.New("--handle goes with one subject; for many people, use `stipend grant --file`")
		}
		req := &pb.AddPeopleRequest{}
		for _, subject := range subjects {
			req.People = append(req.People, &pb.NewPerson{Subject: subject, Handle: *handle})
		}
		added, err := o.AddPeople(o.ctx, req)
		if err != nil {
			return err
		}
		return o.printPeople(added.GetPeople())
	})
}

func (a *app) peopleListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [START]",
		Short:   "List people with their grants and plans, and their use of each limit",
		Example: "  stipend people list\n  stipend people list ad --grantees",
		Args:    cobra.MaximumNArgs(1),
	}
	grantees := cmd.Flags().Bool("grantees", false, "leave out people who have no assistant from a grant or a plan")
	return a.operatorCommand(cmd, func(o operator, start []string) error {
		all, err := o.listPeople(&pb.ListPeopleRequest{StartingWith: strings.Join(start, ""), GranteesOnly: *grantees, PageSize: pageSize}, nil)
		if err != nil {
			return err
		}
		return o.printPeople(all)
	})
}

func (a *app) peopleDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "delete PERSON",
		Short:             "Delete a person and all that is stored of them",
		Long:              "If they call again they are a new person, who gets the default grant or plan. To keep someone out, block.",
		Example:           "  stipend people delete ada",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completing(suggestPeople),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "don't ask first")
	return a.operatorCommand(cmd, func(o operator, args []string) error {
		p, err := o.find(args[0])
		if err != nil {
			return err
		}
		if p.GetCreditMicros() > 0 {
			o.say("%q has %s of credit left, which is deleted with them.", p.GetHandle(), amount.Money(p.GetCreditMicros()))
		}
		if !*yes && !o.confirm(fmt.Sprintf("Delete %q (subject %q), with their grants, agreements, figures, logged questions and conversations?", p.GetHandle(), p.GetSubject())) {
			return errors.New("nothing was deleted; answer yes, or pass --yes")
		}
		done, err := o.DeletePerson(o.ctx, &pb.DeletePersonRequest{Account: p.GetAccount()})
		if err != nil {
			return err
		}
		return o.print(done, [][]string{{"Deleted " + p.GetHandle() + "."}})
	})
}

func (o operator) confirm(question string) bool {
	fmt.Fprint(o.stderr, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(o.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-o.ctx.Done():
		return false
	}
}

// showPeople prints people as they are after a change.
func (o operator) showPeople(persons []*pb.Person) error {
	now, err := o.reread(persons)
	if err != nil {
		return err
	}
	return o.printPeople(now)
}

func (o operator) reread(persons []*pb.Person) ([]*pb.Person, error) {
	return o.listPeople(&pb.ListPeopleRequest{Accounts: accountsOf(persons), PageSize: pageSize}, nil)
}

func (o operator) printPeople(persons []*pb.Person) error {
	return o.print(&pb.ListPeopleResponse{People: persons}, peopleTable(persons))
}
