package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/sheet"
)

// importSummary is what a file does, or would do.
type importSummary struct {
	DryRun bool `json:"dryRun"`
	People int  `json:"people"`
	New    int  `json:"new"`
	// Terms are the file's different grants, in its order.
	Terms []importTerms `json:"terms"`
}

type importTerms struct {
	People     int      `json:"people"`
	Assistants []string `json:"assistants"`
	// Budget is the API's Limits.
	Budget json.RawMessage `json:"budget"`

	// cells are the limits that the file sets, as a table shows them.
	cells    []string
	budget   *pb.Limits
	subjects []string
}

func (o operator) grantFile(file string, setUp *pb.GetSetUpResponse, dryRun bool) error {
	read := func() ([]byte, error) { return os.ReadFile(file) }
	if file == "-" {
		read = func() ([]byte, error) { return io.ReadAll(o.stdin) }
	}
	data, err := read()
	if err != nil {
		return fmt.Errorf("--file: %w", err)
	}
	list, err := sheet.ReadPeople(data, idsOf(setUp), setUp.GetCurrency())
	if err != nil {
		return fmt.Errorf("nothing was changed; fix %s:\n  %s", file, strings.ReplaceAll(err.Error(), "\n", "\n  "))
	}
	if len(list.Ignored) > 0 {
		o.say("Ignoring the columns %q.", list.Ignored)
	}
	summary := importSummary{DryRun: dryRun, People: len(list.Rows), Terms: termsOf(list)}
	if summary.New, err = o.countNew(list.Rows); err != nil {
		return err
	}
	if !dryRun {
		if err := o.apply(list, summary.Terms); err != nil {
			return fmt.Errorf("the import stopped part of the way; running it again is safe: %w", err)
		}
	}
	return o.printImport(summary, list.Limits)
}

// termsOf groups the rows that grant the same, so that one call serves each group.
func termsOf(list sheet.People) (terms []importTerms) {
	indexOf := map[string]int{}
	for _, row := range list.Rows {
		t := importTerms{Assistants: row.Assistants, budget: row.Budget}
		for _, limit := range list.Limits {
			t.cells = append(t.cells, limit.Format(limit.Get(row.Budget)))
		}
		key := fmt.Sprint(t.Assistants, t.cells)
		if _, ok := indexOf[key]; !ok {
			t.Budget, _ = protojson.Marshal(row.Budget) // numbers always marshal
			indexOf[key], terms = len(terms), append(terms, t)
		}
		group := &terms[indexOf[key]]
		group.People, group.subjects = group.People+1, append(group.subjects, row.Subject)
	}
	return terms
}

func (o operator) countNew(rows []sheet.Person) (int, error) {
	unknown := len(rows)
	for batch := range slices.Chunk(rows, pageSize) {
		req := &pb.ListPeopleRequest{PageSize: pageSize}
		for _, row := range batch {
			req.Subjects = append(req.Subjects, row.Subject)
		}
		known, err := o.listPeople(req, nil)
		if err != nil {
			return 0, err
		}
		unknown -= len(known)
	}
	return unknown, nil
}

func (o operator) apply(list sheet.People, terms []importTerms) error {
	accounts, added := map[string]string{}, o.progress("Added", len(list.Rows))
	for batch := range slices.Chunk(list.Rows, pageSize) {
		req := &pb.AddPeopleRequest{}
		for _, row := range batch {
			req.People = append(req.People, &pb.NewPerson{Subject: row.Subject, Handle: row.Handle})
		}
		resp, err := o.AddPeople(o.ctx, req)
		if err != nil {
			return err
		}
		for _, p := range resp.GetPeople() {
			accounts[p.GetSubject()] = p.GetAccount()
		}
		added(len(batch))
	}

	mask, granted := &fieldmaskpb.FieldMask{}, o.progress("Granted", len(list.Rows))
	for _, limit := range list.Limits {
		mask.Paths = append(mask.Paths, "budget."+limit.Field)
	}
	for _, t := range terms {
		for batch := range slices.Chunk(t.subjects, pageSize) {
			req := &pb.GrantRequest{Assistants: t.Assistants, Budget: t.budget, UpdateMask: mask}
			for _, subject := range batch {
				req.Accounts = append(req.Accounts, accounts[subject])
			}
			if _, err := o.Grant(o.ctx, req); err != nil {
				return err
			}
			granted(len(batch))
		}
	}
	return nil
}

// progress returns a function that counts what is done, and says so each second and at the end.
func (o operator) progress(verb string, total int) func(more int) {
	done, lastPrinted := 0, time.Now()
	return func(more int) {
		if done += more; done == total || time.Since(lastPrinted) > time.Second {
			o.say("%s %s of %s", verb, amount.Count(int64(done)), amount.Count(int64(total)))
			lastPrinted = time.Now()
		}
	}
}

// maxTermsShown is how many different grants the table shows.
const maxTermsShown = 20

func (o operator) printImport(s importSummary, limits []amount.Limit) error {
	if o.json {
		encoder := json.NewEncoder(o.stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(s)
	}
	rows := [][]string{{"PEOPLE", "ASSISTANTS"}}
	for _, limit := range limits {
		rows[0] = append(rows[0], columnTitle(limit))
	}
	unlimited := 0
	for i, t := range s.Terms {
		if i < maxTermsShown {
			rows = append(rows, append([]string{amount.Count(int64(t.People)), strings.Join(t.Assistants, ",")}, t.cells...))
		}
		if proto.Size(t.budget) == 0 {
			unlimited += t.People
		}
	}
	if more := len(s.Terms) - maxTermsShown; more > 0 {
		rows = append(rows, []string{fmt.Sprintf("... and %d more; --json has all", more)})
	}
	outcome := fmt.Sprintf("%s people, of whom %s are new.", amount.Count(int64(s.People)), amount.Count(int64(s.New)))
	if unlimited > 0 {
		outcome += " The file sets no limit for " + amount.Count(int64(unlimited)) + " of them."
	}
	if s.DryRun {
		return cli.WriteTable(o.stdout, append(rows, []string{"Would grant " + outcome + " Nothing was changed."}))
	}
	return cli.WriteTable(o.stdout, append(rows, []string{"Granted " + outcome}))
}
