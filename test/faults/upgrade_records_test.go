//go:build unix

package faults_test

import (
	"errors"
	"fmt"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

func (b oldBinary) keepsRecords(t *testing.T) {
	w := newWorld(t)
	w.unlogged = true
	old := b.start(w)
	ada, ben := w.person("ada", old.conn), w.person("ben", old.conn)
	w.finishes(ada.ask(answer))
	ada.settlesAt(whole(1))
	through := ada.begin(pause)
	o, asOld := w.operator(w.start()), w.operator(old)
	w.resume()
	w.finishes(through)
	w.finishes(ben.ask(answer))
	ada.settlesAt(whole(2))
	ben.settlesAt(whole(1))
	o.did(asOld.DeletePerson(o.bearing, &pb.DeletePersonRequest{Account: ben.account}))

	log, err := o.ListQuestions(o.bearing, &pb.ListQuestionsRequest{})
	w.must(errors.Join(err, same("questions in the log", len(log.GetQuestions()), 1)))
	q := log.GetQuestions()[0]
	w.must(same("the old replica's question", fmt.Sprintln(q.GetSubject(), q.GetOutcome(), q.GetInputTokens(), q.GetCostMicros()),
		fmt.Sprintln("ada", "UNKNOWN", whole(1).input, whole(1).cost)))
	spend, err := o.ListSpend(o.bearing, &pb.ListSpendRequest{By: []string{"model"}})
	w.must(errors.Join(err, same("rows of spend", len(spend.GetRows()), 3)))
	for _, row := range spend.GetRows() {
		w.must(same(row.GetKind().String(), [3]int64{row.GetRequests(), row.GetTokens(), row.GetCostMicros()}, [3]int64{1, whole(1).input + whole(1).output, whole(1).cost}))
	}

	asAda := pb.NewAssistantClient(old.conn)
	o.did(asAda.Withdraw(ada.bearing, &pb.WithdrawRequest{Host: "127.0.0.1"}))
	o.did(asAda.Agree(ada.bearing, &pb.AgreeRequest{Assistant: assistant}))
	o.did(asOld.Revoke(o.bearing, &pb.RevokeRequest{Account: ada.account}))
	record, err := o.GetPerson(o.bearing, &pb.GetPersonRequest{Subject: "ada"})
	past := record.GetPastAgreements()
	w.must(errors.Join(err, same("past agreements", len(past), 2)))
	w.must(same("which were revoked", [2]bool{past[0].GetRevoked(), past[1].GetRevoked()}, [2]bool{false, true}))
}
