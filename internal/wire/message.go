// Package wire turns turns and results into the API's messages, and back. The
// server sends those, and conversations store them: the API's promise that old
// messages stay readable then covers stored text too.
package wire

import (
	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/llm"
)

// MessagesFrom reads a list of messages.
func MessagesFrom(messages []*pb.Message) []llm.Message {
	all := make([]llm.Message, len(messages))
	for i, m := range messages {
		all[i] = MessageFrom(m)
	}
	return all
}

// MessageFrom reads a message.
func MessageFrom(m *pb.Message) llm.Message {
	message := llm.Message{Role: llm.Role(m.GetRole()), Parts: make([]llm.Part, len(m.GetParts()))}
	for i, p := range m.GetParts() {
		part := llm.Part{Extra: p.GetExtraJson(), Origin: p.GetOrigin()}
		switch kind := p.GetKind().(type) {
		case *pb.Part_Text:
			part.Kind, part.Text = llm.TextPart, kind.Text
		case *pb.Part_Image:
			part.Kind, part.Image = llm.ImagePart, imageFrom(kind.Image)
		case *pb.Part_File:
			part.Kind, part.File = llm.FilePart, FileFrom(kind.File)
		case *pb.Part_ToolCall:
			part.Kind, part.Call = llm.CallPart, new(CallFrom(kind.ToolCall))
		case *pb.Part_ToolResult:
			result := kind.ToolResult
			part.Kind, part.Result = llm.ResultPart, &llm.ToolResult{CallID: result.GetCallId(), Text: result.GetText(), IsError: result.GetIsError()}
			for _, image := range result.GetImages() {
				part.Result.Images = append(part.Result.Images, imageFrom(image))
			}
		case *pb.Part_ProviderBlock:
			part.Kind, part.Block = llm.BlockPart, &llm.Block{Protocol: kind.ProviderBlock.GetProtocol(), JSON: kind.ProviderBlock.GetJson()}
		}
		message.Parts[i] = part
	}
	return message
}

func imageFrom(image *pb.InlineImage) *llm.Image {
	return &llm.Image{MediaType: image.GetMediaType(), Data: image.GetData()}
}

// FileFrom reads a file, and returns nil for none.
func FileFrom(file *pb.InlineFile) *llm.File {
	if file == nil {
		return nil
	}
	return &llm.File{MediaType: file.GetMediaType(), Data: file.GetData(), Name: file.GetName()}
}

// MessageOf makes a message that a model or a mode's tool has added.
func MessageOf(m llm.Message) *pb.Message {
	message := &pb.Message{Role: pb.Role(m.Role), Parts: make([]*pb.Part, len(m.Parts))}
	for i, p := range m.Parts {
		part := &pb.Part{ExtraJson: p.Extra, Origin: p.Origin}
		switch p.Kind {
		case llm.TextPart:
			part.Kind = &pb.Part_Text{Text: p.Text}
		case llm.ImagePart:
			part.Kind = &pb.Part_Image{Image: &pb.InlineImage{MediaType: p.Image.MediaType, Data: p.Image.Data}}
		case llm.FilePart:
			part.Kind = &pb.Part_File{File: &pb.InlineFile{MediaType: p.File.MediaType, Data: p.File.Data, Name: p.File.Name}}
		case llm.CallPart:
			part.Kind = &pb.Part_ToolCall{ToolCall: CallOf(*p.Call)}
		case llm.ResultPart:
			part.Kind = &pb.Part_ToolResult{ToolResult: &pb.ToolResult{CallId: p.Result.CallID, Text: p.Result.Text, IsError: p.Result.IsError}}
		case llm.BlockPart:
			part.Kind = &pb.Part_ProviderBlock{ProviderBlock: &pb.ProviderBlock{Protocol: p.Block.Protocol, Json: p.Block.JSON}}
		}
		message.Parts[i] = part
	}
	return message
}

// CallFrom reads a tool call.
func CallFrom(call *pb.ToolCall) llm.ToolCall {
	return llm.ToolCall{ID: call.GetCallId(), Name: call.GetName(), Input: call.GetInputJson(), BadInput: call.GetBadInput()}
}

// CallOf makes a tool call.
func CallOf(call llm.ToolCall) *pb.ToolCall {
	return &pb.ToolCall{CallId: call.ID, Name: call.Name, InputJson: call.Input, BadInput: call.BadInput}
}
