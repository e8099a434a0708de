// Package console is the operator's web console: Overview, People and Chat.
//
// It is a client of the API and nothing more. All that it shows or changes goes
// through the API's methods with the signed-in token, so scopes, refusals, caps
// and audit lines are the API's own. A replica keeps nothing between requests.
//
// Every route but signing in and out and the static files checks for itself that
// the token is an operator's. Text becomes HTML only through html/template, or
// through markdown, which leaves out raw HTML and images.
package console

import (
	"embed"
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/gate"
)

//go:embed templates static
var files embed.FS

// Config is what the console needs.
type Config struct {
	Gate *gate.Gate
	// ShareOf returns a request's share of the replica.
	ShareOf  func(*http.Request) *capacity.Share
	Call     CallFunc
	Currency string
	// SampleData has every page say that the figures are made up.
	SampleData bool
	Now        func() time.Time
	Log        *slog.Logger
}

// Operator is who is signed in.
type Operator struct {
	Name string
	// Lasts is how much longer their token does. A browser's own clock may be wrong.
	Lasts time.Duration

	authorization []string
}

type console struct {
	Config
	views
	api           api
	operator      pb.AssistantOperatorClient
	person        pb.AssistantClient
	conversations pb.ConversationsClient
}

const (
	home = "/console/"

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	// maxForm leaves room for the 10,000 people of one grant, and maxChatForm for a whole history.
	maxForm, maxChatForm = 4 << 20, 32 << 20
)

// New returns the handler of everything under /console/.
func New(config Config) http.Handler {
	calls := api{config.Call}
	c := &console{
		Config: config, api: calls, views: newViews(config.Currency),
		operator: pb.NewAssistantOperatorClient(calls), person: pb.NewAssistantClient(calls), conversations: pb.NewConversationsClient(calls),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /console/static/{version}/{file}", serveStatic)
	mux.HandleFunc("GET /console/sign-in", c.signInPage)
	mux.HandleFunc("POST /console/sign-in", c.signIn)
	mux.HandleFunc("POST /console/sign-out", signOut)
	for pattern, handle := range map[string]handler{
		"GET /console/":                         notFound,
		"GET /console/{$}":                      c.overview,
		"POST /console/pause":                   c.action(c.pause),
		"GET /console/people":                   c.people,
		"GET /console/people/{account}":         c.onePerson,
		"GET /console/figures.csv":              c.figuresCSV,
		"POST /console/grant":                   c.action(c.grant),
		"POST /console/people/{account}/change": c.action(c.change),
		"POST /console/people/{account}/revoke": c.action(c.revoke),
		"POST /console/people/{account}/delete": c.action(c.deletePerson),
		"GET /console/chat":                     c.chat,
		"POST /console/chat/agree":              c.action(c.agree),
		"POST /console/chat/reply":              c.action(c.reply),
		"POST /console/chat/stop":               c.action(c.stop),
		"POST /console/chat/delete":             c.action(c.deleteConversation),
		"POST /console/chat/ask":                c.stream(c.ask),
		"POST /console/chat/send":               c.stream(c.send),
		"POST /console/chat/watch":              c.stream(c.watch),
	} {
		mux.Handle(pattern, c.forOperators(handle))
	}
	sameOrigin := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		sameOrigin.ServeHTTP(w, r)
	})
}

// A handler returns an error only while it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

// An outcome tells the page's script what follows an action.
type outcome struct {
	// Location is the page to load. Empty: the same again.
	Location string `json:"location,omitempty"`
	Message  string `json:"message,omitempty"`
}

// action serves a posted form.
func (c *console) action(act func(*http.Request) (outcome, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := c.readForm(w, r, maxForm); err != nil {
			return err
		}
		done, err := act(r)
		if err == nil {
			writeOutcome(w, http.StatusOK, done)
		}
		return err
	}
}

func (c *console) readForm(w http.ResponseWriter, r *http.Request, limit int64) error {
	size := r.ContentLength
	if size < 0 {
		size = limit
	}
	if size <= limit {
		// The form is in memory as it came, and parsed.
		if err := c.ShareOf(r).Reserve(2 * int(size)); err != nil {
			return err
		}
		if r.Body = http.MaxBytesReader(w, r.Body, limit); r.ParseForm() == nil {
			return nil
		}
	}
	return mistake("The form is too large, or came cut short.")
}

func writeOutcome(w http.ResponseWriter, code int, o outcome) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(o)
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("version") == staticVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
}
