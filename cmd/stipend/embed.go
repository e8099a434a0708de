package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/cli"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/textfile"
)

func (a *app) embedCommand() *cobra.Command {
	f := askFlags{kind: llm.Embedding}
	var dimensions int32
	cmd := &cobra.Command{
		Use:   "embed [TEXT...]",
		Short: "Turn texts into vectors",
		Long: "Each argument is one text. Without any, each line of standard input that is not blank is one.\n" +
			"It prints each vector as a line of JSON. What was counted goes to standard error.",
		Example: "  stipend embed --as ada --agree \"a cat\" \"a dog\"\n  stipend embed --as ada --dimensions 256 < notes.txt",
		RunE: func(cmd *cobra.Command, texts []string) error {
			if len(texts) == 0 || slices.Equal(texts, []string{"-"}) {
				var err error
				if texts, err = linesIn(a.stdin); err != nil {
					return err
				}
			}
			if len(texts) == 0 {
				return errors.New("give a text, as in `stipend embed \"a cat\"`")
			}
			req := &pb.EmbedRequest{Assistant: f.assistant, Inputs: texts, Dimensions: dimensions, Label: f.label, RequestId: f.requestID, Wait: durationpb.New(f.wait)}
			return a.asPerson(cmd.Context(), f, func(ctx context.Context, c *cli.Client, view *cli.AnswerView) error {
				reply, err := c.Embed(ctx, req)
				if err != nil || f.json {
					return printUnless(err, a.stdout, reply)
				}
				for _, e := range reply.GetEmbeddings() {
					view.Print(strings.ReplaceAll(fmt.Sprint(e.GetValues()), " ", ",") + "\n")
				}
				view.Summary(&pb.Finished{Usage: reply.GetUsage(), CostMicros: reply.CostMicros})
				return nil
			})
		},
	}
	f.addOfPerson(cmd)
	f.addOfOneQuestion(cmd, "print the whole reply as JSON")
	cmd.Flags().Int32Var(&dimensions, "dimensions", 0, "shorten the vectors to `N` numbers")
	return cmd
}

func linesIn(r io.Reader) (lines []string, err error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines, err
}

func (a *app) transcribeCommand() *cobra.Command {
	f := askFlags{kind: llm.Transcription}
	var language string
	cmd := &cobra.Command{
		Use:     "transcribe FILE",
		Short:   "Turn a recording into text",
		Long:    "It takes m4a, mp3, ogg, wav and webm. What was counted goes to standard error.",
		Example: "  stipend transcribe --as ada --agree note.m4a",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			audio, err := readFile(args[0])
			if err != nil {
				return err
			}
			req := &pb.TranscribeRequest{Assistant: f.assistant, Audio: audio, Language: language, Label: f.label, RequestId: f.requestID, Wait: durationpb.New(f.wait)}
			return a.asPerson(cmd.Context(), f, func(ctx context.Context, c *cli.Client, view *cli.AnswerView) error {
				reply, err := c.Transcribe(ctx, req)
				if err != nil || f.json {
					return printUnless(err, a.stdout, reply)
				}
				view.Print(strings.TrimSpace(reply.GetText()))
				view.Summary(&pb.Finished{Usage: reply.GetUsage(), CostMicros: reply.CostMicros})
				return nil
			})
		},
	}
	f.addOfPerson(cmd)
	f.addOfOneQuestion(cmd, "print the whole reply as JSON")
	cmd.Flags().StringVar(&language, "language", "", "the recording's `code`, such as en (default: the model finds out)")
	return cmd
}

func printUnless(err error, w io.Writer, reply proto.Message) error {
	if err != nil {
		return err
	}
	return writeJSON(w, reply, "")
}
