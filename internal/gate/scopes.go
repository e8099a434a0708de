package gate

import (
	"strings"

	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/refusal"
)

// OnBehalfOf is the header in which a backend names a person's subject.
const OnBehalfOf = "stipend-on-behalf-of"

// authorize decides whether the caller may make the call now. It makes a backend's call its person's.
func (g *Gate) authorize(caller auth.Caller, onBehalfOf []string, c *Call) error {
	c.roles, c.operator = g.rolesOf(caller), caller.Has(g.config.OperatorScope)
	c.staff = c.roles != 0 || c.operator || caller.Has(g.config.RetentionScope)
	var denied error
	if len(onBehalfOf) > 0 {
		denied = g.actFor(c, onBehalfOf)
	} else {
		denied = g.checkScope(caller, c)
	}
	switch {
	case denied != nil:
		return denied
	case c.Rule.Conversations && !g.config.StoreConversations:
		return refusal.New(refusal.ConversationsOff, "This instance stores no conversations. Use Ask, or have STIPEND_CONVERSATIONS turned on.")
	case !c.Rule.NoDatabase && !g.Prepared.Load():
		return postgres.ErrAway
	}
	return nil
}

func (g *Gate) rolesOf(caller auth.Caller) (roles Role) {
	for role, scope := range g.config.RoleScopes {
		if scope != "" && caller.Has(scope) {
			roles |= role
		}
	}
	return roles
}

// actFor makes the call that of the person whom a backend names.
func (g *Gate) actFor(c *Call, subjects []string) error {
	switch {
	case c.Rule.Roles&Backend == 0:
		return refusal.New(refusal.MissingScope, "No one can make this call on another's behalf: a backend only asks, and reads offers, modes and figures.")
	case c.roles&Backend == 0:
		return missing("A call on someone's behalf", g.config.RoleScopes[Backend]).With("role", "backend")
	case len(subjects) > 1 || people.CheckSubject(subjects[0]) != nil:
		return refusal.New(refusal.Malformed, "Send the header Stipend-On-Behalf-Of once, with the `sub` of the person's tokens.")
	}
	c.Person = people.Name{Subject: subjects[0], By: c.Person.Subject}
	return nil
}

// checkScope refuses a caller who may not make the call in their own name.
func (g *Gate) checkScope(caller auth.Caller, c *Call) error {
	retention := caller.Has(g.config.RetentionScope)
	if c.Rule.Access != Person {
		switch {
		case c.May(c.Name), c.Rule.Access == Retention && retention:
			return nil
		case c.Name == Console:
			return refusal.New(refusal.MissingScope, "The console is for operators and support: it needs a token with the scope %s.", g.scopesFor(c.Rule))
		}
		return missing("This call", g.scopesFor(c.Rule)).With("scope", g.config.OperatorScope)
	}
	// A job's token must not pass for a person's, unless it has their scope.
	switch scope := g.config.PersonScope; {
	case scope != "" && caller.Has(scope), scope == "" && c.operator:
		return nil
	case c.roles&Backend != 0 && c.Rule.Roles&Backend != 0:
		return refusal.New(refusal.MissingScope, "A backend calls for a person: name their subject in the header Stipend-On-Behalf-Of.")
	case c.roles&Backend != 0:
		return refusal.New(refusal.MissingScope, "Only a person can make this call, and no backend.")
	case scope != "":
		return missing("This call", scope)
	case retention:
		return missing("This call", g.config.OperatorScope)
	}
	return nil
}

// May reports whether the caller's scopes open one of the operator's calls.
func (c *Call) May(name string) bool { return c.operator || RuleOf(name).Roles&c.roles != 0 }

// Needs refuses a call that is to make another, which its caller may not. It then ends as that one would.
func (c *Call) Needs(name string) error {
	if c.May(name) {
		return nil
	}
	c.Name, c.Rule, c.authorized = name, RuleOf(name), false
	return missing("This", c.gate.scopesFor(c.Rule))
}

// scopesFor names the scopes that open one of the operator's calls.
func (g *Gate) scopesFor(rule Rule) string {
	scopes := []string{g.config.OperatorScope}
	for _, role := range []Role{Support, Billing} {
		if scope := g.config.RoleScopes[role]; rule.Roles&role != 0 && scope != "" {
			scopes = append(scopes, scope)
		}
	}
	return strings.Join(scopes, " or ")
}

func missing(what, scope string) *refusal.Error {
	return refusal.New(refusal.MissingScope, "%s needs a token with the scope %s.", what, scope).With("scope", scope)
}
