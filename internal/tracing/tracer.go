// Package tracing makes OpenTelemetry spans of calls, admissions, provider attempts and tools.
//
// A span has ids, names from the settings, counts and reasons, and never text of a
// person or a model. Nothing is propagated to providers or tool servers. Without a
// Tracer there are only nil spans, which allocate nothing.
package tracing

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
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
	collector, err := Collector(settings)
	if collector == "" {
		return nil, err
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed", "error", err) }))
	otel.SetLogger(logr.FromSlogHandler(libraryLog{log.Handler()}))

	var exporter sdk.SpanExporter
	if _, protocol := exporterSetting(settings, "PROTOCOL"); protocol == "grpc" {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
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
	log.Info("exporting traces", "to", collector)
	return &Tracer{provider, provider.Tracer("github.com/stipend/stipend")}, nil
}

// libraryLog makes warnings of OpenTelemetry's own errors. It leaves out their details, which can quote a secret header.
type libraryLog struct{ slog.Handler }

func (libraryLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (l libraryLog) Handle(ctx context.Context, line slog.Record) error {
	slog.New(l.Handler).WarnContext(ctx, "tracing failed", "error", line.Message)
	return nil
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
