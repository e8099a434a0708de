package rig

import (
	"os"
	"testing"

	"github.com/chromedp/chromedp"
)

// Chromium returns the options of a headless browser that reaches only this machine. Without one it skips, as Need does.
func Chromium(t testing.TB) []chromedp.ExecAllocatorOption {
	return append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(Need(t, "chromium")), chromedp.DisableGPU,
		chromedp.WindowSize(1280, 900), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
}
