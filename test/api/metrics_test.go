package api_test

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/instance"
)

func (w *world) metrics() string { return w.bearing("").fetch(http.MethodGet, "/metrics", nil).body }

func (w *world) metric(series string) string {
	_, after, _ := strings.Cut(w.metrics(), "\n"+series+" ")
	value, _, _ := strings.Cut(after, "\n")
	return value
}

func TestMetricsCountQuestionsAndNameNoPerson(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada-lovelace", noLimits(), "claude")
	ada.uses("claude", 1000, 200)
	ada.uses("claude", 10, 9000)
	refused(t, ada.ask(question("typed-by-a-client", "Hi")).err, "NOT_GRANTED")
	refused(t, w.bearing("").ask(question("claude", "Hi")).err, "INVALID_TOKEN")
	w.answers(func(c *fakeprovider.Call) { c.Begin(fakeprovider.Usage{Input: 5}); c.Text("Hel") })
	refused(t, ada.ask(question("claude", "Hi")).err, "PROVIDER_FAILED")
	defer w.pauses(1, 1)()
	ada.begin(question("claude", "Hi"))

	for series, want := range map[string]string{
		`stipend_questions_total{assistant="claude",outcome="OK"}`:              "2",
		`stipend_questions_total{assistant="claude",outcome="PROVIDER_FAILED"}`: "1",
		`stipend_questions_total{assistant="",outcome="NOT_GRANTED"}`:           "1",
		`stipend_calls_total{method="Ask",outcome="INVALID_TOKEN"}`:             "1",
		`stipend_tokens_total{assistant="claude",kind="input"}`:                 "1015",
		`stipend_cost_micros_total{assistant="local"}`:                          "0",
		`stipend_first_text_seconds_count{assistant="claude"}`:                  "4",
		`stipend_overruns_total{assistant="claude"}`:                            "1",
		`stipend_estimates_total{assistant="claude"}`:                           "1",
		`stipend_open_questions`:                                                "1",
	} {
		if got := w.metric(series); got != want {
			t.Errorf("%s is %q, want %s", series, got, want)
		}
	}
	equal(t, w.metric(`stipend_cost_micros_total{assistant="claude"}`), strconv.FormatInt(ada.total()[4], 10))
	equal(t, regexp.MustCompile("lovelace|typed-by|"+ada.account+"|"+claudeKey).FindString(w.metrics()), "")
}

func TestMetricsCanMoveToAnAddressOfTheirOwn(t *testing.T) {
	w := newWorld(t, env{"STIPEND_METRICS_ADDR": "127.0.0.1:0"})
	equal(t, w.bearing("").fetch(http.MethodGet, "/metrics", nil).status, 404)
	there := w.bearing("").on(&replica{Instance: &instance.Instance{HTTPAddr: w.MetricsAddr}})
	equal(t, strings.Contains(there.fetch(http.MethodGet, "/metrics", nil).body, "\nstipend_ready 1\n"), true)
}

func TestEachOperatorChangeLeavesOneAuditLine(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada\nlevel=INFO msg=audit call=Forged", dailyTokens(7), "claude")
	ada.seen()
	refused(t, errOf(w.operator().Change(t.Context(), &pb.ChangeRequest{Account: ada.account})), "INVALID_LIMIT")
	w.setPolicy(&pb.Policy{Paused: new(true)})
	must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Account: ada.account})))

	var calls []string
	for _, line := range regexp.MustCompile(`(?m)^\S+ level=INFO msg=audit operator=the-operator call=(\w+) (.*)`).FindAllStringSubmatch(w.logged(), -1) {
		calls = append(calls, line[1])
		if line[1] == "Grant" && (!strings.Contains(line[2], ada.account) || !strings.Contains(line[2], "daily_tokens")) {
			t.Errorf("the line does not say who got what: %s", line[0])
		}
	}
	equal(t, calls, []string{"AddPeople", "Grant", "SetPolicy", "DeletePerson"})
	equal(t, strings.Contains(w.logged(), "\nlevel=INFO msg=audit call=Forged"), false)
}

func TestOnePersonCannotFillAReplicaWithStreamsThatNeverAsk(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_OPEN": "65"})
	ada, ben := w.person("ada", noLimits(), "local"), w.person("ben", noLimits(), "local")
	for range 64 {
		must(t, errOf(ada.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, pb.Assistant_Ask_FullMethodName)))
	}
	eventually(t, "they are open", func() bool { return w.metric("stipend_open_questions") == "64" })
	refused(t, ada.ask(question("local", "Hi")).err, "TOO_MANY_AT_ONCE")
	ben.uses("local", 1, 1)
}
