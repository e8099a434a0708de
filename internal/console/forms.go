package console

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// maxForm leaves room for the 10,000 people of one grant, and maxChatForm for a whole history with its files in base64.
const maxForm, maxChatForm = 4 << 20, 44 << 20

// An outcome tells the page's script what follows an action.
type outcome struct {
	// Location is the page to load. Empty: the same again.
	Location string `json:"location,omitempty"`
	Message  string `json:"message,omitempty"`
	// Ask says that nothing was done yet.
	Ask *confirmation `json:"ask,omitempty"`
}

// A confirmation is a question to the user. On a yes, the script posts the form again with Key as `confirmed`.
type confirmation struct {
	Confirm string `json:"confirm"`
	Detail  string `json:"detail"`
	Verb    string `json:"verb"`
	Key     string `json:"key"`
}

var unchanged = outcome{Message: "Nothing was changed."}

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
			if err := r.ParseMultipartForm(limit); err == nil || errors.Is(err, http.ErrNotMultipart) {
				return nil
			}
		}
	}
	return mistake("The form is too large, or came cut short.")
}

func writeOutcome(w http.ResponseWriter, code int, o outcome) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(o)
}

// edited returns a field's text, and whether it differs from what the form was shown with. An
// action sends only what was edited, so that it does not undo another operator's change.
func edited(form url.Values, name string) (string, bool) {
	text := strings.TrimSpace(form.Get(name))
	return text, text != strings.TrimSpace(form.Get("was_"+name))
}

// reticked is edited for checkboxes.
func reticked(form url.Values, name string) bool { return !sameSet(form[name], form["was_"+name]) }

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func errStale(what string) error {
	return mistake("%s changed after this page was loaded. Reload it.", what)
}

// readDay returns the start of the UTC day in a field, which must be to come, or nil if it is empty.
func (c *console) readDay(form url.Values, name string) (*timestamppb.Timestamp, error) {
	if form.Get(name) == "" {
		return nil, nil
	}
	day, err := time.Parse(time.DateOnly, form.Get(name))
	if err != nil || !day.After(c.Now()) {
		return nil, mistake("Give a day after today (UTC), or none.")
	}
	return timestamppb.New(day), nil
}
