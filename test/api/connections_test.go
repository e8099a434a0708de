package api_test

import (
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

const connections = "stipend_open_connections"

func TestConnectionsWithoutATokenAreBoundedAndLockNoOneOut(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_ANONYMOUS": "8"})
	ada := w.person("ada", noLimits(), "local")
	release := w.pauses(1, 1)
	answer := ada.begin(question("local", "Hi"))
	var closed atomic.Int64
	for i := range 100 {
		conn, err := net.Dial("tcp", []string{w.GRPCAddr, w.HTTPAddr}[i%2])
		must(t, err)
		defer conn.Close()
		go func() {
			_, _ = io.ReadAll(conn)
			closed.Add(1)
		}()
	}
	// Until all are accepted, they would also push out the connection that reads the metric.
	eventually(t, "all but eight are closed", func() bool { return closed.Load() >= 100-8 })
	eventually(t, "only the newest are left", func() bool { return w.number(connections) <= 8+1 })
	release()
	must(t, answer.rest().err)
	ada.on(w.newLine().replica).uses("local", 1, 1)
	equal(t, w.bearing("").fetch(http.MethodGet, "/readyz", nil).status, 200)
}

func TestCallsWithoutATokenAreBoundedAndFailNoProbe(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_ANONYMOUS": "8"})
	ada, health := w.person("ada", noLimits(), "local"), healthpb.NewHealthClient(w.newLine().conn)
	var watches []healthpb.Health_WatchClient
	for range 20 {
		watch, err := health.Watch(t.Context(), &healthpb.HealthCheckRequest{})
		must(t, err)
		must(t, errOf(watch.Recv()))
		watches = append(watches, watch)
	}
	for _, watch := range watches[:12] {
		equal(t, status.Code(errOf(watch.Recv())), codes.Unavailable)
	}
	must(t, errOf(health.Check(t.Context(), &healthpb.HealthCheckRequest{})))
	ada.uses("local", 1, 1)
}

func TestReflectionStreamsTakeOnlyALittleOfTheReplica(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_BUFFERED_MIB": "16"})
	ada, reflection, served := w.person("ada", noLimits(), "local"), reflectionpb.NewServerReflectionClient(w.conn), 0
	for range 20 {
		stream, err := reflection.ServerReflectionInfo(t.Context())
		must(t, err)
		_ = stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}})
		if _, err := stream.Recv(); err == nil {
			served++
		} else {
			refused(t, err, "REPLICA_BUSY")
		}
	}
	equal(t, served, 5)
	ada.uses("local", 1, 1)
}

func TestAPersonKeepsOnlySoManyIdleConnections(t *testing.T) {
	w := newWorld(t, env{"STIPEND_PERSON_MAX_CALLS": "2"})
	ada, ben, bens := w.person("ada", noLimits(), "local"), w.person("ben", noLimits(), "local"), w.newLine()
	ben.on(bens.replica).offered()
	release := w.pauses(1, 1)
	answer := ada.on(w.newLine().replica).begin(question("local", "Hi"))
	for range 30 {
		ada.on(w.newLine().replica).offered()
	}
	// Ada has 8 for each call. The others are Ben's, the operator's and this one.
	eventually(t, "the oldest are closed", func() bool { return w.number(connections) == 8*2+3 })
	release()
	must(t, answer.rest().err)
	ben.on(bens.replica).offered()
	equal(t, bens.dials.Load(), 1)
}

func TestAFullReplicaClosesAnIdleConnectionForANewOne(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_CONNECTIONS": "8"})
	ada := w.person("ada", noLimits(), "local")
	release := w.pauses(1, 1)
	answer := ada.begin(question("local", "Hi"))
	for _, subject := range "abcdefghijklmnop" {
		must(t, w.as(string(subject)).on(w.newLine().replica).call(pb.Assistant_ListModes_FullMethodName))
	}
	equal(t, w.number(connections), 8)
	release()
	must(t, answer.rest().err)
}
