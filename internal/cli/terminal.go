package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/inert"
)

var oneLine = strings.NewReplacer("\n", " ", "\t", " ")

// WriteTable writes rows in aligned columns.
func WriteTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = inert.Line(oneLine.Replace(cell))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// FiguresTable returns a header and a row for each of the figures.
func FiguresTable(figures []*pb.Figures, currency string) [][]string {
	rows := [][]string{{"PERIOD", "PERSON", "ASSISTANT", "REQUESTS", "ESTIMATED", "INPUT", "OUTPUT", "COST (" + currency + ")"}}
	for _, f := range figures {
		rows = append(rows, []string{
			f.GetPeriod(), f.GetHandle(), f.GetAssistant(), amount.Count(f.GetRequests()), amount.Count(f.GetEstimatedRequests()),
			amount.Count(f.GetInputTokens()), amount.Count(f.GetOutputTokens()), amount.Money(f.GetCostMicros()),
		})
	}
	return rows
}
