package tracing

import (
	"log/slog"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/stipend/stipend/internal/llm"
)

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
