package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/console"
	"github.com/stipend/stipend/internal/instance"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/settings"
)

// A tour is the demo's walk through the API, as an operator and as two people:
// a person with a grant, and a member of a plan.
type tour struct {
	out                        io.Writer
	in                         *instance.Instance
	operator, person, member   *cli.Client
	operatorToken, personToken string
	assistant, currency        string
	// fake is the id of the assistant that the fake provider serves.
	fake    string
	account string
	steps   int
}

const tourSubject = "demo-user"

func newTour(out io.Writer, s settings.Settings, in *instance.Instance, fake string) (*tour, error) {
	t := &tour{out: out, in: in, assistant: s.Assistants[0].ID, currency: s.Currency, fake: fake}
	secret, err := s.SigningSecret(false)
	if err != nil {
		return nil, err
	}
	signIn := func(subject string, scopes ...string) (*cli.Client, string, error) {
		token, err := auth.Mint(secret, auth.Claims{Subject: subject, Scopes: scopes, TTL: 24 * time.Hour})
		if err != nil {
			return nil, "", err
		}
		c, err := cli.Dial(in.GRPCAddr, insecure.NewCredentials(), token)
		return c, token, err
	}
	if t.operator, t.operatorToken, err = signIn("operator", s.OperatorScope); err == nil {
		t.person, t.personToken, err = signIn(tourSubject)
	}
	if err == nil {
		t.member, _, err = signIn(memberSubject)
	}
	return t, err
}

func (t *tour) close() {
	_ = t.operator.Close()
	_ = t.person.Close()
	_ = t.member.Close()
}

func (t *tour) step(format string, args ...any) {
	t.steps++
	fmt.Fprintf(t.out, "\n%d. %s\n", t.steps, fmt.Sprintf(format, args...))
}

func tourBudget() *pb.Limits {
	return &pb.Limits{DailyTokens: new(int64(50_000)), MonthlyCostMicros: new(int64(2_000_000))}
}

func (t *tour) run(ctx context.Context) error {
	t.step("The operator grants %q to %s, with 50,000 tokens a day and 2.00 %s a month.", t.assistant, tourSubject, t.currency)
	added, err := t.operator.AddPeople(ctx, &pb.AddPeopleRequest{People: []*pb.NewPerson{{Subject: tourSubject}}})
	if err != nil {
		return err
	}
	t.account = added.GetPeople()[0].GetAccount()
	if err := t.grant(ctx, tourBudget()); err != nil {
		return err
	}

	question := &pb.AskRequest{Messages: []*pb.Message{cli.UserMessage("What is a stipend? Answer in one sentence.")}, MaxOutputTokens: new(int32(2048))}
	t.step("%s asks before agreeing to the provider. Nothing is sent.", tourSubject)
	if err := t.expectRefusal(ctx, t.person, question, refusal.NotAgreed); err != nil {
		return err
	}

	t.step("%s agrees, and asks: %s", tourSubject, question.GetMessages()[0].GetParts()[0].GetText())
	if _, err := t.person.Agree(ctx, &pb.AgreeRequest{Assistant: t.assistant}); err != nil {
		return err
	}
	view := &cli.AnswerView{Text: t.out, Notes: t.out, Currency: t.currency}
	if err := t.person.Stream(ctx, question, view.Show); err != nil {
		return err
	}

	t.step("%s asks in a mode, whose tools Stipend runs on an MCP server: %s", tourSubject, sampleNote)
	noting := &pb.AskRequest{Mode: modeName, Messages: []*pb.Message{cli.UserMessage(sampleNote)}, MaxOutputTokens: question.MaxOutputTokens}
	if err := t.person.Stream(ctx, noting, view.Show); err != nil {
		return err
	}

	t.step("The operator lowers the budget to 100 tokens a day, and %s asks again.", tourSubject)
	if err := t.grant(ctx, &pb.Limits{DailyTokens: new(int64(100))}); err != nil {
		return err
	}
	if err := t.expectRefusal(ctx, t.person, question, refusal.LimitReached); err != nil {
		return err
	}

	if err := t.showPlan(ctx); err != nil {
		return err
	}

	t.step("The operator reads this month's figures.")
	report, err := t.operator.ListFigures(ctx, &pb.ListFiguresRequest{})
	if err != nil {
		return err
	}
	return cli.WriteTable(t.out, cli.FiguresTable(report.GetFigures(), t.currency))
}

func (t *tour) grant(ctx context.Context, budget *pb.Limits) error {
	_, err := t.operator.Grant(ctx, &pb.GrantRequest{Accounts: []string{t.account}, Assistants: []string{t.assistant}, Budget: budget})
	return err
}

func (t *tour) expectRefusal(ctx context.Context, as *cli.Client, req *pb.AskRequest, want refusal.Reason) error {
	err := as.Stream(ctx, req, func(*pb.AskResponse) {})
	if err == nil {
		return errors.New("the question was answered, and should have been refused with " + string(want))
	}
	if cli.ReasonOf(err) != want {
		return err
	}
	fmt.Fprintf(t.out, "Refused, %s: %s\n", want, status.Convert(err).Message())
	return nil
}

// printNextSteps restores the budget, and prints what to try next.
func (t *tour) printNextSteps(ctx context.Context) error {
	if err := t.grant(ctx, tourBudget()); err != nil {
		return err
	}
	// The console's chat asks as the operator.
	own, err := t.operator.ListOffered(ctx, &pb.ListOfferedRequest{})
	if err == nil {
		_, err = t.operator.Grant(ctx, &pb.GrantRequest{Accounts: []string{own.GetAccount()}, Assistants: []string{t.assistant}, Budget: tourBudget()})
	}
	if err != nil {
		return err
	}
	call := func(token, data, method string) string {
		return fmt.Sprintf("grpcurl -plaintext -H 'authorization: Bearer %s' -d '%s' %s stipend.v1.%s", token, data, t.in.GRPCAddr, method)
	}
	_, err = fmt.Fprintf(t.out, `
The budget is back at 50,000 tokens a day. Paste any of these into another terminal.

# List the services
grpcurl -plaintext %s list

# Ask, as %s
%s

# Ask in OpenAI's form
curl -sS %s/chat/completions -H 'Authorization: Bearer %s' -d '{"model":"%s","messages":[{"role":"user","content":"Hello!"}]}'

# Or with its SDK, after: pip install openai
python3 -c 'from openai import OpenAI
client = OpenAI(base_url="%[4]s", api_key="%[5]s")
print(client.responses.create(model="%[6]s", input="Hello!").output_text)'

# See what is offered, and what is left
%[7]s

# Read the figures by day, as the operator
%s

# Set up the examples of the libraries, as the person
export STIPEND_ADDR=%[1]s STIPEND_URL=http://%[10]s STIPEND_TOKEN=%[5]s

Or open the console, where sample data is added:
%[9]s

Serving until Ctrl-C.
`, t.in.GRPCAddr, tourSubject,
		call(t.personToken, `{"messages":[{"role":"ROLE_USER","parts":[{"text":"Hello!"}]}]}`, "Assistant/Ask"),
		"http://"+t.in.HTTPAddr+"/v1", t.personToken, t.assistant,
		call(t.personToken, `{}`, "Assistant/ListOffered"),
		call(t.operatorToken, `{"by_day":true,"account":"`+t.account+`"}`, "AssistantOperator/ListFigures"),
		console.SignInLink("http://"+t.in.HTTPAddr, t.operatorToken), t.in.HTTPAddr)
	return err
}
