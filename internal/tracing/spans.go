package tracing

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Span is one that is recorded. All its methods may be called on nil.
type Span struct {
	tracer trace.Tracer
	span   trace.Span
	// first guards a call's question id, which is that of its first model call.
	first sync.Once
}

// StartCall starts the span of a call, under the caller's traceparent if that is one valid header.
func (t *Tracer) StartCall(name string, traceparent []string, began time.Time) *Span {
	if t == nil {
		return nil
	}
	ctx := context.Background()
	if len(traceparent) == 1 {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent[0]})
	}
	_, span := t.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(began))
	if !span.IsRecording() {
		return nil
	}
	return &Span{tracer: t.tracer, span: span}
}

type spanKey struct{}

// In returns a context that carries the span. It is under a key of our own, so that no library propagates it.
func (s *Span) In(ctx context.Context) context.Context {
	if s == nil {
		return ctx
	}
	return context.WithValue(ctx, spanKey{}, s)
}

// From returns the span of the call that a context is for, or nil.
func From(ctx context.Context) *Span {
	s, _ := ctx.Value(spanKey{}).(*Span)
	return s
}

func (s *Span) child(name string, kind trace.SpanKind, attributes ...attribute.KeyValue) *Span {
	_, span := s.tracer.Start(trace.ContextWithSpan(context.Background(), s.span), name, trace.WithSpanKind(kind), trace.WithAttributes(attributes...))
	return &Span{tracer: s.tracer, span: span}
}

// End ends the span. A failure is a reason, such as NOT_AGREED, or empty.
func (s *Span) End(failure string) {
	if s == nil {
		return
	}
	if failure != "" {
		s.span.SetAttributes(attribute.String("error.type", failure))
		s.span.SetStatus(codes.Error, "")
	}
	s.span.End()
}

// StartTool starts the span of a call to one of a mode's tools, which the question with that id asked for.
// The id is uuid.Nil where that was in an earlier call, before a permission.
func (s *Span) StartTool(name string, of uuid.UUID) *Span {
	if s == nil {
		return nil
	}
	tool := s.child("execute_tool "+name, trace.SpanKindInternal, operationKey.String("execute_tool"),
		attribute.String("gen_ai.tool.name", name), attribute.String("gen_ai.tool.type", "extension"))
	if of != uuid.Nil {
		tool.span.SetAttributes(questionKey.String(of.String()))
	}
	return tool
}
