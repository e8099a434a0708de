package server

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// Ready reports whether the replica can take a question now.
func (s *Server) Ready() bool { return s.unready() == "" }

// unready says why the replica can take no question now, or returns "".
func (s *Server) unready() string {
	switch {
	case s.capacity.Closed():
		return "shutting down"
	case !s.gate.Prepared.Load() || !s.config.DB.Up():
		return "the database is away"
	}
	return ""
}

func (s *Server) addProbes() {
	metrics := s.config.Metrics
	metrics.Gauge("open_questions", "Questions that this replica has open.", func() float64 { return float64(s.capacity.Streams()) })
	metrics.Gauge("buffered_bytes", "The size of the requests, answers and unsent replies in memory.", func() float64 { return float64(s.capacity.Bytes()) })
	metrics.Gauge("open_connections", "Connections that clients have to this replica.", func() float64 { return float64(s.capacity.Connections()) })
	metrics.Gauge("ready", "1 if this replica can take a question now.", func() float64 {
		if s.Ready() {
			return 1
		}
		return 0
	})
	if !s.config.MetricsElsewhere {
		s.mux.Handle("GET /metrics", metrics.Handler())
	}
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	s.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := s.unready(); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
}

// healthAPI is gRPC's health service. It tells readiness, like /readyz.
type healthAPI struct {
	healthpb.UnimplementedHealthServer
	server *Server
}

func (h *healthAPI) statusOf(service string) healthpb.HealthCheckResponse_ServingStatus {
	if service != "" {
		if _, ok := h.server.grpc.GetServiceInfo()[service]; !ok {
			return healthpb.HealthCheckResponse_SERVICE_UNKNOWN
		}
	}
	if !h.server.Ready() {
		return healthpb.HealthCheckResponse_NOT_SERVING
	}
	return healthpb.HealthCheckResponse_SERVING
}

func (h *healthAPI) Check(_ context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	serving := h.statusOf(req.GetService())
	if serving == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "No such service.")
	}
	return &healthpb.HealthCheckResponse{Status: serving}, nil
}

func (h *healthAPI) Watch(req *healthpb.HealthCheckRequest, stream grpc.ServerStreamingServer[healthpb.HealthCheckResponse]) error {
	tick := time.NewTicker(time.Second / 2)
	defer tick.Stop()
	for told := healthpb.HealthCheckResponse_UNKNOWN; ; {
		closing := h.server.capacity.Closed()
		if now := h.statusOf(req.GetService()); now != told {
			if err := stream.Send(&healthpb.HealthCheckResponse{Status: now}); err != nil {
				return err
			}
			told = now
		}
		if closing {
			return status.Error(codes.Unavailable, "This replica is shutting down.")
		}
		select {
		case <-tick.C:
		case <-h.server.capacity.Closing():
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
	}
}
