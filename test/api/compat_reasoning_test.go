package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

const sealedRows = "SELECT count(*) FROM sealed_reasoning"

// signs makes the model think and call a tool.
func (w *world) signs(signature string) {
	w.answers(func(c *fakeprovider.Call) {
		usage := fakeprovider.Usage{Input: 100, Output: 10}
		c.Begin(usage)
		c.Reasoning("A private thought.", signature)
		c.ToolCall(fmt.Sprint("call_", len(w.sent())), "card", "{}")
		c.End(fakeprovider.Done, usage)
	})
}

// getsBack reports whether the provider gets a signature when a client sends these calls' ids.
func (c *caller) getsBack(signature string, ids ...string) bool {
	c.w.t.Helper()
	c.w.reports(10, 1)
	c.hears(chatFront, form{front: chatFront}.request("", chatFront.tools, ids...))
	return strings.Contains(string(c.w.lastSent().Body), signature)
}

func (c *caller) callID(signature string) string {
	c.w.t.Helper()
	c.w.signs(signature)
	return c.hears(chatFront, form{front: chatFront}.request("", chatFront.tools)).calls[0].id
}

func TestSignedReasoningComesBackByTheCallsIDAloneOnAnyReplica(t *testing.T) {
	for protocol, kept := range map[string]string{"anthropic": "c2lnbmVk", "responses": "c2lnbmVk", "gemini": "c2lnbmVk", "openai": "A private thought."} {
		t.Run(protocol, func(t *testing.T) {
			settings := env{"EFFORT": "low"}
			if protocol == "openai" {
				settings["DIALECT"] = "deepseek"
			}
			w, ada := otherWorld(t, protocol, settings)
			second := w.start(assistantEnv(protocol, settings))
			w.signs("c2lnbmVk")

			// An app on Ask keeps the turn whole.
			req := question("other", "Hi")
			req.Tools = []*pb.Tool{{Name: "card", InputSchemaJson: cardSchema}}
			turn := ada.answered(req).finished.GetMessages()[0]
			req.Messages = append(req.Messages, turn, user(toolResult(turn.GetParts()[len(turn.GetParts())-1].GetToolCall().GetCallId(), "Saved", false)))
			ada.answered(req)
			want := string(w.lastSent().Body)
			mentions(t, want, kept)

			for _, f := range chatFronts {
				for _, f := range []form{{f, false}, {f, true}} {
					id := ada.hears(f.front, f.request("other", f.tools)).calls[0].id
					theirs := fmt.Sprintf(`"call_%d"`, len(w.sent()))
					equal(t, len(id) <= 64, true)
					ada.on(second).hears(f.front, f.request("other", f.tools, id))
					equal(t, strings.ReplaceAll(string(w.lastSent().Body), theirs, `"call_1"`), want)
					key := id[len("stp_"):][:22]
					equal(t, w.rowsWith(key), 0)
					equal(t, strings.Contains(w.logged(), key), false)
				}
			}
			equal(t, w.sql(sealedRows), 12)
			equal(t, w.rowsWith("c2lnbmVk")+w.rowsWith("private thought"), 0)
		})
	}
}

func TestAClientThatKeepsReasoningWholeNeedsNothingStored(t *testing.T) {
	for _, protocol := range []string{"anthropic", "responses"} {
		t.Run(protocol, func(t *testing.T) {
			w, ada := otherWorld(t, protocol, env{"EFFORT": "low"})
			w.signs("c2lnbmVk")
			for _, f := range []front{responsesFront, messagesFront} {
				h := ada.hears(f, form{front: f}.request("other", f.tools))
				turn := `{"role":"assistant","content":` + h.get("content") + `}`
				if f.name == "responses" {
					turn = strings.Trim(h.get("output"), "[]")
				}
				id := h.calls[0].id
				body := strings.Replace(form{front: f}.request("other", f.tools, id), fmt.Sprintf(f.called, id), turn, 1)
				for range 2 { // with the row, and without
					ada.hears(f, body)
					equal(t, strings.Count(string(w.lastSent().Body), "c2lnbmVk"), 1)
					w.sql("DELETE FROM sealed_reasoning")
				}
			}
		})
	}
}

func TestSealedReasoningIsOnePersonsLastsUnderADayAndGoesWithThem(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	w.upkeep = 20 * time.Millisecond
	w.replica = w.start(env{"ASSISTANT_CLAUDE_EFFORT": "low"})
	ada, ben := w.person("ada", noLimits(), "claude"), w.person("ben", noLimits(), "claude")
	id := ada.callID("adas")
	equal(t, ben.getsBack("adas", id), false)
	equal(t, ada.getsBack("adas", "stp_"+strings.Repeat("A", 22)+id[26:]), false)
	equal(t, len(w.exported("ada").Get("details.sealedReasoning").Array()), 1)

	w.setClock("2026-10-26T21:00:00Z")
	equal(t, ada.getsBack("adas", id), true)
	ben.callID("bens")
	w.setClock("2026-10-26T21:31:00Z")
	equal(t, ada.getsBack("adas", id), false)
	eventually(t, "it is deleted", func() bool { return w.sql(sealedRows) == 1 })

	must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Account: ben.account})))
	equal(t, w.sql(sealedRows), 0)
}

func TestSealedReasoningHasATotalForEachPerson(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_EFFORT": "low"})
	ada, ben := w.person("ada", noLimits(), "claude"), w.person("ben", noLimits(), "claude")
	bens, large := ben.callID("bens"), strings.Repeat("x", 900<<10)
	var ids []string
	for i := range 20 {
		w.setClock(fmt.Sprintf("2026-10-25T22:31:%02dZ", i))
		ids = append(ids, ada.callID(fmt.Sprint(large, i, "!")))
	}
	between(t, "bytes", w.sql("SELECT sum(octet_length(sealed)) FROM sealed_reasoning"), 15<<20, 16<<20)
	equal(t, []bool{ada.getsBack("x0!", ids[0]), ada.getsBack("x5!", ids[5]), ben.getsBack("bens", bens)}, []bool{false, true, true})
	// A small request cannot unfold into all of it.
	equal(t, ada.getsBack("x19!", ids...), true)
	between(t, "the request", int64(len(w.lastSent().Body)), 1800<<10, 2<<20)
	equal(t, ada.getsBack("xxx", ada.callID(large+large)), false)
}

func TestMessagesShowsThinkingOnlyToAnAppThatAskedForIt(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_EFFORT": "low"})
	ada := w.person("ada", noLimits(), "claude")
	w.plays("~Hm. + Yes.")
	for fields, want := range map[string]string{
		``: "Yes.", `"thinking":{"type":"disabled"}`: "Yes.", `"thinking":{"type":"adaptive"}`: "~Hm. Yes.", `"thinking":{"type":"adaptive","display":"omitted"}`: "Yes.",
	} {
		equal(t, ada.hears(messagesFront, form{messagesFront, true}.request("claude", fields)).story(), want)
		equal(t, ada.hears(messagesFront, form{messagesFront, false}.request("claude", fields)).story(), want)
	}
	equal(t, w.sql(sealedRows), 0)
}
