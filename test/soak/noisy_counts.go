//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

const (
	tooManyAtOnce = "TOO_MANY_AT_ONCE"
	tooManyBytes  = tooManyAtOnce + " buffered_bytes"
	tooOften      = tooManyAtOnce + " calls_per_second"
)

// What the noise must have brought about, beside refusals.
const (
	sawCount     = "counting calls"
	sawTool      = "tool calls"
	sawPhotoTurn = "large turns stored"
)

// wantedEndings must each have ended some call of a person.
var wantedEndings = []string{
	tooManyAtOnce + " streams", tooManyAtOnce + " calls_at_once", tooOften,
	tooManyBytes, tooManyAtOnce + " bytes_per_second", tooManyAtOnce + " counts_per_minute", "REPLICA_BUSY",
	"TOO_LARGE", "NOT_GRANTED", "LIMIT_REACHED", "MISSING_SCOPE", endedUnread, endedCut,
}

// noiseCounts say how real the noise was.
type noiseCounts struct {
	mu sync.Mutex
	// endings are by nuisance, and refused has the refusals for load by front.
	endings            map[string]counts
	all, refused, seen counts
	// answered has each method and front on which a person's call got an answer.
	answered map[[2]string]bool
}

func newNoiseCounts() *noiseCounts {
	return &noiseCounts{endings: map[string]counts{}, all: counts{}, refused: counts{}, seen: counts{}, answered: map[[2]string]bool{}}
}

func (n *noiseCounts) add(what string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.seen[what]++
}

func (n *noiseCounts) note(nuisance string, r floodResult) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.endings[nuisance] == nil {
		n.endings[nuisance] = counts{}
	}
	n.endings[nuisance][r.Ending]++
	n.all[r.Ending]++
	if r.Ending != endedCut && nuisance != noToken {
		n.answered[[2]string{r.Method, r.Front}] = true
	}
	if strings.HasPrefix(r.Ending, tooManyAtOnce) {
		n.refused[r.Front]++
	}
	if r.Ending == endedServed && r.PhotoTurn {
		n.seen[sawPhotoTurn]++
	}
}

func (n *noiseCounts) refusedForLoad() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.refused.sum()
}

// missing names what the noise has not brought about yet, or is nil.
func (n *noiseCounts) missing() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	missing := slices.DeleteFunc(slices.Concat(wantedEndings, []string{sawCount, sawTool, sawPhotoTurn}),
		func(what string) bool { return n.all[what]-n.endings[noToken][what]+n.seen[what] > 0 })
	if n.endings[noToken]["INVALID_TOKEN"] == 0 {
		missing = append(missing, "INVALID_TOKEN")
	}
	for _, r := range allRoutes {
		if !n.answered[[2]string{r.name(), r.front.name}] {
			missing = append(missing, fmt.Sprintf("answer to %s over %s", r.name(), r.front.name))
		}
		if n.refused[r.front.name] == 0 {
			missing = append(missing, tooManyAtOnce+" over "+r.front.name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	slices.Sort(missing)
	return fmt.Errorf("the noise brought no %s", strings.Join(slices.Compact(missing), "; no "))
}
