//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/test/rig"
)

const (
	fewMembers  = 100
	planChanges = 500
	// sameTime is the ratio up to which two medians count as the same. The rest is the disk's noise.
	sameTime = 1.25
)

// planChange times SetPlan in a database whose many people are all members, and in one with few.
func (b *bench) planChange(ctx context.Context) error {
	var starters []starter
	for _, members := range []int{b.options.people, fewMembers} {
		db, err := startDatabase(ctx, members, false)
		if err != nil {
			return err
		}
		defer db.stop()
		starters = append(starters, b.stipendOn(db))
	}
	return withGateways(ctx, starters, func(gateways []*gateway) error {
		var clients []grpcClient
		for i, g := range gateways {
			c, err := g.connect()
			if err != nil {
				return err
			}
			defer c.Close()
			clients = append(clients, c.(grpcClient))
			if _, err := clients[i].setPlan(ctx, 0); err != nil {
				return err
			}
		}
		var times [2][]float64
		for change := range planChanges {
			// Each goes first as often as the other, with either limit.
			for _, i := range []int{change / 2 % 2, 1 - change/2%2} {
				took, err := clients[i].changePlan(ctx, change%2 == 0)
				if err != nil {
					return fmt.Errorf("change %d: %w", change, err)
				}
				times[i] = append(times[i], ms(took))
			}
		}
		b.report.add("Changing a plan of "+amount.Count(int64(b.options.people))+" members, p50", "ms", median(times[0]),
			fmt.Sprint(fewMembers, " members"), median(times[1]), sameTime)
		return nil
	})
}

// changePlan opens or closes the plan's daily limit, and checks that a member's next question sees that.
func (c grpcClient) changePlan(ctx context.Context, open bool) (took time.Duration, err error) {
	var limit int64
	if open {
		limit = 1e12
	}
	switch took, err = c.setPlan(ctx, limit); {
	case err != nil:
		return 0, err
	case open:
		return took, c.ask(ctx, work{chunks: 1}, func() {})
	default:
		return took, isRefused(ctx, c, "LIMIT_REACHED", "daily_tokens")
	}
}

func (c grpcClient) setPlan(ctx context.Context, dailyTokens int64) (time.Duration, error) {
	ctx = rig.Bearing(ctx, rig.OperatorToken())
	req := &pb.SetPlanRequest{Plan: &pb.Plan{Id: "paid", Assistants: []string{"mock"}, Budget: &pb.Limits{DailyTokens: &dailyTokens}}}
	start := time.Now()
	_, err := c.operator.SetPlan(ctx, req)
	return time.Since(start), err
}
