//go:build unix

package faults_test

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// A person is granted the assistant, has agreed, and calls over one connection.
type person struct {
	*world
	subject, account string
	// bearing carries the person's token.
	bearing context.Context
	conn    *grpc.ClientConn
}

// person enrols someone without limits.
func (w *world) person(subject string, conn *grpc.ClientConn) person {
	w.t.Helper()
	return w.personWith(subject, conn, &pb.Limits{})
}

func (w *world) personWith(subject string, conn *grpc.ClientConn, budget *pb.Limits) person {
	w.t.Helper()
	account, err := rig.Enrol(w.ctx, conn, subject, budget, assistant)
	w.must(err)
	return person{w, subject, account, rig.Bearing(w.ctx, rig.Token(subject)), conn}
}

// over returns the same person on another connection.
func (p person) over(conn *grpc.ClientConn) person {
	p.conn = conn
	return p
}

func (p person) ask(words string) *rig.Answer {
	return rig.Ask(p.bearing, p.conn, rig.Question(assistant, words, output))
}

// begin asks, and reads up to the first delta.
func (p person) begin(words string) *rig.Answer {
	p.t.Helper()
	a := p.ask(words).ReadUntil(rig.HasText)
	p.must(a.Err)
	return a
}

// leave asks, and cancels once enough returns true.
func (p person) leave(words string, enough func(*rig.Answer) bool) error {
	var cancel context.CancelFunc
	p.bearing, cancel = context.WithCancel(p.bearing)
	defer cancel()
	return p.ask(words).ReadUntil(enough).Err
}

// finishes reads the rest of an answer, which must be whole.
func (w *world) finishes(a *rig.Answer) {
	w.t.Helper()
	w.must(a.Rest().Err)
	w.must(errors.Join(same("text", a.Text, wholeText), same("output", a.Finished.GetUsage().GetOutputTokens(), output)))
}

// failsWith reads the rest of an answer, which must fail for that reason.
func (w *world) failsWith(a *rig.Answer, reason string) {
	w.t.Helper()
	if a.Rest(); rig.Reason(a.Err) != reason || a.Finished != nil {
		w.t.Fatalf("the answer ended with %v (finished: %v), want %s", a.Err, a.Finished, reason)
	}
}

func (p person) offered() (*pb.ListOfferedResponse, error) {
	return pb.NewAssistantClient(p.conn).ListOffered(p.bearing, &pb.ListOfferedRequest{})
}

// A tally is a person's figures, summed over months in case one ends during a test.
type tally struct{ requests, estimated, input, output, cost int64 }

// whole is the tally of n whole answers.
func whole(n int64) tally { return tally{n, 0, n * input, n * output, n * (3*input + 15*output)} }

// cut is the least tally of an answer that was cut after its opening: the input as reported, the 1 token
// reported with it, and one for every four letters. A margin and the time until the cut add output.
var cut = tally{1, 1, input, cutOutput, 3*input + 15*cutOutput}

const cutOutput = 1 + int64(len(opening)+3)/4

func (t tally) plus(u tally) tally {
	return tally{t.requests + u.requests, t.estimated + u.estimated, t.input + u.input, t.output + u.output, t.cost + u.cost}
}

func (p person) tally() (sum tally, err error) {
	listed, err := pb.NewAssistantClient(p.conn).ListOwnFigures(p.bearing, &pb.ListOwnFiguresRequest{})
	for _, f := range listed.GetFigures() {
		sum = sum.plus(tally{f.GetRequests(), f.GetEstimatedRequests(), f.GetInputTokens(), f.GetOutputTokens(), f.GetCostMicros()})
	}
	return sum, err
}

// grownTo adds as much of the output by which got passes it as its cut answers' ceilings allow, at its price.
func (t tally) grownTo(got tally) tally {
	more := min(max(got.output-t.output, 0), t.estimated*(output-cutOutput))
	return t.plus(tally{output: more, cost: 15 * more})
}

// counted returns nil if the person's figures are these now.
func (p person) counted(want tally) error {
	got, err := p.tally()
	return errors.Join(err, same("figures", got, want.grownTo(got)))
}

func (p person) holdsNothing() error {
	offered, err := p.offered()
	return errors.Join(err, same("held tokens", offered.GetHeld().GetTokens(), 0), same("held money", offered.GetHeld().GetCostMicros(), 0))
}

// settlesAt waits until nothing is held for the person, and their figures are these. It returns them.
func (p person) settlesAt(want tally) tally {
	p.t.Helper()
	p.until(func() error { return errors.Join(p.holdsNothing(), p.counted(want)) })
	got, err := p.tally()
	p.must(err)
	return got
}

// awaitEstimates waits until renewals have stored the estimates of n answers that paused after their opening.
// The output alone would not tell, since it also grows while the provider has yet to begin.
func (w *world) awaitEstimates(n int) {
	w.t.Helper()
	w.awaitHolds(n, fmt.Sprintf("estimated_input_tokens = %d AND estimated_output_tokens >= %d", input, cutOutput))
}
