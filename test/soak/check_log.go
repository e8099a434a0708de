//go:build unix

package main

import (
	"maps"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

func tallyOf(logged *pb.Question) tally {
	t := tally{1, 0, logged.GetInputTokens(), logged.GetCachedTokens(), logged.GetOutputTokens(), logged.GetCostMicros()}
	if logged.GetEstimated() {
		t.estimated = 1
	}
	return t
}

// checkLog checks that the log adds up to the figures, which are checked against the
// provider's ledger, and that each question whose end its client saw has its own row.
func (r *report) checkLog() {
	sums := map[row]tally{}
	for _, logged := range r.log {
		key := row{logged.GetAccount(), logged.GetAssistant()}
		sums[key] = sums[key].plus(tallyOf(logged))
	}
	if !maps.Equal(sums, r.figures) {
		r.breach("the questions that are listed do not add up to the figures")
	}
	for _, wrong := range r.wrongLogSums {
		r.breach("the log does not add up in %s", wrong)
	}
	var matched, repeats int
	for _, q := range r.questions {
		id, ending := q.answer.Started.GetQuestionId(), q.ending()
		logged := r.log[id]
		switch {
		case id == "" || q.inDoubt() || ending == "Canceled" || q.stranded():
			continue
		case q.behavior.breaks() && logged.GetEstimated() && logged.GetOutcome() == ending:
		case tallyOf(logged) == q.served && logged.GetAssistant() == q.answering().id && logged.GetLabel() == q.label() && logged.GetRejected() == (ending != "finished") &&
			(logged.GetOutcome() == ending || logged.GetOutcome() == "OK" && ending == "finished"):
			matched++
		case q.metKill() && logged.GetOutcome() == "INTERRUPTED": // it was answered while the database was away
		default:
			r.breach("question %d ended as %s and was served %+v, but the log has %v", q.id, ending, q.served, logged)
		}
		if q.repeat == nil {
			continue
		}
		switch reason := rig.Reason(q.repeat.Err); {
		case reason == "ALREADY_ASKED" && rig.Refusal(q.repeat.Err).GetMetadata()["question_id"] == id:
			repeats++
		case q.repeat.Started != nil || reason != "Canceled" && (!r.kills() || reason != "Unavailable" && reason != "STORE_UNAVAILABLE"):
			r.breach("the repeat of question %d ended as %s", q.id, reason)
		}
	}
	r.addLine("Question log", "%d rows add up to the figures; %d were matched to the ledger one by one; %d repeats were refused", len(r.log), matched, repeats)
}
