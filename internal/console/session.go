package console

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/refusal"
)

// The session is the token itself, so any replica can serve it. A browser keeps
// 4 KB in a cookie and a token may have 32, so it is kept in numbered pieces.
const (
	cookiePrefix = "stipend_console_"
	cookieBytes  = 3800
)

// SignInLink returns a link that signs in with the token. The token is in the
// fragment, which browsers send neither to servers nor as a referrer.
func SignInLink(origin, token string) string { return origin + home + "sign-in#" + token }

type operatorKey struct{}

// forOperators lets only operators through, and has the API called with their token.
func (c *console) forOperators(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := tokenOf(r)
		if token == "" {
			c.fail(w, r, refusal.New(refusal.InvalidToken, "You are signed out."))
			return
		}
		err := c.asOperator(r, token, func(who *Operator) error {
			r = r.WithContext(context.WithValue(r.Context(), operatorKey{}, who))
			return handle(w, r)
		})
		if err != nil {
			c.fail(w, r, err)
		}
	})
}

// asOperator takes a request through the gate, and serves it if the token is an operator's.
func (c *console) asOperator(r *http.Request, token string, serve func(*Operator) error) error {
	authorization := []string{"Bearer " + token}
	call, err := c.Gate.Enter(r.Context(), c.ShareOf(r), gate.Console, gate.Credentials{Authorization: authorization})
	if err = call.End(r.Context(), err); err != nil {
		return err
	}
	return serve(&Operator{Name: cmp.Or(call.Person.Handle, call.Person.Subject), Lasts: call.Expires.Sub(c.Now()), authorization: authorization})
}

func (c *console) signInPage(w http.ResponseWriter, r *http.Request) {
	if err := c.show(w, r, http.StatusOK, page{View: "sign-in", Title: "Sign in"}); err != nil {
		c.fail(w, r, err)
	}
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	err := c.readForm(w, r, 64<<10)
	token := strings.TrimSpace(r.PostForm.Get("token"))
	token = strings.TrimPrefix(token[strings.LastIndex(token, "#")+1:], "Bearer ") // the whole link will do too
	if err == nil {
		err = c.asOperator(r, token, func(who *Operator) error {
			keepToken(w, r, token, who.Lasts)
			writeOutcome(w, http.StatusOK, outcome{Location: home})
			return nil
		})
	}
	if err != nil {
		c.fail(w, r, err)
	}
}

func signOut(w http.ResponseWriter, r *http.Request) {
	keepToken(w, r, "", 0)
	writeOutcome(w, http.StatusOK, outcome{Location: home + "sign-in", Message: "You are signed out."})
}

func tokenOf(r *http.Request) string {
	var token strings.Builder
	for i := 0; ; i++ {
		piece, err := r.Cookie(cookiePrefix + strconv.Itoa(i))
		if err != nil {
			return token.String()
		}
		token.WriteString(piece.Value)
	}
}

// keepToken sets the token's cookies, and removes what a longer one has left.
func keepToken(w http.ResponseWriter, r *http.Request, token string, lasts time.Duration) {
	// The browser's own Origin tells of HTTPS even where a proxy does not.
	secure := r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:") || r.Header.Get("X-Forwarded-Proto") == "https"
	for i := 0; ; i++ {
		size := min(len(token), cookieBytes)
		cookie := &http.Cookie{
			Name: cookiePrefix + strconv.Itoa(i), Value: token[:size], Path: "/console",
			MaxAge: max(1, int(lasts.Seconds())), HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode,
		}
		if token = token[size:]; size == 0 {
			if _, err := r.Cookie(cookie.Name); err != nil {
				return
			}
			cookie.MaxAge = -1
		}
		http.SetCookie(w, cookie)
	}
}
