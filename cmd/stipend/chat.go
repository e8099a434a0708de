package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/inert"
	"github.com/stipend/stipend/internal/refusal"
)

func (a *app) chatCommand() *cobra.Command {
	var f askFlags
	var list, drop bool
	cmd := &cobra.Command{
		Use:   "chat [CONVERSATION]",
		Short: "Hold a stored conversation in the terminal",
		Long: "Each line is a message. Ctrl-C stops a turn, and at the prompt leaves, as Ctrl-D does.\n" +
			"With a conversation's id it shows what was said, and goes on. The service needs\n" +
			"STIPEND_CONVERSATIONS on.",
		Example: "  stipend chat --as ada --mode notes\n  stipend chat --as ada --list",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && f.mode+f.system != "" {
				return errors.New("a conversation keeps the mode and system prompt that it began with; leave out --mode and --system")
			}
			c, err := a.connect(f.subject)
			if err != nil {
				return err
			}
			defer c.Close()
			if list {
				return a.listConversations(cmd.Context(), c)
			}
			// Here Ctrl-C does not end the command, so it has signals of its own.
			ctx, stop := signal.NotifyContext(context.WithoutCancel(cmd.Context()), syscall.SIGTERM)
			defer stop()
			session := &chat{Client: c, flags: f, ctx: ctx, lines: linesOf(a.stdin), interrupts: make(chan os.Signal, 1)}
			if f.given("drop-old-turns") {
				session.drop = &drop
			}
			signal.Notify(session.interrupts, os.Interrupt)
			defer signal.Stop(session.interrupts)
			session.view = cli.AnswerView{Text: a.stdout, Notes: a.stderr, Reasoning: f.reasoning}
			return session.run(strings.Join(args, ""))
		},
	}
	f.addShared(cmd)
	cmd.Flags().BoolVar(&drop, "drop-old-turns", false, "from now on, leave out the oldest turns where the context or the budget is too small")
	cmd.Flags().BoolVar(&list, "list", false, "list the person's conversations")
	return cmd
}

func (a *app) listConversations(ctx context.Context, c *cli.Client) error {
	rows := [][]string{{"ID", "TOUCHED", "ASSISTANT", "TITLE"}}
	for req, more := (&pb.ListConversationsRequest{}), true; more; more = req.GetPageToken() != "" {
		page, err := c.ListConversations(ctx, req)
		if err != nil {
			return err
		}
		for _, conversation := range page.GetConversations() {
			touched := conversation.GetTouchedAt().AsTime().Local().Format("2006-01-02 15:04")
			rows = append(rows, []string{conversation.GetId(), touched, conversation.GetAssistant(), conversation.GetTitle()})
		}
		req.PageToken = page.GetNextPageToken()
	}
	return cli.WriteTable(a.stdout, rows)
}

// linesOf gives a reader's lines, and is closed at its end.
func linesOf(r io.Reader) <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for reader := bufio.NewReader(r); ; {
			line, err := reader.ReadString('\n')
			if line != "" {
				lines <- strings.TrimSpace(strings.ToValidUTF8(line, "\ufffd"))
			}
			if err != nil {
				return
			}
		}
	}()
	return lines
}

// A chat is one terminal session on a conversation.
type chat struct {
	*cli.Client
	flags      askFlags
	drop       *bool
	ctx        context.Context
	lines      <-chan string
	interrupts chan os.Signal
	view       cli.AnswerView
	// id is empty until the first message. after is the last event shown, and
	// typed the turn whose message is on the screen already.
	id, typed string
	after     int64
	// waiting is the permission that the last event asked for.
	waiting *pb.Permission
}

func (c *chat) run(id string) (err error) {
	if c.view.Currency, err = c.flags.prepare(c.ctx, c.Client); err != nil {
		return err
	}
	if c.id = id; id != "" {
		if err := c.follow(); err != nil {
			return err
		}
	}
	defer func() {
		if c.id != "" {
			c.view.Note("To go on: stipend chat %s%s", c.id, asFlag(c.flags.subject))
		}
	}()
	for {
		prompt, act := "> ", c.send
		if c.waiting != nil {
			prompt, act = "Allow it? [y]es, [a]lways, [n]o: ", c.reply
		}
		fmt.Fprint(c.view.Notes, prompt)
		var line string
		open := false
		select {
		case line, open = <-c.lines:
		case <-c.interrupts:
			if open = c.waiting != nil; open {
				act = c.stop
			}
		case <-c.ctx.Done():
		}
		if !open {
			fmt.Fprintln(c.view.Notes)
			return nil
		}
		err := act(line)
		if err == nil && c.id != "" {
			err = c.follow()
		}
		// A refusal leaves the conversation as it was, so the person can go on.
		if reason := cli.ReasonOf(err); err != nil && (reason == "" || c.id == "" || reason == refusal.InvalidToken || reason == refusal.NotFound) {
			return err
		} else if err != nil {
			c.view.Note("%s", explain(err))
		}
	}
}

// asFlag repeats --as, quoted for a shell.
func asFlag(subject string) string {
	if subject == "" {
		return ""
	}
	return " --as '" + strings.ReplaceAll(subject, "'", `'\''`) + "'"
}

func (c *chat) send(text string) error {
	if text == "" {
		return nil
	}
	effort, err := c.flags.pickedEffort()
	if err != nil {
		return err
	}
	if c.id == "" {
		title := fmt.Sprintf("%.60s", strings.Join(strings.Fields(inert.Text(text)), " "))
		created, err := c.CreateConversation(c.ctx, &pb.CreateConversationRequest{
			Title: title, Assistant: c.flags.assistant, Mode: c.flags.mode, System: c.flags.system,
		})
		if err != nil {
			return err
		}
		c.id = created.GetConversation().GetId()
	}
	req := &pb.SendTurnRequest{
		ConversationId: c.id, RequestId: uuid.NewString(), Message: cli.UserMessage(text), Effort: effort, Assistant: c.flags.assistant,
		MaxOutputTokens: c.flags.pickedCeiling(), MinOutputTokens: c.flags.minOutput, Wait: durationpb.New(c.flags.wait), DropOldTurns: c.drop,
	}
	// Ctrl-C gives up a turn that still waits for its budget.
	ctx, cancel := signal.NotifyContext(c.ctx, os.Interrupt)
	defer cancel()
	err = c.retry(func() error {
		sent, err := c.SendTurn(ctx, req)
		c.typed = sent.GetTurnId()
		return err
	})
	if err != nil && ctx.Err() != nil && c.ctx.Err() == nil {
		<-c.interrupts
		return c.stop("") // it may have begun just now
	}
	return err
}

var answers = map[string]pb.Decision{
	"y": pb.Decision_DECISION_ALLOW, "yes": pb.Decision_DECISION_ALLOW,
	"a": pb.Decision_DECISION_ALLOW_ALWAYS, "always": pb.Decision_DECISION_ALLOW_ALWAYS,
	"n": pb.Decision_DECISION_DENY, "no": pb.Decision_DECISION_DENY,
}

func (c *chat) reply(answer string) error {
	decision, ok := answers[strings.ToLower(answer)]
	if !ok {
		return nil
	}
	_, err := c.Reply(c.ctx, &pb.ReplyRequest{ConversationId: c.id, PermissionId: c.waiting.GetId(), Decision: decision})
	if cli.ReasonOf(err) == refusal.InvalidState {
		return nil // it was answered elsewhere, as the events will show
	}
	return err
}

func (c *chat) stop(string) error {
	_, err := c.StopTurn(c.ctx, &pb.StopTurnRequest{ConversationId: c.id})
	return err
}

// retry tries again while the service is unavailable, up to 60 times since the last event.
func (c *chat) retry(try func() error) error {
	for failures := 0; ; failures++ {
		before := c.after
		err := try()
		if c.after != before {
			failures = 0
		}
		if status.Code(err) != codes.Unavailable || failures == 60 {
			return err
		}
		time.Sleep(time.Second / 2)
	}
}

// follow shows events until no turn is thinking. Ctrl-C stops the turn.
func (c *chat) follow() error {
	done := make(chan error, 1)
	go func() { done <- c.retry(c.watch) }()
	for {
		select {
		case err := <-done:
			c.view.EndLine()
			return err
		case <-c.interrupts:
			if err := c.stop(""); err != nil {
				return err
			}
		}
	}
}

func (c *chat) watch() error {
	stream, err := c.WatchEvents(c.ctx, &pb.WatchEventsRequest{ConversationId: c.id, After: c.after, WhileThinking: true})
	for err == nil {
		var item *pb.WatchEventsResponse
		if item, err = stream.Recv(); item.GetEvent() != nil {
			c.show(item.GetEvent())
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *chat) show(event *pb.Event) {
	v := &c.view
	c.after, c.waiting = event.GetNumber(), event.GetPermissionAsked()
	switch e := event.GetKind().(type) {
	case *pb.Event_Message:
		for _, part := range e.Message.GetParts() {
			if event.GetTurnId() != c.typed {
				v.Print("> " + cmp.Or(part.GetText(), "[an image]") + "\n")
			}
		}
	case *pb.Event_TextDelta:
		v.Print(e.TextDelta.GetText())
	case *pb.Event_ReasoningDelta:
		v.Think(e.ReasoningDelta.GetText())
	case *pb.Event_ToolStarted:
		v.ToolStarted(e.ToolStarted)
	case *pb.Event_ToolCompleted:
		v.ToolEnded(e.ToolCompleted)
	case *pb.Event_ToolFailed:
		v.ToolEnded(e.ToolFailed)
	case *pb.Event_PermissionAsked:
		v.Note("The assistant wants to run %s %s", c.waiting.GetCall().GetName(), c.waiting.GetCall().GetInputJson())
	case *pb.Event_TurnCompleted:
		v.Summary(e.TurnCompleted)
	case *pb.Event_TurnFailed:
		if receipt := e.TurnFailed.GetUnfinished(); receipt != nil {
			v.Summary(receipt)
		}
		v.Note("[failed, %s: %s]", e.TurnFailed.GetReason(), e.TurnFailed.GetMessage())
		if text := adviceOn(refusal.Reason(e.TurnFailed.GetReason()), e.TurnFailed.GetMetadata()); text != "" {
			v.Note("%s", text)
		}
	case *pb.Event_TurnStopped:
		v.Note("[stopped]")
	}
}
