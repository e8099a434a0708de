//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stipend/stipend/test/rig"
)

// coverage has what the questions of a run with plans have met so far. The
// load goes on until they have met everything, and the report checks that they did.
type coverage struct {
	mu sync.Mutex
	// refused counts by class of budget, before midnight and after it.
	refused    [2]counts
	usedUp     counts
	afterTrial int
	// fellBack counts the fallback's answers by front.
	fellBack counts
}

func newCoverage() *coverage {
	return &coverage{refused: [2]counts{{}, {}}, usedUp: counts{}, fellBack: counts{}}
}

var units = map[bool]string{true: " in money", false: " in tokens"}

// add counts a question that has ended. It returns false for a refusal by no budget of its person's.
func (c *coverage) add(q *question, served bool, midnight time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if served && slices.ContainsFunc(q.person.bindings, func(b binding) bool { return b.endedBefore(q) }) {
		c.afterTrial++
	}
	if q.assistant == flaky && q.answer.Finished.GetAssistant() == spare.id {
		c.fellBack[q.frontName()]++
	}
	if !q.foundUsedUp() && q.ending() != "BUDGET_HELD" {
		return true
	}
	day := c.refused[1]
	if q.asked.Before(midnight) {
		day = c.refused[0]
	}
	switch i := q.refusedBy(); {
	case q.refusedByCap():
		day[capKind.name]++
	case i < 0:
		return false
	default:
		b := q.person.bindings[i]
		if day[b.class.name]++; q.foundUsedUp() {
			c.usedUp[b.class.name+units[b.kind.money]]++
		}
	}
	return true
}

// silentOn names the classes of budget, and the cap, that have refused no one on a day.
func (c *coverage) silentOn(day int) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	names := []string{capKind.name}
	for _, class := range budgetClasses {
		names = append(names, class.name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return c.refused[day][name] > 0 })
}

// missing says what else has not happened.
func (c *coverage) missing() (all []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, class := range budgetClasses {
		for _, unit := range units {
			if c.usedUp[class.name+unit] == 0 {
				all = append(all, fmt.Sprintf("no %s%s was used up; ask more questions", class.name, unit))
			}
		}
	}
	if c.afterTrial == 0 {
		all = append(all, "no one was served after their plan had ended")
	}
	return all
}

func (c *coverage) fellBackOnEveryFront() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return hasEveryFront(c.fellBack)
}

// awaitCoverage lets the load go on for as long as something is left to meet, which
// depends on chance and on the machine's speed. What the time does not bring is for the report to name.
func awaitCoverage(ctx context.Context, most time.Duration, met func() bool) {
	ctx, cancel := context.WithTimeout(ctx, most)
	defer cancel()
	_ = rig.Until(ctx, func() error {
		if !met() {
			return errors.New("something is left to meet")
		}
		return nil
	})
}

// metAll reports whether the load has met all that the report asks for.
func (l *load) metAll() bool {
	if l.capped && l.ledger.cap.raises() < 2 || l.all && !l.met.fellBackOnEveryFront() {
		return false
	}
	return !l.plans || len(l.met.silentOn(1))+len(l.met.missing()) == 0 && l.revoked.Load() && l.outlived.Load()
}
