//go:build unix

package examples_test

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// scenes has, for each kind of scene, what a client must say or raise, and how many of its questions the provider gets.
var scenes = map[string]struct {
	said, raised string
	sent         int
}{
	"answer":     {said: "Hello, world 50 20", sent: 1},
	"tools":      {said: "Sunny in both.", sent: 2},
	"schema":     {said: "cat", sent: 1},
	"cut":        {raised: "is counted", sent: 1},
	"spent":      {raised: "^402 .*limit"},
	"embed":      {said: "1"},
	"transcribe": {said: "Hello"},
	"models":     {said: "claude"},
	"forced":     {raised: `^400 .*structuredOutputMode`},
	"unforced":   {said: "cat"},
	"stored":     {raised: `^400 .*store: false`},
}

var sceneMark = regexp.MustCompile(`Scene ((\w+)/\w+/(\w+)/\w+)`)

// playScene answers as the scene that a question names has it. It minds what a real model would.
func playScene(c *fakeprovider.Call, kind, assistant string) {
	has := func(text string) bool { return bytes.Contains(c.Body, []byte(text)) }
	usage, forced := fakeprovider.Usage{Input: 50, Output: 20}, c.Get("[tools.0.name,tools.0.function.name,tools.0.functionDeclarations.0.name].0").Str
	const card = `{"front":"Katze","back":"cat"}`
	c.Begin(usage)
	switch {
	case kind == "cut":
		c.Text("Hell")
		c.Reset()
	case kind == "schema" && !has(`"back"`):
		c.Text("No schema came.")
	case kind == "schema" && forced != "":
		c.ToolCall("call_1", forced, card)
	case kind == "schema":
		c.Text(card)
	case kind != "tools":
		c.Reasoning("A greeting.", "Z3JlZXQ=")
		c.Text("Hello, ")
		c.Text("world")
	case !has("sunny"):
		c.Reasoning("A tool would know.", "c2lnbmVk")
		c.Text("Let me look.")
		c.ToolCall("call_1", "weather", `{"city":"Oslo"}`)
		c.ToolCall("call_2", "weather", `{"city":"Köln"}`)
	case has("sunny in Oslo") && has("sunny in Köln") && (has("c2lnbmVk") || assistant == "llama"):
		c.Text("Sunny in both.")
	default:
		c.Text("Something was lost: " + string(c.Body))
	}
	c.End(fakeprovider.Done, usage)
}

func TestRealClientsWorkUnchangedOnEveryProtocol(t *testing.T) {
	for name, c := range map[string]struct{ fronts, others int }{"openai": {2, 3}, "anthropic": {1, 1}, "ai": {3, 5}, "langchain": {3, 1}, "python": {3, 3}} {
		t.Run(name, func(t *testing.T) {
			command, needs := []string{"../clients/.venv/bin/python", "../clients/run.py"}, ".venv"
			if name != "python" {
				command, needs = []string{rig.Need(t, "node"), "../clients/run.js", name}, "node_modules"
			}
			if _, err := os.Stat("../clients/" + needs); err != nil {
				rig.Skip(t, "run `make test/clients/"+needs+"` first")
			}
			lines, sent := playScenes(t, command)
			if want := c.fronts*4*2*5 + c.others; len(lines) != want {
				t.Errorf("%d scenes of %d", len(lines), want)
			}
			for _, line := range lines {
				scene := line.Get("scene").Str
				kind, _, _ := strings.Cut(scene, "/")
				want := scenes[kind]
				if line.Get("said").Str != want.said || !regexp.MustCompile(cmp.Or(want.raised, "^$")).MatchString(line.Get("raised").Str) || sent[scene] != want.sent {
					t.Errorf("after %d questions: %.1500s", sent[scene], line.Raw)
				}
			}
		})
	}
}

// playScenes returns a program's lines, and how many questions of each scene reached the provider.
func playScenes(t *testing.T, command []string) (lines []gjson.Result, sent map[string]int) {
	var mu sync.Mutex
	sent = map[string]int{}
	assistants := map[string]string{
		"claude": "PROTOCOL=anthropic EFFORT=low", "llama": "PROTOCOL=openai", "gpt": "PROTOCOL=responses EFFORT=low", "gemini": "PROTOCOL=gemini",
		"vectors": "PROTOCOL=openai KIND=embedding", "whisper": "PROTOCOL=openai KIND=transcription", "latest": "PROTOCOL=anthropic MODEL=claude-sonnet-5-5",
	}
	ids := []string{"claude", "llama", "gpt", "gemini", "vectors", "whisper", "latest"}
	s := serveWith(t, func(c *fakeprovider.Call) {
		switch mark := sceneMark.FindStringSubmatch(string(c.Body)); {
		case c.Embeds():
			c.Embed(3, 2)
		case c.Transcribes():
			c.Transcript("Hello", fakeprovider.Usage{Input: 9, Output: 1})
		case mark == nil:
			playScene(c, "answer", "")
		default:
			mu.Lock()
			sent[mark[1]]++
			mu.Unlock()
			playScene(c, mark[2], mark[3])
		}
	}, func(provider string) map[string]string {
		env := map[string]string{"ASSISTANTS": strings.Join(ids, " "), "STIPEND_PERSON_CALLS_PER_SECOND": "1000"}
		for id, settings := range assistants {
			for setting := range strings.FieldsSeq("MODEL=model-of-" + id + " BASE_URL=" + provider + " " + settings) {
				name, value, _ := strings.Cut(setting, "=")
				env["ASSISTANT_"+strings.ToUpper(id)+"_"+name] = value
			}
		}
		return env
	})
	for subject, budget := range map[string]*pb.Limits{"ada": {}, "spent": {DailyTokens: new(int64(0))}} {
		_, err := rig.Enrol(s.ctx, s.conn, subject, budget, ids...)
		must(t, err)
	}
	recording := filepath.Join(t.TempDir(), "note.wav")
	must(t, os.WriteFile(recording, fakeprovider.WAV(8000, make([]byte, 8000)), 0o600))

	var stderr bytes.Buffer
	cmd := exec.CommandContext(s.ctx, command[0], command[1:]...)
	cmd.Stderr, cmd.Env = &stderr, []string{
		"STIPEND_URL=http://" + s.HTTPAddr, "STIPEND_TOKEN=" + rig.Token("ada"), "SPENT_TOKEN=" + rig.Token("spent"),
		"MODELS=" + strings.Join(ids[:4], " "), "RECORDING=" + recording,
	}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	for line := range strings.Lines(string(out)) {
		lines = append(lines, gjson.Parse(line))
	}
	mu.Lock()
	defer mu.Unlock()
	return lines, sent
}
