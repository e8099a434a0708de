package llm

import (
	"slices"
	"sort"

	"github.com/stipend/stipend/internal/refusal"
)

// DropTurns leaves out a prepared question's oldest turns, if it allows that, until its size
// is at most so much or only its last turn is left. It reports whether it dropped any.
func DropTurns(q *Question, size func(Question) int64, most int64) bool {
	if !q.MayDrop || size(*q) <= most {
		return false
	}
	// A turn starts with the person's words. Tool results belong to the turn of their calls.
	var starts []int
	for i, m := range q.Messages {
		if i > 0 && m.Role == User && !slices.ContainsFunc(m.Parts, func(p Part) bool { return p.Kind == ResultPart }) {
			starts = append(starts, i)
		}
	}
	if len(starts) == 0 {
		return false
	}
	first := sort.Search(len(starts)-1, func(i int) bool {
		shorter := *q
		shorter.Messages = q.Messages[starts[i]:]
		return size(shorter) <= most
	})
	q.Messages, q.Dropped = q.Messages[starts[first]:], q.Dropped+first+1
	return true
}

// DropForWindow drops turns so that a question is likely to leave its answer room in its context window.
func (c *Client) DropForWindow(q *Question) {
	if q.Window > 0 {
		room := q.Window - max(min(q.MaxOutput, q.Window/4), q.MinOutput)
		DropTurns(q, c.Estimate, room*3/4)
	}
}

// DropAfterOverflow drops half of a question that was too long for its model, and reports whether it could.
func (c *Client) DropAfterOverflow(q *Question, f *Failure) bool {
	return f.Reason == refusal.ContextOverflow && DropTurns(q, c.Estimate, c.Estimate(*q)/2)
}
