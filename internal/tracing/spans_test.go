package tracing

import (
	"log/slog"
	"testing"
	"time"

	"github.com/google/uuid"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/stipend/stipend/internal/llm"
)

func TestAToolsSpanHasAQuestionsIDOnlyWhereThatIsKnown(t *testing.T) {
	recorder, id := tracetest.NewSpanRecorder(), uuid.New()
	call := (&Tracer{tracer: sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("")}).StartCall("Reply", nil, time.Now())
	for of, want := range map[uuid.UUID]string{id: id.String(), uuid.Nil: ""} {
		recorder.Reset()
		call.StartTool("tool", of).End("")
		var got string
		for _, a := range recorder.Ended()[0].Attributes() {
			if a.Key == questionKey {
				got = a.Value.AsString()
			}
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSwitchedOffItAllocatesNothing(t *testing.T) {
	const endpoint = "http://127.0.0.1:1"
	for _, settings := range []map[string]string{
		{"OTEL_SERVICE_NAME": "stipend"},
		{"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_SDK_DISABLED": "TRUE"},
		{"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_TRACES_EXPORTER": "none"},
	} {
		tracer, err := Start(t.Context(), settings, "", slog.New(slog.DiscardHandler))
		if tracer != nil || err != nil {
			t.Fatalf("%v gave %v, %v", settings, tracer, err)
		}
		ctx, e, q, outcome := t.Context(), &llm.Endpoint{}, &llm.Question{}, &llm.Outcome{}
		if n := testing.AllocsPerRun(10, func() {
			call := From(tracer.StartCall("Ask", nil, time.Time{}).In(ctx))
			call.StartAdmission().End("")
			call.Admitted(uuid.Nil, "a")
			StartAttempt(call.Asking(ctx, uuid.Nil, "a", "host", e), q).EndAttempt(outcome)
			call.StartTool("tool", uuid.Nil).End("")
			call.End("")
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	}
}
