package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

func lines(figures []*pb.Figures) []string {
	lines := []string{}
	for _, f := range figures {
		lines = append(lines, fmt.Sprint(f.GetHandle(), " ", f.GetPeriod(), " ", f.GetAssistant(), " ", f.GetRequests(), f.GetInputTokens(), f.GetCostMicros()))
	}
	return lines
}

func TestFiguresAreByMonthForAPersonAndByPersonForTheOperator(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", noLimits(), "claude", "local"), w.person("Ben", noLimits(), "claude")
	for _, day := range []string{"2026-09-30", "2026-10-03", "2026-10-25"} {
		w.setClock(day + "T23:00:00Z")
		ada.uses("claude", 100, 0)
		ben.uses("claude", 1000, 0)
	}
	ada.uses("local", 7, 0)

	own, err := ada.ListOwnFigures(t.Context(), &pb.ListOwnFiguresRequest{})
	must(t, err)
	equal(t, lines(own.GetFigures()), []string{" 2026-10 claude 2 200 600", " 2026-10 local 1 7 0", " 2026-09 claude 1 100 300"})

	october := []string{"ada 2026-10 claude 2 200 600", "ada 2026-10 local 1 7 0", "Ben 2026-10 claude 2 2000 6000"}
	for _, c := range []struct {
		req   *pb.ListFiguresRequest
		want  []string
		total string
	}{
		{&pb.ListFiguresRequest{}, october, " 2026-10  5 2207 6600"},
		{&pb.ListFiguresRequest{Month: "2026-10-09", PageSize: 1}, october, " 2026-10  5 2207 6600"},
		{&pb.ListFiguresRequest{Month: "2026-09"}, []string{"ada 2026-09 claude 1 100 300", "Ben 2026-09 claude 1 1000 3000"}, " 2026-09  2 1100 3300"},
		{&pb.ListFiguresRequest{Assistant: "local"}, october[1:2], " 2026-10  1 7 0"},
		{&pb.ListFiguresRequest{Month: "1999-01"}, []string{}, " 1999-01  0 0 0"},
		{
			&pb.ListFiguresRequest{Account: ada.account, ByDay: true, PageSize: 2},
			[]string{"ada 2026-10-03 claude 1 100 300", "ada 2026-10-25 claude 1 100 300", "ada 2026-10-25 local 1 7 0"}, " 2026-10  3 207 600",
		},
	} {
		var all []*pb.Figures
		for more := true; more; more = c.req.GetPageToken() != "" {
			page, err := w.operator().ListFigures(t.Context(), c.req)
			must(t, err)
			equal(t, lines([]*pb.Figures{page.GetTotal()})[0], c.total)
			equal(t, page.GetCurrency(), "USD")
			all, c.req.PageToken = append(all, page.GetFigures()...), page.GetNextPageToken()
		}
		equal(t, lines(all), c.want)
	}
}

func useOnThreeDays(w *world) *caller {
	ada := w.person("ada", noLimits(), "local")
	for _, moment := range []string{"2026-07-31T23:59:59Z", "2026-08-01T00:00:00Z", "2026-10-25T22:30:00Z"} {
		w.setClock(moment)
		ada.uses("local", 1, 1)
	}
	return ada
}

func (c *caller) months() (months []string) {
	own, err := c.ListOwnFigures(c.ctx, &pb.ListOwnFiguresRequest{})
	must(c.w.t, err)
	for _, f := range own.GetFigures() {
		months = append(months, f.GetPeriod())
	}
	return months
}

func TestRetentionKeepsThisMonthAndTheTwoBefore(t *testing.T) {
	w := newWorld(t)
	ada := useOnThreeDays(w)
	for _, want := range []int64{1, 0} {
		done, err := w.as("cron", "stipend:retention").ForgetOldFigures(t.Context(), &pb.ForgetOldFiguresRequest{})
		must(t, err)
		equal(t, done.GetForgotten(), want)
	}
	equal(t, ada.months(), []string{"2026-10", "2026-08"})
}

func TestRetentionGoesOnPastOneBatch(t *testing.T) {
	w := newWorld(t)
	ada := w.known("ada")
	w.sql(`INSERT INTO figures (account, day, assistant, requests, estimated_requests, input_tokens, output_tokens, cost_micros)
		SELECT $1, '2026-07-01', n::text, 1, 0, 1, 1, 0 FROM generate_series(1, 12000) n`, ada.account)
	// The ids of an earlier day need not be lower.
	w.sql(`INSERT INTO questions (account, id, day, asked_at, requests, estimated_requests, input_tokens, output_tokens, cached_tokens, cache_write_tokens,
			reasoning_tokens, cost_micros, credit_micros, rejected, outcome, assistant, model, host, label, plan_id, group_id, prices, provider_request_id, asked_by)
		SELECT $1, md5(n::text)::uuid, '2026-07-29'::date + n % 4, now(), 1, 0, 1, 1, 0, 0, 0, 0, 0, false, 'OK', '', '', '', '', '', '', '', '', ''
		FROM generate_series(1, 4800) n`, ada.account)
	done, err := w.operator().ForgetOldFigures(t.Context(), &pb.ForgetOldFiguresRequest{})
	must(t, err)
	equal(t, done.GetForgotten(), 12000)
	equal(t, w.sql("SELECT count(*) FROM questions WHERE day < '2026-08-01'"), 0)
	equal(t, w.sql("SELECT count(*) FROM questions"), 1200)
}

func TestTheServiceForgetsByItselfEachDay(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	w.upkeep = 10 * time.Millisecond
	w.replica = w.start()
	ada := useOnThreeDays(w)
	w.setClock("2026-10-26T00:00:00Z") // the service has been through the 25th already
	eventually(t, "July is forgotten", func() bool { return len(ada.months()) == 2 })
	w.setClock("2026-11-01T00:00:00Z")
	eventually(t, "August is forgotten", func() bool { return len(ada.months()) == 1 })
	equal(t, ada.months(), []string{"2026-10"})
}

func TestACurrencyOtherThanTheFiguresIsRefused(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CURRENCY": "EUR"})
	w.restart() // without figures it can still change
	w.person("ada", noLimits(), "claude").uses("claude", 1, 1)

	s, err := w.settings(env{"ASSISTANT_CURRENCY": "EUR"})
	must(t, err)
	if _, err := w.launch(s); err == nil || !strings.Contains(err.Error(), "ASSISTANT_CURRENCY is EUR, but the stored figures are in USD") {
		t.Fatalf("got %v", err)
	}
}

func TestRetentionSparesNewRowsOfAPartitionedTable(t *testing.T) {
	w := newWorld(t)
	// The first row of each partition has the same ctid.
	for table, column := range map[string]string{"figures": "day", "monthly_use": "month"} {
		w.sql(fmt.Sprintf(`DO $$ BEGIN
			ALTER TABLE %[1]s RENAME TO plain;
			CREATE TABLE %[1]s (LIKE plain INCLUDING ALL) PARTITION BY RANGE (%[2]s);
			CREATE TABLE %[1]s_old PARTITION OF %[1]s FOR VALUES FROM (MINVALUE) TO ('2026-08-01');
			CREATE TABLE %[1]s_new PARTITION OF %[1]s DEFAULT;
			DROP TABLE plain;
		END $$`, table, column))
	}
	ada := useOnThreeDays(w)
	done, err := w.operator().ForgetOldFigures(t.Context(), &pb.ForgetOldFiguresRequest{})
	must(t, err)
	equal(t, done.GetForgotten(), 1)
	equal(t, ada.months(), []string{"2026-10", "2026-08"})
	equal(t, w.sql("SELECT count(*) FROM monthly_use"), 2)
}
