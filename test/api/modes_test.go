package api_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func inMode(mode string) *pb.AskRequest {
	req := question("claude", "Hi")
	req.Mode = mode
	return req
}

// story tells a stream's events in a line.
func (a *answer) story() string {
	var told []string
	for _, event := range a.events {
		switch e := event.GetEvent().(type) {
		case *pb.AskResponse_Started:
			told = append(told, "started")
		case *pb.AskResponse_TextDelta:
			told = append(told, e.TextDelta.GetText())
		case *pb.AskResponse_ReasoningDelta:
			told = append(told, "~"+e.ReasoningDelta.GetText())
		case *pb.AskResponse_ToolStarted:
			told = append(told, e.ToolStarted.GetName()+"?")
		case *pb.AskResponse_ToolEnded:
			told = append(told, e.ToolEnded.GetName()+"!"+e.ToolEnded.GetErrorCode())
		case *pb.AskResponse_Finished:
			told = append(told, fmt.Sprint("finished:", len(e.Finished.GetMessages())))
		case *pb.AskResponse_Unfinished:
			told = append(told, fmt.Sprint("unfinished:", len(e.Unfinished.GetMessages())))
		}
	}
	return strings.Join(told, " ")
}

func (a *answer) outcome() *pb.ToolOutcome {
	for _, event := range a.events {
		if event.GetToolEnded() != nil {
			return event.GetToolEnded()
		}
	}
	return nil
}

func TestModesAreListedWithoutTheirPromptsAndAnUnknownOneIsRefused(t *testing.T) {
	w, _, ada := shopWorld(t)
	listed, err := ada.ListModes(t.Context(), &pb.ListModesRequest{})
	must(t, err)
	equal(t, listed.GetModes(), []*pb.Mode{
		{Name: "helper", Suggestions: []string{"Where is my order?"}, ToolHosts: []string{"127.0.0.1"}},
		{Name: "brief", ToolHosts: []string{"127.0.0.1"}},
	})
	a := ada.ask(inMode("chef"))
	equal(t, strings.HasSuffix(refused(t, a.err, "UNKNOWN_MODE").violation, "helper, brief."), true)
	equal(t, len(a.events)+len(w.sent()), 0)
}

func TestAModesToolsAreRunAndTheModelIsAskedAgain(t *testing.T) {
	w, shop, ada := shopWorld(t)
	w.plays(`~Hm. + Looking. + look {"zoom":2}`, "It is a cat.")
	req := inMode("helper")
	req.System = "Be brief."

	a := ada.answered(req)

	equal(t, a.story(), "started ~Hm. Looking. look? look! It is a cat. finished:3")
	equal(t, a.finished.GetMessages()[1:], []*pb.Message{user(toolResult("call_1_2", "a cat", false)), model(text("It is a cat."))})
	equal(t, a.finished.GetUsage(), &pb.Usage{InputTokens: 200, OutputTokens: 20, CachedTokens: new(int64(0))})
	equal(t, a.finished.GetCostMicros(), 900)
	equal(t, ada.total(), [5]int64{2, 0, 200, 20, 900})
	equal(t, a.outcome().GetStatus(), pb.ToolStatus_TOOL_STATUS_COMPLETED)

	sent := w.lastSent()
	equal(t, strings.Contains(sent.Get("system").Raw, `You are the shop's secret helper.\n\nBe brief.`), true)
	equal(t, sent.Get("tools.#.name").Raw, `["look","break","files_make"]`)
	equal(t, sent.Get("messages.1.content.0.signature").String(), "signed")
	equal(t, w.lastResult(), "a cat")

	call := shop.requests()[0]
	equal(t, string(call.Params.Arguments), `{"zoom":2}`)
	equal(t, call.Extra.Header.Values("Stipend-Account"), []string{ada.account})
	equal(t, call.Extra.Header.Values("Authorization"), []string{"Bearer the shop's token"})
	equal(t, strings.Contains(fmt.Sprint(call.Extra.Header, call.Params.Meta), "eyJ"), false) // no JWT
	equal(t, call.Extra.Header.Get("Stipend-Subject"), "")
	equal(t, w.rowsWith("It is a cat"), 0)
}

func TestACallToTheAppsOwnToolEndsTheStream(t *testing.T) {
	w, shop, ada := shopWorld(t)
	w.plays("camera {} + look {}", "Done.")
	req := inMode("helper")
	req.Tools = []*pb.Tool{{Name: "camera", InputSchemaJson: "{}"}}
	a := ada.answered(req)
	equal(t, a.story(), "started look? look! finished:2")
	equal(t, a.finished.GetStop(), pb.Stop_STOP_TOOL_CALLS)

	req.Messages = append(append(req.Messages, a.finished.GetMessages()...), user(toolResult("call_1_0", "a photo", false)))
	equal(t, ada.answered(req).text, "Done.")
	equal(t, w.lastSent().Get("messages.2.content.#").Int(), 2)
	equal(t, strings.Contains(string(w.lastSent().Body), "is_error"), false)
	equal(t, shop.ran(), []string{"look"})

	req.Tools[0].Name = "look"
	equal(t, refused(t, ada.ask(req).err, "MALFORMED").field, "tools[0].name")
}

func TestAFaultyCallGoesBackToTheModelAndTheLoopGoesOn(t *testing.T) {
	w, shop, ada := shopWorld(t)
	for _, c := range []struct {
		steps       []string
		story, told string
	}{
		{[]string{`look {"zoom":`}, "look? look!INVALID_ARGUMENTS", "valid JSON"},
		{[]string{"unlisted {}"}, "unlisted? unlisted!UNKNOWN_TOOL", "only the tools that you were given"},
		{[]string{"pay {}"}, "pay? pay!UNKNOWN_TOOL", "only the tools that you were given"},
		{[]string{"break {}"}, "break? break!TOOL_ERROR", "the shelf is empty"},
		{[]string{`look {"a":1,"b":2}`, `look {"b":2, "a":1}`, `look {"a":1,"b":2}`}, "look? look! look? look! look? look!REPEATED_CALL", "change the arguments"},
	} {
		w.plays(append(c.steps, "Sorry.")...)
		equal(t, ada.answered(inMode("helper")).story(), fmt.Sprint("started ", c.story, " Sorry. finished:", 2*len(c.steps)+1))
		if told := w.lastResult(); !strings.HasPrefix(told, "error: ") || !strings.Contains(told, c.told) {
			t.Errorf("%v: the model was told %q", c.steps, told)
		}
	}
	equal(t, shop.ran(), []string{"break", "look", "look"})
}

func TestASlowToolTimesOutAndTheLoopGoesOn(t *testing.T) {
	shop := newWorkshop(t)
	w := newWorld(t, shop.env(t, "300ms"))
	w.awaitTools(1)
	shop.meanwhile(func(context.Context) { <-t.Context().Done() })
	w.plays("look {}", "Sorry.")
	equal(t, w.person("ada", noLimits(), "claude").answered(inMode("helper")).story(), "started look? look!TIMEOUT Sorry. finished:3")
}

func TestAModelThatNeverStopsEndsWithToolLimit(t *testing.T) {
	w, shop, ada := shopWorld(t)
	w.plays(`look {"n":$n}`)
	a := ada.ask(inMode("brief"))
	refused(t, a.err, "TOOL_LIMIT")
	equal(t, a.story(), "started look? look! look? look! look? look!TOOL_LIMIT unfinished:6")
	equal(t, len(w.sent()), 3)
	equal(t, len(shop.ran()), 2)
	equal(t, ada.total()[0], 3)
}

func TestARefusalInMidLoopEndsItAfterTheTurnsSoFar(t *testing.T) {
	w, shop, _ := shopWorld(t)
	for reason, cause := range map[string]func(*caller) error{
		"LIMIT_REACHED": func(p *caller) error {
			return errOf(w.operator().Change(p.ctx, &pb.ChangeRequest{Account: p.account, Assistants: []string{"claude"}, Budget: dailyTokens(110)}))
		},
		"NOT_GRANTED": func(p *caller) error { return errOf(w.operator().Revoke(p.ctx, &pb.RevokeRequest{Account: p.account})) },
		"NOT_AGREED":  func(p *caller) error { return errOf(p.Withdraw(p.ctx, &pb.WithdrawRequest{Host: "anthropic.test"})) },
	} {
		p := w.person(reason, noLimits(), "claude")
		w.plays("look {}", "Never.")
		shop.meanwhile(func(context.Context) {
			if err := cause(p); err != nil {
				t.Error(err)
			}
		})
		a := p.ask(inMode("helper"))
		refused(t, a.err, reason)
		equal(t, a.story(), "started look? look! unfinished:2")
		equal(t, p.total()[0], 1)
	}
}

func TestAClientThatLeavesEndsTheLoopAfterTheModelCallUnderWay(t *testing.T) {
	w, shop, ada := shopWorld(t)
	gate := make(chan struct{})
	w.answers(func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 100})
		c.Text("Looking.")
		<-gate
		c.ToolCall("call_1", "look", "{}")
		c.End(fakeprovider.Done, fakeprovider.Usage{Output: 10})
	})
	ada.begin(inMode("helper")).cancel()
	ada.offered() // on the same connection, so the server has seen the cancel
	close(gate)
	eventually(t, "it has ended", func() bool { return w.metric("stipend_open_questions") == "0" })
	equal(t, ada.total(), [5]int64{1, 0, 100, 10, 450})
	equal(t, shop.ran(), []string{})
}

func TestAnOutcomeIsCappedAndShowsNoPathOfTheServer(t *testing.T) {
	w, shop, ada := shopWorld(t)
	w.plays("files_make {}", "Made.")
	a := ada.answered(inMode("helper"))
	o := a.outcome()
	equal(t, shop.ran(), []string{"files.make"})
	equal(t, o.GetOutput() == strings.Repeat("猫", 64<<10/3) && o.GetOutputTruncated() && o.GetDuration().AsDuration() > 0, true)
	equal(t, o.GetReceipts(), []string{"report.pdf", "order-7"})
	equal(t, o.GetMetadataJson(), `{"more":{"log":"run.log","workspacePath":"ada"},"redirect":"https://shop.test/c/d","site":"https://shop.test/a/b","workspace":"project"}`)
	equal(t, strings.Contains(fmt.Sprint(a.events), "srv"), false)
}

func TestAServerThatIsAwayCostsOnlyItsOwnToolsAndIsReconnected(t *testing.T) {
	shop, silent := newWorkshop(t), newWorkshop(t)
	silent.state.Store("silent")
	w := newWorld(t, modesEnv(t, fmt.Sprintf(
		"servers: {a: {url: %q, send_subject: yes}, b: {url: %q}}\nmodes: {both: {tools: {a: {look: allow}, b: {break: allow}}}}", shop.URL, silent.URL)))
	w.awaitTools(1)
	ada := w.person("ada|ä", noLimits(), "claude")
	looks := func() string {
		w.plays("look {}", "Done.")
		return ada.answered(inMode("both")).outcome().GetErrorCode()
	}
	equal(t, looks(), "")
	equal(t, w.lastSent().Get("tools.#.name").Raw, `["look"]`)
	equal(t, shop.requests()[0].Extra.Header.Get("Stipend-Subject"), "ada%7C%C3%A4")

	shop.state.Store("down")
	equal(t, looks(), "UNAVAILABLE")
	eventually(t, "its tools are not offered", func() bool { return looks() != "" && !w.lastSent().Get("tools.0").Exists() })
	shop.state.Store("")
	w.awaitTools(2)
	equal(t, looks(), "")
	equal(t, w.lastSent().Get("tools.#.name").Raw, `["look"]`)
}

func TestEachFaultInTheModesFileHasItsLine(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	_, err := w.settings(modesEnv(t, `servers:
  shop:
    url: shop.test
    headers: {Authorization: "${UNSET}"}
    timeout: 30
modes:
  helper:
    promt: Hello
    suggestions: one
    max_tool_calls: many
    tools:
      shop: {look: always, a.b: ask, a_b: ask}
      shoe: {look: allow}
  helper: {}
`))
	for _, want := range []string{
		"line 3: the server", "line 4: UNSET is not set", "line 5: write a time", `line 8: "promt" is not known`, "line 9: write a list", "line 10: write a whole number",
		`line 12: say whether "look"`, "line 12: the mode has another tool", `line 13: "shoe" is not under`, `line 14: "helper" is on line 7 too`,
	} {
		if !strings.Contains(fmt.Sprint(err), "modes.yaml, "+want) {
			t.Errorf("no %q in:\n%v", want, err)
		}
	}
	_, err = w.settings(modesEnv(t, "modes:\n  a:\n\tprompt: x\n"))
	equal(t, strings.Contains(fmt.Sprint(err), "modes.yaml: line 3") && strings.Contains(fmt.Sprint(err), "not tabs"), true)

	s, err := w.settings(modesEnv(t, strings.ReplaceAll(fmt.Sprintf(modesYAML, "http://shop.test", "1s"), " ", "\u00a0")))
	must(t, err)
	equal(t, s.Modes.Servers[0].Header.Get("Authorization"), "Bearer the shop's token")
}

func TestNoToolRunsForSomeoneWhoLostTheirLeaveDuringTheModelCall(t *testing.T) {
	w, shop, _ := shopWorld(t)
	for _, c := range []struct {
		reason string
		cause  func(*caller) error
	}{
		{"NOT_GRANTED", func(p *caller) error { return errOf(w.operator().Revoke(p.ctx, &pb.RevokeRequest{Account: p.account})) }},
		{"NOT_AGREED", func(p *caller) error { return errOf(p.Withdraw(p.ctx, &pb.WithdrawRequest{Host: "anthropic.test"})) }},
		{"PAUSED", func(p *caller) error {
			return errOf(w.operator().SetPolicy(p.ctx, &pb.SetPolicyRequest{Policy: &pb.Policy{Paused: new(true)}}))
		}},
	} {
		p := w.person(c.reason, noLimits(), "claude")
		w.answers(func(call *fakeprovider.Call) {
			if err := c.cause(p); err != nil {
				t.Error(err)
			}
			call.Begin(fakeprovider.Usage{Input: 1})
			call.ToolCall("call_1", "look", "{}")
			call.End(fakeprovider.Done, fakeprovider.Usage{Output: 1})
		})
		a := p.ask(inMode("helper"))
		refused(t, a.err, c.reason)
		equal(t, a.story(), "started unfinished:1")
	}
	equal(t, shop.ran(), []string{})
}

func TestSomeoneDeletedInMidLoopDoesNotComeBack(t *testing.T) {
	w, shop, ada := shopWorld(t)
	w.plays("look {}", "Never.")
	shop.meanwhile(func(context.Context) {
		if _, err := w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Account: ada.account}); err != nil {
			t.Error(err)
		}
	})
	refused(t, ada.ask(inMode("helper")).err, "NOT_GRANTED")
	equal(t, w.sql("SELECT count(*) FROM people"), 0)
}
