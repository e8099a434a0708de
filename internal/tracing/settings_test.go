package tracing

import (
	"bytes"
	"log/slog"
	"maps"
	"strings"
	"testing"
)

func TestASettingThatWouldFallBackToADefaultIsRefusedByName(t *testing.T) {
	good := map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://me:secret@127.0.0.1:1", "OTEL_TRACES_SAMPLER": "TraceIdRatio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
	if host, err := Collector(good); host != "127.0.0.1:1" || err != nil {
		t.Fatalf("got %q, %v", host, err)
	}
	for name, values := range map[string][]string{
		"OTEL_EXPORTER_OTLP_ENDPOINT":        {"127.0.0.1:1", "localhost:1", "http://", "grpc://127.0.0.1:1"},
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": {"localhost:1"},
		"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": {"http/json"},
		"OTEL_TRACES_EXPORTER":               {"zipkin"},
		"OTEL_TRACES_SAMPLER":                {"traceidration"},
		"OTEL_TRACES_SAMPLER_ARG":            {"0,05", "5%", "5", "-1", "NaN"},
	} {
		for _, value := range values {
			settings := maps.Clone(good)
			settings[name] = value
			if _, err := Collector(settings); err == nil || !strings.HasPrefix(err.Error(), name+" ") {
				t.Errorf("%s=%s gave %v", name, value, err)
			}
		}
	}
}

func TestABadHeaderIsLoggedWithoutItsValue(t *testing.T) {
	settings := map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_EXPORTER_OTLP_HEADERS": "Authorization: secret"}
	for name := range settings {
		t.Setenv(name, "") // to be restored afterwards
	}
	var logged bytes.Buffer
	tracer, err := Start(t.Context(), settings, "", slog.New(slog.NewJSONHandler(&logged, nil)))
	if err != nil {
		t.Fatal(err)
	}
	tracer.Stop(t.Context())
	if got := logged.String(); !strings.Contains(got, `"level":"WARN","msg":"tracing failed","error":"parse headers"`) || strings.Contains(got, "secret") {
		t.Error(got)
	}
}
