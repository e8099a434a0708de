package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/refusal"
)

func TestEveryReasonOfTheAPIHasAFailingStatus(t *testing.T) {
	for number, name := range pb.ErrorReason_name {
		status := statuses[refusal.Reason(strings.TrimPrefix(name, "ERROR_REASON_"))]
		if number != 0 && (status.Code == code.Code_OK || status.HTTP < 400) {
			t.Errorf("%s has the status %+v", name, status)
		}
	}
	if len(statuses) != len(pb.ErrorReason_name)-1 {
		t.Errorf("there are %d statuses for %d reasons", len(statuses), len(pb.ErrorReason_name)-1)
	}
}

func TestAnUnknownErrorIsLoggedOnceAndLeavesAsABareInternal(t *testing.T) {
	for _, err := range []error{refusal.New("NO_SUCH_REASON", "A secret."), errors.New("a secret"), fmt.Errorf("a secret: %w", io.EOF), context.Canceled} {
		var log bytes.Buffer
		g := New(Config{Log: slog.New(slog.NewTextHandler(&log, nil))})
		failure := g.FailureOf(t.Context(), "Ask", g.FailureOf(t.Context(), "Ask", err))
		if *failure != (Failure{Status: internal, Message: "Internal error."}) || strings.Count(log.String(), "level=ERROR") != 1 {
			t.Errorf("%v became %+v, and the log has %q", err, *failure, &log)
		}
	}
}

func TestEveryChangeIsAuditedByFieldsThatExist(t *testing.T) {
	methods := pb.File_stipend_v1_operator_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		name := string(methods.Get(i).Name())
		rule := RuleOf(name)
		if reads := strings.HasPrefix(name, "Get") || strings.HasPrefix(name, "List"); reads != (rule.Audit == nil) {
			t.Errorf("%s is audited by %v", name, rule.Audit)
		}
		for _, path := range rule.Audit {
			message := methods.Get(i).Input()
			for step := range strings.SplitSeq(path, ".") {
				if message == nil || message.Fields().ByName(protoreflect.Name(step)) == nil {
					t.Fatalf("%s has no field %s", name, path)
				}
				message = message.Fields().ByName(protoreflect.Name(step)).Message()
			}
			if message != nil {
				t.Errorf("%s of %s is a message; name its fields", path, name)
			}
		}
	}
}

func TestAFieldThatIsNotListedIsNotAudited(t *testing.T) {
	request := &pb.GrantRequest{
		Accounts: make([]string, maxAuditList+1), Assistants: []string{"secret"}, KeepBudgets: true,
		Budget: &pb.Limits{DailyTokens: new(int64(7)), DailyCostMicros: new(int64(8))},
	}
	var line slog.Record
	got := audited(request.ProtoReflect(), "", []string{"accounts", "budget.daily_tokens", "keep"}, &line).Interface()
	want := &pb.GrantRequest{Accounts: make([]string, maxAuditList), Budget: &pb.Limits{DailyTokens: new(int64(7))}}
	if !proto.Equal(got, want) || line.NumAttrs() != 1 || len(request.GetAccounts()) != maxAuditList+1 {
		t.Errorf("got %s with %d attributes", protojson.Format(got), line.NumAttrs())
	}
}
