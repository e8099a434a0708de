// This example is a complete client of Stipend: it asks for the person's agreement,
// streams an answer, and runs a tool for the model. docs/apps.md explains each step.
//
//	STIPEND_TOKEN=$(stipend token ada) go run ./examples/go "What time is it in Tokyo?"
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// maxModelCalls stops a model that never stops calling tools.
const maxModelCalls = 5

var clock = &pb.Tool{
	Name: "clock", Description: "Tells the time in an IANA time zone, such as Europe/Oslo.",
	InputSchemaJson: `{"type": "object", "properties": {"zone": {"type": "string"}}, "required": ["zone"]}`,
}

func main() {
	if err := run(context.Background(), cmp.Or(strings.Join(os.Args[1:], " "), "What time is it in Tokyo?")); err != nil {
		s := status.Convert(err)
		for _, detail := range s.Details() {
			if info, ok := detail.(*errdetails.ErrorInfo); ok {
				fmt.Fprint(os.Stderr, info.GetReason(), ": ")
			}
		}
		fmt.Fprintln(os.Stderr, s.Message())
		os.Exit(1)
	}
}

func run(ctx context.Context, question string) error {
	// Beyond this machine, use credentials.NewTLS(nil).
	conn, err := grpc.NewClient(cmp.Or(os.Getenv("STIPEND_ADDR"), "127.0.0.1:50051"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	client := pb.NewAssistantClient(conn)
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+os.Getenv("STIPEND_TOKEN"))

	assistant, err := agreedAssistant(ctx, client)
	if err != nil {
		return err
	}
	// With a wait, it is not refused while another of the person's questions holds their budget.
	req := &pb.AskRequest{Assistant: assistant, Tools: []*pb.Tool{clock}, Wait: durationpb.New(30 * time.Second)}
	parts := []*pb.Part{{Kind: &pb.Part_Text{Text: question}}}
	for range maxModelCalls {
		req.Messages = append(req.Messages, &pb.Message{Role: pb.Role_ROLE_USER, Parts: parts})
		finished, err := ask(ctx, client, req)
		if err != nil || finished.GetStop() != pb.Stop_STOP_TOOL_CALLS {
			return err
		}
		// Send the model's message back unchanged, including its signatures.
		req.Messages, parts = append(req.Messages, finished.GetMessages()...), nil
		for _, part := range req.Messages[len(req.Messages)-1].GetParts() {
			if call := part.GetToolCall(); call != nil {
				parts = append(parts, &pb.Part{Kind: &pb.Part_ToolResult{ToolResult: runTool(call)}})
			}
		}
	}
	return errors.New("the model keeps calling tools")
}

// agreedAssistant returns the person's first assistant, once they agree to its provider.
func agreedAssistant(ctx context.Context, client pb.AssistantClient) (string, error) {
	offered, err := client.ListOffered(ctx, &pb.ListOfferedRequest{})
	if err != nil {
		return "", err
	}
	if len(offered.GetAssistants()) == 0 {
		return "", errors.New("you have no assistant yet")
	}
	offer := offered.GetAssistants()[0]
	if offer.GetAgreedAt() == nil {
		fmt.Fprintf(os.Stderr, "%s sends your questions to %s (%s). %s\nAgree? [y/N] ", offer.GetName(), offer.GetProvider(), offer.GetHost(), offer.GetPrivacyUrl())
		var reply string
		if _, _ = fmt.Scanln(&reply); reply != "y" {
			return "", errors.New("nothing was sent")
		}
		_, err = client.Agree(ctx, &pb.AgreeRequest{Assistant: offer.GetId(), Host: offer.GetHost()})
	}
	return offer.GetId(), err
}

// ask prints an answer as it comes.
func ask(ctx context.Context, client pb.AssistantClient, req *pb.AskRequest) (*pb.Finished, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.Ask(ctx, req)
	if err != nil {
		return nil, err
	}
	for {
		event, err := stream.Recv()
		if err != nil {
			return nil, err
		}
		fmt.Print(event.GetTextDelta().GetText())
		if finished := event.GetFinished(); finished != nil {
			fmt.Println()
			return finished, nil
		}
	}
}

// runTool tells the model of its mistakes, so that it can correct them.
func runTool(call *pb.ToolCall) *pb.ToolResult {
	var input struct{ Zone string }
	if call.GetName() == clock.GetName() && !call.GetBadInput() && json.Unmarshal([]byte(call.GetInputJson()), &input) == nil {
		if zone, err := time.LoadLocation(input.Zone); err == nil {
			return &pb.ToolResult{CallId: call.GetCallId(), Text: time.Now().In(zone).Format("15:04")}
		}
	}
	return &pb.ToolResult{CallId: call.GetCallId(), Text: "No such tool or time zone.", IsError: true}
}
