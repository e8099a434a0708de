package api_test

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// chatting opens the console's chat as an operator who may use the assistant.
func (w *world) chatting(assistant string) *browser {
	w.person("the-operator", noLimits(), assistant)
	return w.operator().signedIn("/chat")
}

// inBothChats runs a test where the page holds the history, and where a conversation does.
func inBothChats(t *testing.T, test func(*testing.T, env)) {
	t.Parallel()
	for _, stored := range []string{"off", "on"} {
		t.Run("conversations "+stored, func(t *testing.T) { test(t, env{"STIPEND_CONVERSATIONS": stored}) })
	}
}

// says sends a message, and waits for the end of its turn.
func (b *browser) says(words string) {
	b.t.Helper()
	b.types("#prompt", words+"\r")
	b.shows(".turn:last-child .prompt", words)
	b.shows("#send", "Send")
}

const lastTurn = ".turn:last-child "

func TestAnEmptyChatLeadsFromAGrantAndAnAgreementToAnAnswer(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_EFFORT": "low", "ASSISTANT_CLAUDE_MAX_EFFORT": "high"})
	b := w.operator().signedIn("/chat")
	b.click(`[value="claude"]`)
	b.types(`[name="daily_cost"]`, "1\r")
	b.shows("main", "Claude claude-test at anthropic.test", "This chat is for operators", "No tokens yet", "Nothing is sent until you agree")

	b.click(".chips button")
	equal(t, b.text("#prompt"), "What can you help me with?")
	b.click("#send")
	b.shows(lastTurn+"[role=alert]", "NOT_AGREED")
	equal(t, len(w.sent()), 0)
	b.click("[data-agree] button")
	eventually(t, "the question is gone", func() bool { return b.text("[data-agree]") == "" })
	b.set("#effort", "high")
	b.says("Hi")
	equal(t, w.lastSent().Get("output_config.effort").String(), "high")
	b.shows("#budget", "$0.006 of $1.00")
}

func TestAChatStreamsStopsFailsAndRetries(t *testing.T) {
	inBothChats(t, func(t *testing.T, e env) {
		w := newWorld(t, e)
		b := w.chatting("claude")
		release := w.pauses(800, 400)
		b.types("#prompt", "A story\r")
		b.shows(".turn", "A story Hello Claude is answering")
		b.shows("#send", "Stop")
		b.click("#send")
		b.shows(".turn", "A story Hello Stopped.")
		b.shows("#send", "Send")
		release()

		w.answers(func(c *fakeprovider.Call) { c.Reply(500, `{}`) })
		b.says("Shorter")
		b.shows(lastTurn+"[role=alert]", "No answer from Claude.", "Retry")
		w.plays("Fine.")
		b.click("[data-retry]")
		b.shows(lastTurn, "Shorter Fine.", "Input 100")
		equal(t, w.history(), `[["A story"],["Hello"],["Shorter"]]`)
		equal(t, b.text("[data-retry]"), "")
		b.shows("#send", "Send")

		w.answers(func(c *fakeprovider.Call) { c.Reply(401, `{}`) })
		b.says("And?")
		equal(t, b.text(lastTurn+"[role=alert] button"), "Edit the prompt")
		b.click(lastTurn + "[data-edit]")
		equal(t, b.text("#prompt"), "And?")
	})
}

func TestAChatShowsReasoningAndToolsInOrderAndKeepsTextText(t *testing.T) {
	inBothChats(t, func(t *testing.T, e env) {
		w, _, _ := shopWorld(t, e)
		b := w.chatting("claude")
		b.set("#mode", "helper")
		equal(t, b.text(".chips button"), "Where is my order?")
		w.plays("~<i>Hm.</i> + Looking. + files_make {}", `~Again. + break {"a":"<u>"}`, "**Done** <script>alert(1)</script> ![a cat](http://x.test/cat.png)")
		b.says("<b>Look</b>")

		steps := regexp.MustCompile(`\d[\d.]* m?s`).ReplaceAllString(b.text(".step summary, .answer"), "(time)")
		equal(t, steps, "Reasoning (time) | Looking. | Tool files_make completed (time) | Reasoning (time) | Tool break failed TOOL_ERROR (time) | Done <script>alert(1)</script> a cat")
		b.eval(`document.querySelectorAll(".step").forEach(step => step.open = true), ""`)
		b.shows(".turn", "<i>Hm.</i>", `{"a":"<u>"}`, "the shelf is empty", "Output, cut short", "Receipts report.pdf order-7")
		equal(t, b.text(".answer strong"), "Done")
		equal(t, b.eval(`String(document.querySelectorAll(".turn :is(img, script, i, u)").length)`), "0")
	})
}

func TestAChatGoesOnAfterAToolsOutputOverflowedTheContext(t *testing.T) {
	inBothChats(t, func(t *testing.T, e env) {
		w, shop, _ := shopWorld(t, e)
		b := w.chatting("claude")
		b.set("#mode", "helper")
		w.plays("look {}")
		shop.meanwhile(func(context.Context) {
			w.answers(func(c *fakeprovider.Call) { c.Reply(400, `{"error":{"message":"prompt is too long"}}`) })
		})
		b.says("Look")
		b.shows(lastTurn, "CONTEXT_OVERFLOW")
		b.says("Well?")
		equal(t, w.history(), `[["Well?"]]`)
	})
}

func TestAChatShowsOnlyTheCountsThatWereReported(t *testing.T) {
	w := newWorld(t, assistantEnv("openai", env{"PRICE_INPUT": "3", "PRICE_OUTPUT": "15", "CONTEXT_WINDOW": "8000"}))
	b := w.chatting("other")
	const counts = `"prompt_tokens":1000,"completion_tokens":200`
	const all = counts + `,"total_tokens":1200,"prompt_tokens_details":{"cached_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}`
	for _, c := range []struct{ name, thought, usage, turn, totals string }{
		{"all", "", all, "Input 1,000 Output 200 Reasoning 0 Cached 0 Total 1,200", "Input 1,000 Output 200 Reasoning 0 Cached 0 Total 1,200"},
		{"0 beside reasoning", "Hm.", all, "Input 1,000 Output 200 Cached 0 Total 1,200", "Input 2,000 Output 400 Cached 0 Total 2,400"},
		{"no details", "", counts, "Input 1,000 Output 200 Input + output 1,200", "Input 3,000 Output 600 Input + output 3,600"},
		{"all again", "", all, "Input 1,000 Output 200 Reasoning 0 Cached 0 Total 1,200", "Input 4,000 Output 800 Input + output 4,800"},
		{"none", "", "", "", "Input 4,000 Output 800 Input + output 4,800"},
	} {
		w.answers(func(call *fakeprovider.Call) {
			call.Header().Set("X-Request-Id", "req-7")
			call.Reasoning(c.thought, "")
			call.Event(`{"provider":"Lanes Inc","choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}],"usage":{` + c.usage + `}}`)
			call.Event("[DONE]")
		})
		b.says(c.name)
		equal(t, b.text(lastTurn+".counts"), c.turn)
		equal(t, b.text("#totals dl"), c.totals)
	}
	b.shows(".turn:first-child", "Cost $0.006 Time", "Model scripted Lane Lanes Inc Request req-7", "Context 1,200 of 8,000")
	b.shows(lastTurn, "did not report", "Context about")
	b.shows("#totals", "Over 4 counted turns. Left out: 1 without counts")

	w.restart(assistantEnv("openai", nil))
	b.origin = "http://" + w.HTTPAddr
	b.open("/chat").says("no window")
	equal(t, b.text(".context")+b.text("[role=alert]"), "")
	equal(t, strings.Contains(b.text(".facts"), "Cost"), false)
}

func TestAStoredChatSurvivesAReloadInAnyState(t *testing.T) {
	w, shop, _ := shopWorld(t)
	b := w.chatting("claude")
	b.set("#mode", "helper")
	release := w.pauses(1, 1)
	b.types("#prompt", "Hi\r")
	b.shows(".answer", "Hello")
	b.do(chromedp.Reload())
	b.shows(".turn", "Hi Hello Claude is answering")
	release()
	b.shows(".turn", "Hi Hello, world Input 1")
	b.shows("#send", "Send")

	w.plays("pay {}", "Paid.")
	b.types("#prompt", "Pay\r")
	b.shows(".permission", "May Claude run pay?")
	b.do(chromedp.Reload())
	w.setPolicy(&pb.Policy{Paused: new(true)})
	b.click(`[data-decision="DECISION_ALLOW"]`)
	b.shows("#trouble", "paused")
	w.setPolicy(&pb.Policy{Paused: new(false)})
	b.click(`[data-decision="DECISION_ALLOW"]`)
	b.shows(lastTurn, "pay completed", "Paid.")
	b.shows("#totals", "Input 201")
	equal(t, shop.ran(), []string{"pay"})

	b.do(chromedp.Reload())
	b.shows(lastTurn, "pay completed", "Paid.")
	b.click("#recent .danger")
	b.click("#confirm .primary")
	b.shows("main", "No tokens yet")
	listed, err := w.operator().ListConversations(t.Context(), &pb.ListConversationsRequest{})
	must(t, err)
	equal(t, len(listed.GetConversations()), 0)
}

func TestAfterAReloadEachTurnNamesTheAssistantThatItAsked(t *testing.T) {
	w := newWorld(t, env{"STIPEND_CONVERSATIONS": "on", "ASSISTANT_LOCAL_NAME": "Local"})
	w.person("the-operator", noLimits(), "claude", "local")
	b := w.operator().signedIn("/chat")
	w.answers(func(call *fakeprovider.Call) { call.Reply(400, `{}`) })
	for _, assistant := range []string{"claude", "local"} {
		b.set("#assistant", assistant)
		b.says("Hello, " + assistant)
	}
	b.do(chromedp.Reload())
	b.shows(".turn:first-child", "No answer from Claude.")
	b.shows(lastTurn, "No answer from Local.")
}
