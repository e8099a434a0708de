package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/settings"
)

// A folder has the settings of a world that reloads them.
type folder struct {
	*world
	path string
}

const fileSettings = `ASSISTANTS=claude
ASSISTANT_CLAUDE_PROTOCOL=anthropic
ASSISTANT_CLAUDE_MODEL=claude-test
ASSISTANT_CLAUDE_BASE_URL=http://anthropic.test
ASSISTANT_CLAUDE_KEYS_FILE=$HERE/keys
ASSISTANT_CLAUDE_PRICE_INPUT=3
ASSISTANT_CLAUDE_PRICE_OUTPUT=15
`

// reloadingWorld starts from files, given as names and texts.
func reloadingWorld(t *testing.T, files ...string) *folder {
	t.Parallel()
	f := &folder{emptyWorld(t), t.TempDir()}
	f.write(append([]string{"keys", "key-one\n", "stipend.env", fileSettings}, files...)...)
	f.load = func() (settings.Env, error) {
		loaded, err := settings.Load([]string{
			"DATABASE_URL=" + f.database, "STIPEND_AUTH_SECRET=" + secret, "STIPEND_GRPC_ADDR=127.0.0.1:0", "STIPEND_HTTP_ADDR=127.0.0.1:0", "STIPEND_SHUTDOWN_GRACE=1s",
		}, filepath.Join(f.path, "stipend.env"))
		loaded.Now = f.now()
		return loaded, err
	}
	loaded, err := f.load()
	must(t, err)
	s, err := settings.Read(loaded)
	must(t, err)
	f.replica, err = f.launch(s)
	must(t, err)
	return f
}

// write replaces each file at once.
func (f *folder) write(files ...string) {
	for i := 0; i < len(files); i += 2 {
		next := filepath.Join(f.path, "next")
		must(f.t, os.WriteFile(next, []byte(strings.ReplaceAll(files[i+1], "$HERE", f.path)), 0o600))
		must(f.t, os.Rename(next, filepath.Join(f.path, files[i])))
	}
}

// after waits for the reload that a change brings, which must have that outcome.
func (f *folder) after(outcome string, change func()) {
	f.t.Helper()
	series := `stipend_reloads_total{outcome="` + outcome + `"}`
	before := f.number(series)
	change()
	eventually(f.t, "a reload is "+outcome, func() bool { return f.number(series) > before })
}

func (f *folder) changes(outcome, name, text string) {
	f.t.Helper()
	f.after(outcome, func() { f.write(name, text) })
}

func TestNewKeysPricesAndAssistantsAreTakenUpAndAQuestionInFlightKeepsItsOwn(t *testing.T) {
	w := reloadingWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	release := w.pauses(1000, 100)
	inFlight := ada.begin(question("claude", "Hi"))
	w.changes("taken", "keys", "\uFEFFkey-two\r\n")
	w.changes("taken", "stipend.env", strings.NewReplacer("INPUT=3", "INPUT=1", "=claude\n", "=claude local\n").Replace(fileSettings)+
		"ASSISTANT_LOCAL_PROTOCOL=openai\nASSISTANT_LOCAL_MODEL=m\nASSISTANT_LOCAL_BASE_URL=http://ollama\n")
	release()
	equal(t, inFlight.rest().finished.GetCostMicros(), 4500)
	equal(t, ada.uses("claude", 1000, 100).GetCostMicros(), 2500)
	equal(t, w.lastSent().Request.Header.Get("X-Api-Key"), "key-two")

	ben := w.person("ben", noLimits(), "local")
	release = w.pauses(1, 1)
	inFlight = ben.begin(question("local", "Hi"))
	w.changes("taken", "stipend.env", fileSettings)
	refused(t, ben.ask(question("local", "Hi")).err, "NOT_GRANTED")
	release()
	must(t, inFlight.rest().err)

	// A new host needs a new agreement.
	w.changes("taken", "stipend.env", strings.Replace(fileSettings, "anthropic.test", "elsewhere.test", 1))
	refused(t, ada.ask(question("claude", "Hi")).err, "NOT_AGREED")
}

func TestBadSettingsChangeNothingAndAreLoggedUntilTheyAreMended(t *testing.T) {
	w := reloadingWorld(t)
	ada, cheaper := w.person("ada", noLimits(), "claude"), strings.Replace(fileSettings, "INPUT=3", "INPUT=1", 1)
	for says, text := range map[string]string{
		"ASSISTANT_CLAUDE_IMAGES":    cheaper + "ASSISTANT_CLAUDE_IMAGES=maybe",
		"line 8":                     cheaper + "sk-ant-pasted-by-mistake",
		"ASSISTANTS: it is empty":    "",
		"would lose its prices":      strings.ReplaceAll(cheaper, "ASSISTANT_CLAUDE_PRICE", "# "),
		"it leads in a circle":       cheaper + "ASSISTANT_CLAUDE_FALLBACK=claude",
		"ASSISTANT_CURRENCY":         cheaper + "ASSISTANT_CURRENCY=EUR",
		"ASSISTANT_CLAUDE_KEYS_FILE": strings.Replace(cheaper, "/keys", "/later", 1),
	} {
		w.changes("refused", "stipend.env", text)
		mentions(t, w.logged(), says)
		equal(t, ada.uses("claude", 1000, 0).GetCostMicros(), 3000)
	}
	equal(t, strings.Contains(w.logged(), "pasted"), false)
	w.changes("refused", "stipend.env", strings.Replace(cheaper, "/keys", "/later", 1))
	w.changes("taken", "later", "key-late")
	equal(t, ada.uses("claude", 1000, 0).GetCostMicros(), 1000)
	w.after("refused", func() { must(t, os.Remove(filepath.Join(w.path, "stipend.env"))) })
	equal(t, ada.uses("claude", 1000, 0).GetCostMicros(), 1000)
}

func TestAChangeThatNeedsARestartIsLoggedByNameAndTheRestIsTakenUp(t *testing.T) {
	const before = fileSettings + "ASSISTANT_ID_KEY_FILE=$HERE/id\n"
	w := reloadingWorld(t, "id", secret+"1", "stipend.env", before)
	w.after("taken", w.Reload)
	equal(t, strings.Contains(w.logged(), "need a restart"), false)
	w.changes("taken", "id", secret+"2")
	w.changes("taken", "stipend.env", before+"STIPEND_MAX_AT_ONCE=9\nASSISTANT_CLAUDE_NAME=Claudia")
	mentions(t, w.logged(), `need a restart" settings="ASSISTANT_ID_KEY STIPEND_MAX_AT_ONCE"`)
	equal(t, strings.Contains(w.logged(), secret), false)
	equal(t, w.setUp("claude").GetName(), "Claudia")
}

func TestASecretBehindALinkThatIsSwappedIsTakenUp(t *testing.T) {
	w := reloadingWorld(t, "a", "key-a", "b", "key-b")
	ada := w.person("ada", noLimits(), "claude")
	for _, name := range []string{"a", "b"} {
		w.after("taken", func() {
			must(t, os.Symlink(name, filepath.Join(w.path, "link")))
			must(t, os.Rename(filepath.Join(w.path, "link"), filepath.Join(w.path, "keys")))
		})
		ada.uses("claude", 1, 1)
		equal(t, w.lastSent().Request.Header.Get("X-Api-Key"), "key-"+name)
	}
}

func TestAReloadKeepsACoolDownUnlessItsKeyIsNew(t *testing.T) {
	w := reloadingWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	w.answers(fails(429, "Retry-After", "20"))
	equal(t, meet(ada), "BUSY")
	w.reports(1, 1)
	w.changes("taken", "stipend.env", fileSettings+"ASSISTANT_CLAUDE_NAME=Claudia")
	equal(t, meet(ada), "20s")
	w.changes("taken", "keys", "key-new\nkey-one")
	equal(t, meet(ada, ada), "OK OK")
	equal(t, w.setUp("claude").GetHealth().GetFailingKeys(), 1)
}

func TestNewModesAreTakenUpAndARunInFlightKeepsItsOwn(t *testing.T) {
	shop := newWorkshop(t)
	modes := func(name, prompt string) string {
		return fmt.Sprintf("servers: {shop: {url: %q, headers: {Authorization: \"Bearer the shop's token\"}}}\nmodes: {%s: {prompt: %s, tools: {shop: {look: allow}}}}", shop.URL, name, prompt)
	}
	w := reloadingWorld(t, "modes.yaml", modes("old", "Before"), "stipend.env", fileSettings+"STIPEND_MODES_FILE=$HERE/modes.yaml")
	ada := w.person("ada", noLimits(), "claude")
	w.awaitTools(1)
	w.plays("look {}", "A cat.", "look {}", "A dog.")
	plays, reloaded := w.script, make(chan struct{})
	w.answers(func(c *fakeprovider.Call) { <-reloaded; plays(c) })
	inFlight := ada.open(inMode("old"))
	eventually(t, "it is asked", func() bool { return len(w.sent()) == 1 })
	w.changes("taken", "modes.yaml", modes("new", "After"))
	close(reloaded)
	equal(t, inFlight.rest().story()+" "+w.lastSent().Get("system").Str, "started look? look! A cat. finished:3 Before")

	w.changes("refused", "modes.yaml", "modes: [")
	refused(t, ada.ask(inMode("old")).err, "UNKNOWN_MODE")
	equal(t, ada.answered(inMode("new")).story()+" "+w.lastSent().Get("system").Str, "started look? look! A dog. finished:3 After")
	listed, err := ada.ListModes(ada.ctx, &pb.ListModesRequest{})
	must(t, err)
	equal(t, listed.GetModes()[0].GetName(), "new")
}
