//go:build unix && clients

// Package idp_test signs in to the built binary through a real Keycloak. The
// commands that set up its realm, and Stipend's settings, are read from the manual.
package idp_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/test/rig"
)

// The names that the manual uses.
const (
	manualOrigin = "https://id.example.com"
	app          = "acme-app"
	operator     = "ada"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

var recipe = regexp.MustCompile("(?s)\n## Keycloak\n\n```sh\n(.*?)\n```.*?```sh\n(.*?)```.*?```json\n(.*?)```")

func TestTheKeycloakRecipeWorksWithKeycloak(t *testing.T) {
	page, err := os.ReadFile("../../docs/sign-in.md")
	must(t, err)
	blocks := recipe.FindStringSubmatch(string(page))
	if blocks == nil {
		t.Fatal("the manual has no Keycloak recipe with settings, commands and a token")
	}
	binary, err := rig.Build(t.Context(), t.TempDir(), rig.LikeThisBinary()...)
	must(t, err)

	k := startKeycloak(t)
	localise := strings.NewReplacer(manualOrigin, k.origin).Replace
	k.create(t, "/admin/realms", object{"realm": "acme", "enabled": true})
	k.addApp(t, app)
	k.addUser(t, operator)
	signIn := fmt.Sprintf("kcadm.sh config credentials --server %s --realm master --client %s --secret %s\n", k.origin, adminID, k.secret)
	run(t, t.TempDir(), k.env, "/bin/sh", "-euc", signIn+blocks[2])

	t.Run("the manual's token is like a real one", func(t *testing.T) {
		actual := tokenPart(t, k.signIn(t, app, operator), 1)
		for name, shown := range gjson.Parse(localise(blocks[3])).Map() {
			switch name {
			case "sub": // random
			case "resource_access": // also has the roles of Keycloak's own account page
				equal(t, actual.Get(name+".stipend").Value(), shown.Get("stipend").Value())
			default:
				equal(t, words(actual.Get(name)), words(shown))
			}
		}
	})
	// They share the realm, so they run in turn, each with users and a replica of its own.
	for _, c := range []struct {
		name string
		test func(*world)
	}{
		{"a person signs in, agrees and is answered", personIsAnswered},
		{"only the role makes an operator", onlyTheRoleMakesAnOperator},
		{"the plan follows an attribute that people cannot write", planFollowsTheAttribute},
		{"an undeclared attribute is dropped or anyone's to write", undeclaredAttributesDoNotServe},
		{"a backend asks on a person's behalf", backendAsksForAPerson},
		{"another app's tokens are refused", otherAppsAreRefused},
		{"an app without full scope needs the role in its scope", narrowAppNeedsTheRole},
		{"keys rotate without a restart", keysRotate},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(newWorld(t, k, binary, localise(blocks[1]))) })
	}
}

func personIsAnswered(w *world) {
	t := w.t
	subject := w.k.addUser(t, "grace")
	grace := w.as("grace")
	w.offered(grace)
	equal(t, w.person(subject).GetHandle(), "grace")

	w.grant(subject)
	equal(t, rig.Reason(w.ask(grace).Err), "NOT_AGREED")
	w.agree(grace)
	w.answered(grace)
}

func onlyTheRoleMakesAnOperator(w *world) {
	w.k.addUser(w.t, "linus")
	equal(w.t, w.operates(w.as(operator)), "OK")
	equal(w.t, w.operates(w.as("linus")), "MISSING_SCOPE")
}

func planFollowsTheAttribute(w *world) {
	t, k := w.t, w.k
	ada := w.as(operator)
	_, err := w.operator.SetPlan(ada, &pb.SetPlanRequest{Plan: &pb.Plan{Id: "pro", Assistants: []string{"claude"}, Budget: budget()}})
	must(t, err)
	equal(t, w.offered(ada).GetPlan(), "pro")

	subject := k.addUser(t, "edsger")
	refusal := w.editOwnAccount("edsger", "plan", "pro").want(t, http.StatusBadRequest)
	contains(t, refusal.body, "read-only")
	equal(t, w.offered(w.as("edsger")).GetPlan(), "")

	k.update(t, adminRealm+"/users/"+subject, object{"attributes": object{"plan": []string{"pro"}}})
	edsger := w.as("edsger")
	equal(t, w.offered(edsger).GetPlan(), "pro")
	equal(t, w.person(subject).GetPlanSource(), pb.MembershipSource_MEMBERSHIP_SOURCE_CLAIM)
	w.agree(edsger)
	w.answered(edsger)
}

func undeclaredAttributesDoNotServe(w *world) {
	t, k := w.t, w.k
	user := adminRealm + "/users/" + k.addUser(t, "niklaus")
	k.update(t, user, object{"attributes": object{"tier": []string{"pro"}}})

	k.update(t, adminRealm+"/users/profile", object{"unmanagedAttributePolicy": "ENABLED"})
	defer k.update(t, adminRealm+"/users/profile", object{"unmanagedAttributePolicy": nil})
	equal(t, k.get(t, user).Get("attributes.tier").Exists(), false)
	w.editOwnAccount("niklaus", "tier", "pro").want(t, http.StatusNoContent)
	equal(t, k.get(t, user).Get("attributes.tier.0").String(), "pro")
}

func backendAsksForAPerson(w *world) {
	t, k := w.t, w.k
	subject := k.addUser(t, "barbara")
	barbara := w.as("barbara")
	w.offered(barbara)
	w.grant(subject)
	w.agree(barbara)

	secret := k.get(t, k.clientPath(t, "acme-jobs")+"/client-secret").Get("value").String()
	backend := rig.Bearing(w.ctx, k.grant(t, realm, clientCredentials("acme-jobs", secret)))
	forBarbara := func(ctx context.Context) context.Context {
		return metadata.AppendToOutgoingContext(ctx, "stipend-on-behalf-of", subject)
	}
	w.answered(forBarbara(backend))
	equal(t, w.person(subject).GetUsedThisMonth().GetTokens(), usage.Input+usage.Output)

	equal(t, rig.Reason(w.ask(backend).Err), "MISSING_SCOPE")
	equal(t, w.operates(backend), "MISSING_SCOPE")
	k.addUser(t, "ken")
	equal(t, rig.Reason(w.ask(forBarbara(w.as("ken"))).Err), "MISSING_SCOPE")
}

func otherAppsAreRefused(w *world) {
	t, k := w.t, w.k
	wiki := k.addApp(t, "wiki")
	k.addUser(t, "dennis")
	w.refuses(k.signIn(t, "wiki", "dennis"), "audience")

	// This is what the manual warns of.
	equal(t, w.operates(rig.Bearing(w.ctx, k.signIn(t, "wiki", operator))), "OK")
	k.update(t, wiki, object{"fullScopeAllowed": false})
	w.refuses(k.signIn(t, "wiki", operator), "audience")
}

func narrowAppNeedsTheRole(w *world) {
	t, k := w.t, w.k
	client, stipend := k.clientPath(t, app), k.clientPath(t, "stipend")
	k.update(t, client, object{"fullScopeAllowed": false})
	defer k.update(t, client, object{"fullScopeAllowed": true})
	equal(t, w.operates(w.as(operator)), "MISSING_SCOPE")

	role := k.get(t, stipend+"/roles/stipend:operator").Value()
	k.admin(t, http.MethodPost, client+"/scope-mappings"+strings.TrimPrefix(stipend, adminRealm), []any{role})
	equal(t, w.operates(w.as(operator)), "OK")
}

func keysRotate(w *world) {
	t, k := w.t, w.k
	k.addUser(t, "whitfield")
	var kids []string
	// rotate has a new key sign, and shows Stipend a token of it, which makes it fetch the keys.
	rotate := func() (provider, token string) {
		provider = k.addKey(t, 200+len(kids))
		token = k.signIn(t, app, "whitfield")
		kid := tokenPart(t, token, 0).Get("kid").String()
		equal(t, slices.Contains(kids, kid), false)
		kids = append(kids, kid)
		w.offered(rig.Bearing(w.ctx, token))
		return provider, token
	}
	first, firstToken := rotate()
	second, secondToken := rotate()
	w.offered(rig.Bearing(w.ctx, firstToken))

	k.update(t, first, object{"config": object{"active": []string{"false"}}})
	rotate()
	w.offered(rig.Bearing(w.ctx, firstToken))

	k.admin(t, http.MethodDelete, first, nil)
	k.update(t, second, object{"config": object{"enabled": []string{"false"}}})
	rotate() // in place of a wait for the periodic fetch
	w.refuses(firstToken, "does not publish")
	w.refuses(secondToken, "does not publish")
}

var usage = fakeprovider.Usage{Input: 12, Output: 3}

func budget() *pb.Limits { return &pb.Limits{DailyTokens: new(int64(100_000))} }

// A world is a replica that has no secret, so every token is Keycloak's.
type world struct {
	t *testing.T
	k *keycloak
	// ctx only guards against a hang.
	ctx      context.Context
	conn     *grpc.ClientConn
	operator pb.AssistantOperatorClient
}

func newWorld(t *testing.T, k *keycloak, binary, settings string) *world {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	provider := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) { c.Answer(usage, "Hello.") }))
	t.Cleanup(provider.Close)
	env := map[string]string{
		"DATABASE_URL": pgtest.URL(t), "STIPEND_AUTH_SECRET": "", "ASSISTANTS": "claude", "ASSISTANT_CLAUDE_PROTOCOL": "anthropic",
		"ASSISTANT_CLAUDE_MODEL": "claude-test", "ASSISTANT_CLAUDE_BASE_URL": provider.URL, "ASSISTANT_CLAUDE_PROVIDER": "The Provider",
	}
	for line := range strings.SplitSeq(settings, "\n") {
		name, value, _ := strings.Cut(line, "=")
		if strings.Contains(value, "://") && !strings.HasPrefix(value, k.origin+"/") {
			t.Fatalf("%s is not this Keycloak", line)
		}
		env[name] = value
	}
	replica, err := rig.Serve(ctx, binary, env)
	must(t, err)
	t.Cleanup(replica.Kill)
	conn, err := rig.Dial(replica.GRPCAddr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &world{t, k, ctx, conn, pb.NewAssistantOperatorClient(conn)}
}

// as signs a user in to the app, and returns a context that bears their token.
func (w *world) as(user string) context.Context {
	w.t.Helper()
	return rig.Bearing(w.ctx, w.k.signIn(w.t, app, user))
}

// editOwnAccount has a user set an attribute, by the API behind Keycloak's account page.
func (w *world) editOwnAccount(user, attribute, value string) reply {
	token := w.k.signIn(w.t, app, user)
	account := gjson.Parse(w.k.send(w.t, http.MethodGet, realm+"/account", token, nil).want(w.t, http.StatusOK).body).Value().(object)
	account["attributes"] = object{attribute: []string{value}}
	return w.k.send(w.t, http.MethodPost, realm+"/account", token, account)
}

func (w *world) offered(ctx context.Context) *pb.ListOfferedResponse {
	w.t.Helper()
	offered, err := pb.NewAssistantClient(w.conn).ListOffered(ctx, &pb.ListOfferedRequest{})
	must(w.t, err)
	return offered
}

func (w *world) refuses(token, why string) {
	w.t.Helper()
	_, err := pb.NewAssistantClient(w.conn).ListOffered(rig.Bearing(w.ctx, token), &pb.ListOfferedRequest{})
	equal(w.t, rig.Reason(err), "INVALID_TOKEN")
	contains(w.t, status.Convert(err).Message(), why)
}

// operates returns how an operator's call ends.
func (w *world) operates(ctx context.Context) string {
	_, err := w.operator.GetPolicy(ctx, &pb.GetPolicyRequest{})
	return rig.Reason(err)
}

func (w *world) person(subject string) *pb.Person {
	w.t.Helper()
	got, err := w.operator.GetPerson(w.as(operator), &pb.GetPersonRequest{Subject: subject})
	must(w.t, err)
	return got.GetPerson()
}

func (w *world) grant(subject string) {
	w.t.Helper()
	_, err := w.operator.Grant(w.as(operator), &pb.GrantRequest{Subject: subject, Assistants: []string{"claude"}, Budget: budget()})
	must(w.t, err)
}

func (w *world) agree(ctx context.Context) {
	w.t.Helper()
	_, err := pb.NewAssistantClient(w.conn).Agree(ctx, &pb.AgreeRequest{Assistant: "claude"})
	must(w.t, err)
}

func (w *world) ask(ctx context.Context) *rig.Answer {
	return rig.Ask(ctx, w.conn, rig.Question("claude", "Hi", 300)).Rest()
}

func (w *world) answered(ctx context.Context) {
	w.t.Helper()
	answer := w.ask(ctx)
	must(w.t, answer.Err)
	equal(w.t, answer.Text, "Hello.")
}

// tokenPart returns a token's header for 0, and its claims for 1.
func tokenPart(t *testing.T, token string, part int) gjson.Result {
	t.Helper()
	text, err := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[part])
	must(t, err)
	return gjson.ParseBytes(text)
}

// words returns the words of a string or of a list, sorted.
func words(claim gjson.Result) (all []string) {
	for _, item := range claim.Array() {
		all = append(all, strings.Fields(item.String())...)
	}
	slices.Sort(all)
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q lacks %q", text, part)
	}
}
