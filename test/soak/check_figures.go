//go:build unix

package main

import "slices"

// checkFigures compares each row of the figures with the provider's ledger.
//
// A row less its lapsed holds is what replicas settled. That must be the
// ledger, to the token and the millionth, less only whole questions that a kill
// may have cut, and each of those must have left a lapsed hold.
func (r *report) checkFigures() {
	byRow := map[row][]*question{}
	for _, q := range r.questions {
		key := row{q.person.account, q.assistant.id}
		byRow[key] = append(byRow[key], q)
	}
	figures, lapsed := r.figuresOfProviders(), asAsked(r.lapsed)
	for key := range figures {
		if byRow[key] == nil && key.assistant != recordedUse && !r.isNoisy(key.account) {
			r.breach("%v has figures, and no question", key)
		}
	}

	// The sums of what Stipend counted and what the provider served.
	type pair struct{ counted, served tally }
	var reported, estimated, cut pair
	for key, questions := range byRow {
		settled := figures[key].minus(lapsed[key])
		r.checkRow(key, questions, settled, lapsed[key].requests)
		sum := &reported
		if slices.Contains(broken, questions[0].assistant) {
			sum = &estimated
		}
		sum.counted, cut.counted = sum.counted.plus(settled), cut.counted.plus(lapsed[key])
		for _, q := range questions {
			switch {
			case r.cut[q]:
				cut.served = cut.served.plus(q.served)
			case sum == &estimated && !q.behavior.breaks():
				sum.counted = sum.counted.minus(q.served)
			default:
				sum.served = sum.served.plus(q.served)
			}
		}
	}

	const columns = "%d requests, %d in (%d cached), %d out, %d millionths"
	c, s := reported.counted, reported.served
	r.addLine("Reported usage: figures", columns, c.requests, c.input, c.cached, c.output, c.cost)
	r.addLine("Reported usage: ledger", columns, s.requests, s.input, s.cached, s.output, s.cost)
	tell := func(label string, p pair) {
		r.addLine(label, "%d estimates for %d requests; tokens %s; millionths %s", p.counted.estimated, p.served.requests,
			deviation(p.counted.tokens(), p.served.tokens()), deviation(p.counted.cost, p.served.cost))
		if r.kills() {
			r.checkEstimates(label, p.counted, p.served)
		}
	}
	if !r.noisy {
		tell("Broken by the provider", estimated)
	}
	if r.kills() {
		tell("Cut by a kill", cut)
		if len(r.cut) == 0 {
			r.breach("no kill cut a question")
		}
	}
}

func (r *report) checkRow(key row, questions []*question, settled tally, lapsed int64) {
	var served tally
	var doubtful []*question
	var unsent int64 // questions that may have been held when their replica died
	for _, q := range questions {
		switch {
		case q.reached() && q.inDoubt():
			doubtful = append(doubtful, q)
		case q.inDoubt():
			unsent++
		}
		served = served.plus(q.exact())
	}
	settled = questions[0].exactPart(settled)

	cut, found := summingTo(served.minus(settled), doubtful)
	if !found {
		r.breach("%v: settled %+v, but the ledger has %+v, with %d questions in doubt", key, settled, served, len(doubtful))
		return
	}
	if n := int64(len(cut)); lapsed < n || lapsed > n+unsent {
		r.breach("%v: %d holds lapsed, for %d questions cut and %d that may have been held", key, lapsed, n, unsent)
	}
	for _, q := range cut {
		r.cut[q] = true
	}
}

// exactPart returns the part of a tally of its assistant's that must match the ledger. Of
// broken answers, that is their number, their marks, and what was reported first.
func (q *question) exactPart(t tally) tally {
	if !slices.Contains(broken, q.assistant) {
		return t
	}
	t.output, t.cost = 0, 0
	if !q.assistant.reportsInputFirst() || q.wholeHolds {
		t.input, t.cached = 0, 0
	}
	return t
}

// exact returns what the question must add to the exact part of its row.
func (q *question) exact() tally {
	t := q.served
	if q.behavior.breaks() {
		t.estimated = t.requests
	}
	return q.exactPart(t)
}

// summingTo finds questions whose exact counts make up the sum. It tries the
// latest first, since a kill cuts those.
func summingTo(sum tally, questions []*question) (_ []*question, found bool) {
	if sum.requests <= 0 || sum.input < 0 || sum.output < 0 {
		return nil, sum == tally{}
	}
	for i, q := range slices.Backward(questions) {
		if others, found := summingTo(sum.minus(q.exact()), questions[:i]); found {
			return append(others, q), true
		}
	}
	return nil, false
}
