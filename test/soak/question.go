//go:build unix

package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// An assistant's prices are in hundredths per million tokens.
type assistant struct {
	id, protocol          string
	input, cached, output int64
}

// Figures are kept by assistant. Answers that break go to assistants of their
// own, so that no estimate enters the figures that must be exact.
var (
	reliable     = []*assistant{{"claude", "anthropic", 300, 30, 1500}, {"gpt", "openai", 250, 125, 1000}, {id: "local", protocol: "openai"}}
	brokenPriced = []*assistant{{"brokenclaude", "anthropic", 300, 30, 1500}, {"brokengpt", "openai", 250, 125, 1000}}
	brokenFree   = &assistant{id: "brokenlocal", protocol: "openai"}

	broken     = append([]*assistant{brokenFree}, brokenPriced...)
	assistants = slices.Concat(reliable, broken, otherKinds, []*assistant{flaky, spare})
)

func assistantIDs() (ids []string) {
	for _, a := range assistants {
		ids = append(ids, a.id)
	}
	return ids
}

func assistantSettings(providerURL string) map[string]string {
	settings := map[string]string{"ASSISTANTS": strings.Join(assistantIDs(), " ")}
	for _, a := range assistants {
		prefix := a.settingPrefix()
		settings[prefix+"PROTOCOL"], settings[prefix+"MODEL"], settings[prefix+"BASE_URL"] = a.protocol, "soak", providerURL
		for name, price := range map[string]int64{"PRICE_INPUT": a.input, "PRICE_CACHE_READ": a.cached, "PRICE_OUTPUT": a.output} {
			if price > 0 {
				settings[prefix+name] = fmt.Sprintf("%d.%02d", price/100, price%100)
			}
		}
	}
	settings[flaky.settingPrefix()+"FALLBACK"] = spare.id
	maps.Copy(settings, kindSettings)
	return settings
}

func (a *assistant) settingPrefix() string { return "ASSISTANT_" + strings.ToUpper(a.id) + "_" }

func (a *assistant) reportsInputFirst() bool { return a.protocol == "anthropic" }

// bill returns the tally of one request. It shares no arithmetic with Stipend.
func (a *assistant) bill(u fakeprovider.Usage) tally {
	hundredths := (u.Input-u.Cached)*a.input + u.Cached*a.cached + u.Output*a.output
	return tally{requests: 1, input: u.Input, cached: u.Cached, output: u.Output, cost: (hundredths + 99) / 100}
}

// A question is what was planned, what its client saw, and what the provider did.
type question struct {
	id        int
	person    *person
	assistant *assistant
	// way is nil for gRPC.
	way *way
	// size is that of its text, in bytes.
	size    int
	ceiling int32
	// leave says when the client cancels, and is nil if it stays. With a
	// timeout it gives up after that time, whatever has come.
	leave   func(*rig.Answer) bool
	timeout time.Duration
	// wait is for holds. wholeHolds is that of the options.
	wait       time.Duration
	wholeHolds bool

	behavior behavior
	// usage is the answer's, if the ceiling in force allows its output.
	usage fakeprovider.Usage
	pace  time.Duration
	// slow, where set, takes the place of pace.
	slow *slowAnswer
	// seconds is the length of a transcription's audio.
	seconds int64

	// The client writes these. asked is by the replicas' clock, and began by the real one.
	// limitAtEnd is the person's when the stream ended.
	replica      *replica
	asked, began time.Time
	answer       *rig.Answer
	limitAtEnd   int64
	// metOutage says that the database was away at some time since it was asked.
	metOutage bool
	// repeat is what came of asking it again, at another replica, or nil.
	repeat *rig.Answer

	// The provider writes these, under its ledger's lock. arrived is zero if the
	// question never came, and limit and cap are those of that time.
	arrived    time.Time
	limit, cap int64
	served     tally
	fellBack   bool
	// In the form with plans, limits are those of the person's bindings at that
	// time, and granted is all the credit that they had been given.
	limits  []int64
	granted int64
}

// mostCostOfQuestion is above the cost of the longest question with the longest answer, in millionths.
const mostCostOfQuestion = 17_000

// plan makes the question with that id.
func plan(o options, id int, p *person) *question {
	r := rand.New(rand.NewPCG(o.seed, uint64(id)))
	q := &question{
		id: id, person: p, assistant: pick(r, reliable), size: 40 + r.IntN(1200), ceiling: 100 + r.Int32N(700),
		pace: time.Duration(r.Int64N(int64(10 * time.Millisecond))), wholeHolds: o.wholeHolds,
	}
	// Most text has a token to every three to five bytes. The worst has one to
	// each, and with a full output it takes nearly all of its hold.
	q.usage = fakeprovider.Usage{Input: int64(8 + q.size*10/(30+r.IntN(21))), Output: 1 + r.Int64N(int64(q.ceiling))}
	if r.IntN(10) == 0 {
		q.usage.Input = int64(q.size)
	}
	if r.IntN(2) == 0 {
		q.usage.Output = int64(q.ceiling)
	}
	if r.IntN(4) == 0 {
		q.usage.Cached = r.Int64N(q.usage.Input)
	}

	switch roll := r.IntN(1000); {
	case roll < 50:
		q.behavior = pick(r, refusals)
	case roll < 130 && p.brokenStreams:
		q.behavior, q.assistant = pick(r, breaks), pick(r, brokenPriced)
	case roll < 132 && p.brokenStreams:
		q.behavior, q.assistant = silence, pick(r, brokenPriced)
	default:
		q.behavior = answered
	}
	for q.behavior.unanswered && q.assistant.reportsInputFirst() { // keep that input exact
		q.assistant = pick(r, brokenPriced)
	}
	switch r.IntN(25) {
	case 0:
		q.leave = rig.HasStarted
	case 1:
		q.leave = rig.HasText
	case 2:
		q.timeout = 1 + time.Duration(r.Int64N(int64(50*time.Millisecond)))
	}
	if o.all {
		q.slowDown(r, pieceEveryOfAll)
	} else if o.kills() {
		q.slowDown(r, pieceEvery)
	}
	if !slices.Contains(broken, q.assistant) && r.IntN(8) == 0 {
		q.changeKind(r)
	} else if o.all {
		if r.IntN(3) > 0 {
			q.way = pick(r, ways)
		}
		if q.behavior.name == answered.name && slices.Contains(reliable, q.assistant) && r.IntN(5) == 0 {
			q.assistant = flaky
		}
	}
	return q
}

func (q *question) outputWithin(ceiling int64) (int64, fakeprovider.Stop) {
	if q.usage.Output >= ceiling {
		return ceiling, fakeprovider.MaxTokens
	}
	return q.usage.Output, fakeprovider.Done
}

func (q *question) lettersPerToken() int64 { return 3 + int64(q.id%3) }

// repeatEvery is how many questions there are to one that is asked again once it is answered.
const repeatEvery = 20

func (q *question) request() *pb.AskRequest {
	req := rig.Question(q.assistant.id, q.text(), q.ceiling)
	req.RequestId, req.Label, req.Wait = fmt.Sprint(q.id), q.label(), durationpb.New(q.wait)
	return req
}

func (q *question) label() string { return fmt.Sprint("feature-", q.id%5) }

// text begins with the id, by which the provider finds the plan.
func (q *question) text() string { return fmt.Sprintf("%d %s", q.id, prose(q.size))[:q.size] }

func prose(bytes int) string {
	const words = "all work and no play makes a dull soak "
	return strings.Repeat(words, bytes/len(words)+1)[:bytes]
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// reached reports whether the question came to the provider.
func (q *question) reached() bool { return !q.arrived.IsZero() }

// ending names how the question ended for its client.
func (q *question) ending() string {
	if q.answer.Finished != nil {
		return "finished"
	}
	return rig.Reason(q.answer.Err)
}

// metCoolDown reports whether it was refused since its provider had just failed for others.
func (q *question) metCoolDown() bool {
	return rig.Refusal(q.answer.Err).GetMetadata()["cooling_down"] != ""
}

// refusedByCap reports whether the instance's cap refused the question.
func (q *question) refusedByCap() bool {
	return rig.Refusal(q.answer.Err).GetMetadata()["limit"] == "daily_cap_micros"
}

// refusedByShared reports whether a budget refused the question that others use too.
func (q *question) refusedByShared() bool {
	i := q.refusedBy()
	return q.refusedByCap() || i >= 0 && q.person.bindings[i].shared()
}

// foundUsedUp reports whether a budget had too little left for the question, whatever was held.
func (q *question) foundUsedUp() bool {
	return q.ending() == "LIMIT_REACHED" || q.ending() == "QUESTION_OVER_BUDGET"
}

// metKill reports whether its replica was killed before the question was certainly over.
func (q *question) metKill() bool {
	return !q.replica.killed.IsZero() && q.replica.killed.Sub(q.began) < longestQuestion
}

// inDoubt reports whether a kill may have cut the question, whose client had not been told of an end.
func (q *question) inDoubt() bool {
	switch q.ending() {
	case "Canceled", "Unavailable", "STORE_UNAVAILABLE":
		return q.metKill()
	}
	return false
}
