package gate

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/stipend/stipend/internal/pace"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/refusal"
)

// maxAuditList keeps a line short enough for log collectors.
const maxAuditList = 100

// Anyone who is signed in can be denied, so lines of calls that never ran have a rate for each person.
var refusedLines = pace.Rate{PerSecond: 1, Burst: time.Minute}

// outcomeUnknown is that of a change that may or may not have been committed.
const outcomeUnknown = "UNKNOWN"

// An auditLog writes a line for each change that an operator tries, and for each
// operator's call that is denied, whatever the log's level.
type auditLog struct {
	handler   slog.Handler
	accountOf func(context.Context, string) (uuid.UUID, error)
	refused   *pace.Table
	// skipped counts the calls that got no line since the last such line.
	skipped atomic.Int64
}

func newAuditLog(config Config) *auditLog {
	return &auditLog{handler: config.Log.Handler(), accountOf: config.AccountOf, refused: pace.NewTable(refusedLines)}
}

func (a *auditLog) allow(subject string) bool {
	if a.refused.Wait(subject) > 0 {
		a.skipped.Add(1)
		return false
	}
	a.refused.Take(subject)
	return true
}

func (a *auditLog) record(ctx context.Context, c *Call, failure *Failure) {
	outcome := failure.Outcome()
	// The commands try reads that a role may lack, and do without them.
	denial := outcome == string(refusal.MissingScope) && c.Rule.Access <= Retention &&
		(c.roles&(Support|Billing) == 0 || c.Rule.Audit != nil || c.Name == Console)
	if !denial && (c.Rule.Audit == nil || !c.authorized) {
		return
	}
	ran := c.Request != nil
	if !ran && !a.allow(c.Person.Subject) {
		return
	}
	line := slog.NewRecord(time.Now(), slog.LevelInfo, "audit", 0)
	if failure != nil {
		line.Level = slog.LevelWarn
		// The commit may have gone through, and only its acknowledgement been lost.
		if ran && (failure.Refusal == nil || failure.Refusal.Reason == refusal.StoreUnavailable) {
			outcome = outcomeUnknown
		}
	}
	line.AddAttrs(a.callerOf(ctx, c))
	line.Add("call", c.Name, "outcome", outcome)
	// An export that failed may have given most of its data.
	if failure == nil || outcome == outcomeUnknown || c.Rule.Stream && len(c.named) > 0 {
		request := c.Request.ProtoReflect()
		text, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(audited(request, "", c.Rule.Audit, &line).Interface()) // it was valid as it came
		line.Add("request", json.RawMessage(text))
		addPeople(&line, c.named)
	}
	if !ran {
		if skipped := a.skipped.Swap(0); skipped > 0 {
			line.Add("skipped", skipped)
		}
	}
	_ = a.handler.Handle(ctx, line)
}

// callerOf names staff by subject, and a person by account. Someone unknown has only a subject.
func (a *auditLog) callerOf(ctx context.Context, c *Call) slog.Attr {
	if !c.staff {
		switch account, err := a.accountOf(postgres.ForPerson(context.WithoutCancel(ctx), c.Person.Subject), c.Person.Subject); {
		case err != nil:
			return slog.String("account", "")
		case account != uuid.Nil:
			return slog.String("account", account.String())
		}
	}
	return slog.String("operator", c.Person.Subject)
}

func addPeople(line *slog.Record, named []uuid.UUID) {
	seen := map[uuid.UUID]bool{uuid.Nil: true}
	named = slices.DeleteFunc(named, func(account uuid.UUID) bool {
		repeated := seen[account]
		seen[account] = true
		return repeated
	})
	if len(named) > 0 {
		line.Add("people", named[:min(len(named), maxAuditList)])
	}
	if len(named) > maxAuditList {
		line.Add("people_in_all", len(named))
	}
}

// audited returns a copy of a message with only the fields that the paths name.
// Where it shortens a list, it adds the whole length to the line.
func audited(m protoreflect.Message, prefix string, paths []string, line *slog.Record) protoreflect.Message {
	kept := m.New()
	for field, value := range m.Range {
		path := prefix + string(field.Name())
		keep := func(v protoreflect.Value) protoreflect.Value {
			if field.Message() == nil {
				return v
			}
			return protoreflect.ValueOfMessage(audited(v.Message(), path+".", paths, line))
		}
		switch {
		case field.IsMap(), !slices.ContainsFunc(paths, func(p string) bool { return strings.HasPrefix(p+".", path+".") }):
		case field.IsList():
			from, to := value.List(), kept.Mutable(field).List()
			if from.Len() > maxAuditList {
				line.Add(string(field.Name())+"_in_all", from.Len())
			}
			for i := range min(from.Len(), maxAuditList) {
				to.Append(keep(from.Get(i)))
			}
		default:
			kept.Set(field, keep(value))
		}
	}
	return kept
}
