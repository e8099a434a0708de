package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/demo"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/demo/toolserver"
)

// withNotes serves the example modes file, its tool server, and the demo's script.
func withNotes(t *testing.T) shell {
	mux := http.NewServeMux()
	mux.Handle("/mcp", toolserver.Handler("the token"))
	mux.Handle("/", fakeprovider.Script(demo.Script))
	both := httptest.NewServer(mux)
	t.Cleanup(both.Close)
	example, err := os.ReadFile("../../examples/tools/modes.yaml")
	file := filepath.Join(t.TempDir(), "modes.yaml")
	if err == nil {
		err = os.WriteFile(file, []byte(strings.Replace(string(example), "http://127.0.0.1:8931", both.URL, 1)), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	sh := serving(t, "STIPEND_MODES_FILE="+file, "NOTES_TOKEN=the token", "STIPEND_CONVERSATIONS=on", "ASSISTANT_ECHO_BASE_URL="+both.URL)
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "1")
	return sh
}

func TestAskInAModeRunsToolsForEachPersonApart(t *testing.T) {
	sh := withNotes(t)
	has(t, sh.ok("check"), "ok tool server notes")
	has(t, sh.with("NOTES_TOKEN=another").try("check").stdout, "FAILED tool server notes")

	noted := sh.try("ask", "--as", "ada", "--agree", "--mode", "notes", "Note that milk is out.")
	has(t, noted.stderr, `[add_note {"text":"milk is out."}]`, "Noted. note-1]")
	has(t, sh.ok("ask", "--as", "ada", "--mode", "notes", "What have I noted?"), "milk is out.")
	has(t, sh.ok("ask", "--as", "ben", "--agree", "--mode", "notes", "What have I noted?"), "There are no notes.")
	sh.fails("The modes are: notes.", "ask", "--as", "ada", "--mode", "chef", "Hi")
}

func TestChatAsksForPermissionAndResumesById(t *testing.T) {
	sh := withNotes(t)
	first := sh.typing("Note that milk is out.\nClear them\nwhat?\nn\nClear them\n").try("chat", "--as", "ada", "--agree", "--mode", "notes")
	has(t, first.stdout, "the tool says: Noted.", "The person did not allow")
	has(t, first.stderr, "wants to run clear_notes {}", "Allow it?", "clear_notes DENIED")
	id := regexp.MustCompile(`To go on: stipend chat (\S+) --as 'ada'`).FindStringSubmatch(first.stderr)[1]
	has(t, sh.ok("chat", "--as", "ada", "--list"), id, "Note that milk is out.")

	// It was left waiting.
	has(t, sh.typing("y\nWhat have I noted?\n").ok("chat", "--as", "ada", id), "> Note that milk is out.", "The notes are deleted.", "There are no notes.")
	sh.fails("no such conversation", "chat", "--as", "ben", id)
	sh.fails("leave out --mode", "chat", "--as", "ada", "--mode", "notes", id)
}

func TestCtrlCStopsATurnAndThenLeaves(t *testing.T) {
	provider := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) {
		c.Text("Once upon")
		<-t.Context().Done()
	}))
	t.Cleanup(provider.Close)
	sh := serving(t, "STIPEND_CONVERSATIONS=on", "ASSISTANT_ECHO_BASE_URL="+provider.URL)
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "1")
	c, err := (&app{environ: sh.environ}).connect("ada")
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	screen, terminal := io.Pipe()
	lines := make(chan string, 1)
	lines <- "A story"
	session := &chat{Client: c, flags: askFlags{agree: true, given: func(string) bool { return false }}, ctx: t.Context(), lines: lines, interrupts: make(chan os.Signal), view: cli.AnswerView{Text: terminal, Notes: terminal}}
	go func() { terminal.CloseWithError(session.run("")) }()

	var seen []byte
	for _, sign := range []string{"Once upon", "[stopped]\n> "} {
		for buffer := make([]byte, 100); !bytes.Contains(seen, []byte(sign)); {
			n, err := screen.Read(buffer)
			if seen = append(seen, buffer[:n]...); err != nil {
				t.Fatalf("%v after %q", err, seen)
			}
		}
		session.interrupts <- os.Interrupt
	}
	rest, _ := io.ReadAll(screen)
	has(t, string(rest), "To go on:")
}

func TestChatShowsWhatAFailedTurnCost(t *testing.T) {
	broken := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) { c.Text("Hel") }))
	defer broken.Close()
	sh := serving(t, "STIPEND_CONVERSATIONS=on", "ASSISTANT_ECHO_BASE_URL="+broken.URL)
	sh.ok("policy", "--default-assistant", "echo", "--default-daily-cost", "1")
	has(t, sh.typing("Hi\n").try("chat", "--as", "ada", "--agree").stderr, "1 out", "estimated]", "[failed, PROVIDER_FAILED")
}
