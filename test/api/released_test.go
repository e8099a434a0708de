package api_test

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// Each release leaves a dump of a database there, and beside it what the API showed of that.
const released = "../released/"

var release = flag.String("release", "", "write the dump of a new release, under this name")

func TestWhatAnyReleaseStoredOpensWhole(t *testing.T) {
	if *release != "" {
		writeRelease(t, released+*release)
	}
	dumps, _ := filepath.Glob(released + "*.sql")
	equal(t, len(dumps) > 0, true)
	for _, dump := range dumps {
		t.Run(filepath.Base(dump), func(t *testing.T) { opensWhole(t, strings.TrimSuffix(dump, ".sql")) })
	}
}

func TestThisBuildCanBeRecordedAsARelease(t *testing.T) {
	stem := filepath.Join(t.TempDir(), "next")
	writeRelease(t, stem)
	opensWhole(t, stem)
}

func opensWhole(t *testing.T, stem string) {
	shop, w, dump := newWorkshop(t), emptyWorld(t), string(readFile(t, stem+".sql"))
	noted := func(what string) string { return regexp.MustCompile(what + ` is ([\w-]+)`).FindStringSubmatch(dump)[1] }
	conn, err := pgx.Connect(t.Context(), w.database)
	must(t, err)
	defer conn.Close(t.Context())
	must(t, errOf(conn.Exec(t.Context(), dump)))
	w.replica = w.start(shop.env(t, "1m"))
	w.awaitTools(1)

	var then any
	must(t, json.Unmarshal(readFile(t, stem+".json"), &then))
	within(t, "", then, w.everything())

	// A turn that was left waiting goes on, with its history and under the same pseudonym.
	ada := w.as("ada")
	listed, err := ada.ListConversations(t.Context(), &pb.ListConversationsRequest{})
	must(t, err)
	k := &talk{caller: ada, id: listed.GetConversations()[0].GetId()}
	k.rest()
	w.plays("Paid.")
	must(t, k.reply(k.get().GetPermission(), allow))
	equal(t, k.rest(), "[answered][pay?][pay!]Paid.[done]")
	equal(t, w.history(), `[["What is 猫?"],["Looking."],[],["A cat."],["Pay"],[],[]]`)
	equal(t, w.lastSent().Get("messages.1.content.0.signature").String(), "signed")
	equal(t, w.lastSent().Get("metadata.user_id").String(), noted("pseudonym"))

	if filepath.Base(stem) != "v1" {
		w.knowsWhatIsHashedOrSealed(noted("sealed call"))
	}
}

// knowsWhatIsHashedOrSealed checks what no call shows, and only later calls meet.
func (w *world) knowsWhatIsHashedOrSealed(call string) {
	t, dora := w.t, w.as("dora")
	refused(t, dora.ask(storedQuestion()).err, "ALREADY_ASKED")
	refused(t, errOf(w.as("deleted spammer").Agree(t.Context(), &pb.AgreeRequest{Assistant: "local"})), "BLOCKED")
	before := w.known("dora").total()
	must(t, errOf(w.operator().RecordUse(t.Context(), storedRecord())))
	equal(t, w.known("dora").total(), before)
	held, _ := dora.heldInput(question("local", "Hello"))
	between(t, "held with the raised allowance", held, 500, 750)
	equal(t, dora.on(w.start(withEffort)).getsBack("doras", call), true)
}

func readFile(t *testing.T, name string) []byte {
	data, err := os.ReadFile(name)
	must(t, err)
	return data
}

// everything returns all that the API shows of the database, and the sums of the migrations.
func (w *world) everything() map[string]any {
	all, ctx, operator := map[string]any{}, w.t.Context(), w.operator()
	keep := func(name string) func(proto.Message, error) {
		return func(m proto.Message, err error) {
			must(w.t, err)
			text, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m)
			must(w.t, err)
			var value any
			must(w.t, json.Unmarshal(text, &value))
			all[name] = value
		}
	}
	people, err := operator.ListPeople(ctx, &pb.ListPeopleRequest{})
	keep("people")(people, err)
	for _, p := range people.GetPeople() {
		keep("record of " + p.GetSubject())(operator.GetPerson(ctx, &pb.GetPersonRequest{Account: p.GetAccount()}))
		all["export of "+p.GetSubject()] = w.exported(p.GetSubject()).Value()
	}
	keep("plans")(operator.ListPlans(ctx, &pb.ListPlansRequest{}))
	keep("groups")(operator.ListGroups(ctx, &pb.ListGroupsRequest{}))
	alerts, err := operator.ListAlerts(ctx, &pb.ListAlertsRequest{})
	keep("alerts")(&pb.ListAlertsResponse{Alerts: alerts.GetAlerts()}, err) // the rest tells of settings
	keep("policy")(operator.GetPolicy(ctx, &pb.GetPolicyRequest{}))
	for _, month := range []string{"2026-09", "2026-10"} {
		keep("figures of " + month)(operator.ListFigures(ctx, &pb.ListFiguresRequest{Month: month, ByDay: true}))
		keep("spend of " + month)(operator.ListSpend(ctx, &pb.ListSpendRequest{Month: month, By: []string{"model", "plan", "group", "label"}}))
	}
	keep("revoked")(w.as("cleo").ListOffered(ctx, &pb.ListOfferedRequest{}))
	ada := w.as("ada")
	keep("offered")(ada.ListOffered(ctx, &pb.ListOfferedRequest{}))
	for _, archived := range []bool{false, true} {
		listed, err := ada.ListConversations(ctx, &pb.ListConversationsRequest{Archived: archived})
		keep(fmt.Sprint("conversations, archived ", archived))(listed, err)
		for _, c := range listed.GetConversations() {
			keep("events of " + c.GetId())(ada.ListEvents(ctx, &pb.ListEventsRequest{ConversationId: c.GetId()}))
		}
	}
	migrations, _ := filepath.Glob("../../internal/postgres/migrations/*.sql")
	for _, file := range migrations {
		all["migration "+filepath.Base(file)] = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.ReplaceAll(string(readFile(w.t, file)), "\r", ""))))
	}
	return all
}

// within checks that all that was there still is. Fields may have been added.
func within(t *testing.T, path string, then, now any) {
	switch old := then.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range old {
			within(t, path+"/"+name, value, fields[name])
		}
	case []any:
		if list, _ := now.([]any); len(list) != len(old) {
			t.Errorf("%s had %d entries, and has %d", path, len(old), len(list))
		} else {
			for i := range old {
				within(t, fmt.Sprint(path, "/", i), old[i], list[i])
			}
		}
	default:
		if then != now {
			t.Errorf("%s was %v, and is %v", path, then, now)
		}
	}
}
