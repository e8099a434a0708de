package api_test

import (
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

func withID(req *pb.AskRequest, id string) *pb.AskRequest {
	req.RequestId = id
	return req
}

func TestARepeatIsNeitherSentNorChargedOnAnyReplica(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_AT_ONCE": "1"})
	ada, other := w.person("ada", dailyTokens(1200), "claude"), w.start(env{"STIPEND_MAX_AT_ONCE": "1"})
	req := withID(question("claude", "Hi"), "one")
	release := w.pauses(1000, 200)
	first := ada.begin(req)
	equal(t, refused(t, ada.on(other).ask(req).err, "ALREADY_ASKED").facts, env{"question_id": first.questionID, "state": "in_flight"})
	release()
	must(t, first.rest().err)

	// Neither the spent budget nor a pause hides that it was asked.
	w.setPolicy(&pb.Policy{Paused: new(true)})
	for _, c := range []*caller{ada, ada.on(other)} {
		equal(t, refused(t, c.ask(req).err, "ALREADY_ASKED").facts, env{"question_id": first.questionID, "state": "ended"})
	}
	equal(t, ada.post(pb.Assistant_Ask_FullMethodName, `{"requestId":"one","messages":[{"role":"ROLE_USER","parts":[{"text":"Hi"}]}]}`).status, 409)
	equal(t, len(w.sent()), 1)
	equal(t, ada.total(), [5]int64{1, 0, 1000, 200, 6000})
}

func TestOfManyRepeatsAtOnceOneIsAsked(t *testing.T) {
	many := env{"STIPEND_MAX_AT_ONCE": "100"}
	w := newWorld(t, many)
	ada := w.person("ada", noLimits(), "local")
	callers, asked := make(chan *caller, 40), 0
	for other := ada.on(w.start(many)); len(callers) < cap(callers); {
		callers <- ada
		callers <- other
	}
	errs := all(40, func() error { return (<-callers).ask(withID(question("local", "Hi"), "one")).err })
	for range 40 {
		if err := <-errs; err == nil {
			asked++
		} else {
			refused(t, err, "ALREADY_ASKED")
		}
	}
	equal(t, [2]int{asked, len(w.sent())}, [2]int{1, 1})
}

func TestOnlyWhatCostNothingMayBeAskedAgain(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", dailyTokens(1), "claude", "local"), w.person("ben", noLimits(), "claude")
	req := withID(question("claude", "Hi"), "one")
	refused(t, ada.ask(req).err, "LIMIT_REACHED")
	ada.granted(noLimits(), "claude")
	w.answers(rejects)
	refused(t, ada.ask(req).err, "PROVIDER_REFUSED")
	w.answers(breaksOff)
	counted := ada.ask(req)
	refused(t, counted.err, "PROVIDER_FAILED")
	w.reports(1000, 200)
	equal(t, refused(t, ada.ask(req).err, "ALREADY_ASKED").facts["question_id"], counted.questionID)

	// An id is one person's, tokens are a cost too, and recorded use has ids of its own.
	ben.answered(req)
	must(t, errOf(w.operator().RecordUse(t.Context(), &pb.RecordUseRequest{Subject: "ada", Id: "two", CostMicros: 1})))
	ada.answered(withID(question("local", "Hi"), "two"))
	refused(t, ada.ask(withID(question("local", "Hi"), "two")).err, "ALREADY_ASKED")
	equal(t, refused(t, ada.ask(withID(question("local", "Hi"), strings.Repeat("x", 256))).err, "TOO_LARGE").field, "request_id")
}

func TestARunInAModeIsOneRequest(t *testing.T) {
	w, _, ada := shopWorld(t)
	w.plays("look {}", "Done.")
	a := ada.answered(withID(inMode("helper"), "one"))
	equal(t, refused(t, ada.ask(withID(inMode("helper"), "one")).err, "ALREADY_ASKED").facts["question_id"], a.questionID)
	equal(t, len(w.sent()), 2)
}
