package api_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func TestASilentModelGetsHeartbeats(t *testing.T) {
	w := newWorld(t, env{"STIPEND_HEARTBEAT": "50ms"})
	ada := w.person("ada", noLimits(), "claude")
	gate := make(chan struct{})
	w.answers(func(c *fakeprovider.Call) {
		<-gate
		c.Answer(fakeprovider.Usage{Input: 1, Output: 1}, "Hello")
	})
	a := ada.open(question("claude", "Hi"))
	a.readUntil(func() bool { return len(a.events) == 3 })
	close(gate)
	equal(t, a.events[1].GetHeartbeat(), &pb.Heartbeat{})
	equal(t, a.events[2].GetHeartbeat(), &pb.Heartbeat{})
	equal(t, a.rest().text, "Hello")
	equal(t, a.events[len(a.events)-1].GetFinished().GetStop(), pb.Stop_STOP_END)
}

func TestASilentProviderIsGivenUpOn(t *testing.T) {
	w := newWorld(t, env{"STIPEND_PROVIDER_TIMEOUT": "2s"})
	ada := w.person("ada", noLimits(), "claude")
	w.answers(func(c *fakeprovider.Call) { <-c.Request.Context().Done() })
	refused(t, ada.ask(question("claude", "Hi")).err, "PROVIDER_FAILED")
	equal(t, ada.offered().GetHeld(), &pb.Use{})
	equal(t, ada.total()[0], 1)
}

func TestASlowReaderGetsMergedDeltasAndNeverHoldsUpTheCounting(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "local")
	// With a fixed window, the client takes no more than it has read.
	conn, err := grpc.NewClient(w.GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithInitialWindowSize(64<<10))
	must(t, err)
	defer conn.Close()
	const pieces = 4000
	piece := strings.Repeat("猫", 100)
	w.answers(func(c *fakeprovider.Call) {
		for i := range pieces {
			if i == pieces/2 {
				c.Reasoning("Halfway.", "")
			}
			c.Text(piece)
		}
		c.End(fakeprovider.Done, fakeprovider.Usage{Input: 1, Output: 7000})
	})

	a := ada.on(&replica{conn: conn}).open(question("local", "Hi"))
	eventually(t, "the unread answer is counted", func() bool { return ada.total()[3] == 7000 })

	a.readUntil(func() bool { return a.reasoning != "" })
	equal(t, len(a.text), pieces/2*len(piece))
	must(t, a.rest().err)
	equal(t, a.text == strings.Repeat(piece, pieces), true)
	equal(t, len(a.events) < pieces/4, true)
}

func TestAReplicaRefusesPastItsOpenQuestions(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_OPEN": "2"})
	ada, ben := w.person("ada", noLimits(), "local"), w.person("ben", noLimits(), "local")
	release := w.pauses(1, 1)
	first, second := ada.begin(question("local", "Hi")), ada.begin(question("local", "Hi"))
	equal(t, refused(t, ben.ask(question("local", "Hi")).err, "REPLICA_BUSY").retry > 0, true)
	release()
	must(t, first.rest().err)
	must(t, second.rest().err)
	ben.uses("local", 1, 1)
	equal(t, ben.total()[0], 1)
}

func TestAReplicaRefusesPastItsBufferedBytes(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_BUFFERED_MIB": "1"})
	ada := w.person("ada", noLimits(), "local")
	long := question("local", strings.Repeat("x", 600<<10))
	release := w.pauses(1, 1)
	first := ada.begin(long)
	refused(t, ada.ask(long).err, "REPLICA_BUSY")
	short := ada.begin(question("local", "Hi"))
	release()
	must(t, first.rest().err)
	must(t, short.rest().err)
	ada.answered(question("local", strings.Repeat("x", 2<<20))) // alone, it may pass the cap
}

func TestOnePersonCannotFillAReplicasBuffers(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_AT_ONCE": "1", "STIPEND_CONVERSATIONS": "on"})
	ada := w.person("ada", noLimits(), "local")
	padded := func(req proto.Message, mib int) {
		req.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), make([]byte, mib<<20)))
	}
	watch := &pb.WatchEventsRequest{ConversationId: ada.talk("").id}
	padded(watch, 2)
	stream, err := ada.WatchEvents(t.Context(), watch)
	must(t, err)
	refused(t, errOf(stream.Recv()), "TOO_LARGE")

	large := question("local", "Hi")
	padded(large, 20)
	release := w.pauses(1, 1)
	defer release()
	ada.begin(large)
	equal(t, refused(t, ada.ask(large).err, "TOO_MANY_AT_ONCE").message, "You have too many streams open. Ask again when one has ended.")
	w.person("ben", noLimits(), "local").begin(large)
}

func TestAWatcherWhoStopsReadingIsLetGo(t *testing.T) {
	w := newWorld(t, env{"STIPEND_CONVERSATIONS": "on"})
	k := w.person("ada", noLimits(), "local").talk("")
	k.send(strings.Repeat("x", 1<<20)).rest()
	w.restart(env{"STIPEND_CONVERSATIONS": "on", "STIPEND_PROVIDER_TIMEOUT": "2s", "STIPEND_HEARTBEAT": "50ms"})
	conn, err := grpc.NewClient(w.GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithInitialWindowSize(64<<10))
	must(t, err)
	defer conn.Close()
	stream, err := k.on(&replica{conn: conn}).WatchEvents(t.Context(), &pb.WatchEventsRequest{ConversationId: k.id})
	must(t, err)
	must(t, errOf(stream.Recv()))
	eventually(t, "the watch has ended", func() bool { return w.metric("stipend_open_questions") == "0" })
}
