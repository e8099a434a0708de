package api_test

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// onBehalfOf returns the same caller with that header.
func (c *caller) onBehalfOf(subjects ...string) *caller {
	acting := c.w.withToken(c.token)
	for _, subject := range subjects {
		acting.ctx = metadata.AppendToOutgoingContext(acting.ctx, "stipend-on-behalf-of", subject)
	}
	return acting
}

func namesOf(methods []string) (names []string) {
	for _, method := range methods {
		names = append(names, path.Base(method))
	}
	return names
}

func TestEveryCallAgainstEveryRole(t *testing.T) {
	operators := namesOf(callsOf(pb.AssistantOperator_ServiceDesc))
	persons := slices.DeleteFunc(namesOf(signedInCalls()), func(name string) bool { return slices.Contains(operators, name) })
	support := strings.Fields("ListPeople GetPerson ListCredits ListQuestions ListFigures ListSpend GetOverview AddCredit")
	billing := strings.Fields("AssignPlan AssignGroup AddCredit RevokeCredit RecordUse")
	backend := strings.Fields("Ask Embed Transcribe ListOffered ListOwnFigures ListModes")
	renamed := env{"STIPEND_AUTH_PERSON_SCOPE": "chat", "STIPEND_AUTH_SUPPORT_SCOPE": "desk", "STIPEND_AUTH_BILLING_SCOPE": "shop", "STIPEND_AUTH_BACKEND_SCOPE": "job"}
	for _, c := range []struct {
		settings        env
		scopes          string
		own, forAnother []string
	}{
		{nil, "", persons, nil},
		{nil, "stipend:operator", slices.Concat(operators, persons), nil},
		{nil, "stipend:retention", []string{"ForgetOldFigures"}, nil},
		{nil, "stipend:support", slices.Concat(support, persons), nil},
		{nil, "stipend:billing", slices.Concat(billing, persons), nil},
		{nil, "stipend:backend", nil, backend},
		{nil, "stipend:backend stipend:billing", billing, backend},
		{renamed, "stipend:support stipend:billing stipend:backend", nil, nil},
		{renamed, "chat", persons, nil},
		{renamed, "desk", support, nil},
		{renamed, "shop", billing, nil},
		{renamed, "job", nil, backend},
		{renamed, "job chat", persons, backend},
	} {
		t.Run(c.scopes, func(t *testing.T) {
			w := newWorld(t, conversationsOn, c.settings)
			w.known("ada")
			who := w.as("someone", strings.Fields(c.scopes)...)
			for _, method := range signedInCalls() {
				name := path.Base(method)
				for how, got := range map[string][2]bool{
					"by gRPC":              {refusalOf(who.call(method)).reason != "MISSING_SCOPE", slices.Contains(c.own, name)},
					"by HTTP":              {who.post(method, "{}").header.Get("Stipend-Reason") != "MISSING_SCOPE", slices.Contains(c.own, name)},
					"for another, by gRPC": {refusalOf(who.onBehalfOf("ada").call(method)).reason != "MISSING_SCOPE", slices.Contains(c.forAnother, name)},
					"for another, by HTTP": {who.post(method, "{}", "Stipend-On-Behalf-Of", "ada").header.Get("Stipend-Reason") != "MISSING_SCOPE", slices.Contains(c.forAnother, name)},
				} {
					if got[0] != got[1] {
						t.Errorf("%s %s: allowed is %t", name, how, got[0])
					}
				}
			}
			equal(t, who.fetch(http.MethodGet, "/console/people", nil, "Cookie", "stipend_console_0="+who.token()).status == http.StatusOK, slices.Contains(c.own, "ListPeople"))
		})
	}
}

func TestARoleIsAuditedForAChangeThatItLacksButNotForARead(t *testing.T) {
	w := newWorld(t)
	billing := w.as("shop", "stipend:billing")
	refused(t, billing.call(pb.AssistantOperator_ListPeople_FullMethodName), "MISSING_SCOPE")
	refused(t, billing.call(pb.AssistantOperator_ExportPerson_FullMethodName), "MISSING_SCOPE")
	equal(t, w.audited(), []string{"level=WARN msg=audit operator=shop call=ExportPerson outcome=MISSING_SCOPE"})
}

func TestANightlyJobAsksUnderAPersonsGrantAgreementAndBudget(t *testing.T) {
	w := newWorld(t)
	job, ada := w.as("digest", "stipend:backend"), w.known("ada")
	forAda := job.onBehalfOf("ada")
	refused(t, forAda.ask(question("claude", "Hi")).err, "NOT_GRANTED")
	ada.granted(dailyTokens(1200), "claude")
	refused(t, forAda.ask(question("claude", "Hi")).err, "NOT_AGREED")
	refused(t, errOf(forAda.Agree(forAda.ctx, &pb.AgreeRequest{Assistant: "claude"})), "MISSING_SCOPE")
	ada.agrees("claude")

	forAda.answered(withID(labelled("claude", "digest"), "monday"))
	refused(t, forAda.ask(withID(labelled("claude", "digest"), "monday")).err, "ALREADY_ASKED")
	equal(t, forAda.offered(), ada.offered())
	forAda.stopped()
	ada.stopped()
	equal(t, w.lastSent().Get("metadata.user_id").String(), w.exported("ada").Get("pseudonym").String())
	log := w.questions(&pb.ListQuestionsRequest{})
	equal(t, append(told(log), log[0].GetAskedBy()), []string{"ada claude digest OK 6000", "digest"})
	w.block("ada")
	refused(t, forAda.ask(question("claude", "Hi")).err, "BLOCKED")

	for _, subjects := range [][]string{{""}, {"ada", "ben"}, {strings.Repeat("a", 256)}} {
		refused(t, job.onBehalfOf(subjects...).ask(question("claude", "Hi")).err, "MALFORMED")
	}
	w.person("zoë", noLimits(), "local")
	job.ctx = metadata.AppendToOutgoingContext(job.ctx, "stipend-on-behalf-of-bin", "zoë")
	job.answered(question("local", "Hi"))
}

func TestABackendMakesNoOneKnownAndLeavesTheirClaims(t *testing.T) {
	w, token := claimsWorld(t)
	ada := token(0, "pro", nil)
	ada.agrees("claude")
	job := w.as("digest", "stipend:backend")
	job.onBehalfOf("ada").answered(question("claude", "Hi"))
	equal(t, w.record("ada").GetPerson().GetPlan(), "pro")

	w.setPolicy(&pb.Policy{DefaultPlan: new("pro")})
	refused(t, job.onBehalfOf("deleted").ask(question("claude", "Hi")).err, "NOT_GRANTED")
	refused(t, job.onBehalfOf("deleted").call(pb.Assistant_ListOffered_FullMethodName), "NOT_GRANTED")
	equal(t, w.sql("SELECT count(*) FROM people"), 1)
}
