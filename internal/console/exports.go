package console

import (
	"cmp"
	"io"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/sheet"
)

// download starts a file. If it cannot be finished, breakOff must end it.
func download(w http.ResponseWriter, mediaType, name string) {
	w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="stipend-`+name+`"`)
}

// breakOff keeps half a file from passing for a whole one.
func breakOff(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

func (c *console) figuresCSV(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	calendar, err := figures.ParseMonth(query.Get("month"), c.Now())
	if err != nil {
		return err
	}
	req := &pb.ListFiguresRequest{Month: calendar.Month.Format(monthLayout), Account: query.Get("account"), ByDay: query.Get("by_day") != "", PageSize: 1000}
	rows, err := c.operator.ListFigures(r.Context(), req)
	if err != nil {
		return err
	}
	download(w, "text/csv", req.GetMonth()+".csv")
	out := sheet.NewFiguresWriter(w)
	for breakOff(out.Write(rows)); rows.GetNextPageToken() != ""; breakOff(out.Write(rows)) {
		req.PageToken = rows.GetNextPageToken()
		rows, err = c.operator.ListFigures(r.Context(), req)
		breakOff(err)
	}
	if query.Get("deleted") != "" && req.GetAccount() == "" {
		breakOff(c.writeDeleted(r, out, req))
	}
	return nil
}

// writeDeleted adds the use of all deleted people, as if they were one.
func (c *console) writeDeleted(r *http.Request, out sheet.FiguresWriter, of *pb.ListFiguresRequest) error {
	req := &pb.ListSpendRequest{Month: of.GetMonth(), By: []string{"assistant"}, PageSize: 1000}
	if of.GetByDay() {
		req.By = append(req.By, "day")
	}
	for {
		spend, err := c.operator.ListSpend(r.Context(), req)
		if err != nil {
			return err
		}
		page := &pb.ListFiguresResponse{Currency: spend.GetCurrency()}
		for _, s := range spend.GetRows() {
			if s.GetKind() == pb.SpendKind_SPEND_KIND_DELETED_PEOPLE {
				page.Figures = append(page.Figures, &pb.Figures{
					Period: cmp.Or(s.GetDay(), spend.GetMonth()), Handle: "(deleted people)", Assistant: s.GetAssistant(),
					Requests: s.GetRequests(), EstimatedRequests: s.GetEstimatedRequests(), InputTokens: s.GetInputTokens(), OutputTokens: s.GetOutputTokens(),
					CachedTokens: s.GetCachedTokens(), CacheWriteTokens: s.GetCacheWriteTokens(), ReasoningTokens: s.GetReasoningTokens(), CostMicros: s.GetCostMicros(),
				})
			}
		}
		if err := out.Write(page); err != nil || spend.GetNextPageToken() == "" {
			return err
		}
		req.PageToken = spend.GetNextPageToken()
	}
}

func (c *console) exportPerson(w http.ResponseWriter, r *http.Request) error {
	person, err := c.personAt(r)
	if err != nil {
		return err
	}
	begun := false
	err = c.api.stream(r.Context(), pb.AssistantOperator_ExportPerson_FullMethodName, &pb.ExportPersonRequest{Account: person.GetAccount()}, func(piece proto.Message) error {
		if !begun {
			download(w, "application/json", person.GetAccount()+".json")
		}
		begun = true
		_, err := io.WriteString(w, piece.(*pb.ExportPersonResponse).GetJson())
		return err
	})
	if begun {
		breakOff(err)
	}
	return err
}
