package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/amount"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/wire"
)

type askFlags struct {
	subject, assistant, mode, system, effort string
	label, requestID, onBehalfOf             string
	images, files                            []string
	schema                                   string
	kind                                     llm.Job
	maxOutput, minOutput                     int32
	wait                                     time.Duration
	agree, agreeFallbacks, reasoning, json   bool
	// given reports whether a flag is on the command line.
	given func(name string) bool
}

func (a *app) askCommand() *cobra.Command {
	var f askFlags
	cmd := &cobra.Command{
		Use:   "ask [QUESTION...]",
		Short: "Ask an assistant, and stream its answer",
		Long: "Asks as the subject given with --as, else as the person in STIPEND_TOKEN, else as `operator`.\n" +
			"Without a question, it reads one from standard input. What was counted goes to standard error.",
		Example: "  stipend ask --as ada --agree \"What is a stipend?\"\n" +
			"  stipend ask --as ada --assistant claude --image cat.jpg \"Who is this?\"\n" +
			"  stipend ask --as ada --file notes.pdf --schema cards.json \"Make flash cards\"",
		PreRunE: refuseEmpty("label", "request-id", "on-behalf-of", "schema"),
		RunE: func(cmd *cobra.Command, args []string) error {
			req, err := f.request(args, a.stdin)
			if err != nil {
				return err
			}
			return a.ask(cmd.Context(), f, req)
		},
	}
	flags := cmd.Flags()
	f.addShared(cmd)
	flags.StringArrayVar(&f.images, "image", nil, "attach an image `file`; may be repeated")
	flags.StringArrayVar(&f.files, "file", nil, "attach a PDF or a recording from this `file`; may be repeated")
	flags.StringVar(&f.schema, "schema", "", "have the answer follow the JSON Schema in this `file`, or this schema itself")
	f.addOfOneQuestion(cmd, "print each event as a line of JSON")
	return cmd
}

// addOfPerson adds the flags of every command that spends a person's budget.
func (f *askFlags) addOfPerson(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.subject, "as", "", "ask as this `subject`, with a token minted from the secret")
	flags.StringVarP(&f.assistant, "assistant", "a", "", "the assistant's `id` (default: the person's first)")
	flags.DurationVar(&f.wait, "wait", wire.UsualWait, "how long to wait for other questions that hold the budget")
	flags.BoolVar(&f.agree, "agree", false, "first agree that questions go to the assistant's provider")
	flags.BoolVar(&f.agreeFallbacks, "agree-fallbacks", false, "as --agree, and also to the providers of its fallbacks")
	f.given = flags.Changed
}

// addOfOneQuestion adds the flags of all those commands but chat.
func (f *askFlags) addOfOneQuestion(cmd *cobra.Command, jsonUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&f.label, "label", "", "the `name` of the app's feature, for the question log")
	flags.StringVar(&f.requestID, "request-id", "", "your `id` for the question; a repeat is neither sent nor charged")
	flags.StringVar(&f.onBehalfOf, "on-behalf-of", "", "ask for this `subject`, with a backend's token in STIPEND_TOKEN")
	flags.BoolVar(&f.json, "json", false, jsonUsage)
	if cmd.PreRunE == nil {
		cmd.PreRunE = refuseEmpty("label", "request-id", "on-behalf-of")
	}
}

// addShared adds the flags that ask and chat share.
func (f *askFlags) addShared(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.addOfPerson(cmd)
	flags.StringVar(&f.mode, "mode", "", "the `name` of a mode, whose tools the service runs")
	flags.StringVar(&f.system, "system", "", "the system `prompt`")
	flags.StringVar(&f.effort, "effort", "", "the `level`: low, medium, high, xhigh or max")
	flags.Func("max-output-tokens", "lower the output ceiling to this `count`, such as 2k", countInto(&f.maxOutput))
	flags.Func("min-output-tokens", "be refused at no cost where the budget leaves a ceiling below this `count`", countInto(&f.minOutput))
	flags.BoolVar(&f.reasoning, "reasoning", false, "show the model's reasoning on standard error")
}

// countInto reads a flag's count of tokens. Whether it will do is for the service to say.
func countInto(to *int32) func(string) error {
	return func(text string) error {
		n, err := amount.Parser{}.Tokens(text)
		if err != nil {
			return err
		}
		if n == nil || *n > math.MaxInt32 {
			return fmt.Errorf("write a count up to %s", amount.Count(math.MaxInt32))
		}
		*to = int32(*n)
		return nil
	}
}

func (f askFlags) pickedCeiling() *int32 {
	if !f.given("max-output-tokens") {
		return nil
	}
	return &f.maxOutput
}

func (f askFlags) pickedEffort() (pb.Effort, error) {
	effort, ok := llm.ParseEffort(strings.ToLower(f.effort))
	if !ok && f.effort != "" {
		return 0, fmt.Errorf("--effort %q won't do: the efforts are low, medium, high, xhigh and max", f.effort)
	}
	return pb.Effort(effort), nil
}

// prepare agrees, if the flags say so, and returns the instance's currency.
func (f askFlags) prepare(ctx context.Context, c *cli.Client) (string, error) {
	offered, err := c.ListOffered(ctx, &pb.ListOfferedRequest{})
	if err == nil && (f.agree || f.agreeFallbacks) {
		id := f.assistant
		var fallbacks []*pb.Offer
		for _, offer := range append(offered.GetAssistants(), offered.GetOtherAssistants()...) {
			if id == "" && cmp.Or(offer.GetKind(), llm.Chat.String()) == f.kind.String() {
				id = offer.GetId()
			}
			if offer.GetId() == id && f.agreeFallbacks {
				fallbacks = offer.GetFallbacks()
			}
		}
		if id == "" {
			return offered.GetCurrency(), nil // the call itself will say what is lacking
		}
		for _, offer := range append(fallbacks, &pb.Offer{Id: id}) {
			if _, err = c.Agree(ctx, &pb.AgreeRequest{Assistant: offer.GetId()}); err != nil {
				break
			}
		}
	}
	return offered.GetCurrency(), err
}

func (f askFlags) request(words []string, stdin io.Reader) (*pb.AskRequest, error) {
	question := strings.Join(words, " ")
	if len(words) == 0 || question == "-" {
		data, err := io.ReadAll(stdin)
		if err != nil {
			return nil, err
		}
		question = string(data)
	}
	if !utf8.ValidString(question + f.system + f.assistant) {
		return nil, errors.New("the question is not UTF-8 text")
	}
	if strings.TrimSpace(question) == "" && len(f.images)+len(f.files) == 0 {
		return nil, errors.New("give a question, as in `stipend ask \"What is a stipend?\"`")
	}
	effort, err := f.pickedEffort()
	if err != nil {
		return nil, err
	}
	attached, err := f.attachments()
	if err != nil {
		return nil, err
	}
	schema, err := readSchema(f.schema)
	if err != nil {
		return nil, err
	}
	turn := cli.UserMessage(question)
	turn.Parts = append(turn.Parts, attached...)
	return &pb.AskRequest{
		Assistant: f.assistant, Mode: f.mode, System: f.system, Effort: effort, Messages: []*pb.Message{turn}, Label: f.label, RequestId: f.requestID,
		MaxOutputTokens: f.pickedCeiling(), MinOutputTokens: f.minOutput, Wait: durationpb.New(f.wait), ResponseSchemaJson: schema,
	}, nil
}

func (a *app) ask(ctx context.Context, f askFlags, req *pb.AskRequest) error {
	return a.asPerson(ctx, f, func(ctx context.Context, c *cli.Client, view *cli.AnswerView) error {
		show := view.Show
		if f.json {
			show = func(event *pb.AskResponse) { _ = writeJSON(a.stdout, event, "") }
		}
		var bad error
		err := c.Stream(ctx, req, func(event *pb.AskResponse) {
			if show(event); event.GetFinished().GetBadJson() {
				bad = errors.New("the answer is not JSON")
			}
		})
		return cmp.Or(err, bad)
	})
}

// asPerson connects as the flags say, and makes a call.
func (a *app) asPerson(ctx context.Context, f askFlags, call func(context.Context, *cli.Client, *cli.AnswerView) error) error {
	c, err := a.connect(f.subject)
	if err != nil {
		return err
	}
	defer c.Close()
	if f.onBehalfOf != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, gate.OnBehalfOf+"-bin", f.onBehalfOf)
	}
	currency, err := f.prepare(ctx, c)
	if err != nil {
		return err
	}
	view := &cli.AnswerView{Text: a.stdout, Notes: a.stderr, Reasoning: f.reasoning, Currency: currency, Asked: f.assistant}
	defer view.EndLine()
	return call(ctx, c, view)
}
