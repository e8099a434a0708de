package console

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/refusal"
)

// mistake is the console's own refusal of what was typed.
func mistake(format string, args ...any) error {
	return refusal.New(refusal.Malformed, format, args...)
}

func notFound(http.ResponseWriter, *http.Request) error {
	return refusal.New(refusal.NotFound, "There is no such page.")
}

// explain returns the reason, if any, and the sentence of an error of the API.
func explain(err error) (reason refusal.Reason, message string) {
	failure, ok := errors.AsType[*gate.Failure](err)
	switch {
	case !ok:
		return "", ""
	case failure.Refusal != nil:
		reason = failure.Refusal.Reason
	}
	return reason, failure.Message
}

// fail answers a page with a page, and the script with an outcome.
func (c *console) fail(w http.ResponseWriter, r *http.Request, err error) {
	failure := c.Gate.FailureOf(r.Context(), r.Pattern, err)
	code, message := failure.HTTP, failure.Message
	switch {
	case r.Method == http.MethodPost:
		writeOutcome(w, code, outcome{Message: message})
	case code == http.StatusUnauthorized:
		http.Redirect(w, r, home+"sign-in?back="+url.QueryEscape(r.URL.RequestURI()), http.StatusSeeOther)
	case c.show(w, r, code, page{View: "problem", Title: http.StatusText(code), Data: message}) != nil:
		http.Error(w, message, code)
	}
}
