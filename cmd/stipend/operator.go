package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/inert"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/refusal"
)

// pageSize is the largest page that the service returns.
const pageSize = 1000

// An operator is one run of an operator's command.
type operator struct {
	*app
	*cli.Client
	ctx  context.Context
	json bool
}

// operatorCommand completes a command that calls the service as its operator.
func (a *app) operatorCommand(cmd *cobra.Command, run func(o operator, args []string) error) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := a.connect("")
		if err != nil {
			return err
		}
		defer c.Close()
		return run(operator{a, c, cmd.Context(), *asJSON}, args)
	}
	return cmd
}

// print prints a result as JSON if that was asked for, and else as a table.
func (o operator) print(result proto.Message, table [][]string) error {
	if o.json {
		return writeJSON(o.stdout, result, "  ")
	}
	return cli.WriteTable(o.stdout, table)
}

// writeJSON writes a message as grpcurl and the HTTP API do, with stable spacing.
func writeJSON(w io.Writer, message proto.Message, indent string) error {
	text, err := protojson.Marshal(message)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(inert.Escaping(w))
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(json.RawMessage(text))
}

// say prints a message to stderr, apart from the results.
func (o operator) say(format string, args ...any) {
	fmt.Fprintln(o.stderr, inert.Text(fmt.Sprintf(format, args...)))
}

// listPeople returns the people on all pages, up to the first for whom while is false.
func (o operator) listPeople(req *pb.ListPeopleRequest, while func(*pb.Person) bool) (all []*pb.Person, err error) {
	for more := true; more; more = req.GetPageToken() != "" {
		page, err := o.ListPeople(o.ctx, req)
		if err != nil {
			return nil, err
		}
		for _, p := range page.GetPeople() {
			if while != nil && !while(p) {
				return all, nil
			}
			all = append(all, p)
		}
		req.PageToken = page.GetNextPageToken()
	}
	return all, nil
}

// find returns the one person with that account, else with that subject or
// handle. An account always wins, so everyone can be named whatever others call themselves.
func (o operator) find(name string) (*pb.Person, error) {
	if name == "" || people.CheckText(name) != nil {
		return nil, fmt.Errorf("%.40q is no handle, subject or account", name)
	}
	if uuid.Validate(name) == nil {
		if found, err := o.listPeople(&pb.ListPeopleRequest{Accounts: []string{name}}, nil); err != nil || len(found) > 0 {
			return first(found), err
		}
	}
	found, err := o.listPeople(&pb.ListPeopleRequest{Subjects: []string{name}}, nil)
	if err != nil {
		return nil, err
	}
	// Handles that equal the name come before those that only start with it.
	sameHandle, err := o.listPeople(&pb.ListPeopleRequest{StartingWith: name}, func(p *pb.Person) bool {
		return people.Fold(p.GetHandle()) == people.Fold(name)
	})
	if err != nil {
		return nil, err
	}
	for _, p := range sameHandle {
		if p.GetSubject() != name {
			found = append(found, p)
		}
	}
	switch len(found) {
	case 0:
		return nil, unknownPerson(name)
	case 1:
		return found[0], nil
	}
	var choices strings.Builder
	for _, p := range found[:min(len(found), 10)] {
		fmt.Fprintf(&choices, "\n  %s  subject %q, handle %q", p.GetAccount(), p.GetSubject(), p.GetHandle())
	}
	return nil, fmt.Errorf("%q could be %d people. Name one by account:%s", name, len(found), choices.String())
}

// findOrTake is find for a command that the billing scope may run. That reads no people, so its names are subjects.
func (o operator) findOrTake(name string) (*pb.Person, error) {
	p, err := o.find(name)
	if lacksScope(err) {
		o.say("This token can't look people up, so %q is taken as a subject.", name)
		return &pb.Person{Subject: name, Handle: name}, nil
	}
	return p, err
}

func lacksScope(err error) bool { return err != nil && cli.ReasonOf(err) == refusal.MissingScope }

// unknownPerson is the error for a name that no one has.
type unknownPerson string

func (name unknownPerson) Error() string {
	return fmt.Sprintf("no one has the handle, subject or account %q. `stipend people list` shows who is known, and `stipend people add SUBJECT` adds someone", string(name))
}

func first(found []*pb.Person) *pb.Person {
	if len(found) == 0 {
		return nil
	}
	return found[0]
}

// findAll finds everyone before anything is changed.
func (o operator) findAll(names []string) ([]*pb.Person, error) {
	var all []*pb.Person
	for _, name := range names {
		p, err := o.find(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(accountsOf(all), p.GetAccount()) {
			all = append(all, p)
		}
	}
	return all, nil
}

func accountsOf(persons []*pb.Person) (accounts []string) {
	for _, p := range persons {
		accounts = append(accounts, p.GetAccount())
	}
	return accounts
}

func (o operator) setUp() (*pb.GetSetUpResponse, error) {
	return o.GetSetUp(o.ctx, &pb.GetSetUpRequest{})
}

func idsOf(setUp *pb.GetSetUpResponse) []string { return idsIn(setUp.GetAssistants()) }

// identified is an assistant, a plan or a group.
type identified interface{ GetId() string }

func idsIn[T identified](all []T) (ids []string) {
	for _, one := range all {
		ids = append(ids, one.GetId())
	}
	return ids
}
