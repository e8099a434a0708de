package api_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/test/rig"
)

func listed(model string, more env) env {
	e := assistantEnv("openai", env{"MODEL": model, "PRICES": "catalog"})
	for name, value := range more {
		if !strings.HasPrefix(name, "STIPEND_") && name != "ASSISTANT_CURRENCY" {
			name = "ASSISTANT_OTHER_" + name
		}
		e[name] = value
	}
	return e
}

// calculator prints what genai-prices makes of some usages, at two times, for every model that it finds by its id.
const calculator = `
import { calcPrice, waitForUpdate } from "@pydantic/genai-prices";
const usages = [[1234, 0, 0, 567], [90001, 60007, 20003, 8191], [200001, 0, 0, 1], [612345, 400001, 100003, 31999]];
for (const provider of await waitForUpdate()) for (const { id } of provider.models) {
  const cases = ["2026-10-25T02:30:00Z", "2026-10-25T22:30:00Z"].flatMap((at) => usages.map((usage) => {
    const [input_tokens, cache_read_tokens, cache_write_tokens, output_tokens] = usage;
    const price = calcPrice({ input_tokens, cache_read_tokens, cache_write_tokens, output_tokens }, id, { providerId: provider.id, timestamp: new Date(at) });
    return price && { at, usage, cost: price.total_price, window: price.model.context_window };
  }));
  if (cases[0]) console.log(JSON.stringify({ provider: provider.id, id, cases }));
}`

func TestTheCatalogsCostsAreThoseOfItsOwnCalculator(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("../../tools/node_modules/@pydantic/genai-prices"); err != nil {
		rig.Skip(t, "genai-prices is not installed: make tools/node_modules")
	}
	cmd := exec.CommandContext(t.Context(), rig.Need(t, "node"), "--input-type=module", "-e", calculator)
	cmd.Dir = "../../tools"
	out, err := cmd.Output()
	must(t, err)
	var models []gjson.Result
	var ids, environ []string
	for line := range strings.Lines(string(out)) {
		m, id := gjson.Parse(line), fmt.Sprint("M", len(models))
		models, ids = append(models, m), append(ids, id)
		for _, setting := range []string{"PROTOCOL=openai", "BASE_URL=http://a.test", "PRICES=catalog", "MODEL=" + m.Get("id").Str, "CATALOG_PROVIDER=" + m.Get("provider").Str} {
			environ = append(environ, "ASSISTANT_"+id+"_"+setting)
		}
	}
	loaded, err := settings.Load(append(environ, "STIPEND_DATA_DIR=unused", "ASSISTANTS="+strings.Join(ids, " ")), "")
	must(t, err)
	loaded.Now = moment("2026-10-25T00:00:00Z").AsTime()
	s, refusals := settings.Read(loaded)
	compared := 0
	for i, m := range models {
		a := s.Assistants[i]
		if a.Prices == nil { // it is free, is of another kind, or has a fee for each request
			mentions(t, refusals.Error(), a.Setting("PRICES: "))
			continue
		}
		compared++
		for _, c := range m.Get("cases").Array() {
			prices, n := a.Prices, c.Get("usage").Array()
			if a.PricesAt != nil {
				prices = a.PricesAt(c.Get("at").Time())
			}
			usage := llm.Usage{Input: n[0].Int(), Cached: new(n[1].Int()), CacheWrite: new(n[2].Int()), Output: n[3].Int()}
			// Ours is rounded up to the millionth.
			if got, want := prices.Cost(usage), math.Ceil(c.Get("cost").Float()*1e6-1e-5); float64(got) != want || a.Prices.Cost(usage) < got || a.ContextWindow != c.Get("window").Int() {
				t.Errorf("%s at %s costs %d: %s", m.Get("id"), m.Get("provider"), got, c.Raw)
			}
		}
	}
	t.Log(compared, "of", len(models))
	equal(t, compared > len(models)*3/4, true)
}

func TestTheCatalogFindsAModelByHostCloudOrName(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	for _, c := range []struct {
		model string
		more  env
		want  string
	}{
		{"gpt-4o", env{"BASE_URL": ""}, "2.5 10 128000"},
		{"gpt-4o-2024-08-06", nil, "2.5 10 128000"},
		{"my-deployment", env{"BASE_URL": "https://a.openai.azure.com", "CATALOG_MODEL": "gpt-4o"}, "2.5 10 128000"},
		{"global.anthropic.claude-sonnet-4-6", env{"PROTOCOL": "anthropic", "BASE_URL": "https://bedrock-runtime.us-east-1.amazonaws.com"}, "3 15 1000000"},
		{"us.anthropic.claude-sonnet-4-6", env{"PROTOCOL": "anthropic", "CLOUD": "bedrock"}, "3.3 16.5 1000000"},
		{"gpt-4o", env{"PRICE_OUTPUT": "8", "CONTEXT_WINDOW": "9000"}, "2.5 8 9000"},
		{"gpt-4o", env{"ASSISTANT_CURRENCY": "EUR", "STIPEND_USD_RATE": "0.92", "PRICE_OUTPUT": "8"}, "2.3 8 128000"},
		{"text-embedding-3-small", env{"KIND": "embedding"}, "0.02 0 0"},
		{"whisper-1", env{"KIND": "transcription", "BASE_URL": ""}, "0 0 0 0.006"},
		{"my-own-model", nil, `has no model "my-own-model"`},
		{"gpt-99", env{"BASE_URL": ""}, `has no model "gpt-99" at openai`},
		{"gpt-4o", env{"CATALOG_PROVIDER": "nobody"}, "has no provider"},
		{"gpt-4o", env{"ASSISTANT_CURRENCY": "EUR"}, "set STIPEND_USD_RATE"},
		{"gpt-4o", env{"ASSISTANT_CURRENCY": "EUR", "STIPEND_USD_RATE": "0"}, "STIPEND_USD_RATE: "},
		{"text-embedding-3-small", nil, "lacks the prices"},
		{"sonar", env{"CATALOG_PROVIDER": "perplexity"}, "requests_kcount"},
		{"gpt-4o", env{"STIPEND_PRICES_FILE": "catalog_test.go"}, "STIPEND_PRICES_FILE: "},
	} {
		s, err := w.settings(listed(c.model, c.more))
		got := fmt.Sprint(err)
		if a := s.Assistants[0]; err == nil {
			got = strings.TrimSpace(fmt.Sprint(a.Prices.Input, " ", a.Prices.Output, " ", a.ContextWindow, " ", a.Prices.Minute))
		}
		if err == nil && got != c.want || !strings.Contains(got, c.want) {
			t.Errorf("%s with %v: %s", c.model, c.more, got)
		}
	}
}

func TestPricesByTimeOfDayAreHeldAtTheirPeakAndCountedAsTheyStand(t *testing.T) {
	w := newWorld(t, listed("deepseek-chat", env{"MAX_OUTPUT_TOKENS": "1000"}))
	ada := w.person("ada", noLimits(), "other")
	equal(t, ada.uses("other", 7, 1000).GetCostMicros(), 551)
	release := w.pauses(1, 999)
	a := ada.begin(question("other", "Hi"))
	between(t, "the hold", ada.offered().GetHeld().GetCostMicros(), 1100, 1200)
	w.setClock("2026-10-26T00:31:00Z") // it ends in the dear hours
	release()
	equal(t, a.rest().finished.GetCostMicros(), 1100)
}

func TestANewerTableIsTakenUpAndSoIsAPriceOnItsDate(t *testing.T) {
	const table = `[{"id":"anthropic","api_pattern":"http://anthropic","models":[{"id":"m","match":{"starts_with":"claude-t"},"prices":%s}]}]`
	unpriced, _, _ := strings.Cut(fileSettings, "ASSISTANT_CLAUDE_PRICE")
	file := unpriced + "ASSISTANT_CLAUDE_PRICES=catalog\nSTIPEND_PRICES_FILE=$HERE/data.json"
	w := reloadingWorld(t, "data.json", fmt.Sprintf(table, `{"input_mtok":{"base":1,"tiers":[{"start":1000,"price":4}]},"output_mtok":2}`), "stipend.env", file)
	ada := w.person("ada", noLimits(), "claude")
	equal(t, []int64{ada.uses("claude", 1000, 10).GetCostMicros(), ada.uses("claude", 1001, 10).GetCostMicros()}, []int64{1020, 4024})
	w.changes("refused", "data.json", fmt.Sprintf(table, `{}`))
	w.changes("taken", "data.json", fmt.Sprintf(table, `[{"prices":{"input_mtok":2,"output_mtok":2}},{"constraint":{"start_date":"2026-10-26"},"prices":{"input_mtok":5,"output_mtok":5}}]`))
	equal(t, ada.uses("claude", 1000, 0).GetCostMicros(), 2000)
	w.after("taken", func() { w.setClock("2026-10-26T00:00:00Z") })
	equal(t, w.setUp("claude").GetPriceInput(), "5")
	w.answers(func(c *fakeprovider.Call) { c.Answer(fakeprovider.Usage{Input: 1000, Cached: 500}, "Hi") })
	equal(t, ada.answered(question("claude", "Hi")).finished.GetCostMicros() >= 5000, true)
}

func TestTypedPricesAreComparedWithTheTables(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	for want, more := range map[string]env{
		"[]":  {"MODEL": "gpt-4o", "PRICE_INPUT": "2.50", "PRICE_OUTPUT": "10", "PRICE_CACHE_READ": "1.25"},
		"[] ": {"MODEL": "gemini-2.5-pro", "PROTOCOL": "gemini", "PRICES": "catalog"},
		" []": {"MODEL": "llama", "BASE_URL": "http://ollama"},
		"[its _PRICE_OUTPUT is 1, and the table's 10]":                       {"MODEL": "gpt-4o", "PRICES": "catalog", "PRICE_OUTPUT": "1"},
		"its _PRICE_LONG_INPUT is not set, and the table's 2.5":              {"MODEL": "gemini-2.5-pro", "PROTOCOL": "gemini", "PRICE_INPUT": "1.25", "PRICE_OUTPUT": "10"},
		"[openai charges for questions, but it has no prices, so no money l": {"MODEL": "gpt-99"},
	} {
		s, err := w.settings(assistantEnv("openai", nil), env{"ASSISTANT_OTHER_BASE_URL": ""}, prefixed(more))
		must(t, err)
		mentions(t, fmt.Sprint(s.PriceWarnings(s.Assistants[0], w.now())), strings.TrimSpace(want))
	}
}

func prefixed(endings env) env {
	e := env{}
	for name, value := range endings {
		e["ASSISTANT_OTHER_"+name] = value
	}
	return e
}
