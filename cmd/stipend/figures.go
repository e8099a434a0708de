package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/questions"
	"github.com/stipend/stipend/internal/sheet"
)

// reportFlags are those that the reports on a month share.
type reportFlags struct {
	flags  *pflag.FlagSet
	person *string
	asCSV  *bool
}

func (a *app) addReportFlags(cmd *cobra.Command, month, assistant *string) reportFlags {
	flags := cmd.Flags()
	flags.StringVar(month, "month", "", "the UTC `month`, such as 2026-10 (default: this one)")
	flags.StringVarP(assistant, "assistant", "a", "", "only the assistant with this `id`")
	r := reportFlags{flags, flags.String("person", "", "only the person with this `name`: a handle, subject or account"), flags.Bool("csv", false, "print the rows as CSV")}
	a.completeFlag(cmd, "assistant", suggestAssistants)
	a.completeFlag(cmd, "person", suggestPeople)
	return r
}

// read checks the flags, and returns the account of --person, or "".
func (r reportFlags) read(o operator) (account string, err error) {
	if *r.asCSV && o.json {
		return "", errors.New("pick one of --csv and --json")
	}
	if !r.flags.Changed("person") {
		return "", nil
	}
	p, err := o.find(*r.person)
	return p.GetAccount(), err
}

func (a *app) figuresCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "figures",
		Short: "Show a month's use by person and assistant, or by model, label, plan and the like",
		Long:  "With --by, deleted people's spend is a row of its own, and the total is the one that the monthly cap is measured against.",
		Example: "  stipend figures\n  stipend figures --person ada --by-day\n  stipend figures --month 2026-10 --csv > october.csv\n" +
			"  stipend figures --by model,label",
		Args: cobra.NoArgs,
	}
	req, flags := &pb.ListFiguresRequest{PageSize: pageSize}, cmd.Flags()
	report := a.addReportFlags(cmd, &req.Month, &req.Assistant)
	flags.BoolVar(&req.ByDay, "by-day", false, "one row for each day")
	by := flags.StringSlice("by", nil, "sum by these `names`: any of "+strings.Join(questions.Dimensions, ", "))
	return a.operatorCommand(cmd, func(o operator, _ []string) (err error) {
		if req.Account, err = report.read(o); err != nil {
			return err
		}
		if flags.Changed("by") {
			if req.GetByDay() {
				*by = append([]string{"day"}, *by...)
			}
			spend := &pb.ListSpendRequest{Month: req.GetMonth(), Assistant: req.GetAssistant(), Account: req.GetAccount(), PageSize: pageSize}
			if spend.By, err = readDimensions(*by); err != nil {
				return err
			}
			return o.printSpend(spend, *report.asCSV)
		}
		if *report.asCSV {
			return o.eachFiguresPage(req, sheet.NewFiguresWriter(o.stdout).Write)
		}
		all := &pb.ListFiguresResponse{}
		err = o.eachFiguresPage(req, func(page *pb.ListFiguresResponse) error {
			all.Figures, all.Total, all.Currency = append(all.Figures, page.GetFigures()...), page.GetTotal(), page.GetCurrency()
			return nil
		})
		if err != nil {
			return err
		}
		table := cli.FiguresTable(append(all.GetFigures(), all.GetTotal()), all.GetCurrency())
		table[len(table)-1][0] = "Total"
		return o.print(all, table)
	})
}

func (o operator) eachFiguresPage(req *pb.ListFiguresRequest, visit func(*pb.ListFiguresResponse) error) error {
	for more := true; more; more = req.GetPageToken() != "" {
		page, err := o.ListFigures(o.ctx, req)
		if err != nil {
			return err
		}
		if req.GetPageToken() == "" && req.GetMonth() != "" && len(page.GetFigures()) == 0 {
			o.sayNoneFound(req.GetMonth())
		}
		if err := visit(page); err != nil {
			return err
		}
		req.PageToken = page.GetNextPageToken()
	}
	return nil
}

func (a *app) forgetCommand() *cobra.Command {
	return a.operatorCommand(&cobra.Command{
		Use:   "forget",
		Short: "Forget the figures and conversations from before this UTC month and the two before it",
		Long:  "The service does this by itself each day. It is safe to repeat, and the retention scope is enough for it.",
		Args:  cobra.NoArgs,
	}, func(o operator, _ []string) error {
		done, err := o.ForgetOldFigures(o.ctx, &pb.ForgetOldFiguresRequest{})
		if err != nil {
			return err
		}
		return o.print(done, [][]string{{"Forgot " + amount.Count(done.GetForgotten()) + " rows of figures and " + amount.Count(done.GetForgottenConversations()) + " conversations."}})
	})
}

func (a *app) overviewCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "overview", Short: "Show this month by day, who used most, and who is near a limit", Args: cobra.NoArgs}
	req := &pb.GetOverviewRequest{}
	cmd.Flags().BoolVar(&req.ByTokens, "by-tokens", false, "rank people by tokens, not by cost")
	return a.operatorCommand(cmd, func(o operator, _ []string) error {
		overview, err := o.GetOverview(o.ctx, req)
		if err != nil {
			return err
		}
		cost := "COST (" + overview.GetCurrency() + ")"
		rows := [][]string{{"DAY", "ASSISTANT", "REQUESTS", "TOKENS", cost}}
		for _, d := range overview.GetDays() {
			rows = append(rows, []string{d.GetDay(), d.GetAssistant(), amount.Count(d.GetRequests()), amount.Count(d.GetUse().GetTokens()), amount.Money(d.GetUse().GetCostMicros())})
		}
		rows = append(rows, nil, []string{"USED MOST", "TOKENS", cost})
		for _, p := range overview.GetUsedMost() {
			rows = append(rows, []string{p.GetHandle(), amount.Count(p.GetUsedThisMonth().GetTokens()), amount.Money(p.GetUsedThisMonth().GetCostMicros())})
		}
		rows = append(rows, nil, []string{"NEAR A LIMIT: " + amount.Count(overview.GetNearLimitCount())})
		for _, p := range overview.GetNearLimit() {
			rows = append(rows, []string{p.GetHandle()})
		}
		return o.print(overview, rows)
	})
}
