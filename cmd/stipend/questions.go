package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/sheet"
)

const shownQuestions = 50

func (a *app) questionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "questions",
		Short: "List a month's questions, newest first",
		Long: "The log has no text of a question or an answer. As CSV it has the whole month, and unless it is narrowed\n" +
			"to a person, a label or an id, a last row with deleted people's spend, so that it adds up to the bill.",
		Example: "  stipend questions --person ada\n  stipend questions --month 2026-10 --csv > october.csv",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("questions takes no arguments; for one person's, write --person %q", args[0])
			}
			return nil
		},
		PreRunE: refuseEmpty("month", "assistant", "label", "id"),
	}
	req, flags := &pb.ListQuestionsRequest{}, cmd.Flags()
	flags.StringVar(&req.Label, "label", "", "only those with this `label`")
	flags.StringVar(&req.QuestionId, "id", "", "only the question with this `id`")
	most := flags.Int("limit", 0, "at most `N` questions (default: 50 in a table, and else all)")
	report := a.addReportFlags(cmd, &req.Month, &req.Assistant)
	return a.operatorCommand(cmd, func(o operator, _ []string) (err error) {
		if *most < 0 {
			return errors.New("--limit is below 0")
		}
		if req.Account, err = report.read(o); err != nil {
			return err
		}
		if *report.asCSV {
			return o.writeQuestions(req, *most)
		}
		if !o.json && !flags.Changed("limit") {
			*most = shownQuestions
		}
		all := &pb.ListQuestionsResponse{}
		err = o.eachQuestionsPage(req, *most, func(page *pb.ListQuestionsResponse) error {
			all.Questions, all.Currency = append(all.Questions, page.GetQuestions()...), page.GetCurrency()
			return nil
		})
		if err != nil {
			return err
		}
		return o.print(all, questionsTable(all))
	})
}

// eachQuestionsPage visits the pages of at most so many questions, or with 0 of all.
func (o operator) eachQuestionsPage(req *pb.ListQuestionsRequest, most int, visit func(*pb.ListQuestionsResponse) error) error {
	for seen := 0; ; {
		if req.PageSize = pageSize; most > 0 {
			req.PageSize = int32(min(most-seen, pageSize))
		}
		page, err := o.ListQuestions(o.ctx, req)
		if err == nil {
			err = visit(page)
		}
		if err == nil && seen+len(page.GetQuestions()) == 0 {
			o.sayNoneFound(req.GetMonth())
		}
		if req.PageToken = page.GetNextPageToken(); err != nil || req.GetPageToken() == "" {
			return err
		}
		if seen += len(page.GetQuestions()); seen == most {
			o.say("These are the newest %d. There are more: raise --limit, or give 0 for all.", most)
			return nil
		}
	}
}

func (o operator) writeQuestions(req *pb.ListQuestionsRequest, most int) error {
	out := sheet.NewQuestionsWriter(o.stdout)
	if most > 0 || req.GetLabel()+req.GetQuestionId() != "" {
		return o.eachQuestionsPage(req, most, out.Write)
	}
	// This comes first to fix the month, which may end meanwhile.
	spend := &pb.ListSpendRequest{Month: req.GetMonth(), Assistant: req.GetAssistant(), Account: req.GetAccount()}
	rest, err := o.ListSpend(o.ctx, spend)
	if err != nil {
		return err
	}
	req.Month = rest.GetMonth()
	if err := o.eachQuestionsPage(req, 0, out.Write); err != nil {
		return err
	}
	return out.WriteUnlogged(rest)
}

// sayNoneFound keeps a month that is forgotten from looking like one without spend.
func (o operator) sayNoneFound(month string) {
	if first := figures.KeptFrom(time.Now()).Format("2006-01"); month != "" && month < first {
		o.say("No question matches. Only those from %s on are kept.", first)
	} else {
		o.say("No question matches.")
	}
}

func questionsTable(list *pb.ListQuestionsResponse) [][]string {
	rows := [][]string{{"TIME", "PERSON", "ASSISTANT", "LABEL", "OUTCOME", "INPUT", "OUTPUT", "COST (" + list.GetCurrency() + ")", "ID"}}
	for _, q := range list.GetQuestions() {
		outcome := q.GetOutcome()
		if q.GetEstimated() {
			outcome += " (estimated)"
		} else if q.GetRejected() {
			outcome += " (rejected)"
		}
		rows = append(rows, []string{
			formatTime(q.GetAskedAt()), q.GetHandle(), q.GetAssistant(), cmp.Or(q.GetLabel(), "-"), outcome,
			amount.Count(q.GetInputTokens()), amount.Count(q.GetOutputTokens()), amount.Money(q.GetCostMicros()), q.GetId(),
		})
	}
	return rows
}
