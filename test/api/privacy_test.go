package api_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// joined joins an export's pieces, which must make valid JSON.
func joined[T any, P interface {
	*T
	GetJson() string
}](stream grpc.ServerStreamingClient[T], err error) (gjson.Result, error) {
	var whole strings.Builder
	for err == nil {
		var piece P
		piece, err = stream.Recv()
		whole.WriteString(piece.GetJson())
	}
	if !errors.Is(err, io.EOF) {
		return gjson.Result{}, err
	} else if !gjson.Valid(whole.String()) {
		return gjson.Result{}, errors.New("the export is not JSON")
	}
	return gjson.Parse(whole.String()), nil
}

func (c *caller) ownData() gjson.Result {
	c.w.t.Helper()
	data, err := joined(c.ExportOwnData(c.ctx, &pb.ExportOwnDataRequest{}))
	must(c.w.t, err)
	return data
}

func (w *world) exported(subject string) gjson.Result {
	w.t.Helper()
	data, err := joined(w.operator().ExportPerson(w.t.Context(), &pb.ExportPersonRequest{Subject: subject}))
	must(w.t, err)
	return data
}

// exportedAs has each table with a person's data, and where that shows in an export.
var exportedAs = map[string]string{
	"people": "person.subject", "grants": "person.assistants.0.grantedAt", "agreements": "agreements.0.host", "past_agreements": "pastAgreements.0.withdrawnAt",
	"holds": "holds.0.questionId", "figures": "figures.0.requests", "monthly_use": "person.usedThisMonth.tokens", "credits": "credits.0.reason",
	"credit_charges": "creditCharges.0.credit", "refusals": "refusals.0.reason", "alerts": "alerts.0.body.type", "conversations": "conversations.0.conversation.id",
	"questions": "questions.0.id", "sealed_reasoning": "details.sealedReasoning.turns",
	// A lapsed hold is a copy of its row in the log.
	"lapsed_holds": "questions.0.id",
}

func TestAnAccessRequestGetsAllThatIsStoredAndOnlyThePersonGetsTheirText(t *testing.T) {
	w, _ := alertingWorld(t, conversationsOn)
	ada, ben := w.person("ada", dailyCost(1000), "claude"), w.person("ben", noLimits(), "claude")
	ben.talk("").send("Ben's words").rest()
	must(t, errOf(w.operator().AddCredit(t.Context(), &pb.AddCreditRequest{Subject: "ada", Id: "gift", CostMicros: 9_000_000, Reason: "Sorry"})))
	must(t, errOf(ada.Withdraw(t.Context(), &pb.WithdrawRequest{Host: "anthropic.test"})))
	refused(t, ada.ask(question("claude", "Hi")).err, "NOT_AGREED")
	ada.agrees("claude")
	created, err := ada.CreateConversation(t.Context(), &pb.CreateConversationRequest{Title: "private title", System: "private prompt"})
	must(t, err)
	(&talk{caller: ada, id: created.GetConversation().GetId()}).send("private \"words\" 猫").rest()
	defer w.pauses(1, 1)()
	ada.begin(question("claude", "Hi"))
	w.block("ada")

	byOperator, own := w.exported("ada"), ada.ownData()
	equal(t, int(w.sql(`SELECT count(*) FROM information_schema.columns WHERE column_name = 'account' AND table_schema = current_schema()
		AND table_name <> 'waiters'`)), len(exportedAs)) // a place in line lasts only as long as its call
	for table, path := range exportedAs {
		if w.sql("SELECT count(*) FROM " + table); byOperator.Get(path).String() == "" || own.Get(path).Raw != byOperator.Get(path).Raw {
			t.Errorf("%s is not at %s in both:\n%s\n%s", table, path, byOperator.Raw, own.Raw)
		}
	}
	equal(t, byOperator.Get("details.blockedAt").Time().Equal(w.now()), true)
	equal(t, byOperator.Get("pseudonym").String(), w.lastSent().Get("metadata.user_id").String())
	equal(t, strings.Contains(byOperator.Raw, "private") || strings.Contains(byOperator.Raw, "Hello"), false)
	equal(t, strings.Contains(own.Raw+byOperator.Raw, "Ben") || strings.Contains(own.Raw+byOperator.Raw, ben.account), false)
	talked := own.Get("conversations.0")
	equal(t, talked.Get(`[conversation.title,system,events.0.message.parts.0.text]`).Raw, `["private title","private prompt","private \"words\" 猫"]`)
	equal(t, strings.Contains(talked.Get("events.#.textDelta.text").Raw, "Hello"), true)
	equal(t, strings.HasPrefix(ada.post(pb.Assistant_ExportOwnData_FullMethodName, "{}").body, "event: json\n"), true)

	equal(t, w.as("stranger").ownData().Get("person").Raw, `{"subject":"stranger"}`)
	equal(t, w.rowsWith("stranger"), 0)
	refused(t, errOf(joined(w.operator().ExportPerson(t.Context(), &pb.ExportPersonRequest{Subject: "stranger"}))), "NOT_FOUND")
}

func TestALargeExportComesWholeAndWaitsForItsCallersRate(t *testing.T) {
	w := newWorld(t, conversationsOn)
	ada := w.person("ada", noLimits(), "claude")
	photo, words := bytes.Repeat([]byte("photo"), 700_000), strings.Repeat("猫\"", 300_000)
	for range 7 {
		k := ada.talk("")
		must(t, k.sendTo("claude", image("image/png", photo), text(words)))
		k.rest()
	}
	w.sql(`INSERT INTO questions SELECT (jsonb_populate_record(q, jsonb_build_object('id', gen_random_uuid(), 'day', day - n % 80))).*
		FROM questions q, generate_series(1, 200) n`)
	w.restart(env{"STIPEND_PERSON_MIB_PER_SECOND": "1"}) // with conversations off, those that are stored still count

	own := ada.ownData()
	equal(t, own.Get("questions.#").Int(), 7*201)
	equal(t, own.Get("conversations.#").Int(), 7)
	for _, parts := range own.Get("conversations.#.events.0.message.parts").Array() {
		equal(t, parts.Get("0.image.data").String() == base64.StdEncoding.EncodeToString(photo) && parts.Get("1.text").String() == words, true)
	}
	eventually(t, "nothing stays counted", func() bool { return w.number("stipend_buffered_bytes") == 0 })
}

func TestAgreementsKeepABoundedHistory(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude", "local")
	agreed := moment("2026-10-25T22:30:00Z")
	w.setClock("2026-10-26T00:00:00Z")
	for range 2 { // the second finds none
		must(t, errOf(ada.Withdraw(t.Context(), &pb.WithdrawRequest{Host: "Anthropic.test"})))
	}
	ada.agrees("claude")
	w.setClock("2026-10-27T00:00:00Z")
	must(t, errOf(w.operator().Revoke(t.Context(), &pb.RevokeRequest{Subject: "ada"})))
	equal(t, w.record("ada").GetPastAgreements(), []*pb.PastAgreement{
		{Host: "anthropic.test", AgreedAt: agreed, WithdrawnAt: moment("2026-10-26T00:00:00Z")},
		{Host: "anthropic.test", AgreedAt: moment("2026-10-26T00:00:00Z"), WithdrawnAt: moment("2026-10-27T00:00:00Z"), Revoked: true},
		{Host: "ollama", AgreedAt: agreed, WithdrawnAt: moment("2026-10-27T00:00:00Z"), Revoked: true},
	})

	w.sql("INSERT INTO past_agreements (account, host, agreed_at, withdrawn_at, revoked) SELECT $1::uuid, 'h', now(), now(), false FROM generate_series(1, 997)", ada.account)
	ada.granted(noLimits(), "claude")
	ada.agrees("claude")
	must(t, errOf(ada.Withdraw(t.Context(), &pb.WithdrawRequest{Host: "anthropic.test"})))
	past := w.record("ada").GetPastAgreements()
	equal(t, len(past), 1000)
	equal(t, past[0].GetRevoked() && past[999].GetHost() == "anthropic.test", true)

	ada.agrees("claude")
	must(t, errOf(w.operator().DeletePerson(t.Context(), &pb.DeletePersonRequest{Subject: "ada"})))
	equal(t, w.rowsWith(ada.account), 0)
}

func TestAuditLinesNamePeopleByAccountOnly(t *testing.T) {
	w := newWorld(t)
	w.claudePlan("pro", noLimits())
	w.setGroup("smiths", noLimits())
	const subject = "lovelace@example.com"
	op, ctx, one := w.operator(), t.Context(), []string{subject}
	before := len(w.audited())
	added, err := op.AddPeople(ctx, &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: subject, Handle: "lovelace"}}})
	must(t, errors.Join(err,
		errOf(op.Grant(ctx, &pb.GrantRequest{Subject: subject, Subjects: one, Assistants: []string{"claude"}, Budget: noLimits()})),
		errOf(op.Change(ctx, &pb.ChangeRequest{Subject: subject, Assistants: []string{"local"}, Budget: noLimits()})),
		errOf(op.AssignPlan(ctx, &pb.AssignPlanRequest{Subject: subject, Subjects: one, Plan: "pro"})),
		errOf(op.AssignGroup(ctx, &pb.AssignGroupRequest{Subject: subject, Subjects: one, Group: "smiths"})),
		errOf(op.AddCredit(ctx, &pb.AddCreditRequest{Subject: subject, Id: "gift", CostMicros: 1, Reason: "for lovelace"})),
		errOf(op.RevokeCredit(ctx, &pb.RevokeCreditRequest{Subject: subject, Id: "gift"})),
		errOf(op.RecordUse(ctx, &pb.RecordUseRequest{Subject: subject, Id: "job", CostMicros: 1})),
		errOf(op.BlockPerson(ctx, &pb.BlockPersonRequest{Subject: subject})),
		errOf(op.UnblockPerson(ctx, &pb.UnblockPersonRequest{Subject: subject})),
		errOf(joined(op.ExportPerson(ctx, &pb.ExportPersonRequest{Subject: subject}))),
		errOf(op.Revoke(ctx, &pb.RevokeRequest{Subject: subject})),
	))
	refused(t, w.as(subject).call(pb.AssistantOperator_ListPeople_FullMethodName), "MISSING_SCOPE")
	must(t, errOf(op.DeletePerson(ctx, &pb.DeletePersonRequest{Subject: subject})))

	lines := w.audited()[before:]
	equal(t, len(lines), 14)
	for _, line := range lines {
		equal(t, strings.Count(line, added.GetPeople()[0].GetAccount()), 1)
	}
	equal(t, strings.Contains(w.logged(), "lovelace"), false)
}
