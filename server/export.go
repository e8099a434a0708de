package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/conversations"
	"github.com/stipend/stipend/internal/export"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/paging"
	"github.com/stipend/stipend/internal/people"
	"github.com/stipend/stipend/internal/questions"
	"github.com/stipend/stipend/internal/refusal"
	"github.com/stipend/stipend/internal/wait"
)

const (
	exportPage = 500
	// exportBytes is what an export counts for, beside its conversations: a page, and the piece that is pending.
	exportBytes = 2 << 20
)

// An exporter writes all that is stored of one person.
type exporter struct {
	*Server
	call   *gate.Call
	person people.Person
	doc    *export.Document
	// text says that the conversations come with their text.
	text bool
}

func (s *Server) exportPerson(ctx context.Context, call *gate.Call, req *pb.ExportPersonRequest, x exchange) error {
	e := s.newExporter(call, x, func(piece string) proto.Message { return &pb.ExportPersonResponse{Json: piece} })
	return s.config.DB.WhileUp(ctx, func(ctx context.Context) (err error) {
		if e.person, err = s.namedPerson(ctx, req.GetAccount(), req.GetSubject()); err != nil {
			return err
		}
		return e.write(ctx)
	})
}

func (s *Server) exportOwnData(ctx context.Context, call *gate.Call, _ *pb.ExportOwnDataRequest, x exchange) error {
	e := s.newExporter(call, x, func(piece string) proto.Message { return &pb.ExportOwnDataResponse{Json: piece} })
	who, err := people.BySubject(call.Person.Subject)
	if e.text = true; err != nil {
		return err
	}
	return s.config.DB.WhileUp(ctx, func(ctx context.Context) (err error) {
		if e.person, err = who.Person(ctx, s.config.DB); err == nil {
			return e.write(ctx)
		} else if refusal.ReasonOf(err) != refusal.NotFound {
			return err
		}
		// Asking what is stored stores no one.
		blocked, err := s.config.DB.IsBlocked(ctx, call.Person.Subject)
		if err != nil {
			return err
		}
		e.doc.Add("exportedAt", s.config.Now().UTC())
		e.doc.Add("person", &pb.Person{Subject: call.Person.Subject, Blocked: blocked})
		e.doc.End()
		return e.doc.Err()
	})
}

func (s *Server) newExporter(call *gate.Call, x exchange, reply func(piece string) proto.Message) *exporter {
	return &exporter{Server: s, call: call, doc: export.New(func(piece string) error { return s.deliver(x, reply(piece)) })}
}

func (e *exporter) write(ctx context.Context) error {
	if err := e.call.Share.Reserve(exportBytes); err != nil {
		return err
	}
	for _, part := range []func(context.Context) error{e.standing, e.figures, e.credits, e.alerts, e.questions, e.conversations} {
		if err := cmp.Or(part(ctx), e.doc.Err()); err != nil {
			return err
		}
	}
	e.doc.End()
	return e.doc.Err()
}

func (e *exporter) standing(ctx context.Context) error {
	record, err := e.recordOf(ctx, e.person, time.Time{})
	if err != nil {
		return err
	}
	details, err := e.config.DB.ExportDetails(ctx, e.person.Account)
	if err != nil {
		return err
	}
	e.doc.Add("exportedAt", e.config.Now().UTC())
	e.doc.Add("currency", e.config.Currency)
	e.doc.Add("person", record.GetPerson())
	e.doc.Add("pseudonym", e.config.Assistants.Pseudonym(e.person.Account))
	e.doc.Add("details", json.RawMessage(details))
	export.AddList(e.doc, "agreements", record.GetAgreements())
	export.AddList(e.doc, "pastAgreements", record.GetPastAgreements())
	export.AddList(e.doc, "holds", record.GetHolds())
	export.AddList(e.doc, "refusals", record.GetRefusals())
	return nil
}

func rawJSON(texts []string) []json.RawMessage {
	return each(texts, func(text string) json.RawMessage { return json.RawMessage(text) })
}

func (e *exporter) figures(ctx context.Context) error {
	rows, err := e.config.Figures.OwnDays(ctx, e.person.Account)
	export.AddList(e.doc, "figures", each(rows, figuresOf))
	return err
}

func (e *exporter) credits(ctx context.Context) error {
	e.doc.List("credits")
	for request, more := (paging.Request{Size: exportPage}), true; more; more = request.Token != "" && e.doc.Err() == nil {
		page, err := e.config.Credit.List(ctx, e.person.Subject, request)
		if err != nil {
			return err
		}
		for _, c := range page.Credits {
			e.doc.Add("", creditOf(c))
		}
		request.Token = page.NextToken
	}
	e.doc.End()
	charges, err := e.config.DB.ExportCreditCharges(ctx, e.person.Account)
	export.AddList(e.doc, "creditCharges", rawJSON(charges))
	return err
}

func (e *exporter) alerts(ctx context.Context) error {
	alerts, err := e.config.DB.ExportAlerts(ctx, e.person.Account)
	export.AddList(e.doc, "alerts", rawJSON(alerts))
	return err
}

func (e *exporter) questions(ctx context.Context) error {
	e.doc.List("questions")
	before := questions.Position{Day: e.config.Now().AddDate(1, 0, 0)}
	for e.doc.Err() == nil {
		if err := e.patiently(ctx, func() error { return e.call.Share.Spend(0) }); err != nil {
			return err
		}
		rows, err := e.config.Questions.Before(ctx, questions.Filter{Account: &e.person.Account}, time.Time{}, before, exportPage)
		for _, row := range rows {
			e.doc.Add("", questionOf(row))
			before = questions.PositionOf(row)
		}
		if err != nil {
			return err
		} else if len(rows) < exportPage {
			break
		}
	}
	e.doc.End()
	return nil
}

func (e *exporter) conversations(ctx context.Context) error {
	return e.config.Conversations.Export(ctx, e.doc, conversations.Export{Person: e.person, Text: e.text, Share: e.call.Share, Patiently: e.patiently})
}

// patiently repeats a read that its caller's share refuses for now, since an export cannot be resumed.
func (e *exporter) patiently(ctx context.Context, read func() error) error {
	for end := time.Now().Add(e.config.Stall); ; {
		err := read()
		r, ok := errors.AsType[*refusal.Error](err)
		if !ok || r.Reason != refusal.TooManyAtOnce && r.Reason != refusal.ReplicaBusy || time.Now().After(end) {
			return err
		}
		if !wait.For(ctx, time.Second/4) {
			return context.Cause(ctx)
		}
		if e.capacity.Closed() {
			return refusal.ShutDown()
		}
	}
}
