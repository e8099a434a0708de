// Package console is the web console for operators and support.
//
// It is a client of the API and nothing more. All that it shows or changes goes
// through the API's methods with the signed-in token, so scopes, refusals, caps
// and audit lines are the API's own. A replica keeps nothing between requests.
//
// Every route but signing in and out and the static files names the call that its
// user must be allowed. Text becomes HTML only through html/template, or through
// markdown, which escapes raw HTML and loads no images.
package console

import (
	"embed"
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

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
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
	for _, route := range c.routes() {
		mux.Handle(route.pattern, c.forStaff(route))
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

func serveStatic(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("version") == staticVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
}
