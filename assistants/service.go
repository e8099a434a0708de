// Package assistants knows which assistants are configured, who is granted them
// and who has agreed to their hosts, and takes each question along its one path:
// Admit checks it and holds budget, and Question.Run forwards and counts it.
//
// Grants, agreements and budgets are never cached: every question reads them in
// the transaction that admits it, so a change holds on all replicas at once.
package assistants

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/figures"
	"github.com/stipend/stipend/internal/metrics"
	"github.com/stipend/stipend/internal/postgres"
)

// Config is what a Service needs.
type Config struct {
	// Assistants are in the order in which they are offered.
	Assistants []Assistant
	DB         *postgres.DB
	Ledger     *budget.Ledger
	Figures    *figures.Book
	// CountsPerMinute limits a person's calls to providers' counting endpoints. Zero is the default.
	CountsPerMinute int64
	// Wait is how long a question that names no wait of its own waits for holds to end.
	Wait time.Duration
	// HTTP carries the calls to providers.
	HTTP    *http.Client
	Now     func() time.Time
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// Service is one replica's assistants. Its methods are those of its parts.
type Service struct {
	*currentCatalogue
	*standings
	*grants
	*consent
	*policies
	*admitter
}

// New returns a Service. It takes no question before SetPseudonymKey.
func New(config Config) (*Service, error) {
	if config.Now == nil {
		config.Now = time.Now
	}
	s := &Service{currentCatalogue: &currentCatalogue{config: config}}
	if err := s.Reload(config.Assistants); err != nil {
		return nil, err
	}
	s.standings = &standings{db: config.DB, figures: config.Figures, assistants: s.currentCatalogue, now: config.Now, metrics: config.Metrics}
	s.grants = &grants{db: config.DB, assistants: s.currentCatalogue, now: config.Now}
	s.policies = &policies{db: config.DB, assistants: s.currentCatalogue}
	s.consent = &consent{db: config.DB, standings: s.standings, now: config.Now}
	s.admitter = newAdmitter(config, s.currentCatalogue, s.standings)
	return s, nil
}
