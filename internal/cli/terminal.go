package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

// Sanitize keeps untrusted text from controlling the terminal: control characters other
// than line breaks and tabs become U+FFFD.
func Sanitize(text string) string {
	return strings.Map(func(c rune) rune {
		switch {
		case c == '\r':
			return -1
		case unicode.IsControl(c) && c != '\n' && c != '\t':
			return unicode.ReplacementChar
		}
		return c
	}, text)
}

var oneLine = strings.NewReplacer("\n", " ", "\t", " ")

// WriteTable writes rows in aligned columns.
func WriteTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine.Replace(Sanitize(cell))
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
