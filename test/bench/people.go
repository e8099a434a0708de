//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/test/rig"
)

// manyPeople compares a large database with a small one, both with three months of figures.
func (b *bench) manyPeople(ctx context.Context) error {
	var starters []starter
	var databases []*database
	for _, people := range []int{b.options.people, usualPeople} {
		db, err := startDatabase(ctx, people, true)
		if err != nil {
			return err
		}
		defer db.stop()
		starters, databases = append(starters, b.stipendOn(db)), append(databases, db)
	}
	return withGateways(ctx, starters, func(gateways []*gateway) error {
		costs, err := b.costs(ctx, gateways, work{chunks: 1})
		if err != nil {
			return err
		}
		name := amount.Count(int64(b.options.people)) + " people"
		b.report.add(name+": CPU per answer", "ms", costs[0].each(), "1,000 people", costs[1].each(), 1.25)

		var times [2][]float64
		for range repetitions {
			for i, g := range gateways {
				more, err := pageTimes(ctx, g)
				if err != nil {
					return err
				}
				times[i] = append(times[i], more...)
			}
		}
		b.report.add(name+": a page of 100, p50", "ms", median(times[0]), "1,000 people", median(times[1]), 2)

		for _, page := range [][2]string{{"Overview", "/console/"}, {"People", "/console/people"}, {"Plans", "/console/plans"}, {"Groups", "/console/groups"}} {
			if err := b.comparePage(ctx, gateways, name+": the console's "+page[0], page[1], targets{"Overview": 3, "People": 3}[page[0]]); err != nil {
				return err
			}
		}
		for _, db := range databases {
			if err := db.exec(ctx, "UPDATE plans SET daily_tokens = 7000"); err != nil {
				return err
			}
		}
		return b.comparePage(ctx, gateways, name+", all near a limit: the console's Overview", "/console/", 0)
	})
}

func (b *bench) comparePage(ctx context.Context, gateways []*gateway, name, path string, target float64) (err error) {
	var took [2]float64
	for i, g := range gateways {
		if took[i], err = consoleTime(ctx, "http://"+g.httpAddr+path); err != nil {
			return err
		}
	}
	b.report.add(name+", p50", "ms", took[0], "1,000 people", took[1], target)
	return nil
}

func consoleTime(ctx context.Context, url string) (float64, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("Cookie", "stipend_console_0="+rig.OperatorToken())
	var times []float64
	for range 11 {
		start := time.Now()
		resp, err := http.DefaultTransport.RoundTrip(req)
		if err != nil {
			return 0, err
		}
		_, err = io.Copy(io.Discard, resp.Body)
		if _ = resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
			return 0, errors.Join(err, fmt.Errorf("%s: %s", url, resp.Status))
		}
		times = append(times, ms(time.Since(start)))
	}
	return median(times), nil
}

// pageTimes reads full pages of people from a random place on.
func pageTimes(ctx context.Context, g *gateway) (times []float64, err error) {
	c, err := g.connect()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	operator, ctx := c.(grpcClient).operator, rig.Bearing(ctx, rig.OperatorToken())
	// The handles are random, so these pages are all over the tables. Pages before
	// the place are skipped in large steps, and not timed.
	req := &pb.ListPeopleRequest{}
	for skip := rand.N(20); len(times) < 60; skip-- {
		req.PageSize = 100
		if skip > 0 {
			req.PageSize = 1000
		}
		start := time.Now()
		page, err := operator.ListPeople(ctx, req)
		if err != nil {
			return nil, err
		}
		if skip <= 0 {
			times = append(times, ms(time.Since(start)))
		}
		if n := len(page.GetPeople()); n != int(req.GetPageSize()) || page.GetPeople()[0].GetUsedThisMonth().GetTokens() == 0 {
			return nil, fmt.Errorf("a page has %d people, or lacks their use", n)
		}
		req.PageToken = page.GetNextPageToken()
	}
	return times, nil
}
