package sheet

import (
	"encoding/csv"
	"io"
	"slices"
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
)

// sumTitles are the columns of sumCells.
var sumTitles = []string{
	"requests", "rejected_requests", "estimated_requests", "tokens", "input_tokens", "output_tokens",
	"cached_tokens", "cache_write_tokens", "reasoning_tokens", "cost", "credit", "currency",
}

func sumCells(s *pb.Spend, currency string) []string {
	return append(numberCells(
		s.GetRequests(), s.GetRejectedRequests(), s.GetEstimatedRequests(), s.GetTokens(), s.GetInputTokens(), s.GetOutputTokens(),
		s.GetCachedTokens(), s.GetCacheWriteTokens(), s.GetReasoningTokens(),
	), amount.Money(s.GetCostMicros()), amount.Money(s.GetCreditMicros()), currency)
}

func kindOf(s *pb.Spend) string { return strings.TrimPrefix(s.GetKind().String(), "SPEND_KIND_") }

// Dimensions returns a row's values of what it is summed by.
func Dimensions(s *pb.Spend, by []string) (values []string) {
	all := map[string]string{
		"day": s.GetDay(), "assistant": s.GetAssistant(), "model": s.GetModel(), "host": s.GetHost(),
		"label": s.GetLabel(), "plan": s.GetPlan(), "group": s.GetGroup(),
	}
	for _, name := range by {
		values = append(values, all[name])
	}
	return values
}

// WriteSpend writes a report's rows as CSV, without their total.
func WriteSpend(w io.Writer, by []string, report *pb.ListSpendResponse) error {
	rows := [][]string{slices.Concat([]string{"month", "kind"}, by, sumTitles)}
	for _, s := range report.GetRows() {
		rows = append(rows, slices.Concat([]string{report.GetMonth(), kindOf(s)}, textCells(Dimensions(s, by)...), sumCells(s, report.GetCurrency())))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// QuestionsWriter writes the question log as CSV, page by page.
type QuestionsWriter struct{ csv *csv.Writer }

// NewQuestionsWriter starts with the header.
func NewQuestionsWriter(w io.Writer) QuestionsWriter {
	out := csv.NewWriter(w)
	_ = out.Write(slices.Concat( // a failure shows at the first page's flush
		[]string{"id", "time", "account", "handle", "assistant", "model", "host", "label", "plan", "group", "outcome"}, sumTitles,
		[]string{"price_input", "price_output", "price_cache_read", "price_cache_write", "provider_request_id", "asked_by", "audio_tokens", "audio_seconds"}))
	return QuestionsWriter{out}
}

// Write writes a page's questions.
func (w QuestionsWriter) Write(page *pb.ListQuestionsResponse) error {
	one := map[bool]int64{true: 1}
	var rows [][]string
	for _, q := range page.GetQuestions() {
		rows = append(rows, questionCells(q, page.GetCurrency(), &pb.Spend{
			Requests: 1, RejectedRequests: one[q.GetRejected()], EstimatedRequests: one[q.GetEstimated()],
			Tokens: q.GetInputTokens() + q.GetOutputTokens(), InputTokens: q.GetInputTokens(), OutputTokens: q.GetOutputTokens(),
			CachedTokens: q.GetCachedTokens(), CacheWriteTokens: q.GetCacheWriteTokens(), ReasoningTokens: q.GetReasoningTokens(),
			CostMicros: q.GetCostMicros(), CreditMicros: q.GetCreditMicros(),
		}))
	}
	return w.csv.WriteAll(rows)
}

// WriteUnlogged writes those of a report's rows that are not from the log, each with its kind as the outcome.
func (w QuestionsWriter) WriteUnlogged(report *pb.ListSpendResponse) error {
	var rows [][]string
	for _, s := range report.GetRows() {
		if s.GetKind() != pb.SpendKind_SPEND_KIND_LOGGED {
			rows = append(rows, questionCells(&pb.Question{Outcome: kindOf(s)}, report.GetCurrency(), s))
		}
	}
	return w.csv.WriteAll(rows)
}

func questionCells(q *pb.Question, currency string, sums *pb.Spend) []string {
	asked, p := "", q.GetPrices()
	if q.GetAskedAt() != nil {
		asked = q.GetAskedAt().AsTime().Format("2006-01-02T15:04:05.000Z")
	}
	return slices.Concat(
		[]string{q.GetId(), asked, q.GetAccount()},
		textCells(q.GetHandle(), q.GetAssistant(), q.GetModel(), q.GetHost(), q.GetLabel(), q.GetPlan(), q.GetGroup(), q.GetOutcome()),
		sumCells(sums, currency),
		[]string{p.GetInput(), p.GetOutput(), p.GetCacheRead(), p.GetCacheWrite()},
		textCells(q.GetProviderRequestId(), q.GetAskedBy()), numberCells(q.GetAudioTokens(), q.GetAudioSeconds()))
}
