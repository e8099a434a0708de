// Package tracing makes OpenTelemetry spans of calls, admissions, provider attempts and tools.
//
// A span has ids, names from the settings, counts and reasons, and never text of a
// person or a model. Nothing is propagated to providers or tool servers. Without a
// Tracer there are only nil spans, which allocate nothing.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// Tracer exports spans. A nil one makes none.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// Start returns the Tracer that the OTEL_ settings ask for, or nil. It puts them into the
// process's environment, where OpenTelemetry's libraries read them.
func Start(ctx context.Context, settings map[string]string, version string, log *slog.Logger) (*Tracer, error) {
	exporters := strings.ToLower(settings["OTEL_TRACES_EXPORTER"])
	endpoint := settings["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] + settings["OTEL_EXPORTER_OTLP_ENDPOINT"]
	if strings.EqualFold(settings["OTEL_SDK_DISABLED"], "true") || exporters == "none" || exporters+endpoint == "" {
		return nil, nil
	}
	if exporters != "" && exporters != "otlp" {
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %.40q, and can be otlp or none", exporters)
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed", "error", err) }))

	var exporter sdk.SpanExporter
	var err error
	switch protocol := cmp.Or(settings["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"], settings["OTEL_EXPORTER_OTLP_PROTOCOL"], "http/protobuf"); protocol {
	case "http/protobuf":
		exporter, err = otlptracehttp.New(ctx)
	case "grpc":
		exporter, err = otlptracegrpc.New(ctx)
	default:
		err = fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %.40q, and can be http/protobuf or grpc", protocol)
	}
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "stipend"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	log.Info("exporting traces")
	return &Tracer{provider, provider.Tracer("github.com/stipend/stipend")}, nil
}

// Stop exports the spans that are left, until ctx ends.
func (t *Tracer) Stop(ctx context.Context) {
	if t == nil {
		return
	}
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
