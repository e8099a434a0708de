package api_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// withFallbacks has claude fall back to spare, and that to local.
var withFallbacks = env{
	"ASSISTANTS": "claude spare local", "ASSISTANT_CLAUDE_FALLBACK": "spare", "ASSISTANT_SPARE_FALLBACK": "local",
	"ASSISTANT_SPARE_PROTOCOL": "gemini", "ASSISTANT_SPARE_MODEL": "spare-model", "ASSISTANT_SPARE_BASE_URL": "http://spare.test",
	"ASSISTANT_SPARE_PRICE_INPUT": "1", "ASSISTANT_SPARE_PRICE_OUTPUT": "2",
}

func fails(status int, headers ...string) fakeprovider.Script {
	return func(c *fakeprovider.Call) {
		for i := 0; i < len(headers); i += 2 {
			c.Header().Set(headers[i], headers[i+1])
		}
		c.Header().Set("X-Should-Retry", "false")
		c.Reply(status, `{"error":{"message":"No."}}`)
	}
}

// at has the provider behave so at these hosts, and as before at all others.
func (w *world) at(script fakeprovider.Script, hosts ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.script
	w.script = func(c *fakeprovider.Call) {
		for _, host := range hosts {
			if strings.HasPrefix(c.Request.Host, host) {
				script(c)
				return
			}
		}
		before(c)
	}
}

// hosts returns the first words of those that got questions, from the nth question on.
func (w *world) hosts(n int) string {
	var hosts []string
	for _, c := range w.sent()[n:] {
		hosts = append(hosts, strings.FieldsFunc(c.Request.Host, func(r rune) bool { return r == '.' || r == ':' })[0])
	}
	return strings.Join(hosts, " ")
}

func (w *world) passes(d time.Duration) { w.clock.Store(new(w.now().Add(d))) }

func (w *world) agreedToAll(subject string, budget *pb.Limits) *caller {
	c := w.person(subject, budget, "claude")
	c.agrees("spare")
	c.agrees("local")
	return c
}

func TestAnOfferListsItsFallbacksAndEachHostNeedsItsOwnAgreement(t *testing.T) {
	w := newWorld(t, withFallbacks)
	ada := w.person("ada", noLimits(), "claude")
	listed := func() (told []string) {
		for _, f := range ada.offered().GetAssistants()[0].GetFallbacks() {
			told = append(told, fmt.Sprint(f.GetId(), " ", f.GetHost(), " ", f.GetAgreedAt() != nil))
		}
		return told
	}
	equal(t, listed(), []string{"spare spare.test false", "local ollama false"})
	w.at(fails(500), "anthropic")
	a := ada.ask(question("claude", "Hi"))
	r := refused(t, a.err, "PROVIDER_FAILED")
	equal(t, []string{r.facts["fallback"], r.facts["fallback_reason"], w.hosts(0)}, []string{"spare", "NOT_AGREED", "anthropic"})
	log := w.questions(&pb.ListQuestionsRequest{})
	equal(t, append(told(log), log[0].GetId(), log[0].GetModel()), []string{"ada claude PROVIDER_FAILED 0", a.questionID, "claude-test"})

	refused(t, errOf(ada.Agree(ada.ctx, &pb.AgreeRequest{Assistant: "local", Host: "spare.test"})), "NOT_AGREED")
	ada.agrees("local")
	equal(t, listed(), []string{"spare spare.test false", "local ollama true"})
	equal(t, ada.answered(question("claude", "Hi")).finished.GetAssistant(), "local")
	equal(t, w.hosts(1), "anthropic ollama")

	// The grant covers it only as a fallback, and only beside the first one's agreement.
	equal(t, ada.offeredIDs(), []string{"claude"})
	refused(t, ada.ask(question("local", "Hi")).err, "NOT_GRANTED")
	refused(t, errOf(w.person("ben", noLimits(), "local").Agree(t.Context(), &pb.AgreeRequest{Assistant: "spare"})), "NOT_GRANTED")
	must(t, errOf(ada.Withdraw(ada.ctx, &pb.WithdrawRequest{Host: "anthropic.test"})))
	refused(t, ada.ask(question("claude", "Hi")).err, "NOT_AGREED")
	equal(t, len(w.sent()), 3)
}

func TestAQuestionThatFallsBackKeepsItsIDAndIsCountedUnderTheOneThatAnswered(t *testing.T) {
	for name, script := range map[string]fakeprovider.Script{
		"busy": fails(529), "down": fails(502), "out of credit": fails(402), "a bad key": fails(401),
		"busy in the stream": func(c *fakeprovider.Call) { c.Fail("overloaded_error", "Overloaded") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, withFallbacks, env{"STIPEND_MAX_AT_ONCE": "1"})
			ada := w.agreedToAll("ada", dailyCost(20_000))
			w.at(script, "anthropic")
			a := ada.answered(withID(labelled("", "cards"), "once"))
			equal(t, []string{a.started.GetAssistant(), a.finished.GetAssistant(), a.text}, []string{"claude", "spare", "Hello, world"})
			equal(t, ada.total(), [5]int64{1, 0, 1000, 200, 1400})
			log := w.questions(&pb.ListQuestionsRequest{})
			equal(t, append(told(log), log[0].GetId(), log[0].GetHost()), []string{"ada spare cards OK 1400", a.questionID, "spare.test"})
			equal(t, refused(t, ada.ask(withID(question("claude", "Hi"), "once")).err, "ALREADY_ASKED").facts["question_id"], a.questionID)
			equal(t, ada.offered().GetHeld(), &pb.Use{})
			equal(t, w.metric(`stipend_fallbacks_total{assistant="claude",fallback="spare"}`), "1")
			w.logAddsUp()
		})
	}
}

func TestFallbacksAreTriedInOrderUntilNoneIsLeft(t *testing.T) {
	w := newWorld(t, withFallbacks)
	ada := w.agreedToAll("ada", noLimits())
	w.at(fails(500), "anthropic", "spare")
	equal(t, ada.answered(question("claude", "Hi")).finished.GetAssistant()+": "+w.hosts(0), "local: anthropic spare ollama")
	w.at(fails(500), "ollama")
	equal(t, refused(t, ada.ask(question("claude", "Hi")).err, "PROVIDER_FAILED").facts["assistant"], "local")
	equal(t, ada.total(), [5]int64{2, 0, 1000, 200, 0})
}

func TestNothingFallsBackAfterOutputABillOrAFaultOfTheQuestion(t *testing.T) {
	for name, script := range map[string]fakeprovider.Script{
		"output":              func(c *fakeprovider.Call) { breaksOff(c); c.Fail("overloaded_error", "Overloaded") },
		"reported input":      func(c *fakeprovider.Call) { c.Begin(fakeprovider.Usage{Input: 1000}) },
		"a broken connection": (*fakeprovider.Call).Reset,
		"refused":             rejects,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, withFallbacks)
			w.at(script, "anthropic")
			equal(t, w.agreedToAll("ada", noLimits()).ask(question("claude", "Hi")).err != nil, true)
			equal(t, w.hosts(0), "anthropic")
		})
	}
}

func TestAQuestionMustFitAFallbacksAbilitiesAndItsPrices(t *testing.T) {
	w := newWorld(t, withFallbacks, env{"ASSISTANT_SPARE_PRICE_OUTPUT": "1000", "ASSISTANT_LOCAL_IMAGES": "on"})
	w.at(fails(500), "anthropic")
	ada, ben, cy := w.agreedToAll("ada", noLimits()), w.agreedToAll("ben", dailyCost(20_000)), w.person("cy", dailyCost(400_000), "claude")
	equal(t, ada.answered(history("claude", user(pngOf(9, 9, 0)))).finished.GetAssistant(), "local")
	equal(t, ben.answered(question("claude", "Hi")).finished.GetAssistant(), "local")
	equal(t, w.hosts(0), "anthropic ollama anthropic ollama")
	cy.agrees("spare")
	cy.answered(question("claude", "Hi"))
	between(t, "the ceiling", w.lastSent().Ceiling(), 390, 400)
}

func TestAPausedAssistantsQuestionsFallBackOrAreRefusedOnEveryReplica(t *testing.T) {
	w := newWorld(t, withFallbacks)
	other := w.start(withFallbacks)
	ada, ben := w.agreedToAll("ada", noLimits()).on(other), w.person("ben", noLimits(), "claude")
	refused(t, errOf(w.operator().SetPolicy(t.Context(), &pb.SetPolicyRequest{Policy: &pb.Policy{PausedAssistants: []string{"cluade"}}})), "ASSISTANT_NOT_SET")
	w.setPolicy(&pb.Policy{PausedAssistants: []string{"claude", "spare"}})
	equal(t, ada.answered(question("claude", "Hi")).started.GetAssistant(), "local")
	equal(t, refused(t, ben.ask(question("claude", "Hi")).err, "PAUSED").facts["assistant"], "claude")
	refused(t, w.known("cy").ask(question("claude", "Hi")).err, "NOT_GRANTED")
	equal(t, []bool{w.setUp("claude").GetPaused(), w.setUp("local").GetPaused()}, []bool{true, false})
	equal(t, w.setUp("claude").GetFallbacks(), []string{"spare", "local"})

	// Another change leaves the list, and a pause of all leaves no fallback.
	equal(t, len(w.setPolicy(&pb.Policy{Paused: new(true)}).GetPausedAssistants()), 2)
	refused(t, ada.ask(question("claude", "Hi")).err, "PAUSED")
	w.setPolicy(&pb.Policy{}, "paused", "paused_assistants")
	ben.answered(question("claude", "Hi"))
	equal(t, w.hosts(0), "ollama anthropic")
}

func TestModesAndStoredConversationsGoOnUnderTheFirstAssistantsGrant(t *testing.T) {
	w, shop, ada := shopWorld(t, withFallbacks)
	ada.agrees("spare")
	w.plays("look {}", "A cat.", "pay {}", "Paid.", "Back.")
	up := w.script
	w.at(fails(429, "Retry-After", "20"), "anthropic")
	a := ada.answered(inMode("helper"))
	equal(t, a.story()+" "+a.finished.GetAssistant(), "started look? look! A cat. finished:3 spare")

	k := ada.talk("helper")
	k.send("Pay").rest()
	must(t, k.reply(k.get().GetPermission(), allow))
	equal(t, k.rest()+k.last().GetTurnCompleted().GetAssistant(), "[answered][pay?][pay!]Paid.[done]spare")
	equal(t, len(shop.ran()), 2)
	w.answers(up)
	w.passes(time.Minute)
	k.send("Again").rest()
	equal(t, w.hosts(0), "anthropic spare spare spare spare anthropic")
}

func TestAStoredTurnFallsBackAfterItsCallHasReturned(t *testing.T) {
	w := newWorld(t, withFallbacks, conversationsOn)
	returned := make(chan struct{})
	w.at(func(c *fakeprovider.Call) { <-returned; fails(500)(c) }, "anthropic")
	k := w.agreedToAll("ada", noLimits()).talk("").send("Hi")
	close(returned)
	k.rest()
	equal(t, k.last().GetTurnCompleted().GetAssistant(), "spare")
}

func TestCompatibleRoutesNameTheFallbackThatAnswered(t *testing.T) {
	inEachForm(t, func(t *testing.T, f form) {
		w := newWorld(t, withFallbacks)
		ada := w.agreedToAll("ada", noLimits())
		w.at(fails(500), "anthropic")
		h := ada.hears(f.front, f.request("claude", ""))
		equal(t, []string{h.text, h.header.Get("Stipend-Assistant"), h.receipt.Get("assistant").Str}, []string{"Hello, world", "spare", "spare"})
		mentions(t, h.body, `"model":"spare"`)
		equal(t, ada.fetch("GET", "/v1/models/claude", nil).get("stipend.fallbacks.#.[id,agreed]"), `[["spare",true],["local",true]]`)
	})
}

func TestEmbeddingsAndTranscriptionsFallBackToTheirKind(t *testing.T) {
	w := kindsWorld(t, env{"ASSISTANT_WHISPER_FALLBACK": "scribe"})
	ada := w.person("ada", noLimits(), "whisper")
	w.answers(func(c *fakeprovider.Call) {
		if c.Form()["model"] == "whisper-1" {
			fails(503)(c)
		} else {
			c.Transcript("Hello", fakeprovider.Usage{Input: 37, Output: 12})
		}
	})
	got, err := ada.transcribe("", wavOf(3))
	must(t, err)
	equal(t, got.GetAssistant(), "scribe")
	equal(t, ada.total(), [5]int64{1, 0, 37, 12, 342})
}

func TestManyQuestionsThatFallBackAtOncePassNoLimit(t *testing.T) {
	w := newWorld(t, withFallbacks, env{"ASSISTANT_SPARE_FALLBACK": "", "ASSISTANT_SPARE_PRICE_OUTPUT": "60", "STIPEND_MAX_AT_ONCE": "16"})
	ada := w.person("ada", dailyCost(100_000), "claude")
	ada.agrees("spare")
	w.answers(func(c *fakeprovider.Call) { c.Answer(fakeprovider.Usage{Input: 5, Output: c.Ceiling()}, "Hi") })
	w.at(fails(500), "anthropic")
	var asking sync.WaitGroup
	for range 16 {
		asking.Go(func() {
			req := question("claude", "Hi")
			req.MaxOutputTokens = new(int32(300))
			ada.ask(req)
		})
	}
	asking.Wait()
	between(t, "the cost", ada.total()[4], 18_000, 100_000)
	equal(t, w.sql("SELECT count(*) FROM holds"), 0)
	w.logAddsUp()
}

func TestBadFallbacksAreRefusedAtTheStart(t *testing.T) {
	w := kindsWorld(t)
	for says, settings := range map[string]env{
		"it leads in a circle: claude, spare, local, claude": {"ASSISTANT_LOCAL_FALLBACK": "claude"},
		"it leads in a circle: claude, claude":               {"ASSISTANT_CLAUDE_FALLBACK": "local, claude"},
		`claude falls back to "gpt", which is not in`:        {"ASSISTANT_CLAUDE_FALLBACK": "gpt"},
		"spare is for chat, and its fallback local for emb":  {"ASSISTANT_LOCAL_KIND": "embedding"},
	} {
		mentions(t, fmt.Sprint(errOf(w.settings(withFallbacks, settings))), "ASSISTANT_CLAUDE_FALLBACK: "+says)
	}
	s, err := w.settings(withFallbacks, env{"ASSISTANT_CLAUDE_FALLBACK": "spare local"})
	must(t, err)
	mentions(t, fmt.Sprint(s.Warnings), "claude falls back to local, which has no prices")
}
