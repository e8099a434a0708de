package api_test

import (
	"math"
	"strings"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// withOther sets a third assistant after the usual two.
func withOther(more env) env {
	e := assistantEnv("openai", more)
	e["ASSISTANTS"] = "claude local other"
	return e
}

func TestWithoutAGrantNothingIsSentOrAgreed(t *testing.T) {
	w := newWorld(t, withOther(nil))
	ada := w.person("ada", noLimits(), "local", "other")
	w.restart()
	both := func(c *caller, assistant, reason string) refusal {
		t.Helper()
		refused(t, errOf(c.Agree(t.Context(), &pb.AgreeRequest{Assistant: assistant})), reason)
		return refused(t, c.ask(question(assistant, "Hi")).err, reason)
	}

	both(w.bearing(""), "local", "INVALID_TOKEN")
	both(w.as("stranger"), "local", "NOT_GRANTED")
	both(w.as("stranger"), "", "NOT_GRANTED")
	for _, assistant := range []string{"claude", "unheard-of", "other", "nul\x00"} {
		r := both(ada, assistant, "NOT_GRANTED")
		equal(t, r.field, "assistant")
		equal(t, strings.HasSuffix(r.violation, "Yours are: local."), true)
	}
	w.restart(env{"ASSISTANTS": ""})
	both(ada, "local", "NOT_GRANTED")
	both(ada, "", "NOT_GRANTED")
	equal(t, len(ada.offered().GetAssistants()), 0)
	equal(t, len(w.sent()), 0)
}

func TestAnAgreementIsToAHost(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "local")

	w.restart(env{"ASSISTANT_LOCAL_BASE_URL": "http://elsewhere.test/v1"})
	equal(t, refused(t, ada.ask(question("local", "Hi")).err, "NOT_AGREED").facts["host"], "elsewhere.test")
	equal(t, ada.offered().GetAssistants()[0].GetAgreedAt(), nil)
	// The screen that the person saw still showed the old host.
	refused(t, errOf(ada.Agree(t.Context(), &pb.AgreeRequest{Assistant: "local", Host: "ollama"})), "NOT_AGREED")
	equal(t, len(w.sent()), 0)

	w.restart(env{"ASSISTANT_LOCAL_MODEL": "newer", "ASSISTANT_LOCAL_BASE_URL": "http://OLLAMA:9999"})
	equal(t, ada.answered(question("local", "Hi")).started.GetModel(), "newer")
	equal(t, ada.offered().GetAssistants()[0].GetAgreedAt(), timestamppb.New(w.now()))
}

func TestAnAgreementHoldsForEveryAssistantAtItsHost(t *testing.T) {
	w := newWorld(t, withOther(env{"BASE_URL": "http://ollama:11434/v1"}))
	ada := w.person("ada", noLimits(), "local")
	agreed := func() (byPerson, byOperator map[string]bool) {
		byPerson, byOperator = map[string]bool{}, map[string]bool{}
		for _, offer := range ada.offered().GetAssistants() {
			byPerson[offer.GetId()] = offer.GetAgreedAt() != nil
		}
		for _, grant := range ada.seen().GetAssistants() {
			byOperator[grant.GetAssistant()] = grant.GetAgreedAt() != nil
		}
		return byPerson, byOperator
	}

	ada.granted(noLimits(), "other", "claude")
	byPerson, byOperator := agreed()
	equal(t, byPerson, map[string]bool{"local": true, "other": true, "claude": false})
	equal(t, byOperator, byPerson)

	must(t, errOf(w.operator().Change(t.Context(), &pb.ChangeRequest{Account: ada.account, Assistants: []string{"other", "claude"}, Budget: dailyTokens(9000)})))
	byPerson, byOperator = agreed()
	equal(t, byPerson, map[string]bool{"other": true, "claude": false})
	equal(t, byOperator, byPerson)
	equal(t, ada.seen().GetBudget(), dailyTokens(9000))
	ada.uses("other", 1, 1)
}

func TestAnAgreementKeepsItsFirstTimeUntilItIsWithdrawn(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "local")
	first := timestamppb.New(w.now())
	w.setClock("2026-10-26T08:00:00Z")
	again, err := ada.Agree(t.Context(), &pb.AgreeRequest{Assistant: "local", Host: "ollama"})
	must(t, err)
	equal(t, again.GetAgreedAt(), first)

	// Without the grant, it can still be seen and withdrawn.
	must(t, errOf(w.operator().Change(t.Context(), &pb.ChangeRequest{Account: ada.account, Assistants: []string{"claude"}, Budget: noLimits()})))
	equal(t, ada.offered().GetAgreements(), []*pb.Agreement{{Host: "ollama", AgreedAt: first}})
	for _, host := range []string{"", "http://ollama", "ollama:11434", "a\x00"} {
		equal(t, refused(t, errOf(ada.Withdraw(t.Context(), &pb.WithdrawRequest{Host: host})), "MALFORMED").field, "host")
	}
	for range 2 {
		must(t, errOf(ada.Withdraw(t.Context(), &pb.WithdrawRequest{Host: "Ollama"})))
	}
	equal(t, len(ada.offered().GetAgreements()), 0)
}

func TestOffersAreInTheOperatorsOrderWithBudgetAndUse(t *testing.T) {
	more := env{
		"ASSISTANT_CLAUDE_EFFORT": "medium", "ASSISTANT_CLAUDE_MAX_EFFORT": "high", "ASSISTANT_CLAUDE_PROVIDER": "Anthropic",
		"ASSISTANT_CLAUDE_PRIVACY_URL": "https://anthropic.test/privacy", "ASSISTANT_CURRENCY": "eur", "ASSISTANT_OWN_KEYS": "on",
	}
	w := newWorld(t, withOther(nil), more)
	budget := &pb.Limits{DailyTokens: new(int64(500_000)), MonthlyCostMicros: new(int64(5_000_000))}
	ada := w.person("ada", budget, "other", "local", "claude")
	then := timestamppb.New(w.now())
	ada.uses("other", 100, 0)
	w.setClock("2026-10-27T01:00:00Z")
	ada.uses("claude", 1000, 200)
	ada.uses("local", 30, 4)
	w.restart(more)

	today, month := &pb.Use{CostMicros: 6000, Tokens: 1234}, &pb.Use{CostMicros: 6000, Tokens: 1334}
	forms, choices := "response_schema_json response_json_object tool_choice parallel_tool_calls strict_tools ", strings.Fields("auto none required name")
	equal(t, ada.offered(), &pb.ListOfferedResponse{
		Assistants: []*pb.Offer{{
			Id: "claude", Name: "Claude", Protocol: "anthropic", Host: "anthropic.test", Model: "claude-test", Images: true, AgreedAt: then,
			Effort: pb.Effort_EFFORT_MEDIUM, Efforts: []pb.Effort{pb.Effort_EFFORT_LOW, pb.Effort_EFFORT_MEDIUM, pb.Effort_EFFORT_HIGH},
			Provider: "Anthropic", PrivacyUrl: "https://anthropic.test/privacy",
			Kind: "chat", ToolChoices: choices, Options: strings.Fields(forms + "stop"),
			SizeLimits: &pb.SizeLimits{
				MaxRequestBytes: 32 << 20, MaxCharacters: 4_000_000, MaxParts: 20_000, MaxTools: 128, MaxJsonDepth: 64,
				ImageTypes: []string{"image/png", "image/jpeg", "image/gif", "image/webp"}, MaxImages: 100, MaxImageBytes: 7 << 20,
				MaxImageSide: new(int32(8000)), ManyImages: new(int32(20)), MaxSideWithManyImages: new(int32(2000)), MaxProviderBytes: new(int32(32 << 20)),
			},
		}, {
			Id: "local", Name: "local", Protocol: "openai", Host: "ollama", Model: "llama-test", AgreedAt: then, Provider: "ollama",
			Kind: "chat", ToolChoices: choices, Options: strings.Fields(forms + "temperature top_p stop seed"), MaxTemperature: new(2.0),
			SizeLimits: &pb.SizeLimits{MaxRequestBytes: 32 << 20, MaxCharacters: 4_000_000, MaxParts: 20_000, MaxTools: 128, MaxJsonDepth: 64},
		}},
		Budget: budget, UsedToday: today, UsedThisMonth: month, Held: &pb.Use{}, Currency: "EUR", OwnKeys: true, Account: ada.account,
		Balances: []*pb.Balance{
			{Scope: "person", Limit: "monthly_cost_micros", Amount: budget.MonthlyCostMicros, Left: 4_994_000, ResetsAt: moment("2026-11-01T00:00:00Z")},
			{Scope: "person", Limit: "daily_tokens", Amount: budget.DailyTokens, Left: 498_766, ResetsAt: moment("2026-10-28T00:00:00Z")},
		},
		Agreements: []*pb.Agreement{{Host: "anthropic.test", AgreedAt: then}, {Host: "ollama", AgreedAt: then}, {Host: "other.test", AgreedAt: then}},
	})
	equal(t, ada.seen(), &pb.Person{
		Account: ada.account, Subject: "ada", Handle: "ada", Budget: budget, EffectiveBudget: budget, UsedToday: today, UsedThisMonth: month,
		Assistants: []*pb.GrantedAssistant{
			{Assistant: "claude", AssistantSet: true, GrantedAt: then, AgreedAt: then},
			{Assistant: "local", AssistantSet: true, GrantedAt: then, AgreedAt: then},
			{Assistant: "other", GrantedAt: then},
		},
	})

	w.known("ben")
	setUp, err := w.operator().GetSetUp(t.Context(), &pb.GetSetUpRequest{})
	must(t, err)
	equal(t, setUp, &pb.GetSetUpResponse{Currency: "EUR", OwnKeys: true, People: 1, Assistants: []*pb.AssistantSetUp{{
		Id: "claude", Name: "Claude", Protocol: "anthropic", Host: "anthropic.test", Model: "claude-test", Images: true,
		PriceInput: "3", PriceOutput: "15", Effort: pb.Effort_EFFORT_MEDIUM, MaxEffort: pb.Effort_EFFORT_HIGH, Kind: "chat", Health: &pb.AssistantHealth{Keys: 1},
	}, {Id: "local", Name: "local", Protocol: "openai", Host: "ollama", Model: "llama-test", Kind: "chat", Health: &pb.AssistantHealth{Keys: 1}}}})
	basics, err := w.bearing("").GetBasics(t.Context(), &pb.GetBasicsRequest{})
	must(t, err)
	equal(t, basics.GetOwnKeys(), true)
}

func TestGrantingAgainAddsAssistantsAndReplacesTheBudget(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", dailyTokens(5000), "local")
	ada.granted(dailyCost(70), "claude", "claude")

	seen := ada.seen()
	equal(t, seen.GetBudget(), dailyCost(70))
	equal(t, len(seen.GetAssistants()), 2)
	equal(t, seen.GetAssistants()[1].GetAgreedAt() != nil, true)

	ben := w.known("ben")
	must(t, errOf(w.operator().Grant(t.Context(), &pb.GrantRequest{
		Accounts: []string{ada.account, ben.account, ben.account}, Assistants: []string{"local"}, Budget: dailyTokens(1), KeepBudgets: true,
	})))
	equal(t, ada.seen().GetBudget(), dailyCost(70))
	equal(t, ben.seen().GetBudget(), dailyTokens(1))
}

func TestARefusedGrantOrChangeChangesNothingForAnyone(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", dailyTokens(5000), "local"), w.known("ben")
	before := []*pb.Person{ada.seen(), ben.seen()}
	below := int64(-1)
	for _, c := range []struct {
		account, assistant string
		budget             *pb.Limits
		reason             string
	}{
		{ada.account, "unheard-of", noLimits(), "ASSISTANT_NOT_SET"},
		{ada.account, "claude", nil, "INVALID_LIMIT"},
		{ada.account, "claude", dailyCost(below), "INVALID_LIMIT"},
		{ada.account, "claude", dailyTokens(below), "INVALID_LIMIT"},
		{ada.account, "claude", &pb.Limits{MonthlyCostMicros: &below}, "INVALID_LIMIT"},
		{ada.account, "claude", &pb.Limits{MonthlyTokens: &below}, "INVALID_LIMIT"},
		{ada.account, "claude", dailyTokens(math.MaxInt64), "INVALID_LIMIT"},
		{uuid.NewString(), "claude", noLimits(), "NOT_FOUND"},
		{"ada", "claude", noLimits(), "MALFORMED"},
	} {
		assistants := []string{"local", c.assistant}
		refused(t, errOf(w.operator().Grant(t.Context(), &pb.GrantRequest{Accounts: []string{ben.account, c.account}, Assistants: assistants, Budget: c.budget})), c.reason)
		refused(t, errOf(w.operator().Change(t.Context(), &pb.ChangeRequest{Account: c.account, Assistants: assistants, Budget: c.budget})), c.reason)
		equal(t, []*pb.Person{ada.seen(), ben.seen()}, before)
	}
	refused(t, errOf(w.operator().Grant(t.Context(), &pb.GrantRequest{Assistants: []string{"local"}, Budget: noLimits()})), "MALFORMED")
	refused(t, errOf(w.operator().Grant(t.Context(), &pb.GrantRequest{Accounts: []string{ada.account}, Budget: noLimits()})), "MALFORMED")
}

func TestRevokeTakesAllButTheFigures(t *testing.T) {
	w := newWorld(t)
	for subject, revoke := range map[string]func(account string) error{
		"by Revoke": func(account string) error {
			return errOf(w.operator().Revoke(t.Context(), &pb.RevokeRequest{Account: account}))
		},
		"by Change": func(account string) error {
			return errOf(w.operator().Change(t.Context(), &pb.ChangeRequest{Account: account, Budget: dailyTokens(5)}))
		},
	} {
		p := w.person(subject, dailyTokens(50_000), "claude")
		p.uses("claude", 1000, 200)

		must(t, revoke(p.account))
		offered := p.offered()
		equal(t, len(offered.GetAssistants())+len(offered.GetAgreements()), 0)
		equal(t, offered.GetBudget(), noLimits())
		equal(t, p.total(), [5]int64{1, 0, 1000, 200, 6000})
		refused(t, p.ask(question("claude", "Hi")).err, "NOT_GRANTED")
		refused(t, revoke(p.account), "NOT_FOUND")
	}
}

func TestAMaskCannotGiveAFirstGrantWithoutABudget(t *testing.T) {
	w := newWorld(t)
	ada, ben := w.person("ada", dailyTokens(5), "claude"), w.known("ben")
	only, local := &fieldmaskpb.FieldMask{Paths: []string{"assistants"}}, []string{"local"}
	refused(t, errOf(w.operator().Grant(t.Context(), &pb.GrantRequest{Accounts: []string{ada.account, ben.account}, Assistants: local, UpdateMask: only})), "INVALID_LIMIT")
	refused(t, errOf(w.operator().Change(t.Context(), &pb.ChangeRequest{Account: ben.account, Assistants: local, UpdateMask: only})), "INVALID_LIMIT")
	equal(t, len(ben.seen().GetAssistants()), 0)

	must(t, errOf(w.operator().Change(t.Context(), &pb.ChangeRequest{Account: ada.account, Assistants: local, UpdateMask: only})))
	equal(t, ada.seen().GetBudget(), dailyTokens(5))
	equal(t, len(ada.seen().GetAssistants()), 1)
}
