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

// User is who is signed in: an operator, or someone from support.
type User struct {
	Name string

	call          *gate.Call
	authorization []string
}

// May reports whether they may make one of the operator's calls.
func (u *User) May(call string) bool { return u.call.May(call) }

type userKey struct{}

// userOf returns who is signed in, or nil.
func userOf(ctx context.Context) *User {
	user, _ := ctx.Value(userKey{}).(*User)
	return user
}

// forStaff lets through only those whom a route is for, and has the API called with their token.
func (c *console) forStaff(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, err := c.enter(r, tokenOf(r), route.needs)
		if r = r.WithContext(context.WithValue(r.Context(), userKey{}, user)); err == nil {
			err = route.handle(w, r)
		}
		if err != nil {
			c.fail(w, r, err)
		}
	})
}

// enter takes a request through the gate. Someone who lacks only the call that it needs is returned beside the error.
func (c *console) enter(r *http.Request, token, needs string) (user *User, err error) {
	if token == "" {
		return nil, refusal.New(refusal.InvalidToken, "You are signed out.")
	}
	authorization := []string{"Bearer " + token}
	call, err := c.Gate.Enter(r.Context(), c.ShareOf(r), gate.Console, gate.Credentials{Authorization: authorization})
	if err == nil {
		user, err = &User{cmp.Or(call.Person.Handle, call.Person.Subject), call, authorization}, call.Needs(needs)
	}
	return user, call.End(r.Context(), err)
}

func (c *console) signInPage(w http.ResponseWriter, r *http.Request) {
	if err := c.show(w, r, http.StatusOK, page{View: "sign-in", Title: "Sign in", Data: r.URL.Query().Get("back")}); err != nil {
		c.fail(w, r, err)
	}
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	err := c.readForm(w, r, 64<<10)
	token := strings.TrimSpace(r.PostForm.Get("token"))
	token = strings.TrimPrefix(token[strings.LastIndex(token, "#")+1:], "Bearer ") // the whole link will do too
	var user *User
	if err == nil {
		user, err = c.enter(r, token, gate.Console)
	}
	if err != nil {
		c.fail(w, r, err)
		return
	}
	// A browser's own clock may be wrong, so the cookie gets a duration.
	keepToken(w, r, token, user.call.Expires.Sub(c.Now()))
	back := r.PostForm.Get("back")
	if !strings.HasPrefix(back, home) {
		back = home
	}
	writeOutcome(w, http.StatusOK, outcome{Location: back})
}

func signOut(w http.ResponseWriter, r *http.Request) {
	keepToken(w, r, "", 0)
	writeOutcome(w, http.StatusOK, outcome{Location: home + "sign-in?signed-out", Message: "You are signed out."})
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
