package api_test

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

var compatibleRoutes = []struct{ method, path string }{
	{http.MethodPost, "/v1/chat/completions"}, {http.MethodPost, "/v1/responses"}, {http.MethodPost, "/v1/messages"},
	{http.MethodPost, "/v1/embeddings"}, {http.MethodPost, "/v1/audio/transcriptions"}, {http.MethodGet, "/v1/models"}, {http.MethodGet, "/v1/models/claude"},
}

func TestEveryCompatibleRouteChecksTheTokenTheRoleAndTheRate(t *testing.T) {
	w := newWorld(t, env{"STIPEND_PERSON_CALLS_PER_SECOND": "1"})
	w.known("ada")
	for _, route := range compatibleRoutes {
		equal(t, w.bearing("").fetch(route.method, route.path, nil).fault(), "401 INVALID_TOKEN")
		for _, scope := range []string{"stipend:retention", "stipend:backend"} {
			equal(t, w.as(scope+route.path, scope).fetch(route.method, route.path, nil).fault(), "403 MISSING_SCOPE")
		}
		equal(t, w.as("boss"+route.path, "stipend:operator").fetch(route.method, route.path, nil, "Stipend-On-Behalf-Of", "ada").fault(), "403 MISSING_SCOPE")
		noisy := w.as("noisy" + route.path)
		eventually(t, route.path+" is refused", func() bool {
			p := noisy.fetch(route.method, route.path, nil)
			return p.fault() == "429 TOO_MANY_AT_ONCE" && p.get("error.stipend.limit") == "calls_per_second" && p.header.Get("Retry-After") != ""
		})
	}
}

func TestACompatibleRequestIsCountedBeforeItIsHeld(t *testing.T) {
	for _, route := range compatibleRoutes[:5] {
		t.Run(route.path, func(t *testing.T) {
			w := newWorld(t)
			ada := w.as("ada")
			conn := ada.rawPost(route.path, 60<<20, "")
			resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
			must(t, err)
			equal(t, resp.StatusCode, http.StatusRequestEntityTooLarge)
			must(t, errors.Join(conn.Close(), resp.Body.Close()))

			conn = ada.rawPost(route.path, 30<<20, "{")
			eventually(t, "it counts", func() bool { return w.number(buffered) >= 30<<20 })
			must(t, conn.Close())
			eventually(t, "it counts no more", func() bool { return w.number(buffered)+w.number("stipend_open_questions") == 0 })

			w.restart(env{"STIPEND_PROVIDER_TIMEOUT": "2s"})
			reply, err := io.ReadAll(ada.rawPost(route.path, 2000, "{"))
			must(t, err)
			mentions(t, string(reply), "The request stopped coming")
		})
	}
}

func TestACompatibleRequestCountsAsWhatItUnfoldsInto(t *testing.T) {
	for _, f := range chatFronts {
		t.Run(f.name, func(t *testing.T) {
			w := newWorld(t)
			defer w.pauses(1, 1)()
			body := strings.Replace(form{front: f}.request("local", ""), `"Hi"`, "["+strings.Repeat(`{"type":"text","text":"a"},`, 10_000)+`{"type":"text","text":"a"}]`, 1)
			w.person("ada", noLimits(), "local").rawPost(f.path, len(body), body)
			eventually(t, "it is asked", func() bool { return len(w.sent()) == 1 })
			equal(t, w.number(buffered) > 20*10_000*5, true)
		})
	}
}

func TestACompatibleClientThatStopsReadingOrLeavesIsCountedAndLetGo(t *testing.T) {
	inEachForm(t, func(t *testing.T, f form) {
		w := newWorld(t, env{"STIPEND_PROVIDER_TIMEOUT": "3s"})
		ada, body := w.person("ada", noLimits(), "claude"), f.request("claude", "")
		w.answers(func(c *fakeprovider.Call) {
			c.Answer(fakeprovider.Usage{Input: 1, Output: 5}, slices.Repeat([]string{document}, 100)...)
		})
		ada.rawPost(f.path, len(body), body)
		eventually(t, "it is counted", func() bool { return ada.total()[3] == 5 })
		eventually(t, "it is let go", func() bool { return w.number(buffered)+w.number("stipend_open_questions") == 0 })

		release := w.pauses(1, 70)
		conn := ada.rawPost(f.path, len(body), body)
		eventually(t, "it is asked", func() bool { return len(w.sent()) == 2 })
		must(t, conn.Close())
		release()
		eventually(t, "it is counted exactly", func() bool { total := ada.total(); return total[3] == 75 && total[1] == 0 })
	})
}
