package api_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

const webhookSecret = "whsec_YSB3ZWJob29rIHNlY3JldCBmb3IgdGhlIHRlc3Rz"

type delivery struct {
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

// A receiver is the operator's webhook.
type receiver struct {
	w        *world
	settings env

	mu         sync.Mutex
	reply      http.HandlerFunc
	deliveries []delivery
}

func alertingWorld(t *testing.T, envs ...env) (*world, *receiver) {
	r := &receiver{reply: func(http.ResponseWriter, *http.Request) {}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		d := delivery{Headers: env{"path": req.URL.Path}, Body: string(body)}
		for name := range req.Header {
			d.Headers[strings.ToLower(name)] = req.Header.Get(name)
		}
		r.mu.Lock()
		r.deliveries = append(r.deliveries, d)
		reply := r.reply
		r.mu.Unlock()
		reply(w, req)
	}))
	t.Cleanup(server.Close)
	r.settings = env{"STIPEND_WEBHOOK_URL": server.URL + "/secret-path", "STIPEND_WEBHOOK_SECRET": webhookSecret}
	r.w = newWorld(t, append([]env{r.settings}, envs...)...)
	return r.w, r
}

func (r *receiver) replies(reply http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reply = reply
}

func (r *receiver) got() []delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.deliveries)
}

// take waits until no alert is left to deliver, and tells the new deliveries in order as "type scope whose limit period used".
func (r *receiver) take() (lines []string) {
	r.w.t.Helper()
	eventually(r.w.t, "all alerts are delivered", func() bool { return r.w.sql("SELECT count(*) FROM alerts WHERE delivered_at IS NULL") == 0 })
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range r.deliveries {
		var words []string
		for _, value := range gjson.Get(d.Body, "[type,data.scope,data.subject,data.id,data.limit,data.period,data.used]").Array() {
			words = append(words, value.String())
		}
		lines = append(lines, strings.Join(words, " "))
	}
	r.deliveries = nil
	return slices.Sorted(slices.Values(lines))
}

func TestALimitAlertsOnceAt80PercentAndOnceWhenItRunsOutInEachPeriod(t *testing.T) {
	w, r := alertingWorld(t)
	ada := w.person("ada", dailyTokens(10_000), "claude")
	ada.uses("claude", 7000, 999)
	equal(t, r.take(), nil)
	ada.uses("claude", 1, 0)
	eventually(t, "it comes", func() bool { return len(r.got()) == 1 })
	equal(t, r.got()[0].Body, `{"type":"limit.near","timestamp":"2026-10-25T22:30:00Z","data":{"scope":"person","limit":"daily_tokens","account":"`+ada.account+
		`","subject":"ada","credit_micros":0,"period":"2026-10-25","amount":10000,"used":8000,"resets_at":"2026-10-26T00:00:00Z"}}`)
	r.take()

	// What is left is too little for any question, which only the next one shows.
	there := ada.on(w.start(r.settings))
	there.uses("claude", 1900, 1)
	equal(t, r.take(), nil)
	for _, c := range []*caller{ada, there, ada} {
		c.stopped()
	}
	equal(t, r.take(), []string{"limit.reached person ada daily_tokens 2026-10-25 9901"})

	w.setClock("2026-10-26T00:00:00Z")
	ada.uses("claude", 9000, 1000)
	equal(t, r.take(), []string{"limit.near person ada daily_tokens 2026-10-26 10000", "limit.reached person ada daily_tokens 2026-10-26 10000"})
}

func TestGroupsPlansAndTheCapAlertWhenManyPassAMarkTogether(t *testing.T) {
	w, r := alertingWorld(t)
	const people, cost = 8, 6000
	limit := new(int64(people * cost * 10 / 8))
	w.setPlan(&pb.Plan{Id: "pro", Assistants: []string{"claude"}, SharedBudget: &pb.Limits{MonthlyCostMicros: limit}, MaxOutputTokens: new(int32(256))})
	w.setGroup("smiths", &pb.Limits{DailyCostMicros: limit})
	w.setPolicy(&pb.Policy{MonthlyCapMicros: limit})
	replicas, release := []*replica{w.replica, w.start(r.settings), w.start(r.settings)}, w.pauses(1000, 200)
	var open []*answer
	for i := range people {
		open = append(open, w.member(fmt.Sprint("p", i), "pro").joins("smiths").on(replicas[i%3]).begin(question("claude", "Hi")))
	}
	release()
	for _, a := range open {
		must(t, a.rest().err)
	}
	equal(t, r.take(), []string{
		"limit.near group smiths daily_cost_micros 2026-10-25 48000", "limit.near instance monthly_cap_micros 2026-10 48000",
		"limit.near plan pro monthly_cost_micros 2026-10 48000",
	})
	w.operator().records("p0", "image", 12_000)
	equal(t, len(r.take()), 3)
}

func TestCreditAlertsOnceUntilMoreIsAdded(t *testing.T) {
	w, r := alertingWorld(t)
	ada := w.person("ada", dailyCost(0), "claude")
	ada.stopped()
	w.topUp("ada", "first", 6100, nil)
	ada.uses("claude", 50, 390)
	equal(t, r.take(), nil)
	ada.stopped() // 100 is left
	ada.stopped()
	equal(t, r.take(), []string{"credit.exhausted ada"})
	w.topUp("ada", "second", 5900, nil)
	ada.uses("claude", 50, 390)
	equal(t, r.take(), []string{"credit.exhausted ada"})
}

func TestALapsedHoldAlertsToo(t *testing.T) {
	w, r := alertingWorld(t, env{"STIPEND_HOLD_LEASE": "200ms"})
	ada := w.person("ada", dailyTokens(1000), "local")
	w.sql(`INSERT INTO holds (id, account, day, assistant, tokens, cost_micros, estimated_input_tokens, estimated_output_tokens, estimated_cost_micros,
		lease_until, admitted_at, label) VALUES (gen_random_uuid(), $1, '2026-10-25', 'local', 1000, 0, 800, 50, 0, now(), now(), 'chat')`, ada.account)
	eventually(t, "it lapses", func() bool { return ada.total()[0] == 1 })
	equal(t, r.take(), []string{"limit.near person ada daily_tokens 2026-10-25 850"})
	equal(t, told(w.questions(&pb.ListQuestionsRequest{})), []string{"ada local chat INTERRUPTED 0"})
}

func TestAnAlertIsRetriedUnderOneIDForADayAndFollowsNoRedirect(t *testing.T) {
	w, r := alertingWorld(t)
	r.replies(func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, "/elsewhere", http.StatusTemporaryRedirect)
	})
	w.person("ada", dailyTokens(10_000), "local").uses("local", 8000, 1)
	// The database's clock can't be moved, so each wait is read and then cut short.
	w.sql("CREATE TABLE waits (n serial, seconds bigint)")
	w.sql(`CREATE FUNCTION skip_wait() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN INSERT INTO waits (seconds) VALUES (extract(epoch FROM NEW.due_at - now())); NEW.due_at = now(); RETURN NEW; END'`)
	w.sql("CREATE TRIGGER skip_wait BEFORE UPDATE OF result ON alerts FOR EACH ROW WHEN (NEW.due_at IS NOT NULL) EXECUTE FUNCTION skip_wait()")
	w.sql("UPDATE alerts SET attempts = 0, due_at = now()")
	for range 3 { // each looks for due alerts twice a second
		w.start(r.settings)
	}
	eventually(t, "it is given up", func() bool { return w.sql("SELECT count(*) FROM alerts WHERE due_at IS NULL") == 1 })

	equal(t, w.sql("SELECT seconds FROM waits ORDER BY n LIMIT 1") <= 9, true)
	equal(t, w.sql("SELECT sum(seconds)::bigint FROM waits") >= 24*60*60, true)
	got := r.got()
	for _, d := range got {
		equal(t, [3]string{d.Headers["webhook-id"], d.Headers["path"], d.Body}, [3]string{got[0].Headers["webhook-id"], "/secret-path", got[0].Body})
	}
	equal(t, strings.Contains(w.logged(), "gave up an alert") && strings.Contains(w.logged(), "HTTP 307") && !strings.Contains(w.logged(), "secret-path"), true)
}

func TestAReceiverThatHangsDelaysNoQuestionAndAnotherReplicaDelivers(t *testing.T) {
	w, r := alertingWorld(t)
	r.replies(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	for i := range 20 {
		w.person(fmt.Sprint("p", i), dailyTokens(1200), "local").uses("local", 68, 1132)
	}
	eventually(t, "the receiver has many", func() bool { return len(r.got()) >= 32 })
	w.person("ben", noLimits(), "local").uses("local", 1, 1)
	equal(t, w.sql("SELECT count(*) FROM alerts WHERE delivered_at IS NULL"), 40)

	r.replies(func(http.ResponseWriter, *http.Request) {})
	w.restart(r.settings)
	equal(t, len(slices.Compact(r.take())), 40)
}

func TestAnotherLibraryVerifiesTheSignatures(t *testing.T) {
	if _, err := os.Stat("../../tools/node_modules/standardwebhooks"); err != nil {
		rig.Skip(t, "standardwebhooks is not installed: make tools/node_modules")
	}
	const nextSecret, wrongSecret = "whsec_dGhlIHNlY3JldCB0aGF0IHJlcGxhY2VzIGl0", "whsec_c29tZW9uZSBlbHNlJ3Mgd2ViaG9vayBzZWNyZXQ="
	w, r := alertingWorld(t, env{"STIPEND_WEBHOOK_SECRET": webhookSecret + " " + nextSecret})
	w.person("zoë <\"猫\">", dailyTokens(10_000), "local").uses("local", 8000, 1)
	eventually(t, "it comes", func() bool { return len(r.got()) == 1 })
	sent, err := json.Marshal(r.got()[0])
	must(t, err)
	verify := exec.CommandContext(t.Context(), rig.Need(t, "node"), "-e", `
		const {Webhook} = require("standardwebhooks"), [sent, ...secrets] = process.argv.slice(1), {headers, body} = JSON.parse(sent);
		for (const secret of secrets) {
			try { console.log(new Webhook(secret).verify(body, headers).data.subject) } catch (e) { console.log(e.message) }
		}`, string(sent), webhookSecret, nextSecret, wrongSecret)
	verify.Dir = "../../tools"
	out, err := verify.CombinedOutput()
	must(t, err)
	equal(t, string(out), "zoë <\"猫\">\nzoë <\"猫\">\nNo matching signature found\n")
}

func TestWebhookSettingsAreCheckedAndNeverQuoted(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	for name, settings := range map[string][2]string{
		"STIPEND_WEBHOOK_SECRET: STIPEND_WEBHOOK_URL needs it": {"http://hook.test/hush", ""},
		"STIPEND_WEBHOOK_SECRET: write whsec_":                 {"http://hook.test/hush", "hush hush!"},
		"STIPEND_WEBHOOK_URL: write a URL":                     {"hook.test/hush", webhookSecret},
	} {
		_, err := w.settings(env{"STIPEND_WEBHOOK_URL": settings[0], "STIPEND_WEBHOOK_SECRET": settings[1]})
		equal(t, strings.HasPrefix(fmt.Sprint(err), name) && !strings.Contains(err.Error(), "hush"), true)
	}
	w.replica = w.start()
	w.person("ada", dailyTokens(1200), "local").uses("local", 1000, 200)
	equal(t, w.sql("SELECT count(*) FROM alerts"), 0)
}
