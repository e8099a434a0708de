package api_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

var priced = env{"PRICE_INPUT": "3", "PRICE_OUTPUT": "15", "PRICE_CACHE_READ": "0.3"}

func TestEveryFrontReachesEveryProtocolWithTheFiguresOfAsk(t *testing.T) {
	usage := fakeprovider.Usage{Input: 300, Cached: 100, Output: 40}
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			w, ada := otherWorld(t, protocol, priced)
			for _, c := range []struct {
				script fakeprovider.Script
				story  string
				stops  map[string]string
			}{
				{func(c *fakeprovider.Call) { c.Answer(usage, "Hel", "lo \"猫\"\n") }, "Hello \"猫\"\n", env{"chat": "stop", "responses": "completed", "messages": "end_turn"}},
				{func(c *fakeprovider.Call) {
					c.Begin(usage)
					c.Reasoning("Hm", "")
					c.Reasoning("m.", "signed")
					c.Text("Two cards.")
					c.ToolCall("call_a", "card", `{"front":"a}"}`)
					c.ToolCall("call_b", "card", `{}`)
					c.End(fakeprovider.Done, usage)
				}, `~Hmm. Two cards. card{"front":"a}"} card{}`, env{"chat": "tool_calls", "responses": "completed", "messages": "tool_use"}},
				{func(c *fakeprovider.Call) {
					c.Begin(usage)
					c.Text("Once upon")
					c.End(fakeprovider.MaxTokens, usage)
				}, "Once upon", env{"chat": "length", "responses": "max_output_tokens", "messages": "max_tokens"}},
			} {
				w.answers(c.script)
				req := question("other", "Hi")
				req.Tools = []*pb.Tool{{Name: "card", InputSchemaJson: cardSchema}}
				asked := ada.answered(req)
				sent := string(w.lastSent().Body)
				for _, f := range chatFronts {
					for _, streamed := range []bool{false, true} {
						before := ada.total()
						h := ada.hears(f, form{f, streamed}.request("other", f.tools))
						equal(t, []string{h.story(), h.stop}, []string{c.story, c.stops[f.name]})
						equal(t, string(w.lastSent().Body), sent)
						equal(t, [3]int64{h.input, h.output, h.receipt.Get("cost_micros").Int()}, receipt(asked.finished))
						equal(t, ada.total(), [5]int64{before[0] + 1, 0, before[2] + 300, before[3] + 40, before[4] + 1230})
						equal(t, h.receipt.Get("used_today.cost_micros").Int(), before[4]+1230)
					}
				}
			}
			w.logAddsUp()
		})
	}
}

func TestHeadersCarryTheLabelTheKeyAndTheReceipt(t *testing.T) {
	inEachForm(t, func(t *testing.T, f form) {
		w := newWorld(t)
		ada, body := w.person("ada", noLimits(), "claude"), f.request("claude", "")
		h := w.as("job", "stipend:backend").hears(f.front, body, "Stipend-Label", "digest", "Idempotency-Key", "monday", "Stipend-On-Behalf-Of", "ada")
		log := w.questions(&pb.ListQuestionsRequest{})
		equal(t, append(told(log), log[0].GetAskedBy()), []string{"ada claude digest OK 6000", "job"})
		id := log[0].GetId()
		equal(t, []string{h.header.Get("Stipend-Question-Id"), h.receipt.Get("question_id").Str, h.header.Get("X-Request-Id") + h.header.Get("Request-Id")}, []string{id, id, id})
		equal(t, h.header.Get("Stipend-Cost-Micros") == "6000", !f.streamed)

		again := ada.sends(f.front, body, "Idempotency-Key", "monday")
		equal(t, []string{again.fault(), again.get("error.stipend.question_id")}, []string{"400 ALREADY_ASKED", id})
		equal(t, ada.sends(f.front, body, "Stipend-Label", "two words").fault(), "400 MALFORMED Stipend-Label")
		equal(t, ada.sends(f.front, body, "Stipend-Wait", "soon").fault(), "400 MALFORMED Stipend-Wait")
		equal(t, ada.sends(f.front, body, "Stipend-On-Behalf-Of", "ben").fault(), "403 MISSING_SCOPE")
		equal(t, len(w.sent()), 1)
	})
}

func TestMessagesTakesEitherKeyHeaderAndEitherVersion(t *testing.T) {
	w := newWorld(t)
	ada, body := w.person("ada", noLimits(), "claude"), form{front: messagesFront}.request("claude", "")
	for _, version := range []string{"2023-06-01", "2026-10-21"} {
		equal(t, w.bearing("").hears(messagesFront, body, "X-Api-Key", ada.token(), "Anthropic-Version", version).text, "Hello, world")
		equal(t, ada.hears(messagesFront, body, "X-Api-Key", "sk-ant-from-the-environment", "Anthropic-Version", version).text, "Hello, world")
		equal(t, w.lastSent().Request.Header.Get("X-Api-Key"), claudeKey)
	}
}

func TestAModelIsAnAssistantsIDOrTheNameThatOnlyOneOfYoursHas(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_LOCAL_MODEL": "claude-test"})
	ada, ben, f := w.person("ada", noLimits(), "local"), w.person("ben", noLimits(), "claude", "local"), form{front: chatFront}
	equal(t, ada.hears(chatFront, f.request("claude-test", "")).get("model"), "local")
	equal(t, ben.hears(chatFront, f.request("local", "")).get("model"), "local")
	two := ben.sends(chatFront, f.request("claude-test", ""))
	equal(t, two.fault(), "400 MALFORMED model")
	mentions(t, two.body, "claude, local")
	// One that is not theirs looks like one that does not exist.
	equal(t, ada.sends(chatFront, f.request("claude", "")).body, ada.sends(chatFront, f.request("gpt-4o", "")).body)
	equal(t, len(w.sent()), 2)
}

func TestCompatibleQuestionsWaitForHoldsUnlessAHeaderSaysNot(t *testing.T) {
	inEachForm(t, func(t *testing.T, f form) {
		w := newWorld(t)
		ada := w.person("ada", dailyCost(50_000), "claude")
		release := w.pauses(10, 10)
		first := ada.begin(question("claude", "Hi"))
		held := ada.sends(f.front, f.request("claude", ""), "Stipend-Wait", "0")
		equal(t, []string{held.fault(), held.header.Get("X-Should-Retry")}, []string{"429 BUDGET_HELD", "true"})
		second := make(chan *heard)
		go func() { second <- ada.sends(f.front, f.request("claude", "")) }()
		w.awaitWaiters(1)
		release()
		must(t, first.rest().err)
		equal(t, (<-second).text, "Hello, world")
	})
}

func TestACompatibleStreamHasCommentsForHeartbeatsAndSendsDeltasAsTheyCome(t *testing.T) {
	for _, f := range chatFronts {
		t.Run(f.name, func(t *testing.T) {
			w := newWorld(t, env{"STIPEND_HEARTBEAT": "50ms"})
			ada, body, next := w.person("ada", noLimits(), "claude"), form{f, true}.request("claude", f.tools), make(chan bool, 3)
			defer close(next)
			w.answers(func(c *fakeprovider.Call) {
				c.Begin(fakeprovider.Usage{Input: 9})
				<-next
				c.Text("Hello")
				<-next
				c.ToolCall("call_1", "card", `{"front":"half`)
				<-next
			})
			lines := bufio.NewScanner(ada.rawPost(f.path, len(body), body))
			for _, want := range []string{": heartbeat", "Hello", "half"} {
				for !strings.Contains(lines.Text(), want) {
					equal(t, lines.Scan(), true)
				}
				next <- true
			}
		})
	}
}

func TestABrowserMayCallTheCompatibleRoutesAndReadTheReceipt(t *testing.T) {
	const origin, sent = "https://app.test", "anthropic-dangerous-direct-browser-access,anthropic-version,content-type,x-api-key,x-stainless-retry-count"
	w := newWorld(t, env{"STIPEND_ALLOWED_ORIGINS": origin})
	for _, route := range compatibleRoutes {
		preflight := w.bearing("").fetch(http.MethodOptions, route.path, nil, "Origin", origin, "Access-Control-Request-Method", route.method, "Access-Control-Request-Headers", sent)
		equal(t, fmt.Sprint(preflight.status, preflight.header["Access-Control-Allow-Origin"], preflight.header["Access-Control-Allow-Headers"]), fmt.Sprintf("204 [%s] [%s]", origin, sent))
		equal(t, w.bearing("").fetch(route.method, route.path, nil, "Origin", origin).header.Get("Access-Control-Allow-Origin"), origin)
		equal(t, w.bearing("").fetch(route.method, route.path, nil, "Origin", "https://other.test").header.Get("Access-Control-Allow-Origin"), "")
	}
	h := w.person("ada", noLimits(), "claude").hears(chatFront, form{front: chatFront}.request("claude", `"top_k":3`), "Origin", origin)
	for name := range h.header {
		if strings.HasPrefix(name, "Stipend-") {
			mentions(t, h.header.Get("Access-Control-Expose-Headers"), name)
		}
	}
}
