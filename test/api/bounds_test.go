package api_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

var (
	claudesPrices = env{"PRICE_INPUT": "3", "PRICE_OUTPUT": "15"}
	longPrompt    = english(1700)
)

func english(bytes int) string {
	const words = "Be kind, be brief, and say where each of your facts comes from. "
	return strings.Repeat(words, bytes/len(words)+1)[:bytes]
}

// inputOf counts a request as a model might: a token for four bytes of text, but one for each
// digit, some for each turn, and so many for each image.
func inputOf(c *fakeprovider.Call, perImage int64) (tokens int64) {
	count := func(text string) {
		digits := len(text) - len(strings.Map(func(r rune) rune {
			if '0' <= r && r <= '9' {
				return -1
			}
			return r
		}, text))
		tokens += int64(digits + (len(text)-digits)/4)
	}
	count(c.Get("tools").Raw)
	for _, turn := range append(c.Get("messages.#.content").Array(), c.Get("system")) {
		tokens += 4
		for _, part := range turn.Array() {
			if count(part.Get("text").String()); part.Type == gjson.String {
				count(part.String())
			} else if strings.HasPrefix(part.Get("type").String(), "image") {
				tokens += perImage
			}
		}
	}
	return tokens
}

// countsTruly has the provider give answers of 200 tokens, and report what inputOf counts.
func (w *world) countsTruly(perImage int64) {
	w.answers(func(c *fakeprovider.Call) {
		output := min(200, c.Ceiling())
		c.Answer(fakeprovider.Usage{Input: inputOf(c, perImage), Output: output}, english(int(4*output)))
	})
}

// heldInput asks, and returns the input that was held and the input that the provider then counted.
func (c *caller) heldInput(req *pb.AskRequest) (held, counted int64) {
	c.w.t.Helper()
	gate := make(chan struct{})
	c.w.answers(func(call *fakeprovider.Call) {
		<-gate
		call.Answer(fakeprovider.Usage{Input: inputOf(call, 800), Output: 1}, "Yes")
	})
	a := c.open(req)
	must(c.w.t, a.readUntil(func() bool { return a.started != nil }).err)
	held = c.offered().GetHeld().GetTokens() - int64(a.started.GetMaxOutputTokens())
	close(gate)
	must(c.w.t, a.rest().err)
	return held, a.finished.GetUsage().GetInputTokens()
}

func (a *answer) foundUsedUp(t *testing.T) {
	t.Helper()
	if refusalOf(a.err).reason != "QUESTION_OVER_BUDGET" {
		refused(t, a.err, "LIMIT_REACHED")
	}
}

// chatsUntilRefused sends back only text, to each replica in turn, and returns the use at the first refusal.
func (c *caller) chatsUntilRefused(replicas []*replica, parts ...*pb.Part) *pb.Use {
	req := &pb.AskRequest{System: longPrompt}
	for turn := 0; ; turn++ {
		req.Messages = append(req.Messages, user(append(parts, text(fmt.Sprint(english(60), turn)))...))
		a := c.on(replicas[turn%len(replicas)]).ask(req)
		if a.err != nil {
			a.foundUsedUp(c.w.t)
			return c.offered().GetUsedToday()
		}
		req.Messages = append(req.Messages, model(text(a.text)))
	}
}

func between(t *testing.T, what string, got, least, most int64) {
	t.Helper()
	if t.Logf("%s: %d", what, got); got < least || got > most {
		t.Fatalf("%s: %d is not within %d to %d", what, got, least, most)
	}
}

func TestALongChatUsesMostOfASmallBudgetOnAServerThatCannotCount(t *testing.T) {
	settings := assistantEnv("openai", claudesPrices)
	w := newWorld(t, settings)
	replicas := []*replica{w.replica, w.start(settings)}
	w.countsTruly(0)
	between(t, "of 0.05", w.person("ada", dailyCost(50_000), "other").chatsUntilRefused(replicas).GetCostMicros(), 40_000, 50_000)
	between(t, "of 0.50", w.person("ben", dailyCost(500_000), "other").chatsUntilRefused(replicas).GetCostMicros(), 450_000, 500_000)
	between(t, "of 20,000 tokens", w.person("cleo", dailyTokens(20_000), "other").chatsUntilRefused(replicas).GetTokens(), 16_000, 20_000)
	equal(t, w.rowsWith("be brief"), 0)
}

func TestImagesAreHeldByTheirSize(t *testing.T) {
	w := newWorld(t, assistantEnv("openai", env{"MODEL": "gpt-4o", "IMAGES": "on", "PRICE_INPUT": "2.5", "PRICE_OUTPUT": "10"}))
	w.countsTruly(765)
	ada := w.person("ada", dailyCost(50_000), "other")
	for photo := 0; ; photo++ {
		req := history("", user(pngOf(4032, 3024, 100+photo), text("What is this?")))
		if req.System = longPrompt; ada.ask(req).err != nil {
			break
		}
	}
	between(t, "of 0.05", ada.offered().GetUsedToday().GetCostMicros(), 40_000, 50_000)

	w.restart(assistantEnv("openai", env{"MODEL": "gpt-4o-mini", "IMAGES": "on"}))
	w.countsTruly(8500)
	ben := w.person("ben", dailyTokens(20_000), "other")
	r := refused(t, ben.ask(history("", user(pngOf(4032, 3024, 0)))).err, "QUESTION_OVER_BUDGET")
	equal(t, r.facts["cause"] == "images" && strings.Contains(r.message, "images") && !strings.Contains(r.message, "shorter"), true)
	// An image whose header tells no size is held at the most that any can cost.
	refused(t, ben.ask(history("", user(image("image/png", []byte("\x89PNG\r\n\x1a\nbroken"))))).err, "QUESTION_OVER_BUDGET")
	ben.answered(history("", user(pngOf(1, 1, 0))))
}

func TestOpenAIsModelsAreHeldByTheirTokenizerWhereBytesAreInTheWay(t *testing.T) {
	prices := env{"MODEL": "gpt-5.5", "PRICE_INPUT": "5", "PRICE_OUTPUT": "30"}
	w := newWorld(t, assistantEnv("openai", prices))
	japanese := question("", strings.Repeat("今日は天気がいいので、公園を散歩してから図書館で本を読みます。", 139)[:3*4290])
	held, _ := w.person("ben", noLimits(), "other").heldInput(japanese)
	between(t, "held without a limit", held, 3*4290, 3*4290+100)
	held, _ = w.person("ada", dailyCost(50_000), "other").heldInput(japanese)
	between(t, "held", held, 2500, 3500)

	// No one can keep the tokenizer busy: past their rate, bytes are the bound again.
	cleo, huge := w.person("cleo", dailyCost(50_000), "other"), question("", english(250_000))
	needed := func() string { return refused(t, cleo.ask(huge).err, "QUESTION_OVER_BUDGET").facts["needed"] }
	byTokens := needed()
	eventually(t, "a question is bounded by its bytes", func() bool { return len(needed()) > len(byTokens) })

	prices["DIALECT"] = "vllm" // which answers to any name
	w.restart(assistantEnv("openai", prices))
	refused(t, w.person("dan", dailyCost(50_000), "other").ask(japanese).err, "QUESTION_OVER_BUDGET")
}

func TestTheCacheWritePriceIsHeldOnlyWhereAWriteCanBeBilled(t *testing.T) {
	for name, c := range map[string]struct {
		protocol string
		more     env
		want     int64
	}{
		"anthropic":                   {"anthropic", env{"PRICE_CACHE_WRITE": "3.75"}, 252},
		"anthropic with its cache":    {"anthropic", env{"CACHE": "on"}, 312},
		"gpt-4o":                      {"openai", env{"MODEL": "gpt-4o"}, 252},
		"gpt-4o with a writing price": {"openai", env{"MODEL": "gpt-4o", "PRICE_CACHE_WRITE": "3.75"}, 312},
		"an unknown server":           {"openai", env{}, 312},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, assistantEnv(c.protocol, claudesPrices), assistantEnv(c.protocol, c.more))
			ada, req := w.person("ada", noLimits(), "other"), question("", "Hello, world!")
			req.MaxOutputTokens = new(int32(1))
			defer w.pauses(10, 1)()
			ada.begin(req)
			equal(t, ada.offered().GetHeld().GetCostMicros(), c.want)
		})
	}
}

func TestAWriteThatWasNotExpectedIsHeldFromThenOn(t *testing.T) {
	w := newWorld(t)
	ada, req := w.person("ada", noLimits(), "claude"), question("", "Hello, world!")
	req.MaxOutputTokens = new(int32(1))
	w.answers(func(c *fakeprovider.Call) { // as behind a proxy that turns the cache on
		c.Event(`{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_creation_input_tokens":9}}}`)
		c.Text("Hi")
		c.End(fakeprovider.Done, fakeprovider.Usage{Output: 1})
	})
	ada.answered(req)
	defer w.pauses(10, 1)()
	ada.begin(req)
	equal(t, ada.offered().GetHeld().GetCostMicros(), 312)
}

// usesUp asks until it is refused, of a provider that reports that input and fills each ceiling. It returns the tokens served.
func (c *caller) usesUp(req *pb.AskRequest, input int64) int64 {
	c.w.answers(func(call *fakeprovider.Call) {
		call.Answer(fakeprovider.Usage{Input: input, Output: call.Ceiling()}, "Hi")
	})
	var a *answer
	for a == nil || a.err == nil {
		a = c.ask(req)
	}
	a.foundUsedUp(c.w.t)
	return c.offered().GetUsedToday().GetTokens()
}

func withTool(req *pb.AskRequest) *pb.AskRequest {
	req.Tools = []*pb.Tool{{Name: "clock", Description: "The time", InputSchemaJson: `{"type":"object"}`}}
	return req
}

func TestHiddenPromptsOfRealTrafficStayWithinTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		protocol string
		more     env
		req      *pb.AskRequest
		input    int64
	}{
		"Llama 4 on Groq":     {"openai", env{"DIALECT": "groq", "MODEL": "meta-llama/llama-4-scout-17b-16e-instruct"}, withTool(question("", english(33))), 708},
		"DeepSeek":            {"responses", env{"MODEL": "deepseek-flash"}, question("", english(16)), 91},
		"Grok at OpenRouter":  {"openai", env{"DIALECT": "openrouter", "MODEL": "x-ai/grok-4"}, question("", english(47)), 165},
		"Venice":              {"openai", env{"DIALECT": "venice"}, question("", "Hi"), 1510},
		"one of the settings": {"openai", env{"HIDDEN_TOKENS": "1200"}, question("", "Hi"), 1210},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, assistantEnv(c.protocol, c.more))
			between(t, "of 2,000", w.person("ada", dailyTokens(2000), "other").usesUp(c.req, c.input), 0, 2000)
			between(t, "of 3,000", w.person("ben", dailyTokens(3000), "other").usesUp(c.req, c.input), 2300, 3000)
		})
	}
}

func TestAnAllowanceRisesAfterAnOverrunForAllReplicas(t *testing.T) {
	w := newWorld(t)
	other, hi := w.start(), question("local", "Hi")
	equal(t, w.person("ada", dailyTokens(2000), "local").usesUp(hi, 600) > 2000, true)
	equal(t, strings.Contains(w.logged(), "ASSISTANT_LOCAL_HIDDEN_TOKENS"), true)
	between(t, "served next", w.person("ben", dailyTokens(2000), "local").on(other).usesUp(hi, 600), 1800, 2000)

	// A prompt that comes with tools burdens no question without them.
	cleo := w.person("cleo", noLimits(), "local", "claude")
	w.reports(3000, 1)
	cleo.answered(withTool(question("local", "Hi")))
	held := func(req *pb.AskRequest) int64 { n, _ := cleo.heldInput(req); return n }
	between(t, "with tools", held(withTool(question("local", "Hi"))), 3000, 3600)
	between(t, "without", held(hi), 600, 750)
	equal(t, held(question("claude", "Hi")), 68)

	// One person's outlier must not close everyone's small budgets.
	cleo.uses("local", 50_000, 1)
	between(t, "after an outlier", held(hi), 600, 750)

	w.restart(env{"ASSISTANT_LOCAL_HIDDEN_TOKENS": "10"})
	equal(t, held(hi), 78)
}

func TestACountServesOnlyItsOwnPersonAssistantAndHistory(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", noLimits(), "local", "claude"), w.person("ben", noLimits(), "local")
	first := user(text(english(4000)))
	ada.heldInput(history("local", first))
	next := func(assistant string, first *pb.Message) *pb.AskRequest {
		return history(assistant, first, model(text("Yes")), user(text("And?")))
	}
	held, _ := ada.heldInput(next("local", first))
	between(t, "held", held, 1000, 1200)

	prompted := next("local", first)
	prompted.System = "1"
	for name, c := range map[string]struct {
		by  *caller
		req *pb.AskRequest
	}{
		"person": {ben, next("local", first)}, "assistant": {ada, next("claude", first)}, "prompt": {ada, prompted},
		"tools": {ada, withTool(next("local", first))}, "text": {ada, next("local", user(text(english(3999)+"1")))},
	} {
		held, _ := c.by.heldInput(c.req)
		between(t, "with another "+name, held, 4000, 5000)
	}

	// A server that counts only what its cache lacked is not believed.
	cached := user(text(english(5000)))
	w.reports(20, 1)
	ada.answered(history("local", cached))
	held, _ = ada.heldInput(next("local", cached))
	between(t, "after a count that is too low", held, 5000, 5200)
}

func TestNoHoldIsBelowTheTrueCountAsHistoriesGrowAndAreEdited(t *testing.T) {
	settings := env{"ASSISTANT_LOCAL_IMAGES": "on"}
	w := newWorld(t, settings)
	replicas, ada := []*replica{w.replica, w.start(settings)}, w.person("ada", noLimits(), "local", "claude")
	// Texts of one length differ in their tokens, so a count that was taken for the wrong one shows.
	r := rand.New(rand.NewPCG(1, 1))
	oneOf := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	words := func() string { return strings.Repeat(oneOf("word ", "12345"), []int{1, 100, 400}[r.IntN(3)]) }
	tight := 0
	for range 20 {
		req := history("local", user(text(words())))
		for range 12 {
			c := ada.on(replicas[r.IntN(2)])
			held, counted := c.heldInput(req)
			if held < counted {
				t.Fatalf("%d were held, and %d counted", held, counted)
			}
			if held < int64(len(w.lastSent().Body))/2 {
				tight++
			}
			turns := req.GetMessages()
			turn := turns[r.IntN(len(turns))]
			switch oneOf("grow", "grow", "grow", "edit", "add", "image", "trim", "undo", "prompt", "tools", "assistant") {
			case "grow":
				req.Messages = append(req.Messages, model(text(words())), user(text(words())))
			case "edit":
				turn.Parts[0] = text(words())
			case "add":
				turn.Parts = append(turn.Parts, text(words()))
			case "image":
				turns[0].Parts = append(turns[0].Parts, pngOf(800, 800, 0))
			case "trim":
				req.Messages = turns[min(2, len(turns)-1):]
			case "undo":
				req.Messages = turns[:max(len(turns)-2, 1)]
			case "prompt":
				req.System = words()
			case "tools":
				withTool(req).Tools[0].Description = words()
			case "assistant":
				req.Assistant = oneOf("local", "claude")
			}
		}
	}
	between(t, "holds that a count made tight", int64(tight), 20, 240)
}
