package instance

import (
	"context"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/alerts"
	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/conversations"
	"github.com/stipend/stipend/internal/credit"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/plans"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/questions"
	"github.com/stipend/stipend/internal/reasoning"
	"github.com/stipend/stipend/internal/refused"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/server"
)

func (in *Instance) sendAlerts(c server.Config) {
	transport := llm.NewHTTPClient(in.world.Dial)
	in.onStop(transport.CloseIdleConnections)
	sender := &alerts.Sender{DB: c.DB, Webhook: in.settings.Webhook, Transport: transport.Transport, Metrics: c.Metrics, Log: c.Log, Ready: in.server.Ready}
	in.background(sender.Run)
}

func serverOptions(s settings.Settings) server.Options {
	return server.Options{
		Currency: s.Currency, OwnKeys: s.OwnKeys, StoreConversations: s.StoreConversations,
		OperatorScope: s.OperatorScope, RetentionScope: s.RetentionScope, PersonScope: s.PersonScope,
		SupportScope: s.SupportScope, BillingScope: s.BillingScope, BackendScope: s.BackendScope,
		Heartbeat: s.Heartbeat, Stall: s.Stall, MaxOpen: s.MaxOpen, MaxBuffered: s.MaxBuffered, MaxAtOnce: s.MaxAtOnce,
		MaxConnections: s.MaxConnections, MaxAnonymous: s.MaxAnonymous, PersonMaxCalls: s.PersonMaxCalls, PersonMaxBuffered: s.PersonMaxBuffered,
		PersonCallRate: s.PersonCallRate, PersonByteRate: s.PersonByteRate,
		Origins: s.Origins, MetricsElsewhere: s.MetricsAddr != "", SampleData: s.SampleData, WebhookHost: s.Webhook.Host(),
	}
}

// assemble builds the parts that the server stands on.
func (in *Instance) assemble(db *postgres.DB) (c server.Config, err error) {
	s, log, now := in.settings, in.world.Log, in.world.Now
	c = server.Config{DB: db, Now: now, Log: log, Options: serverOptions(s), Metrics: metrics.New(), Tracer: in.world.Tracer, Figures: figures.NewBook(db, now)}
	if s.TLSCert != "" {
		if c.TLS, err = reloadingTLS(s.TLSCert, s.TLSKey, log); err != nil {
			return c, err
		}
	}

	tokens := s.Auth
	tokens.Now, tokens.Log = now, log
	if tokens.Secret, err = s.SigningSecret(true); err != nil {
		return c, err
	}
	c.Verifier = auth.New(tokens)
	in.onStop(c.Verifier.Close)

	c.Questions, c.Refused = questions.NewLog(db, now), refused.NewBook(db, now, log)
	in.background(c.Refused.Run)
	ledger := budget.Config{DB: db, MaxAtOnce: s.MaxAtOnce, Currency: s.Currency, Lease: s.HoldLease, Now: now, Metrics: c.Metrics, Log: log}
	if ledger.CountWholeHolds = s.CountWholeHolds; s.Webhook != nil {
		ledger.Alerts = &alerts.Raised{}
	}
	c.Ledger = budget.Open(ledger)
	in.onStop(func() {
		ctx, cancel := context.WithTimeout(context.Background(), lastSettlements)
		defer cancel()
		c.Ledger.Close(ctx)
	})

	providers := llm.NewHTTPClient(in.world.Dial)
	in.onStop(providers.CloseIdleConnections)
	c.Assistants, err = assistants.New(assistants.Config{
		Assistants: s.Assistants, CountsPerMinute: s.PersonCountRate, Wait: s.AdmitWait,
		DB: db, Ledger: c.Ledger, Figures: c.Figures, HTTP: providers, Now: now, Metrics: c.Metrics, Log: log,
	})
	if err != nil {
		return c, err
	}
	c.Agent = agent.New(c.Assistants, s.Modes, providers.Transport, log)
	in.onStop(c.Agent.Close)
	c.Plans = plans.New(plans.Config{DB: db, Now: now, CheckAssistants: c.Assistants.CheckIDs, CheckModes: c.Agent.CheckModes})
	c.Credit, c.Reasoning = credit.NewBook(db, now), reasoning.NewStore(db, now)
	c.Conversations = conversations.New(conversations.Config{
		DB: db, Assistants: c.Assistants, Agent: c.Agent, Refused: c.Refused.Note,
		MaxCount: s.MaxConversations, MaxBytes: s.MaxConversationBytes, MaxStored: s.MaxStoredBytes,
		Lease: s.HoldLease, Now: now, Log: log,
	})
	in.onStop(c.Conversations.Close)
	return c, nil
}
