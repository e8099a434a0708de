package console

import (
	"net/http"

	"github.com/stipend/stipend/internal/gate"
)

// A handler returns an error only while it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

// A route is open to those who may make the call that it needs.
type route struct {
	pattern, needs string
	handle         handler
}

// forOperators is what the chat needs, whose own calls anyone may make.
const forOperators = "GetSetUp"

func (c *console) routes() []route {
	const person = "/console/people/{account}"
	return []route{
		{"GET /console/", gate.Console, notFound},
		{"GET /console/{$}", "GetOverview", c.overview},
		{"GET /console/figures.csv", "ListFigures", c.figuresCSV},

		{"GET /console/people", "ListPeople", c.people},
		{"POST /console/grant", "Grant", c.action(c.grant)},
		{"GET " + person, "GetPerson", c.onePerson},
		{"GET " + person + "/export.json", "ExportPerson", c.exportPerson},
		{"POST " + person + "/change", "Change", c.action(c.ofPerson(c.change))},
		{"POST " + person + "/revoke", "Revoke", c.action(c.revoke)},
		{"POST " + person + "/delete", "DeletePerson", c.action(c.deletePerson)},
		{"POST " + person + "/credit", "AddCredit", c.action(c.ofPerson(c.addCredit))},
		{"POST " + person + "/credit/revoke", "RevokeCredit", c.action(c.ofPerson(c.revokeCredit))},
		{"POST " + person + "/plan", "AssignPlan", c.action(c.ofPerson(c.assignPlan))},
		{"POST " + person + "/group", "AssignGroup", c.action(c.ofPerson(c.assignGroup))},
		{"POST " + person + "/block", "BlockPerson", c.action(c.ofPerson(c.block))},
		{"POST " + person + "/unblock", "UnblockPerson", c.action(c.ofPerson(c.unblock))},

		{"GET /console/plans", "ListPlans", c.plans},
		{"POST /console/plans/set", "SetPlan", c.action(c.setPlan)},
		{"POST /console/plans/assign", "AssignPlan", c.action(c.addToPlan)},
		{"POST /console/plans/delete", "DeletePlan", c.action(c.deletePlan)},
		{"GET /console/groups", "ListGroups", c.groups},
		{"POST /console/groups/set", "SetGroup", c.action(c.setGroup)},
		{"POST /console/groups/assign", "AssignGroup", c.action(c.addToGroup)},
		{"POST /console/groups/delete", "DeleteGroup", c.action(c.deleteGroup)},

		{"GET /console/assistants", "GetSetUp", c.assistantsPage},
		{"POST /console/assistants/pause", "SetPolicy", c.action(c.pauseAssistant)},
		{"GET /console/policy", "GetPolicy", c.policy},
		{"POST /console/pause", "SetPolicy", c.action(c.pause)},
		{"POST /console/policy/caps", "SetPolicy", c.action(c.setCaps)},
		{"POST /console/policy/defaults", "SetPolicy", c.action(c.setDefaults)},

		{"GET /console/chat", forOperators, c.chat},
		{"POST /console/chat/agree", forOperators, c.action(c.agree)},
		{"POST /console/chat/reply", forOperators, c.action(c.reply)},
		{"POST /console/chat/stop", forOperators, c.action(c.stop)},
		{"POST /console/chat/delete", forOperators, c.action(c.deleteConversation)},
		{"POST /console/chat/ask", forOperators, c.stream(c.ask)},
		{"POST /console/chat/send", forOperators, c.stream(c.send)},
		{"POST /console/chat/watch", forOperators, c.stream(c.watch)},
	}
}
