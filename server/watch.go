package server

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/stream"
)

var watchHeartbeat = &pb.WatchEventsResponse{Item: &pb.WatchEventsResponse_Heartbeat{Heartbeat: &pb.Heartbeat{}}}

func (s *Server) watchEvents(ctx context.Context, call *gate.Call, req *pb.WatchEventsRequest, x exchange) error {
	watcher, err := s.config.Conversations.Watch(call.Person, req.GetConversationId(), req.GetAfter(), call.Share)
	if err != nil {
		return err
	}
	defer watcher.Close()
	for first := true; ; first = false {
		page, err := watcher.Next(ctx)
		if err == nil && first {
			err = s.deliver(x, watchHeartbeat)
		}
		if err == nil {
			err = s.deliver(x, each(page.Events, func(e *pb.Event) proto.Message {
				return &pb.WatchEventsResponse{Item: &pb.WatchEventsResponse_Event{Event: e}}
			})...)
			call.Share.Free(page.Bytes)
		}
		if err != nil || !page.More && !page.Thinking && req.GetWhileThinking() {
			return err
		}
		if !page.More {
			if err := s.awaitChange(ctx, call, x, watcher.Changed()); err != nil {
				return err
			}
		}
	}
}

// awaitChange sends heartbeats until there is a change. A watch can last for days,
// so it must not outlast its token, or hold up a replica that is stopping.
func (s *Server) awaitChange(ctx context.Context, call *gate.Call, x exchange, changed <-chan struct{}) error {
	for {
		silent := false
		select {
		case <-changed:
		case <-time.After(s.config.Heartbeat):
			silent = true
		case <-s.capacity.Closing():
			return refusal.ShutDown()
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := call.CheckToken(ctx); err != nil || !silent {
			return err
		}
		if err := s.deliver(x, watchHeartbeat); err != nil {
			return err
		}
	}
}

// deliver sends, and gives up on a client that has stopped reading. The handler
// must then return, which also ends the send.
func (s *Server) deliver(x exchange, items ...proto.Message) error {
	sent := make(chan error, 1)
	go func() {
		var err error
		for i := 0; err == nil && i < len(items); i++ {
			err = x.send(items[i])
		}
		sent <- err
	}()
	select {
	case err := <-sent:
		return err
	case <-time.After(s.config.Stall):
		return stream.ErrStalled
	case <-s.capacity.Closing():
		return refusal.ShutDown()
	}
}
