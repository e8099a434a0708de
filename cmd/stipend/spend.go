package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/questions"
	"github.com/stipend/stipend/internal/sheet"
)

// readDimensions reads the names of --by.
func readDimensions(names []string) (by []string, err error) {
	for _, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		if !slices.Contains(questions.Dimensions, name) {
			return nil, fmt.Errorf("--by %q won't do: name any of %s; without --by, figures are by person", name, strings.Join(questions.Dimensions, ", "))
		}
		if !slices.Contains(by, name) {
			by = append(by, name)
		}
	}
	if len(by) == 0 {
		return nil, fmt.Errorf("--by is empty: name any of %s", strings.Join(questions.Dimensions, ", "))
	}
	return by, nil
}

func (o operator) printSpend(req *pb.ListSpendRequest, asCSV bool) error {
	var all *pb.ListSpendResponse
	for more := true; more; more = req.GetPageToken() != "" {
		page, err := o.ListSpend(o.ctx, req)
		if err != nil {
			return err
		}
		page.Rows, req.PageToken = append(all.GetRows(), page.GetRows()...), page.GetNextPageToken()
		all = page
	}
	if len(all.GetRows()) == 0 {
		o.sayNoneFound(req.GetMonth())
	}
	if asCSV {
		return sheet.WriteSpend(o.stdout, req.GetBy(), all)
	}
	return o.print(all, spendTable(req.GetBy(), all))
}

var spendNotes = map[pb.SpendKind]string{
	pb.SpendKind_SPEND_KIND_UNSPECIFIED:    "Total",
	pb.SpendKind_SPEND_KIND_BEFORE_LOG:     "(before the log)",
	pb.SpendKind_SPEND_KIND_DELETED_PEOPLE: "(deleted people)",
}

func spendTable(by []string, report *pb.ListSpendResponse) [][]string {
	header := strings.Fields(strings.ToUpper(strings.Join(by, " ")))
	rows := [][]string{append(header, "REQUESTS", "REJECTED", "ESTIMATED", "INPUT", "CACHED", "OUTPUT", "COST ("+report.GetCurrency()+")", "OF THAT CREDIT")}
	for _, s := range append(slices.Clone(report.GetRows()), report.GetTotal()) {
		row, note := sheet.Dimensions(s, by), spendNotes[s.GetKind()]
		if i := slices.Index(row, ""); i >= 0 {
			row[i] = note
		} else {
			row[0] = strings.TrimSpace(row[0] + " " + note)
		}
		for i := range row {
			row[i] = cmp.Or(row[i], "-")
		}
		for _, n := range []int64{s.GetRequests(), s.GetRejectedRequests(), s.GetEstimatedRequests(), s.GetInputTokens(), s.GetCachedTokens(), s.GetOutputTokens()} {
			row = append(row, amount.Count(n))
		}
		rows = append(rows, append(row, amount.Money(s.GetCostMicros()), amount.Money(s.GetCreditMicros())))
	}
	return rows
}
