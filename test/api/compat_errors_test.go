package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// advice returns what an error tells a client to do.
func (h *heard) advice() string {
	return strings.TrimSpace(fmt.Sprint(h.status, " ", h.get("error.code"), " ", h.header.Get("X-Should-Retry"), " ", h.header.Get("Retry-After")))
}

func TestARefusalHasTheVendorsShapeAndAStatusThatNoClientRetries(t *testing.T) {
	inEachForm(t, func(t *testing.T, f form) {
		w := newWorld(t)
		ada, body := w.known("ada"), f.request("claude", "")
		h := w.bearing("sk-a-vendors-key").sends(f.front, body)
		equal(t, h.advice(), "401 INVALID_TOKEN false")
		mentions(t, h.body, "the person's token")
		equal(t, ada.sends(f.front, body).advice(), "403 NOT_GRANTED false")
		ada.granted(dailyTokens(1200), "claude")

		// The message has the call that gives the agreement.
		h = ada.sends(f.front, body)
		equal(t, h.advice(), "403 NOT_AGREED false")
		var request, path string
		_, call, _ := strings.Cut(h.get("error.message"), "POST ")
		must(t, errOf(fmt.Sscanf(call, "%s as JSON to %s", &request, &path)))
		equal(t, ada.post(strings.TrimSuffix(path, ","), request).status, http.StatusOK)

		equal(t, ada.sends(f.front, strings.Replace(body, "Hi", english(20_000), 1)).advice(), "402 QUESTION_OVER_BUDGET false")
		ada.hears(f.front, body)
		h = ada.sends(f.front, body)
		equal(t, h.advice(), "402 LIMIT_REACHED false")
		equal(t, h.get("error.stipend.resets_at"), "2026-10-26T00:00:00Z")
		shape := " insufficient_quota"
		if f.name == "messages" {
			shape = "error billing_error"
		}
		equal(t, h.get("type")+" "+h.get("error.type"), shape)

		ada.granted(noLimits(), "claude")
		w.setPolicy(&pb.Policy{Paused: new(true)})
		equal(t, ada.sends(f.front, body).advice(), "403 PAUSED false")
		w.block("ada")
		equal(t, ada.sends(f.front, body).advice(), "403 BLOCKED false")
		equal(t, len(w.sent()), 1)
	})
}

func TestAProvidersFailureThatCostNothingSaysWhetherToTryAgain(t *testing.T) {
	inEachForm(t, func(t *testing.T, f form) {
		w := newWorld(t)
		ada := w.person("ada", noLimits(), "local")
		for _, c := range []struct {
			status     int
			wait, want string
		}{
			{429, "59", "503 PROVIDER_BUSY true 59"},
			{429, "60", "503 PROVIDER_BUSY false"},
			{401, "", "403 PROVIDER_KEY false"},
			{404, "", "503 PROVIDER_FAILED false"},
			{400, "", "400 PROVIDER_REFUSED false"},
		} {
			w.answers(func(call *fakeprovider.Call) {
				call.Header().Set("Retry-After", c.wait)
				call.Reply(c.status, `{"error":{"message":"No."}}`)
			})
			w.passes(time.Minute) // and any cool-down with it
			equal(t, ada.sends(f.front, f.request("local", "")).advice(), c.want)
		}
		equal(t, ada.total()[2], 0)
	})
}

func TestAFailureThatWasCountedIsNoServerErrorAndEndsItsStreamWithAnError(t *testing.T) {
	for name, script := range map[string]fakeprovider.Script{
		"cut":    breaksOff,
		"failed": func(c *fakeprovider.Call) { breaksOff(c); c.Fail("overloaded_error", "Overloaded") },
		"silent": func(c *fakeprovider.Call) { c.Begin(fakeprovider.Usage{Input: 1000}) },
	} {
		t.Run(name, func(t *testing.T) {
			inEachForm(t, func(t *testing.T, f form) {
				w := newWorld(t, mostOutput(map[bool]string{true: "1", false: "2"}[name == "silent"]))
				ada, ben := w.person("ada", noLimits(), "claude"), w.person("ben", noLimits(), "claude")
				w.answers(script)
				reason := refusalOf(ben.ask(question("claude", "Hi")).err).reason
				h := ada.sends(f.front, f.request("claude", ""))
				if f.streamed && name != "silent" {
					equal(t, []any{h.status, h.text, h.stop}, []any{200, "Hell", ""})
				} else {
					equal(t, h.advice(), "400 "+reason+" false")
				}
				equal(t, []string{h.failure.Get("type").Str, h.failure.Get("code").Str}, []string{"invalid_request_error", reason})
				equal(t, h.failure.Get("stipend.cost_micros").Int(), ada.total()[4])
				equal(t, ada.total(), ben.total())
			})
		})
	}
}

func TestArgumentsThatAreCutStayInvalidSoThatNoToolRunsOnThem(t *testing.T) {
	inEachForm(t, func(t *testing.T, f form) {
		w := newWorld(t)
		w.answers(func(c *fakeprovider.Call) {
			c.Begin(fakeprovider.Usage{Input: 9})
			c.ToolCall("call_1", "card", `{"front":"ha`)
			c.End(fakeprovider.Done, fakeprovider.Usage{Input: 9, Output: 9})
		})
		want := ` card{"front":"ha`
		if f.name == "messages" && !f.streamed {
			want = ` card{"INVALID_JSON":"{\"front\":\"ha"}`
		}
		equal(t, w.person("ada", noLimits(), "local").hears(f.front, f.request("local", f.tools)).story(), want)
	})
}

func TestAWrongBaseURLOrMethodIsNamed(t *testing.T) {
	w := newWorld(t)
	for _, path := range []string{"/chat/completions", "/v1/v1/messages", "/v1/images/generations", "/v1/messages/count_tokens"} {
		p := w.as("ada").post(path, "{}")
		equal(t, p.fault(), "404 NOT_FOUND")
		mentions(t, p.get("error.message"), "base URL")
	}
	p := w.as("ada").fetch(http.MethodGet, "/v1/responses", nil)
	equal(t, p.fault()+" "+p.header.Get("Allow"), "405 MALFORMED POST")
}
