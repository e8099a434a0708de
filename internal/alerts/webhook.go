package alerts

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	neturl "net/url"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	// attemptTimeout is how long a receiver has to answer.
	attemptTimeout = 15 * time.Second
	minSecretBytes = 16
)

// Webhook is where alerts go, as Standard Webhooks.
type Webhook struct {
	URL string
	// signers has one for each secret, so that a secret can be replaced without a gap.
	signers []*standardwebhooks.Webhook
}

// Host returns the part of the URL that is no secret. It is empty for a nil Webhook.
func (w *Webhook) Host() string {
	if w == nil {
		return ""
	}
	u, _ := neturl.Parse(w.URL) // the settings have checked it
	return u.Host
}

// NewWebhook reads the secrets, which have spaces between them. Its error quotes none.
func NewWebhook(url, secrets string) (*Webhook, error) {
	w := &Webhook{URL: url}
	for secret := range strings.FieldsSeq(secrets) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) < minSecretBytes {
			return nil, fmt.Errorf("write whsec_ and the base64 of %d random bytes or more; `echo whsec_$(openssl rand -base64 32)` makes one", minSecretBytes)
		}
		signer, err := standardwebhooks.NewWebhookRaw(key)
		if err != nil {
			return nil, err
		}
		w.signers = append(w.signers, signer)
	}
	return w, nil
}

// Test posts an alert of the type "test", once.
func (w *Webhook) Test(ctx context.Context, transport http.RoundTripper) error {
	body, err := Alert{kind: "test", data: struct{}{}}.body(time.Now())
	if err != nil {
		return err
	}
	if result, delivered := w.post(ctx, transport, uuid.NewString(), body); !delivered {
		return fmt.Errorf("STIPEND_WEBHOOK_URL did not take a test alert: %s", result)
	}
	return nil
}

// post makes one attempt. Its result is in our own words, since the URL may be a secret.
func (w *Webhook) post(ctx context.Context, transport http.RoundTripper, id, body string) (result string, delivered bool) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, strings.NewReader(body))
	if err != nil {
		return "the URL is not valid", false
	}
	now, signatures := time.Now(), make([]string, len(w.signers))
	for i, signer := range w.signers {
		signatures[i], _ = signer.Sign(id, now, []byte(body)) // it never fails
	}
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "stipend")
	req.Header.Set(standardwebhooks.HeaderWebhookID, id)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	reply, err := transport.RoundTrip(req) // which follows no redirect
	if err != nil {
		return causeOf(err), false
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, 4<<10) // so that the connection can be used again
	return fmt.Sprint("HTTP ", reply.StatusCode), reply.StatusCode/100 == 2
}

func causeOf(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		err = failed.Err
	}
	return strings.ToValidUTF8(fmt.Sprintf("%.200s", err), "")
}
