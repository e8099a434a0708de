package tracing

import (
	"cmp"
	"context"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/stipend/stipend/internal/llm"
)

const (
	operationKey = attribute.Key("gen_ai.operation.name")
	questionKey  = attribute.Key("stipend.question.id")
	assistantKey = attribute.Key("stipend.assistant")
)

// StartAdmission starts the span of a question's checks, with any wait for holds.
func (s *Span) StartAdmission() *Span {
	if s == nil {
		return nil
	}
	return s.child("admit", trace.SpanKindInternal)
}

// Admitted notes on a call and on its admission which question came of them.
func (s *Span) Admitted(id uuid.UUID, assistant string) {
	if s != nil {
		s.first.Do(func() { s.span.SetAttributes(questionKey.String(id.String()), assistantKey.String(assistant)) })
	}
}

// A destination is what all attempts of a question share.
type destination struct {
	call       *Span
	name       string
	attributes []attribute.KeyValue
}

type destinationKey struct{}

// The conventions' names, where they differ from ours.
var (
	operations = map[llm.Job]string{llm.Embedding: "embeddings"}
	providers  = map[string]string{
		llm.Bedrock: "aws.bedrock", llm.Mantle: "aws.bedrock", llm.Vertex: "gcp.vertex_ai", llm.Azure: "azure.ai.openai",
		"gemini": "gcp.gemini", "responses": "openai",
	}
	stops = map[llm.Stop]string{llm.StopEnd: "stop", llm.StopToolCalls: "tool_call", llm.StopMaxTokens: "length", llm.StopRefusal: "content_filter"}
)

// Asking returns a context for the attempts of one of a call's questions.
func (s *Span) Asking(ctx context.Context, id uuid.UUID, assistant, host string, e *llm.Endpoint) context.Context {
	if s == nil {
		return ctx
	}
	cloud, _ := e.FindCloud()
	operation := cmp.Or(operations[e.Job], e.Job.String())
	return context.WithValue(ctx, destinationKey{}, &destination{s, operation + " " + e.Model, []attribute.KeyValue{
		operationKey.String(operation), attribute.String("gen_ai.provider.name", cmp.Or(providers[cloud], providers[e.Protocol], e.Protocol)),
		attribute.String("gen_ai.request.model", e.Model), attribute.String("server.address", host), questionKey.String(id.String()), assistantKey.String(assistant),
	}})
}

// StartAttempt starts the span of one request to a provider.
func StartAttempt(ctx context.Context, q *llm.Question) *Span {
	to, _ := ctx.Value(destinationKey{}).(*destination)
	if to == nil {
		return nil
	}
	s := to.call.child(to.name, trace.SpanKindClient, to.attributes...)
	if q.MaxOutput > 0 {
		s.span.SetAttributes(attribute.Int64("gen_ai.request.max_tokens", q.MaxOutput))
	}
	return s
}

// EndAttempt ends that span, with the counts that the provider reported.
func (s *Span) EndAttempt(o *llm.Outcome) {
	if s == nil {
		return
	}
	for key, text := range map[string]string{"gen_ai.response.model": o.Answer.Evidence.Model, "gen_ai.response.id": o.Answer.Evidence.RequestID} {
		if text != "" {
			s.span.SetAttributes(attribute.String(key, text))
		}
	}
	if u := o.Answer.Usage; !u.Estimated && u.Input+u.Output > 0 {
		for key, count := range map[string]*int64{
			"input_tokens": &u.Input, "output_tokens": &u.Output, "cache_read.input_tokens": u.Cached,
			"cache_creation.input_tokens": u.CacheWrite, "reasoning.output_tokens": u.Reasoning,
		} {
			if count != nil {
				s.span.SetAttributes(attribute.Int64("gen_ai.usage."+key, *count))
			}
		}
	}
	if o.Failure == nil {
		if stop, ok := stops[o.Answer.Stop]; ok {
			s.span.SetAttributes(attribute.StringSlice("gen_ai.response.finish_reasons", []string{stop}))
		}
		s.End("")
		return
	}
	if o.Failure.Status != 0 {
		s.span.SetAttributes(attribute.Int("http.response.status_code", o.Failure.Status))
	}
	s.End(string(o.Failure.Reason))
}
