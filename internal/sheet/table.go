// Package sheet reads and writes CSV for spreadsheets: the list of people to
// grant, and the figures.
//
// Reading takes a file as spreadsheets really save it, and refuses whatever
// could mean two things, since a misread limit is a surprise bill.
package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/stipend/stipend/internal/textfile"
)

// A record is a row's cells, and the line on which it starts.
type record struct {
	line  int
	cells []string
}

// readTable returns the rows from the header on, without the empty ones. The
// header is the first line with a cell of that name, so title rows may precede it.
func readTable(data []byte, column string) ([]record, error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return nil, errors.New("it is a workbook; save it as CSV")
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	lines := strings.SplitAfter(text, "\n")
	for skipped, line := range lines {
		for _, delimiter := range ",;\t|" {
			cells, _ := newReader(line, delimiter).Read()
			if len(cells) > 1 && slices.ContainsFunc(cells, func(cell string) bool { return columnName(cell) == column }) {
				return readRecords(newReader(strings.Join(lines[skipped:], ""), delimiter), skipped)
			}
		}
	}
	return nil, fmt.Errorf("no row names the columns; start with one such as: %s", strings.Join(peopleColumns, ","))
}

func newReader(text string, delimiter rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = delimiter, -1, delimiter != '\t'
	return r
}

func readRecords(r *csv.Reader, skipped int) (records []record, err error) {
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf(`row %d: a quote is out of place or not closed; put the whole cell in quotes, and write " inside it as ""`, skipped+parseErr.StartLine)
		}
		for i, cell := range cells {
			cells[i] = cleanCell(cell)
		}
		if strings.Join(cells, "") != "" {
			line, _ := r.FieldPos(0)
			records = append(records, record{skipped + line, cells})
		}
	}
}

// cleanCell removes invisible characters, and the ="..." that keeps a
// spreadsheet from reading text as a number.
func cleanCell(cell string) string {
	cell = strings.TrimFunc(cell, func(c rune) bool { return unicode.IsSpace(c) || unicode.Is(unicode.Cf, c) })
	if inner, ok := strings.CutPrefix(cell, `="`); ok && strings.HasSuffix(inner, `"`) {
		return strings.TrimSuffix(inner, `"`)
	}
	return cell
}

// columnName makes "Daily Cost" daily_cost.
func columnName(cell string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(norm.NFKC.String(cell)), func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c)
	}), "_")
}
