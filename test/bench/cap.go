//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/figures"
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/postgres/queries"
	"github.com/stipend/stipend/test/rig"
)

const (
	openHolds = 20_000
	// Each open hold is of this many tokens and millionths. They are spread over holdWriters replicas.
	heldTokens, heldMicros = 5000, 65_000
	holdWriters            = 4
)

// underACap compares three databases of the same people: with open holds and a cap, with only the holds, and with neither.
func (b *bench) underACap(ctx context.Context) error {
	var starters []starter
	for _, withHolds := range []bool{true, true, false} {
		db, err := startDatabase(ctx, usualPeople+openHolds, false)
		if err != nil {
			return err
		}
		defer db.stop()
		if withHolds {
			if err := db.storeHolds(ctx); err != nil {
				return err
			}
		}
		if err := db.exec(ctx, "UPDATE instance SET monthly_cap_micros = NULL"); err != nil {
			return err
		}
		db.tokens = db.tokens[:usualPeople]
		starters = append(starters, b.stipendOn(db))
	}
	return withGateways(ctx, starters, func(gateways []*gateway) error {
		c, err := gateways[0].connect()
		if err != nil {
			return err
		}
		defer c.Close()
		setCap := func(to int64) error {
			_, err := c.(grpcClient).operator.SetPolicy(rig.Bearing(ctx, rig.OperatorToken()),
				&pb.SetPolicyRequest{Policy: &pb.Policy{DailyCapMicros: new(int64(1e15)), MonthlyCapMicros: &to}})
			return err
		}
		// The figure means something only if the cap counts these holds.
		if err := setCap(openHolds * heldMicros); err != nil {
			return err
		}
		if err := errors.Join(isRefused(ctx, c, "BUDGET_HELD", "monthly_cap_micros"), setCap(1e15)); err != nil {
			return err
		}
		costs, err := b.costs(ctx, gateways, work{chunks: 1})
		if err != nil {
			return err
		}
		capped := costs[0]
		name := fmt.Sprintf("Under a cap, with %s open holds: CPU per answer (PostgreSQL %.0f%%)", amount.Count(openHolds), capped.databasePercent())
		b.report.add(name, "ms", capped.each(), "no cap", costs[1].each(), 1.25)
		b.report.add("", "ms", capped.each(), "no cap and no holds", costs[2].each(), 0)
		return nil
	})
}

// storeHolds opens a hold for each person beyond the usual ones, with the ledger's own statement.
func (db *database) storeHolds(ctx context.Context) error {
	rows, _ := db.conn.Query(ctx, "SELECT account FROM people WHERE split_part(subject, '-', 2)::int > $1", usualPeople)
	accounts, err := pgx.CollectRows(rows, pgx.RowTo[uuid.UUID])
	if err != nil {
		return err
	}
	now := time.Now()
	for writer := range holdWriters {
		p := queries.InsertHoldsParams{Writer: int64(1 + writer), Now: now, Today: figures.CalendarAt(now).Today, LeaseSeconds: (24 * time.Hour).Seconds()}
		for i := writer; i < len(accounts); i += holdWriters {
			p.Ids, p.Accounts, p.Assistants = append(p.Ids, uuid.Must(uuid.NewV7())), append(p.Accounts, accounts[i]), append(p.Assistants, "mock")
			p.Tokens, p.CostMicros = append(p.Tokens, heldTokens), append(p.CostMicros, heldMicros)
			p.EstimatedInputTokens, p.EstimatedCostMicros = append(p.EstimatedInputTokens, inputTokens), append(p.EstimatedCostMicros, 3*inputTokens)
		}
		empty, zero, still := make([]string, len(p.Ids)), make([]int64, len(p.Ids)), make([]float64, len(p.Ids))
		p.Plans, p.Groups, p.Models, p.Hosts, p.Labels, p.Prices, p.AskedBy = empty, empty, empty, empty, empty, empty, empty
		p.EstimatedOutputTokens, p.OutputRooms, p.OutputSpeeds, p.OutputPrices = zero, zero, still, still
		if err := queries.New(db.conn).InsertHolds(ctx, p); err != nil {
			return err
		}
	}
	db.openHolds = openHolds
	return db.exec(ctx)
}

// isRefused asks a question, which that limit must refuse for that reason.
func isRefused(ctx context.Context, c client, reason, limit string) error {
	err := c.ask(ctx, work{chunks: 1}, func() {})
	if refusal := rig.Refusal(err); refusal.GetReason() != reason || refusal.GetMetadata()["limit"] != limit {
		return errors.Join(fmt.Errorf("a question was not refused with %s by %s", reason, limit), err)
	}
	return nil
}
