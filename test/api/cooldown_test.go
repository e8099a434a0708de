package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

func (w *world) setUp(id string) *pb.AssistantSetUp {
	w.t.Helper()
	all, err := w.operator().GetSetUp(w.t.Context(), &pb.GetSetUpRequest{})
	must(w.t, err)
	return all.GetAssistants()[slices.IndexFunc(all.GetAssistants(), func(a *pb.AssistantSetUp) bool { return a.GetId() == id })]
}

// meets asks claude, and tells "OK", the reason of a failure, or the wait of a cool-down.
func (c *caller) meets(words string) string {
	a := c.ask(question("claude", words))
	switch r := refusalOf(a.err); {
	case a.err == nil:
		return "OK"
	case r.facts["cooling_down"] != "" && a.started == nil:
		return r.retry.String()
	default:
		return strings.TrimPrefix(r.reason, "PROVIDER_")
	}
}

func meet(people ...*caller) string {
	var told []string
	for _, c := range people {
		told = append(told, c.meets("Hi"))
	}
	return strings.Join(told, " ")
}

func TestAProviderIsLeftAloneForTheWaitThatItNamesAndThenProbedWithOneQuestion(t *testing.T) {
	w := newWorld(t, withFallbacks)
	ada, ben, cy := w.person("ada", noLimits(), "claude"), w.person("ben", noLimits(), "claude"), w.agreedToAll("cy", noLimits())
	w.at(fails(429, "Retry-After", "20"), "anthropic")
	equal(t, meet(ada, ada, ben, cy), "BUSY 20s 20s OK")
	refused(t, w.known("dee").ask(question("claude", "Hi")).err, "NOT_GRANTED")
	w.passes(19 * time.Second)
	equal(t, meet(ben)+" "+w.hosts(0), "1s anthropic spare")
	equal(t, ben.total(), [5]int64{})

	// Someone who is refused takes no probe, and the probe's first output ends the cool-down.
	w.passes(time.Second)
	refused(t, w.person("spent", dailyTokens(0), "claude").ask(question("claude", "Hi")).err, "LIMIT_REACHED")
	next := make(chan bool)
	defer close(next)
	w.at(func(c *fakeprovider.Call) {
		if c.Begin(fakeprovider.Usage{Input: 1}); c.Prompt() == "Probe" {
			<-next
			c.Text("Back")
			<-next
		}
		c.End(fakeprovider.Done, fakeprovider.Usage{Input: 1, Output: 1})
	}, "anthropic")
	probe := ada.open(question("claude", "Probe"))
	eventually(t, "the probe is there", func() bool { return len(w.sent()) == 3 })
	equal(t, meet(ben, cy)+" "+w.hosts(2), "1s OK anthropic spare")
	next <- true
	probe.readUntil(func() bool { return probe.text != "" })
	eventually(t, "it is over", func() bool { return !w.setUp("claude").GetHealth().GetFailing() })
	equal(t, meet(ben, cy)+" "+w.hosts(4), "OK OK anthropic anthropic")
}

func TestWithoutANamedWaitTheCoolDownGrows(t *testing.T) {
	for reason, status := range map[string]int{"BUSY": 529, "KEY": 402, "FAILED": 500} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t)
			people := []*caller{w.person("ada", noLimits(), "claude"), w.person("ben", noLimits(), "claude")}
			w.answers(fails(status))
			equal(t, meet(people[0], people[1]), reason+" "+reason)
			for i, seconds := range []time.Duration{2, 4, 8, 16, 30, 30} {
				wait := seconds * time.Second
				equal(t, meet(people[i%2], people[0], people[1]), fmt.Sprint(reason, " ", wait, " ", wait))
				w.passes(wait)
			}
			equal(t, len(w.sent()), 8)
			w.reports(1, 1)
			equal(t, meet(people...), "OK OK")
			w.answers(fails(status))
			equal(t, meet(people[0], people[1], people[0], people[1]), strings.Repeat(reason+" ", 3)+"2s")
		})
	}
}

func TestAProviderThatCannotBeReachedIsLeftAlone(t *testing.T) {
	closed, err := rig.FreeAddr()
	must(t, err)
	w := newWorld(t, env{"ASSISTANT_CLAUDE_BASE_URL": "http://" + closed})
	ada := w.person("ada", noLimits(), "claude")
	equal(t, meet(ada, ada, ada, w.person("ben", noLimits(), "claude")), "FAILED FAILED FAILED 2s")
}

func TestOnePersonsBadQuestionsNeverCoolAProviderDownForAnother(t *testing.T) {
	says := func(status int, message string) fakeprovider.Script {
		return func(c *fakeprovider.Call) { c.Reply(status, `{"error":{"message":"`+message+`"}}`) }
	}
	for name, c := range map[string]struct {
		script fakeprovider.Script
		size   int
	}{
		"refused": {rejects, 0}, "too long": {says(400, "prompt is too long"), 0}, "a crash": {fails(500), 0}, "a gateway's timeout": {fails(504), 0},
		"a firewall":               {fails(403), 0},
		"a crash with a wait":      {fails(500, "Retry-After", "600"), 0},
		"an echo of no credit":     {says(400, "No tool insufficient_quota"), 0},
		"an echo of no model":      {says(400, "No tool model_not_found"), 0},
		"more than the credit":     {says(402, "You can only afford 12 tokens"), 0},
		"more than the rate limit": {fails(429, "Retry-After", "60"), 40_000},
		"a dropped connection":     {(*fakeprovider.Call).Reset, 0},
		"an error in the stream":   {func(c *fakeprovider.Call) { c.Fail("api_error", "No.") }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			noisy, ben, bad := w.person("noisy", noLimits(), "claude"), w.person("ben", noLimits(), "claude"), "Bad"+english(c.size)
			w.minds("Bad", c.script)
			for range 3 {
				for range 6 {
					equal(t, noisy.meets(bad) != "OK", true)
				}
				equal(t, w.setUp("claude").GetHealth().GetFailing(), false)
				equal(t, ben.meets("Hi"), "OK")
			}
			equal(t, len(w.sent()), 21)
		})
	}
}

func TestOnePersonCannotKeepACoolDownGoing(t *testing.T) {
	w := newWorld(t)
	noisy, ben := w.person("noisy", noLimits(), "claude"), w.person("ben", noLimits(), "claude")
	w.answers(fails(429, "Retry-After", "20"))
	equal(t, noisy.meets("Hi"), "BUSY")
	w.minds("Bad", fails(500))
	for range 5 {
		w.passes(time.Minute)
		equal(t, noisy.meets("Bad"), "FAILED")
		equal(t, strings.HasSuffix(noisy.meets("Bad"), "s"), true)
	}
	equal(t, meet(ben, noisy), "OK OK")
}

func TestKeysAreUsedInTurnAndEachHasItsOwnCoolDown(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_KEY": "", "ASSISTANT_CLAUDE_KEYS": "key-one, key-two key-three"})
	ada := w.person("ada", noLimits(), "claude")
	keys := func(n int) string {
		from := len(w.sent())
		for range n {
			equal(t, ada.meets("Hi"), "OK")
		}
		var used []string
		for _, c := range w.sent()[from:] {
			used = append(used, strings.TrimPrefix(c.Request.Header.Get("X-Api-Key"), "key-"))
		}
		return strings.Join(used, " ")
	}
	equal(t, keys(6), "one two three one two three")
	up := w.script
	w.answers(func(c *fakeprovider.Call) {
		map[string]fakeprovider.Script{"key-one": fails(429, "Retry-After", "20"), "key-two": fails(401), "key-three": up}[c.Request.Header.Get("X-Api-Key")](c)
	})
	equal(t, keys(5), "one two three two three two three three three")
	health := w.setUp("claude").GetHealth()
	equal(t, fmt.Sprint(health.GetFailing(), health.GetFailingKeys(), health.GetKeys(), " ", health.GetReason()), "false 2 3 PROVIDER_KEY")
	w.answers(up)
	w.passes(5 * time.Second)
	equal(t, keys(4), "two three two three")
	equal(t, ada.total()[0], 15)
	equal(t, strings.Contains(w.logged()+w.metrics(), "key-t"), false)
}

func TestSetUpMetricsAndTheWebhookTellOfAnOutageOnceForAllReplicas(t *testing.T) {
	w, hook := alertingWorld(t)
	other := w.start(hook.settings)
	ada := w.person("ada", noLimits(), "claude")
	const failing = `stipend_assistant_failing{assistant="claude"}`
	equal(t, w.metric(failing), "0")
	w.answers(fails(429, "Retry-After", "20"))
	equal(t, meet(ada, ada.on(other)), "BUSY BUSY")
	equal(t, w.setUp("claude").GetHealth(), &pb.AssistantHealth{
		Failing: true, Keys: 1, FailingKeys: 1, Reason: "PROVIDER_BUSY", Cause: "the provider is busy", Since: moment("2026-10-25T22:30:00Z"), RetryAt: moment("2026-10-25T22:30:20Z"),
	})
	equal(t, w.metric(failing), "1")
	eventually(t, "both have seen it", func() bool { return strings.Count(w.logged(), "leaving a provider alone") == 2 && len(hook.got()) > 0 })
	equal(t, gjson.Get(hook.got()[0].Body, "data").Raw,
		`{"assistant":"claude","host":"anthropic.test","reason":"PROVIDER_BUSY","cause":"the provider is busy","since":"2026-10-25T22:30:00Z"}`)

	w.reports(1, 1)
	w.passes(20 * time.Second)
	equal(t, meet(ada, ada.on(other))+" "+w.metric(failing), "OK OK 0")
	eventually(t, "both have seen its end", func() bool { return strings.Count(w.logged(), "no longer left alone") == 2 && len(hook.got()) > 1 })
	equal(t, hook.take(), []string{"assistant.failing", "assistant.recovered"})

	// One that comes back soon is told in the next five minutes.
	w.answers(fails(429, "Retry-After", "600"))
	equal(t, meet(ada), "BUSY")
	w.passes(5 * time.Minute)
	eventually(t, "it is told again", func() bool { return len(hook.got()) == 1 })
}
