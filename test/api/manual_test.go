package api_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/settings"
)

var (
	// A block of settings is a run of lines that each set one.
	settingsBlock = regexp.MustCompile(`(?m)(?:^(?:ASSISTANT|STIPEND_|DATABASE_URL)\w*=.*\n)+`)
	protocolLine  = regexp.MustCompile(`(?m)^ASSISTANT_(\w+)_PROTOCOL=`)
)

// manualsBlocks returns each block of settings in the manual and in deploy/, by where it stands.
func manualsBlocks(t *testing.T) map[string]string {
	files, err := filepath.Glob("../../docs/*.md")
	must(t, err)
	example, err := os.ReadFile("../../deploy/example.env")
	must(t, err)
	// The example is filled in, and its lines that are commented out must be right too.
	blocks := map[string]string{"example.env": strings.NewReplacer(
		"#STIPEND_", "STIPEND_", "#DATABASE_URL", "DATABASE_URL", "_KEY=\n", "_KEY=typed\n",
		"WEBHOOK_SECRET=\n", "WEBHOOK_SECRET=whsec_"+base64.StdEncoding.EncodeToString([]byte(secret))+"\n", "_SECRET=\n", "_SECRET="+secret+"\n",
	).Replace(string(example))}
	for _, file := range append(files, "../../README.md") {
		data, err := os.ReadFile(file)
		must(t, err)
		text := string(data)
		for _, at := range settingsBlock.FindAllStringIndex(text, -1) {
			if block := text[at[0]:at[1]]; !strings.Contains(block, " stipend ") { // which is a command
				blocks[fmt.Sprintf("%s:%d", filepath.Base(file), 1+strings.Count(text[:at[0]], "\n"))] = block
			}
		}
	}
	return blocks
}

// readBlock reads a block as an env file. The id is its assistant's, or "".
func readBlock(t *testing.T, block string) (_ settings.Settings, id string) {
	file := filepath.Join(t.TempDir(), "stipend.env")
	account := filepath.Join(t.TempDir(), "account.json")
	must(t, os.WriteFile(account, []byte(serviceAccount("http://127.0.0.1:9")), 0o600))
	must(t, os.WriteFile(file, []byte(strings.ReplaceAll(block, "/etc/stipend/service-account.json", account)), 0o600))
	environ := []string{"STIPEND_DATA_DIR=" + t.TempDir()}
	if match := protocolLine.FindStringSubmatch(block); match != nil {
		id = strings.ToLower(match[1])
		environ = append(environ, "ASSISTANTS="+id)
	}
	loaded, err := settings.Load(environ, file)
	must(t, err)
	s, err := settings.Read(loaded)
	must(t, err)
	return s, id
}

func TestEachBlockOfTheManualLoads(t *testing.T) {
	blocks := manualsBlocks(t)
	if len(blocks) < 20 {
		t.Errorf("only %d blocks were found", len(blocks))
	}
	for where, block := range blocks {
		t.Run(where, func(t *testing.T) {
			s, id := readBlock(t, block)
			for _, warning := range s.Warnings {
				if id != "" && strings.Contains(warning, "ASSISTANT_") {
					t.Error(warning)
				}
			}
		})
	}
}

func TestTheManualsPricesCountWhatIsBilled(t *testing.T) {
	usages := []fakeprovider.Usage{
		{Input: 100_000, Cached: 60_000, Output: 1000}, {Input: 300_000, Output: 1000}, {Input: 300_000, Cached: 200_000, Output: 1000},
	}
	// What genai-prices 0.1.13 makes of those, in millionths. DeepSeek's are at its peak hours.
	billed := map[string][]int64{
		"claude-sonnet-5-5":          {96_000, 610_000, 230_000},
		"gpt-5.5":                    {260_000, 3_045_000, 1_245_000},
		"my-gpt-5.5-deployment":      {260_000, 3_045_000, 1_245_000},
		"gemini-2.5-flash":           {16_300, 92_500, 38_500},
		"gemini-3.5-flash":           {78_000, 459_000, 189_000},
		"anthropic/claude-haiku-5.5": {5100, 152_500, 62_500},
		"deepseek-flash":             {13_560, 91_200, 32_400},
		"openai/gpt-oss-120b":        {11_100, 45_600, 30_600},
		"mistral-small-2603":         {7500, 45_600, 18_600},
		"grok-4.7":                   {116_000, 1_212_000, 612_000},
	}
	blocks, tried := manualsBlocks(t), map[string]bool{}
	for where, block := range blocks {
		s, id := readBlock(t, block)
		if id == "" || strings.Contains(block, "//localhost") || strings.Contains(block, "_PRICES=catalog") || !s.Assistants[0].Chats() {
			continue
		}
		endpoint := s.Assistants[0].Endpoint
		tried[endpoint.Model] = true
		t.Run(where, func(t *testing.T) {
			// The fake provider stands behind every host, but speaks no TLS.
			e := env{"ASSISTANTS": id, s.Assistants[0].Setting("BASE_URL"): "http://vendor.test"}
			for line := range strings.Lines(strings.ReplaceAll(block, "https://", "http://")) {
				if name, value, _ := strings.Cut(strings.TrimSpace(line), "="); strings.HasPrefix(name, "ASSISTANT_") {
					e[name] = value
				}
			}
			w := newWorld(t, e)
			ada := w.person("ada", noLimits(), id)
			var counted []int64
			for _, usage := range usages {
				w.answers(func(c *fakeprovider.Call) { c.Answer(usage, "Hello") })
				counted = append(counted, ada.answered(question(id, "Hi")).finished.GetCostMicros())
			}
			equal(t, counted, billed[endpoint.Model])
			equal(t, w.lastSent().Get("provider.max_price").Exists(), id == "router")
		})
	}
	equal(t, slices.Sorted(maps.Keys(tried)), slices.Sorted(maps.Keys(billed)))
}
