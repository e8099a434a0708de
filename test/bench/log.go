//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// questionsEach is a full page.
const questionsEach = 100

// longLog compares a log of 5 million questions with one of 50,000. In both, each person
// has a page of them, which lie as far apart as real use would write them.
func (b *bench) longLog(ctx context.Context) error {
	sizes := []int{50_000, 500}
	var starters []starter
	for _, people := range sizes {
		db, err := startDatabase(ctx, people, false)
		if err != nil {
			return err
		}
		defer db.stop()
		if err := db.fillLog(ctx); err != nil {
			return err
		}
		starters = append(starters, b.stipendOn(db))
	}
	return withGateways(ctx, starters, func(gateways []*gateway) error {
		costs, err := b.costs(ctx, gateways, work{chunks: 1, typical: true})
		if err != nil {
			return err
		}
		b.report.add("5 million questions: CPU per answer, with 8 KB of history", "ms", costs[0].each(), "50,000 questions", costs[1].each(), 0)
		ctx := rig.Bearing(ctx, rig.OperatorToken())
		var operators []pb.AssistantOperatorClient
		for _, g := range gateways {
			c, err := g.connect()
			if err != nil {
				return err
			}
			defer c.Close()
			operators = append(operators, c.(grpcClient).operator)
		}
		for _, m := range []struct {
			name   string
			times  int
			target float64
			call   func(operator pb.AssistantOperatorClient, people int) error
		}{
			{"a page of one person's", 500, 2, func(operator pb.AssistantOperatorClient, people int) error {
				return fullPage(ctx, operator, fmt.Sprint("person-", 1+rand.N(people)))
			}},
			{"a page of everyone's", 100, 0, func(operator pb.AssistantOperatorClient, _ int) error { return fullPage(ctx, operator, "") }},
			{"spend by model and label", 3, 0, func(operator pb.AssistantOperatorClient, _ int) error {
				_, err := operator.ListSpend(ctx, &pb.ListSpendRequest{By: []string{"model", "label"}})
				return err
			}},
		} {
			var took [2][]float64
			for range m.times {
				for i, operator := range operators {
					start := time.Now()
					if err := m.call(operator, sizes[i]); err != nil {
						return err
					}
					took[i] = append(took[i], ms(time.Since(start)))
				}
			}
			b.report.add("5 million questions: "+m.name+", p50", "ms", median(took[0]), "50,000 questions", median(took[1]), m.target)
		}
		return nil
	})
}

func fullPage(ctx context.Context, operator pb.AssistantOperatorClient, subject string) error {
	page, err := operator.ListQuestions(ctx, &pb.ListQuestionsRequest{Subject: subject, PageSize: questionsEach})
	if n := len(page.GetQuestions()); err == nil && n != questionsEach {
		return fmt.Errorf("a page has %d questions", n)
	}
	return err
}

// fillLog spreads everyone's questions over this month so far. Its indexes are made afterwards, which is quicker.
func (db *database) fillLog(ctx context.Context) error {
	return db.exec(ctx,
		"SET session_replication_role = replica", "SET maintenance_work_mem = '1GB'",
		"ALTER TABLE questions DROP CONSTRAINT questions_pkey", "DROP INDEX questions_by_day",
		fmt.Sprintf(`INSERT INTO questions (account, id, day, asked_at, requests, estimated_requests, input_tokens, output_tokens, cached_tokens,
				cache_write_tokens, reasoning_tokens, cost_micros, credit_micros, rejected, outcome, assistant, model, host, label, plan_id, group_id,
				prices, provider_request_id, asked_by)
			SELECT account, (lpad(to_hex(n), 8, '0') || right(md5(account::text), 24))::uuid, '%s'::date + n * %d / %d, now(), 1, 0, 1000, 200, 0, 0, 0, 6000, 0,
				false, 'OK', 'mock', 'mock-model-2026', 'api.example.com', 'feature-' || n %% 5, 'pro', '', '3 15 3 3.75', 'req_011CVtDYhvZ7mQx4w8PjkR2N', ''
			FROM generate_series(0, %[3]d - 1) n, LATERAL (SELECT account FROM people WHERE n IS NOT NULL OFFSET 0) p`,
			startedOn.Format("2006-01")+"-01", startedOn.Day(), questionsEach),
		"ALTER TABLE questions ADD PRIMARY KEY (account, day, id) INCLUDE (prefix_key, opening_key, input_tokens)",
		"CREATE INDEX questions_by_day ON questions (day, id)")
}
