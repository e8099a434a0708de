package auth

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stipend/stipend/internal/auth/authtest"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestANewKeyWorksAtItsFirstUseRightAfterAFetch(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	v := start(t, Config{Issuer: issuer.URL}, defaultSchedule)
	old := issuer.Sign(claimsWith(nil))
	expect(t, v, old, "")
	issuer.Rotate()
	expect(t, v, issuer.Sign(claimsWith(nil)), "")
	expect(t, v, old, "")
}

func TestAFetchAlreadyInFlightDoesNotRejectANewKey(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	answered, deliver := make(chan struct{}), make(chan struct{})
	var first sync.Once
	slow := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		resp, err := http.DefaultTransport.RoundTrip(r)
		first.Do(func() { close(answered); <-deliver })
		return resp, err
	})}
	v := start(t, Config{JWKSURL: issuer.JWKSURL, HTTP: slow}, onDemand)
	<-answered
	issuer.Rotate()
	go func() {
		// Verify's request for a fetch shows that it waits; put it back.
		v.ring.wanted <- <-v.ring.wanted
		close(deliver)
	}()
	expect(t, v, issuer.Sign(claimsWith(nil)), "")
}

func TestKnownKeysWorkWhileTheIssuerIsAway(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	v := start(t, Config{Issuer: issuer.URL}, onDemand)
	expect(t, v, issuer.Sign(claimsWith(nil)), "")
	ofKnownKey := issuer.Sign(claimsWith(object{"sub": "ben"}))

	issuer.SetAway(true)
	issuer.Rotate()
	ofNewKey := issuer.Sign(claimsWith(nil))
	_, err := v.Verify(t.Context(), ofNewKey)
	expectUnavailable(t, err)

	// With a context that has ended, any wait would be a refusal.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := v.Verify(ended, ofKnownKey); err != nil {
		t.Errorf("a known key: %v", err)
	}

	issuer.SetAway(false)
	expect(t, v, ofNewKey, "")
}

func TestAnIssuerAwayAtTheStartIsNotFatal(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	issuer.SetAway(true)
	v := start(t, Config{Issuer: issuer.URL}, onDemand)
	token := issuer.Sign(claimsWith(nil))
	_, err := v.Verify(t.Context(), token)
	expectUnavailable(t, err)
	issuer.SetAway(false)
	expect(t, v, token, "")
}

func TestASilentIssuerIsGivenUpOn(t *testing.T) {
	silent := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		<-r.Context().Done()
		return nil, r.Context().Err()
	})}
	issuer := authtest.NewIssuer(t)
	impatient := onDemand
	impatient.timeout = time.Millisecond
	v := start(t, Config{Issuer: issuer.URL, HTTP: silent}, impatient)
	token := issuer.Sign(claimsWith(nil))
	_, err := v.Verify(t.Context(), token)
	expectUnavailable(t, err)

	v.Close()
	_, err = v.Verify(t.Context(), token)
	expectUnavailable(t, err)
}

func TestAWithdrawnKeyLapsesUnaskedWithItsCachedTokens(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	eager := onDemand
	eager.refresh = 10 * time.Millisecond
	v := start(t, Config{Issuer: issuer.URL}, eager)
	old := issuer.Sign(claimsWith(nil))
	expect(t, v, old, "")
	oldID := v.ring.keys().ids[0]

	issuer.Rotate()
	issuer.Withdraw()
	for latest := v.ring.latest.Load(); latest.keys.has(oldID); latest = v.ring.latest.Load() {
		<-latest.superseded
	}
	expect(t, v, old, "does not publish")
}

func TestFetchingTheSameKeysKeepsTheCache(t *testing.T) {
	v := start(t, Config{Issuer: authtest.NewIssuer(t).URL}, onDemand)
	var sets [2]*keySet
	for i := range sets {
		if err := v.CheckIssuer(t.Context()); err != nil {
			t.Fatal(err)
		}
		sets[i] = v.ring.keys()
	}
	if sets[0] != sets[1] {
		t.Error("the key set was replaced by its equal")
	}
}

func TestJunkKeyIDsCannotHammerTheIssuer(t *testing.T) {
	issuer := authtest.NewIssuer(t)
	paced := onDemand
	paced.gap = 100 * time.Millisecond
	began := time.Now()
	v := start(t, Config{JWKSURL: issuer.JWKSURL}, paced)

	key := newEdKey(t)
	var kid atomic.Int64
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			for range 3 {
				header := object{"kid": strconv.FormatInt(kid.Add(1), 10)}
				expect(t, v, sign(t, jwt.SigningMethodEdDSA, key, header, claimsWith(nil)), "does not publish")
			}
		})
	}
	callers.Wait()
	// A slow machine only raises the allowance.
	if got, most := issuer.Fetches(), 1+int(time.Since(began)/paced.gap); got > most {
		t.Errorf("%d fetches, want at most %d", got, most)
	}
}
