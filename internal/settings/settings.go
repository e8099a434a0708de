// Package settings turns the operator's text into checked values. It reads no
// environment of its own: the binary hands it one.
//
// Every fault is reported at once, by the setting's name, and never with the
// value of a secret.
package settings

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stipend/stipend/assistants"
	"github.com/stipend/stipend/budget"
	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/alerts"
	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/internal/postgres"
	"github.com/stipend/stipend/internal/postgres/private"
)

// Settings are all that the service runs by. docs/settings.md describes each.
type Settings struct {
	Assistants []assistants.Assistant
	Modes      agent.Modes
	// These limit what is stored: a person's conversations, the size of one, and the size of all.
	MaxConversations, MaxConversationBytes, MaxStoredBytes int64
	// PseudonymKey is empty for the one that the database keeps.
	PseudonymKey string

	Local
	Auth auth.Config
	// Webhook is nil where no alerts are sent.
	Webhook *alerts.Webhook

	Currency           string
	OwnKeys            bool
	StoreConversations bool
	// Heartbeat is the longest silence on a stream, and Stall the longest wait for a client that has stopped reading.
	Heartbeat, Stall time.Duration
	// MaxAtOnce is a person's questions in flight; MaxOpen and MaxBuffered are a replica's, and their bytes.
	MaxAtOnce                    int
	MaxOpen, MaxBuffered         int64
	MaxConnections, MaxAnonymous int64
	// A person's share of a replica: calls at once, bytes in memory, both by the second, and counting calls.
	PersonMaxCalls, PersonMaxBuffered, PersonCallRate, PersonByteRate, PersonCountRate int64
	Origins                                                                            []string
	// SampleData is set by the demo, and by no setting.
	SampleData bool
	// MetricsAddr is empty where the metrics are served on HTTPAddr.
	MetricsAddr string
	TLSKey      string

	// AdmitWait is the wait for holds of a question that names none.
	AdmitWait time.Duration
	// CountWholeHolds counts an answer without reported usage at its hold.
	CountWholeHolds bool
	HoldLease       time.Duration
	ShutdownGrace   time.Duration

	LogLevel slog.Level
	LogJSON  bool
	// Warnings name the settings that look misspelt or unsafe.
	Warnings []string
	// UnknownAuth are the names that start as those for signing in do, and are none of them.
	UnknownAuth []string
	// Files are those that they were read from.
	Files Files

	// OTel has the OTEL_ settings, which OpenTelemetry's libraries check.
	OTel map[string]string
	// fixed has the text of each setting that only a start takes up.
	fixed    map[string]string
	listings map[string]listing
}

// Local is what both the service and a command on its machine need.
type Local struct {
	// DatabaseURL is empty for the private PostgreSQL under DataDir.
	DatabaseURL, DataDir string
	// Secret is empty where tokens come only from an issuer, or where the secret
	// is the one kept in DataDir.
	Secret                                     string
	HasIssuer                                  bool
	OperatorScope, RetentionScope, PersonScope string
	SupportScope, BillingScope, BackendScope   string
	GRPCAddr, HTTPAddr, TLSCert                string
}

// SigningSecret returns the secret of HS256 tokens, or nil if there is none.
// With create, one that is kept in the data folder is made if it is missing.
func (l Local) SigningSecret(create bool) ([]byte, error) {
	switch {
	case l.Secret != "":
		return []byte(l.Secret), nil
	case l.HasIssuer || l.DatabaseURL != "":
		return nil, nil
	}
	return auth.StoredSecret(l.DataDir, create)
}

var currencyCode = regexp.MustCompile(`^[A-Za-z]{3}$`)

// Read checks and returns the service's settings. The warnings are set even
// beside an error, since a misspelt name is often its cause.
func Read(env Env) (Settings, error) {
	r := newReader(env)
	s := readService(r)
	s.Files = env.Files
	s.Warnings = slices.Concat(r.warnings, r.unknown())
	s.UnknownAuth = slices.DeleteFunc(r.unread(), func(name string) bool { return !strings.HasPrefix(name, "STIPEND_AUTH") })
	return s, r.err()
}

func readService(r *reader) Settings {
	s := Settings{Local: readLocal(r)}
	commands := newReader(r.env)
	readCommands(commands)
	maps.Copy(r.known, commands.known)
	r.faults = append(r.faults, commands.faults...)
	silence := r.duration("STIPEND_PROVIDER_TIMEOUT", 5*time.Minute, 100*time.Millisecond)
	s.Currency = parsed(r, "ASSISTANT_CURRENCY", "USD", parseCurrency)
	s.OwnKeys = r.flag("ASSISTANT_OWN_KEYS")
	s.Heartbeat, s.Stall = r.duration("STIPEND_HEARTBEAT", 15*time.Second, 50*time.Millisecond), silence
	s.StoreConversations = r.flag("STIPEND_CONVERSATIONS")
	s.MaxAtOnce = int(r.count("STIPEND_MAX_AT_ONCE", 4))
	s.Origins = parsed(r, "STIPEND_ALLOWED_ORIGINS", nil, parseOrigins)
	s.MaxOpen = r.count("STIPEND_MAX_OPEN", 20_000)
	s.MaxBuffered = r.count("STIPEND_MAX_BUFFERED_MIB", 512) << 20
	// Zero leaves these to the packages that apply them.
	s.MaxConnections, s.MaxAnonymous = r.count("STIPEND_MAX_CONNECTIONS", 0), r.count("STIPEND_MAX_ANONYMOUS", 0)
	s.PersonMaxCalls, s.PersonCallRate = r.count("STIPEND_PERSON_MAX_CALLS", 0), r.count("STIPEND_PERSON_CALLS_PER_SECOND", 0)
	s.PersonMaxBuffered, s.PersonByteRate = r.count("STIPEND_PERSON_MAX_BUFFERED_MIB", 0)<<20, r.count("STIPEND_PERSON_MIB_PER_SECOND", 0)<<20
	s.PersonCountRate = r.count("STIPEND_PERSON_COUNTS_PER_MINUTE", 0)
	if s.PseudonymKey = r.secret("ASSISTANT_ID_KEY"); s.PseudonymKey != "" && utf8.RuneCountInString(s.PseudonymKey) < 32 {
		r.fault("ASSISTANT_ID_KEY", "it needs 32 characters or more")
	}
	s.MetricsAddr = r.address("STIPEND_METRICS_ADDR", "")
	s.TLSKey = r.text("STIPEND_TLS_KEY", "")
	s.checkTLS(r)
	s.Auth = readIssuer(r, s.Local)
	s.Webhook = readWebhook(r)
	s.AdmitWait = parsed(r, "STIPEND_ADMIT_WAIT", 0, func(text string) (time.Duration, error) {
		if wait, err := parseDuration(text, 0); err == nil && wait <= budget.MaxWait {
			return wait, nil
		}
		return 0, errors.New("write a time with its unit, such as 30s, of at most 5m")
	})
	s.CountWholeHolds = r.oneOf("STIPEND_CUT_ANSWERS", "estimate", "estimate", "hold") == "hold"
	s.HoldLease = r.duration("STIPEND_HOLD_LEASE", time.Minute, 200*time.Millisecond)
	s.ShutdownGrace = r.duration("STIPEND_SHUTDOWN_GRACE", 20*time.Second, 0)
	_ = s.LogLevel.UnmarshalText([]byte(r.oneOf("STIPEND_LOG_LEVEL", "info", "debug", "info", "warn", "error")))
	s.LogJSON = r.oneOf("STIPEND_LOG_FORMAT", "text", "text", "json") == "json"
	if s.DatabaseURL != "" {
		if err := postgres.CheckURL(s.DatabaseURL); err != nil {
			r.fault("DATABASE_URL", "%v", err)
		}
	} else if s.DataDir == "" {
		r.fault("STIPEND_DATA_DIR", "there is no home folder to keep the private database in; set this, or DATABASE_URL")
	}
	s.MaxConversations = r.count("STIPEND_MAX_CONVERSATIONS", 200)
	s.MaxConversationBytes = r.count("STIPEND_MAX_CONVERSATION_MIB", 32) << 20
	s.MaxStoredBytes = r.count("STIPEND_MAX_STORED_MIB", 256) << 20
	s.OTel = map[string]string{}
	for _, name := range r.unread() {
		if strings.HasPrefix(name, "OTEL_") {
			s.OTel[name] = r.text(name, "")
		}
	}
	s.fixed = maps.Clone(r.seen)
	s.Assistants, s.listings = readAssistants(r, s.Currency, silence)
	s.Modes = readModes(r)
	return s
}

func parseCurrency(text string) (string, error) {
	if !currencyCode.MatchString(text) {
		return "", errors.New("write a code of three letters, such as EUR")
	}
	return strings.ToUpper(text), nil
}

// parseOrigins reads origins, and spells them as browsers do.
func parseOrigins(text string) (origins []string, err error) {
	for _, origin := range words(strings.ToLower(text)) {
		origin = strings.TrimSuffix(origin, "/")
		u, err := url.Parse(origin)
		if origin != "*" && (err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.Contains(origin, "*")) {
			return nil, errors.New("write whole origins without a path, such as https://app.example.com, or * for all")
		}
		if port, ok := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]; ok {
			origin = strings.TrimSuffix(origin, port)
		}
		origins = append(origins, origin)
	}
	return origins, nil
}

func readLocal(r *reader) Local {
	l := Local{
		DatabaseURL:    r.secret("DATABASE_URL"),
		DataDir:        r.text("STIPEND_DATA_DIR", private.DefaultDir(r.env.Get)),
		Secret:         r.secret("STIPEND_AUTH_SECRET"),
		HasIssuer:      r.env.Get("STIPEND_AUTH_ISSUER")+r.env.Get("STIPEND_AUTH_JWKS_URL") != "",
		OperatorScope:  r.scope("STIPEND_AUTH_OPERATOR_SCOPE", "stipend:operator"),
		RetentionScope: r.scope("STIPEND_AUTH_RETENTION_SCOPE", "stipend:retention"),
		PersonScope:    r.scope("STIPEND_AUTH_PERSON_SCOPE", ""),
		SupportScope:   r.scope("STIPEND_AUTH_SUPPORT_SCOPE", "stipend:support"),
		BillingScope:   r.scope("STIPEND_AUTH_BILLING_SCOPE", "stipend:billing"),
		BackendScope:   r.scope("STIPEND_AUTH_BACKEND_SCOPE", "stipend:backend"),
		GRPCAddr:       r.address("STIPEND_GRPC_ADDR", "127.0.0.1:50051"),
		HTTPAddr:       r.address("STIPEND_HTTP_ADDR", "127.0.0.1:8080"),
		TLSCert:        r.text("STIPEND_TLS_CERT", ""),
	}
	if l.Secret != "" && len(l.Secret) < auth.MinSecretBytes {
		r.fault("STIPEND_AUTH_SECRET", "it needs %d bytes or more; `openssl rand -hex 32` makes one", auth.MinSecretBytes)
	}
	if l.OperatorScope == l.PersonScope {
		r.fault("STIPEND_AUTH_PERSON_SCOPE", "it is the operator's scope too, which would make everyone an operator")
	}
	if slices.Contains([]string{l.SupportScope, l.BillingScope, l.BackendScope}, l.PersonScope) {
		r.fault("STIPEND_AUTH_PERSON_SCOPE", "it is the support, billing or backend scope too, which would give everyone that role")
	}
	return l
}

func (r *reader) scope(name, fallback string) string {
	return parsed(r, name, fallback, func(text string) (string, error) {
		if len(strings.Fields(text)) > 1 {
			return "", errors.New("write one scope, without spaces")
		}
		return text, nil
	})
}

func (s Settings) checkTLS(r *reader) {
	switch {
	case s.TLSCert == "" && s.TLSKey == "":
	case s.TLSKey == "":
		r.fault("STIPEND_TLS_KEY", "STIPEND_TLS_CERT needs it")
	case s.TLSCert == "":
		r.fault("STIPEND_TLS_CERT", "STIPEND_TLS_KEY needs it")
	case strings.Contains(s.TLSCert+s.TLSKey, "-----"):
		r.fault("STIPEND_TLS_CERT and STIPEND_TLS_KEY", "give the paths of PEM files, not their contents")
	default:
		if _, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey); err != nil {
			r.fault("STIPEND_TLS_CERT and STIPEND_TLS_KEY", "%v", err)
		}
	}
}

// Commands are the settings of the commands that call a service.
type Commands struct {
	Local
	// Addr and Token are empty for the local instance. CA is a file of
	// certificates to trust in place of the system's.
	Addr, Token, CA string
}

// ReadCommands checks and returns only what the commands need, so that they
// work where the service's keys cannot be read.
func ReadCommands(env Env) (Commands, error) {
	r := newReader(env)
	c := readCommands(r)
	c.Local = readLocal(r)
	return c, r.err()
}

func readCommands(r *reader) Commands {
	return Commands{Addr: r.text("STIPEND_ADDR", ""), Token: r.secret("STIPEND_TOKEN"), CA: r.text("STIPEND_TRUSTED_CA", "")}
}
