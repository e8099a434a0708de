package server

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/stream"
	"github.com/stipend/stipend/internal/wire"
)

// checkpoints tells a client what a run has added, each part once.
type checkpoints struct {
	wanted bool
	run    *agent.Run
	out    *stream.Outbox[proto.Message]
	// messages is how many were sent, and parts how many of the last of those.
	messages, parts int
}

func (c *checkpoints) send() {
	if !c.wanted {
		return
	}
	checkpoint := &pb.Checkpoint{}
	for i := max(c.messages-1, 0); i < len(c.run.Added); i++ {
		message := c.run.Added[i]
		if i >= c.messages {
			c.messages, c.parts = i+1, 0
		}
		if news := message.Parts[c.parts:]; len(news) > 0 {
			checkpoint.Messages = append(checkpoint.Messages, wire.MessageOf(llm.Message{Role: message.Role, Parts: news}))
		}
		c.parts = len(message.Parts)
	}
	if len(checkpoint.Messages) > 0 {
		c.out.Add(&pb.AskResponse{Event: &pb.AskResponse_Checkpoint{Checkpoint: checkpoint}})
	}
}
