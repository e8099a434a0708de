package api_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func TestAChatShowsAndCopiesAnAnswerWhole(t *testing.T) {
	w := newWorld(t)
	b := w.chatting("claude")
	const written = "<answer>\ngit checkout <branch>\n**List<String>** https://x.test/a\n</answer>\n\nשלום, world"
	w.plays(written)
	b.says("Hi")
	equal(t, b.eval(`document.querySelector(".answer").innerText`), strings.ReplaceAll(written, "**", ""))
	equal(t, b.text(".answer a"), "https://x.test/a")
	equal(t, b.eval(`[...document.querySelectorAll(".answer p")].map(p => getComputedStyle(p).direction).join()`), "ltr,rtl")

	b.eval(`navigator.clipboard.writeText = async (text) => { window.copied = text }, ""`)
	b.saves("[data-copy]", 0, "Copied")
	equal(t, b.eval("copied"), written)
}

// clicksTwice clicks a button, and after what follows, again as the second half of a double click.
func (b *browser) clicksTwice(selector string, follows func()) {
	b.clickNumber(selector, 1)
	follows()
	b.clickNumber(selector, 2)
}

func TestADoubleClickApprovesOneToolAndStopsNoAnswer(t *testing.T) {
	w, shop, _ := shopWorld(t)
	b := w.chatting("claude")
	b.set("#mode", "helper")
	release := w.pauses(1, 1)
	b.types("#prompt", "Hi")
	b.clicksTwice("#send", func() { b.shows(".answer", "Hello") })
	release()
	b.shows(".turn", "Hello, world Input 1")
	b.shows("#send", "Send")

	w.plays(`pay {"to":"ben"} + pay {"to":"eve"}`, "Paid.")
	b.types("#prompt", "Pay\r")
	b.shows(".permission", "ben")
	b.clicksTwice(`[data-decision="DECISION_ALLOW"]`, func() { b.shows(".permission", "eve") })
	b.click(`[data-decision="DECISION_DENY"]`)
	b.shows(lastTurn, "denied", "Paid.")
	equal(t, shop.ran(), []string{"pay"})
}

func TestEveryConversationCanBeReached(t *testing.T) {
	w := newWorld(t, conversationsOn)
	me := w.person("the-operator", noLimits(), "claude")
	for i := range 14 {
		w.setClock(fmt.Sprintf("2026-10-25T22:30:%02dZ", i))
		must(t, errOf(me.CreateConversation(t.Context(), &pb.CreateConversationRequest{Title: fmt.Sprint("talk ", i)})))
	}
	b := w.operator().signedIn("/chat")
	b.click(`#recent [rel="next"]`)
	eventually(t, "the oldest are listed", func() bool { return b.text(".recent a") == "talk 1 | talk 0" })
	b.click(".recent li:last-child a")
	b.shows(".recent [aria-current]", "talk 0")
}

func TestAStoppedChatKeepsItsToolCallsAndItsMarkdown(t *testing.T) {
	w, shop, _ := shopWorld(t, env{"STIPEND_CONVERSATIONS": "off"})
	b := w.chatting("claude")
	b.set("#mode", "helper")
	w.plays("~Hm. + Looking. + look {} + files_make {}")
	stopped := make(chan struct{})
	shop.meanwhile(func(context.Context) {
		w.answers(func(c *fakeprovider.Call) {
			c.Begin(fakeprovider.Usage{Input: 1})
			c.Text("It is **a cat**")
			<-stopped
			c.End(fakeprovider.Done, fakeprovider.Usage{Input: 1, Output: 1})
		})
	})
	b.types("#prompt", "Look\r")
	b.shows(".turn", "It is a cat")
	given := w.lastSent().Get("messages.#.content.#.type").Raw
	b.click("#send")
	b.shows(".turn", "Stopped.")
	close(stopped)

	w.plays("Fine.")
	b.says("And?")
	equal(t, given, `[["text"],["thinking","text","tool_use","tool_use"],["tool_result","tool_result"]]`)
	equal(t, w.lastSent().Get("messages.#.content.#.type").Raw, strings.TrimSuffix(given, "]")+`,["text"],["text"]]`)
	equal(t, w.history(), `[["Look"],["Looking."],[],["It is **a cat**"],["And?"]]`)
}

func TestASendWhoseReplyWasLostIsAskedOnce(t *testing.T) {
	inBothChats(t, func(t *testing.T, e env) {
		w := newWorld(t, e)
		b := w.chatting("claude")
		var lost atomic.Bool
		b.behind(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodPost && lost.CompareAndSwap(false, true) {
				next.ServeHTTP(httptest.NewRecorder(), r)
				out.WriteHeader(http.StatusBadGateway)
				return
			}
			next.ServeHTTP(out, r)
		})
		b.open("/chat").types("#prompt", "Hi\r")
		b.shows("#trouble", "502")
		b.do(chromedp.Reload())
		b.shows("#prompt", "Hi")
		b.click("#send")
		b.shows(".turn", map[string]string{"on": "Input 1,000", "off": "asked already, and is charged once"}[e["STIPEND_CONVERSATIONS"]])
		b.shows("#send", "Send")
		equal(t, len(w.sent()), 1)

		b.says("Hi")
		b.shows(".turn:nth-child(2)", "Input 1,000")
		equal(t, len(w.sent()), 2)
	})
}

func TestAStoredTurnThatFailsAfterAToolShowsItsCost(t *testing.T) {
	w, shop, _ := shopWorld(t)
	b := w.chatting("claude")
	b.set("#mode", "helper")
	w.plays("look {}")
	shop.meanwhile(func(context.Context) { w.answers(func(c *fakeprovider.Call) { c.Reply(400, `{}`) }) })
	b.says("Look")
	b.do(chromedp.Reload())
	b.shows(lastTurn, "PROVIDER_REFUSED", "Cost $0.00045")
	b.shows("#totals", "Input 100")
}

func TestAChatOutlastsAnotherPageAndASignIn(t *testing.T) {
	inBothChats(t, func(t *testing.T, e env) {
		w := newWorld(t, e, env{"ASSISTANT_CLAUDE_MAX_EFFORT": "high"})
		b := w.chatting("claude")
		w.plays("One.", "Two.")
		b.set("#effort", "high")
		b.says("First")
		b.types("#prompt", "Second")
		b.click("#change-grant")
		b.shows("h1", "the-operator")
		b.eval(`history.back(), ""`)
		b.shows(".thread", "First One.")
		b.do(chromedp.Reload())
		b.shows(".thread", "First One.")
		b.shows("#prompt", "Second")

		w.setClock("2026-10-25T23:45:00Z")
		b.click("#send")
		b.shows("#signed-out", "Nothing was changed")
		b.types("#signed-out input", w.operator().token()+"\r")
		b.shows("#toast", "signed in again")
		b.shows("#prompt", "Second")
		b.click("#send")
		b.shows(lastTurn, "Two.", "Input 100")
		equal(t, w.history(), `[["First"],["One."],["Second"]]`)
		equal(t, w.lastSent().Get("output_config.effort").String(), "high")

		b.click("#new-chat")
		b.shows("#welcome", "This chat is for operators")
		b.says("Anew")
		equal(t, w.history(), `[["Anew"]]`)
		b.click("#sign-out")
		b.shows("#toast", "signed out")
		equal(t, b.eval("String(sessionStorage.length)"), "0")
	})
}

func TestTheBudgetFollowsAStoppedAnswer(t *testing.T) {
	inBothChats(t, func(t *testing.T, e env) {
		w := newWorld(t, e)
		w.person("the-operator", dailyCost(1_000_000), "claude")
		b := w.operator().signedIn("/chat")
		release := w.pauses(1000, 200)
		b.types("#prompt", "Hi\r")
		b.shows(".answer", "Hello")
		b.click("#send")
		b.shows("#budget", "$0.00 of $1.00", "held for a question in flight")
		b.shows("#totals", "Left out: 1")
		release()
		b.shows("#budget", "$0.006 of $1.00")
	})
}

func TestASecondTabsTurnsAreNotMissed(t *testing.T) {
	w := newWorld(t, conversationsOn)
	b := w.chatting("claude")
	w.plays("A.", "B.", "C.", "D.")
	b.says("One")
	other := b.tab("/chat" + b.eval("location.search"))
	other.shows(".turn", "Input 100")
	other.shows("#send", "Send")
	other.says("Two")
	// One tab picks it up before it sends, and the other by itself.
	b.eval(`Object.defineProperty(document, "hidden", {value: true}), ""`)
	other.eval(`Object.defineProperty(document, "hidden", {value: false}), ""`)
	b.shows("#send", "Send")
	b.says("Three")
	for _, tab := range []*browser{b, other} {
		tab.shows(".prompt, .answer", "One | A. | Two | B. | Three | C.")
	}
}

func TestASelectionAndAScrollPositionStayWhileAnAnswerStreams(t *testing.T) {
	w := newWorld(t)
	b := w.chatting("claude")
	pieces := make(chan string, 3)
	t.Cleanup(func() { close(pieces) })
	w.answers(func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 1})
		for piece := range pieces {
			c.Text(piece)
		}
	})
	b.types("#prompt", "Hi\r")
	pieces <- strings.Repeat("A line.\n\n", 60) + "Pick me"
	b.shows(".answer", "Pick me")
	equal(t, b.eval(`String(scrollY > 500)`), "true")

	at := b.eval(`scrollBy(0, -60), String(scrollY)`)
	pieces <- " and"
	b.shows(".answer", "me and")
	b.eval(`{ const text = document.querySelector(".answer p:last-child").firstChild; getSelection().setBaseAndExtent(text, 0, text, 4); "" }`)
	pieces <- " **more**\n\nThe end."
	b.shows(".answer", "The end.")
	equal(t, b.eval(`getSelection() + " " + scrollY`), "Pick "+at)
}

func TestAChatTakesImagesAndFiles(t *testing.T) {
	inBothChats(t, func(t *testing.T, e env) {
		w := newWorld(t, e, env{"ASSISTANT_CLAUDE_PDF": "on", "ASSISTANT_CLAUDE_CONTEXT_WINDOW": "100000"})
		b := w.chatting("claude")
		attach := func(name string, data []byte) {
			path := filepath.Join(t.TempDir(), name)
			must(t, os.WriteFile(path, data, 0o600))
			b.do(chromedp.SetUploadFiles(chromedp.CSS("#files"), []string{path}))
			b.shows("#attached", name)
		}
		attach("notes.txt", []byte("no PDF"))
		b.says("Read")
		b.shows(lastTurn+"[role=alert]", "No answer")
		equal(t, len(w.sent()), 0)
		b.click(lastTurn + "[data-edit]")
		b.click("#attached button")

		attach("cat.png", pngOf(8, 8, 100).GetImage().GetData())
		attach("<b>.pdf", pdfOf(100).GetFile().GetData())
		b.says(" these")
		b.shows(lastTurn, "<b>.pdf", "Input 1,000")
		b.says("And?")
		equal(t, w.lastSent().Get("messages.0.content.#.type").Raw, `["image","document","text"]`)
		equal(t, b.eval(`document.querySelector(".asked img").src.slice(0, 15)`), "data:image/png;")
	})
}
