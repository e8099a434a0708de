package api_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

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
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(rig.Need(t, "chromium")), chromedp.DisableGPU,
		chromedp.WindowSize(1280, 900), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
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

func (b *browser) click(selector string) { b.t.Helper(); b.do(chromedp.Click(chromedp.CSS(selector))) }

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
