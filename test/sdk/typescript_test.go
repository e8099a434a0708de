//go:build unix && clients

package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/stipend/stipend/test/rig"
	"github.com/stipend/stipend/test/stage"
)

func TestTypeScript(t *testing.T) {
	node, npm, app := rig.Need(t, "node"), rig.Need(t, "npm"), t.TempDir()
	library, err := filepath.Abs("../../clients/typescript")
	s := stage.Start(t)
	s.Run(s.Command(library, npm, "pack", "--pack-destination", app))
	packed, _ := filepath.Glob(filepath.Join(app, "*.tgz"))
	if err = errors.Join(err, os.CopyFS(app, os.DirFS(library+"/test")), os.CopyFS(app, os.DirFS(library+"/example")),
		os.WriteFile(app+"/package.json", []byte(`{"type": "module"}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	s.Run(s.Command(app, npm, append([]string{"install", "--ignore-scripts", "--no-audit", "--no-fund"}, packed...)...))
	check := func(t *testing.T, report string) {
		if t.Log("\n" + report); strings.Contains(report, "FAILED") || !strings.HasPrefix(report, "ok ") {
			t.Fail()
		}
	}

	t.Run("the example", func(t *testing.T) {
		s.Run(s.Command(app, library+"/node_modules/.bin/tsc", "--noEmit", "--strict", "--checkJs", "--skipLibCheck", "--module", "nodenext", "--target", "es2022",
			"--typeRoots", library+"/node_modules/@types", "--types", "node", "main.js"))
		for _, c := range [][2]string{{"n\n", "Agree? [y/N]\nNOT_AGREED: "}, {"y\n", "Agree? [y/N]\nIt is "}} {
			example := s.Command(app, node, "main.js", "clock")
			example.Env, example.Stdin = append(example.Env, "STIPEND_TOKEN="+rig.Token("reader")), strings.NewReader(c[0])
			if out, err := example.CombinedOutput(); !strings.Contains(string(out), c[1]) || (err == nil) != (c[0] == "y\n") {
				t.Errorf("after %q: %v\n%s", c[0], err, out)
			}
		}
	})
	t.Run("in Node", func(t *testing.T) {
		check(t, s.Run(s.Command(app, node, "--input-type=module", "--eval",
			`import { runAll } from "./scenarios.js"; console.log(await runAll(process.env.STIPEND_URL, process.env.STAGE_URL, "node"))`)))
	})
	t.Run("in Chromium, from another origin", func(t *testing.T) {
		s.Run(s.Command(app, library+"/node_modules/.bin/esbuild", "scenarios.js", "--bundle", "--format=esm", "--outfile=bundle.js"))
		s.Pages.Handle("/bundle.js", http.FileServer(http.Dir(app)))
		s.Pages.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<!doctype html><title>An app</title>")
		})
		ctx, stop := context.WithTimeout(t.Context(), 5*time.Minute)
		defer stop()
		ctx, release := chromedp.NewExecAllocator(ctx, rig.Chromium(t)...)
		defer release()
		ctx, closeTab := chromedp.NewContext(ctx)
		defer closeTab()
		if err := chromedp.Do(ctx, chromedp.Navigate(s.Origin)); err != nil {
			t.Fatal(err)
		}
		script := fmt.Sprintf(`import("/bundle.js").then((all) => all.runAll(%q, "/stage", "chromium"))`, s.URL)
		report, err := chromedp.Run(ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
		if err != nil {
			t.Fatal(err)
		}
		check(t, report)
	})
}
