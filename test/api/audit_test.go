package api_test

import (
	"regexp"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// audited returns the audit lines from their level on.
func (w *world) audited() []string {
	return regexp.MustCompile(`level=\w+ msg=audit .*`).FindAllString(w.logged(), -1)
}

func TestDenialsAndRefusedChangesAreAuditedWithoutTheirRequests(t *testing.T) {
	w := newWorld(t)
	ada := w.as("ada")
	refused(t, errOf(ada.SetPolicy(t.Context(), &pb.SetPolicyRequest{Policy: &pb.Policy{Paused: new(true)}})), "MISSING_SCOPE")
	equal(t, ada.post(pb.AssistantOperator_ListPeople_FullMethodName, "{}").status, 403)
	equal(t, ada.post("/console/sign-in", "token="+ada.token(), "Content-Type", "application/x-www-form-urlencoded").status, 403)
	refused(t, errOf(w.operator().Revoke(t.Context(), &pb.RevokeRequest{Account: "typed"})), "MALFORMED")
	refused(t, w.bearing("").call(pb.AssistantOperator_Revoke_FullMethodName), "INVALID_TOKEN")
	equal(t, w.operator().post(pb.AssistantOperator_Grant_FullMethodName, `{"nope":1}`).status, 400)
	ada.offered()
	equal(t, w.audited(), []string{
		"level=WARN msg=audit operator=ada call=SetPolicy outcome=MISSING_SCOPE",
		"level=WARN msg=audit operator=ada call=ListPeople outcome=MISSING_SCOPE",
		"level=WARN msg=audit operator=ada call=Console outcome=MISSING_SCOPE",
		"level=WARN msg=audit operator=the-operator call=Revoke outcome=MALFORMED",
		"level=WARN msg=audit operator=the-operator call=Grant outcome=MALFORMED",
	})
}

func TestAnAuditLineHasTheRequestsListedFields(t *testing.T) {
	w := newWorld(t)
	w.setPolicy(&pb.Policy{Paused: new(false), DefaultAssistants: []string{"local"}, DefaultBudget: noLimits()})
	equal(t, strings.NewReplacer(`\`, "", ", ", ",", ": ", ":").Replace(w.audited()[0]), `level=INFO msg=audit operator=the-operator call=SetPolicy outcome=OK `+
		`request="{"policy":{"default_assistants":["local"],"default_budget":{},"paused":false},"update_mask":""}"`)
}

func TestOnePersonsDenialsNeitherFloodTheLogNorHideAnothers(t *testing.T) {
	w := newWorld(t)
	const denials = 500
	for range denials {
		refused(t, w.as("noisy").call(pb.AssistantOperator_GetSetUp_FullMethodName), "MISSING_SCOPE")
	}
	refused(t, w.as("ada").call(pb.AssistantOperator_GetSetUp_FullMethodName), "MISSING_SCOPE")
	lines := w.audited()
	equal(t, len(lines) < denials/2, true)
	equal(t, strings.Contains(lines[len(lines)-1], "operator=ada") && strings.Contains(w.logged(), " skipped="), true)
}
