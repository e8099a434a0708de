package conversations

import (
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/postgres/queries"
)

// A turn's result is an encoded Finished. It is stored as a receipt, which is
// all of it but the messages, and parts, which follow the receipt in order.

// A resultPart is some of a message's parts or, with number 0, its length and role.
type resultPart struct {
	message, number int
	data            []byte
}

// savedResult says how much of a result is stored.
type savedResult struct {
	// messages counts those that are in parts, and lastParts what the last of them has there.
	messages, lastParts int
	bytes               int64
}

var messagesField = new(pb.Finished).ProtoReflect().Descriptor().Fields().ByName("messages").Number()

// saveResult stores what a result has beyond the saved one. Of its messages, only the last may have grown.
func (c *change) saveResult(result *pb.Finished, saved savedResult) savedResult {
	next := savedResult{messages: len(result.GetMessages()), bytes: int64(proto.Size(result))}
	for i, m := range result.GetMessages() {
		next.lastParts = len(m.GetParts())
		if i >= saved.messages {
			c.saveMessage(i, m, 0)
		} else if i == saved.messages-1 && next.lastParts > saved.lastParts {
			c.saveMessage(i, m, saved.lastParts)
		}
	}
	messages := result.Messages
	result.Messages = nil
	c.savesTurn, c.receipt, c.growth = true, c.encode([]byte{}, result), c.growth+next.bytes-saved.bytes
	result.Messages = messages
	return next
}

// saveMessage stores a message, of which the parts before from are stored already.
func (c *change) saveMessage(index int, m *pb.Message, from int) {
	start := protowire.AppendVarint(protowire.AppendTag(nil, messagesField, protowire.BytesType), uint64(proto.Size(m)))
	c.parts = append(c.parts,
		resultPart{index, 0, c.encode(start, &pb.Message{Role: m.GetRole()})},
		resultPart{index, from + 1, c.encode([]byte{}, &pb.Message{Parts: m.GetParts()[from:]})})
}

// saveLastMessage ends a result with a message, whatever it has so far.
func (c *change) saveLastMessage(m *pb.Message) {
	c.saveMessage(math.MaxInt32, m, 0)
	c.savesTurn, c.growth = true, c.growth+int64(proto.Size(&pb.Finished{Messages: []*pb.Message{m}}))
}

// resultOf decodes a turn's result. One that v1 stored has its messages with its receipt.
func resultOf(turn queries.TurnsOfRow) (*pb.Finished, savedResult, error) {
	result, saved := &pb.Finished{}, savedResult{bytes: int64(len(turn.Result) + len(turn.Parts))}
	err := errors.Join(proto.Unmarshal(turn.Result, result), proto.UnmarshalOptions{Merge: true}.Unmarshal(turn.Parts, result))
	if messages := result.GetMessages(); len(turn.Parts) > 0 && len(messages) > 0 {
		saved.messages, saved.lastParts = len(messages), len(messages[len(messages)-1].GetParts())
	}
	return result, saved, err
}
