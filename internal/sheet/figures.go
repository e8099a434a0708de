package sheet

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/inert"
)

// FiguresWriter writes figures as CSV, page by page.
type FiguresWriter struct{ csv *csv.Writer }

// NewFiguresWriter starts with the header.
func NewFiguresWriter(w io.Writer) FiguresWriter {
	out := csv.NewWriter(w)
	_ = out.Write([]string{ // a failure shows at the first page's flush
		"period", "account", "handle", "assistant", "requests", "estimated_requests", "input_tokens", "output_tokens",
		"cached_tokens", "cache_write_tokens", "reasoning_tokens", "cost", "currency",
	})
	return FiguresWriter{out}
}

// Write writes a page's rows.
func (w FiguresWriter) Write(page *pb.ListFiguresResponse) error {
	for _, f := range page.GetFigures() {
		row := append(textCells(f.GetPeriod(), f.GetAccount(), f.GetHandle(), f.GetAssistant()), numberCells(
			f.GetRequests(), f.GetEstimatedRequests(), f.GetInputTokens(), f.GetOutputTokens(),
			f.GetCachedTokens(), f.GetCacheWriteTokens(), f.GetReasoningTokens(),
		)...)
		if err := w.csv.Write(append(row, amount.Money(f.GetCostMicros()), page.GetCurrency())); err != nil {
			return err
		}
	}
	w.csv.Flush()
	return w.csv.Error()
}

func textCells(texts ...string) (cells []string) {
	for _, text := range texts {
		cells = append(cells, escapeFormula(inert.Line(text)))
	}
	return cells
}

func numberCells(numbers ...int64) (cells []string) {
	for _, n := range numbers {
		cells = append(cells, strconv.FormatInt(n, 10))
	}
	return cells
}

// formula finds where a formula could start: at a cell's start, and after what
// a spreadsheet of another locale would split the cell at.
var formula = regexp.MustCompile(`(^|[;,])([\s\p{Z}"]*[=+\-@＝＋－＠])`)

// escapeFormula keeps a person's text from being run as a formula.
func escapeFormula(text string) string { return formula.ReplaceAllString(text, "$1'$2") }
