package api_test

import (
	"testing"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// claimsWorld has the plans free, which is the default, pro and team, and the group 42.
// Its function returns Ada with a token of that age.
func claimsWorld(t *testing.T) (*world, func(age time.Duration, plan, group any) *caller) {
	w, issuer, with := issuerWorld(t, env{"STIPEND_AUTH_PLAN_CLAIM": "app_metadata.plan", "STIPEND_AUTH_GROUP_CLAIM": "org"})
	w.claudePlan("free", dailyCost(0))
	w.claudePlan("pro", noLimits())
	w.claudePlan("team", noLimits())
	w.setGroup("42", noLimits())
	w.setPolicy(&pb.Policy{DefaultPlan: new("free")}, "default_plan")
	return w, func(age time.Duration, plan, group any) *caller {
		return w.bearing(issuer.Sign(with(claims{"iat": w.now().Add(-age).Unix(), "app_metadata": claims{"plan": plan}, "org": group})))
	}
}

func TestAClaimNamesThePlanUnlessOneIsAssignedAndAnOlderTokenNeverOverrides(t *testing.T) {
	w, ada := claimsWorld(t)
	other := w.start(env{"STIPEND_AUTH_SECRET": secret})
	before, paid, lapsed := ada(3*time.Minute, nil, nil), ada(2*time.Minute, "pro", 42), ada(time.Minute, nil, nil)
	before.agrees("claude")
	before.stopped()

	// The first call with a new token may be a question.
	paid.uses("claude", 1000, 200)
	before.uses("claude", 1000, 200)
	equal(t, w.groupUse(), []string{"42 12000 12000"})
	seen := w.known("ada").on(other).seen()
	equal(t, []pb.MembershipSource{seen.GetPlanSource(), seen.GetGroupSource()}, []pb.MembershipSource{pb.MembershipSource_MEMBERSHIP_SOURCE_CLAIM, pb.MembershipSource_MEMBERSHIP_SOURCE_CLAIM})
	refused(t, errOf(w.operator().DeletePlan(t.Context(), &pb.DeletePlanRequest{Id: "pro"})), "IN_USE")
	refused(t, errOf(w.operator().DeleteGroup(t.Context(), &pb.DeleteGroupRequest{Id: "42"})), "IN_USE")

	must(t, w.assign("ada", "team", nil))
	equal(t, paid.offered().GetPlan(), "team")
	revoked, err := w.operator().Revoke(t.Context(), &pb.RevokeRequest{Subject: "ada"})
	must(t, err)
	equal(t, revoked, &pb.RevokeResponse{Plan: "pro", PlanSource: pb.MembershipSource_MEMBERSHIP_SOURCE_CLAIM})
	paid.agrees("claude")

	lapsed.stopped()
	paid.stopped()
	offered := paid.offered()
	equal(t, []string{offered.GetPlan(), offered.GetGroup()}, []string{"free", ""})
}

func TestAClaimThatNamesNothingIsIgnoredAndCounted(t *testing.T) {
	w, ada := claimsWorld(t)
	for i, c := range []struct {
		claim         any
		plan, unknown string
	}{
		{"gold", "free", "1"},
		{[]any{"gold", "team", "pro"}, "team", "1"},
		{"Pro", "free", "2"},
		{claims{"id": "pro"}, "free", "3"},
		{true, "free", "4"},
		{"pro\x00", "free", "5"},
		{"", "free", "5"},
	} {
		token := ada(time.Duration(30-i)*time.Second, c.claim, "42")
		for range 2 {
			equal(t, token.offered().GetPlan(), c.plan)
		}
		equal(t, w.metric(`stipend_unknown_claims_total{claim="plan"}`), c.unknown)
	}
	equal(t, ada(0, "pro", "43").offered().GetGroup(), "")
	equal(t, w.metric(`stipend_unknown_claims_total{claim="group"}`), "1")
}

func TestATokensClaimsCountOnlyWhereTheSettingNamesThem(t *testing.T) {
	w, issuer, with := issuerWorld(t, nil)
	w.claudePlan("pro", noLimits())
	equal(t, w.bearing(issuer.Sign(with(claims{"plan": "pro"}))).offered().GetPlan(), "")
}
