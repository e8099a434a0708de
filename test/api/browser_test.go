package api_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/stipend/stipend/internal/console"
	"github.com/stipend/stipend/test/rig"
)

// A browser is a headless Chromium at a world's console. An exception in a
// script, or a breach of the content policy, fails its test.
type browser struct {
	t      *testing.T
	ctx    context.Context
	origin string
}

func (w *world) browser() *browser {
	t := w.t
	options := rig.Chromium(t)
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, release := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	heard := make(chan struct{})
	messages := chromedp.Console(ctx)
	go func() {
		defer close(heard)
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Source == "security" {
				t.Errorf("the page says: %s", m)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); release(); stop(); <-heard })
	return &browser{t, ctx, "http://" + w.HTTPAddr}
}

// signedIn opens a page as the caller.
func (c *caller) signedIn(path string) *browser {
	b := c.w.browser()
	b.do(chromedp.Navigate(console.SignInLink(b.origin, c.token())))
	b.shows("h1", "Overview")
	return b.open(path)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *browser) open(path string) *browser {
	b.t.Helper()
	b.do(chromedp.Navigate(b.origin + "/console" + path))
	return b
}

func (b *browser) click(selector string) { b.t.Helper(); b.clickNumber(selector, 1) }

// clickNumber waits until an element can be hit and stands still, and clicks it as the first or a later click of a series.
func (b *browser) clickNumber(selector string, number int64) {
	b.t.Helper()
	var at []float64
	eventually(b.t, selector+" takes clicks", func() bool {
		before := at
		at, _ = chromedp.Run(b.ctx, chromedp.Evaluate[[]float64](fmt.Sprintf(`{
			const e = document.querySelector(%q);
			e.scrollIntoView({block: "center"});
			const r = e.getClientRects()[0], at = [r.x + r.width / 2, r.y + r.height / 2];
			document.readyState == "complete" && e.contains(document.elementFromPoint(...at)) && !e.closest("[aria-busy]") ? at : [] }`, selector)))
		return len(at) == 2 && slices.Equal(at, before)
	})
	for _, kind := range []input.DispatchMouseEventType{input.DispatchMouseEventTypeMousePressed, input.DispatchMouseEventTypeMouseReleased} {
		press := input.DispatchMouseEventParams{Type: kind, X: at[0], Y: at[1], Button: input.MouseButtonLeft, ClickCount: number}
		must(b.t, errOf(chromedp.Call(b.ctx, input.DispatchMouseEvent, press)))
	}
}

// saves clicks a button, says yes to as many questions, and waits for the message.
func (b *browser) saves(button string, questions int, message string) {
	b.t.Helper()
	b.eval(`document.querySelector("#toast").textContent = ""`)
	b.click(button)
	for range questions {
		b.click("#confirm .primary")
	}
	b.shows("#toast", message)
}

// tab opens a page in another tab of the same browser.
func (b *browser) tab(path string) *browser {
	ctx, closeTab := chromedp.NewContext(b.ctx)
	b.t.Cleanup(closeTab)
	return (&browser{b.t, ctx, b.origin}).open(path)
}

// focused returns the id or the name of the element that has the focus.
func (b *browser) focused() string {
	return b.eval(`document.activeElement.id || document.activeElement.name || ""`)
}

// behind sends the browser through a proxy, whose handler may pass a request on.
func (b *browser) behind(handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	target, err := url.Parse(b.origin)
	must(b.t, err)
	next := httputil.NewSingleHostReverseProxy(target)
	next.ErrorLog = log.New(io.Discard, "", 0)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Else the reply's first flush closes the request's body, and now and then that cuts the stream.
		if err := http.NewResponseController(w).EnableFullDuplex(); err != nil {
			b.t.Error(err)
		}
		handle(w, r, next)
	}))
	b.t.Cleanup(func() { proxy.CloseClientConnections(); proxy.Close() })
	b.origin = proxy.URL
}

func (b *browser) types(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// set changes a field as if by hand.
func (b *browser) set(selector, value string) {
	b.t.Helper()
	b.eval(`{ const e = document.querySelector(%q); e.value = %q; e.dispatchEvent(new Event("change", {bubbles: true})); "" }`, selector, value)
}

func (b *browser) eval(script string, args ...any) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(script, args...), chromedp.EvalAwaitPromise))
	must(b.t, err)
	return value
}

// text returns what can be seen of the elements that match, separated by " | ".
// It is empty while a page is loading.
func (b *browser) text(selector string) string {
	text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(`document.readyState != "complete" ? "" :
		[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.type == "textarea" ? e.value : e.innerText).join(" | ")`, selector)))
	return strings.Join(strings.Fields(text), " ")
}

// shows waits until the elements that match show all of these.
func (b *browser) shows(selector string, wants ...string) {
	b.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for _, want := range wants {
		for !strings.Contains(b.text(selector), want) {
			if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) {
				b.t.Fatalf("%s shows %q, and not %q, on the page:\n%s", selector, b.text(selector), want, b.text("body"))
			}
		}
	}
}
