package gate

// Access says who may make a call.
type Access int

// The kinds of access. The zero value is the strictest.
const (
	Operator Access = iota
	// Retention is an operator, or a token with the retention scope.
	Retention
	Person
	// Anyone needs no token.
	Anyone
)

// Role is a set of the scopes that open some calls to others than operators and people.
type Role int

// The roles.
const (
	Support Role = 1 << iota
	Billing
	// Backend makes a person's call on their behalf.
	Backend
)

// The most that a request may have, in bytes of protobuf.
const (
	MaxQuestion   = 32 << 20
	maxOfOperator = 8 << 20
	maxOfPerson   = 1 << 20
	maxOfAnyone   = 16 << 10
)

// Rule is all that the gate knows of one kind of call.
type Rule struct {
	Access Access
	// Roles may make the call too.
	Roles Role
	// MaxRequest is the size of the largest request.
	MaxRequest int
	// Stream says that the call asks a model or follows one, and so may last long. Such
	// calls count among the replica's open questions, and a replica that stops waits for them.
	Stream bool
	// Asks says that the call starts or resumes a question, so that support is to see its refusals.
	Asks bool
	// Conversations says that the call needs stored conversations to be on.
	Conversations bool
	// NoDatabase says that the call works before the database is prepared.
	NoDatabase bool
	// Audit is set for a call that changes or exports something as an operator. It has the
	// paths of the request's fields that are logged; no others ever are, and none may hold a subject or a handle.
	Audit []string
}

// The names of the rules for the console's pages, and for gRPC's own services.
const (
	Console    = "Console"
	Health     = "Health"
	Reflection = "Reflection"
)

var (
	anyone       = Rule{Access: Anyone, MaxRequest: maxOfAnyone, NoDatabase: true}
	person       = Rule{Access: Person, MaxRequest: maxOfPerson}
	question     = Rule{Access: Person, Roles: Backend, MaxRequest: MaxQuestion, Stream: true, Asks: true}
	conversation = Rule{Access: Person, MaxRequest: maxOfPerson, Conversations: true}
	operator     = Rule{Access: Operator, MaxRequest: maxOfOperator}
)

// rules has every call of every front, by the name that metrics and logs give it.
var rules = map[string]Rule{
	"GetBasics":      anyone,
	"ListOffered":    person.or(Backend),
	"Agree":          person,
	"Withdraw":       person,
	"ListOwnFigures": person.or(Backend),
	"ListModes":      person.or(Backend),
	"Ask":            question,
	"Embed":          question,
	"Transcribe":     question,
	"ExportOwnData":  {Access: Person, MaxRequest: maxOfPerson, Stream: true},

	"CreateConversation":  conversation,
	"GetConversation":     conversation,
	"ListConversations":   conversation,
	"RenameConversation":  conversation,
	"ArchiveConversation": conversation,
	"DeleteConversation":  conversation,
	"ListEvents":          conversation,
	"StopTurn":            conversation,
	"SendTurn":            {Access: Person, MaxRequest: MaxQuestion, Stream: true, Asks: true, Conversations: true},
	"Reply":               {Access: Person, MaxRequest: maxOfPerson, Stream: true, Asks: true, Conversations: true},
	"WatchEvents":         {Access: Person, MaxRequest: maxOfPerson, Stream: true, Conversations: true},

	"GetSetUp":     operator,
	"ListPeople":   operator.or(Support),
	"ListFigures":  operator.or(Support),
	"GetPolicy":    operator,
	"GetOverview":  operator.or(Support),
	"ListAlerts":   operator,
	"AddPeople":    change(),
	"DeletePerson": change("account"),
	"Grant":        change(limits("budget", "accounts", "assistants", "keep_budgets", "update_mask.paths")...),
	"Change":       change(limits("budget", "account", "assistants", "update_mask.paths")...),
	"Revoke":       change("account"),
	"SetPolicy": change(limits("policy.default_budget",
		"policy.default_assistants", "policy.default_plan", "policy.daily_cap_micros", "policy.monthly_cap_micros", "policy.paused", "policy.paused_assistants", "update_mask.paths")...),
	"ForgetOldFigures": {Access: Retention, MaxRequest: maxOfOperator, Audit: []string{}},

	"ListPlans":   operator,
	"ListGroups":  operator,
	"ListCredits": operator.or(Support),
	"SetPlan": change(limits("plan.budget", limits("plan.shared_budget",
		"plan.id", "plan.name", "plan.assistants", "plan.max_output_tokens", "plan.modes", "plan.modes_only", "update_mask.paths")...)...),
	"DeletePlan":    change("id"),
	"AssignPlan":    change("plan", "until.seconds").or(Billing),
	"SetGroup":      change(limits("group.budget", "group.id", "group.name", "update_mask.paths")...),
	"DeleteGroup":   change("id"),
	"AssignGroup":   change("group").or(Billing),
	"AddCredit":     change("id", "cost_micros", "expires_at.seconds").or(Support | Billing),
	"RevokeCredit":  change("id").or(Billing),
	"BlockPerson":   change(),
	"UnblockPerson": change(),

	"GetPerson":     operator.or(Support),
	"ListQuestions": operator.or(Support),
	"ListSpend":     operator.or(Support),
	"RecordUse":     change("id", "cost_micros", "label").or(Billing),
	"RevokeUse":     change("id"),
	"ExportPerson":  {Access: Operator, MaxRequest: maxOfOperator, Stream: true, Audit: []string{"account"}},

	// The routes for OpenAI's and Anthropic's clients.
	"ChatCompletions": question,
	"Responses":       question,
	"Messages":        question,
	"Embeddings":      question,
	"Transcriptions":  question,
	"Models":          person.or(Backend),

	Console:    {Access: Operator, Roles: Support, NoDatabase: true},
	Health:     anyone,
	Reflection: anyone,
}

func change(audited ...string) Rule {
	return Rule{Access: Operator, MaxRequest: maxOfOperator, Audit: append([]string{}, audited...)}
}

func (r Rule) or(roles Role) Rule {
	r.Roles = roles
	return r
}

// limits returns the paths of the four limits in a field, and the others.
func limits(field string, others ...string) []string {
	return append(others, field+".daily_cost_micros", field+".monthly_cost_micros", field+".daily_tokens", field+".monthly_tokens")
}

// RuleOf returns a call's rule. A call without one is a mistake in the program,
// and panics when its front is set up.
func RuleOf(name string) Rule {
	rule, ok := rules[name]
	if !ok {
		panic("gate: no rule for " + name)
	}
	return rule
}
