package api_test

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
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
		t.Run(filepath.Base(dump), func(t *testing.T) {
			shop, w := newWorkshop(t), emptyWorld(t)
			conn, err := pgx.Connect(t.Context(), w.database)
			must(t, err)
			defer conn.Close(t.Context())
			must(t, errOf(conn.Exec(t.Context(), string(readFile(t, dump)))))
			w.replica = w.start(shop.env(t, "1m"))
			w.awaitTools(1)

			var then any
			must(t, json.Unmarshal(readFile(t, strings.TrimSuffix(dump, ".sql")+".json"), &then))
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
			equal(t, w.lastSent().Get("metadata.user_id").String(), w.pseudonymThen(dump))
		})
	}
}

func (w *world) pseudonymThen(dump string) string {
	return regexp.MustCompile(`pseudonym is (\w+)`).FindStringSubmatch(string(readFile(w.t, dump)))[1]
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
	keep("people")(operator.ListPeople(ctx, &pb.ListPeopleRequest{}))
	keep("policy")(operator.GetPolicy(ctx, &pb.GetPolicyRequest{}))
	for _, month := range []string{"2026-09", "2026-10"} {
		keep("figures of " + month)(operator.ListFigures(ctx, &pb.ListFiguresRequest{Month: month, ByDay: true}))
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

// writeRelease stores some of everything through the API, and dumps it.
func writeRelease(t *testing.T, stem string) {
	w, shop := emptyWorld(t), newWorkshop(t)
	w.replica = w.start(shop.env(t, "1m"))
	w.awaitTools(1)
	ctx, operator := t.Context(), w.operator()
	w.setClock("2026-09-30T23:59:59Z")
	ada := w.person("ada", &pb.Limits{DailyCostMicros: new(int64(2_500_000)), MonthlyCostMicros: new(int64(40e6)), DailyTokens: new(int64(2e5)), MonthlyTokens: new(int64(5e6))}, "claude", "local")
	ada.uses("claude", 1000, 200)
	w.setClock("2026-10-25T22:00:00Z")
	ben, cleo, gone := w.person("0b7e6c1a-2f4d-4e8b-9a3c-5d6e7f8a9b0c", noLimits(), "local"), w.person("cleo", noLimits(), "claude"), w.person("gone", noLimits(), "claude")
	ben.uses("local", 500, 100)
	ben.granted(dailyTokens(0), "claude")
	cleo.uses("claude", 7, 3)
	gone.uses("claude", 70, 30)
	must(t, errOf(operator.AddPeople(ctx, &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: "auth0|Ä", Handle: "Ä'; --"}}})))
	must(t, errOf(operator.Revoke(ctx, &pb.RevokeRequest{Account: cleo.account})))
	must(t, errOf(operator.DeletePerson(ctx, &pb.DeletePersonRequest{Account: gone.account})))
	must(t, errOf(operator.SetPolicy(ctx, &pb.SetPolicyRequest{Policy: &pb.Policy{
		DefaultAssistants: []string{"local"}, DefaultBudget: dailyTokens(9000), DailyCapMicros: new(int64(200e6)), MonthlyCapMicros: new(int64(3000e6)),
	}})))

	w.answers(func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 50, Cached: 20})
		c.Text("Hel")
	})
	broken := ada.talk("")
	must(t, errOf(ada.SendTurn(ctx, &pb.SendTurnRequest{ConversationId: broken.id, Message: user(text("Look"), image("image/png", []byte("png")))})))
	broken.rest()
	must(t, errOf(ada.ArchiveConversation(ctx, &pb.ArchiveConversationRequest{ConversationId: broken.id})))
	w.plays("~Hm. + Looking. + look {} + break {}", "A cat.", `pay {"n":1}`)
	k := ada.talk("helper")
	k.send("What is 猫?").rest()
	k.send("Pay").rest()

	w.setClock("2026-10-25T22:30:00Z")
	shown, err := json.MarshalIndent(w.everything(), "", " ")
	must(t, err)
	must(t, os.WriteFile(stem+".json", append(shown, '\n'), 0o644))
	dump, err := exec.Command(rig.Need(t, "pg_dump"), "--no-owner", "--no-privileges", "--column-inserts", w.database).Output()
	must(t, err)
	// Comments and psql's own commands go.
	dump = regexp.MustCompile(`(?m)^(--.*|\\.*|)\n`).ReplaceAll(dump, nil)
	head := "-- Never edit this file. Ada's pseudonym is " + w.lastSent().Get("metadata.user_id").String() + ".\n"
	must(t, os.WriteFile(stem+".sql", append([]byte(head), dump...), 0o644))
}
