package api_test

import (
	"crypto/tls"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/settings"
	"github.com/stipend/stipend/test/rig"
)

func TestSettingsAsPeopleTypeThemReachTheProviderClean(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	file := filepath.Join(t.TempDir(), "stipend.env")
	must(t, os.WriteFile(file, []byte("\ufeffexport ASSISTANTS=a,b  c d\r\n"+
		"export ASSISTANT_A_PROTOCOL = Anthropic # the vendor's\r\nASSISTANT_A_KEY=\"k#1\"\r\nASSISTANT_A_BASE_URL=http://a.test/v1/\r\nASSISTANT_A_IMAGES=On\r\n"+
		"ASSISTANT_B_PROTOCOL=anthropic\r\nASSISTANT_B_BASE_URL=http://b.test\r\nASSISTANT_B_IMAGES=true\r\n"+
		"ASSISTANT_C_PROTOCOL=openai\r\nASSISTANT_C_KEY='k#1'\r\nASSISTANT_C_BASE_URL=http://c.test\r\nASSISTANT_C_IMAGES=1\r\n"+
		"ASSISTANT_D_PROTOCOL=openai\r\nASSISTANT_D_BASE_URL=http://d.test/v1\r\nASSISTANT_D_IMAGES=YES\r\n"), 0o600))
	loaded, err := settings.Load([]string{
		"DATABASE_URL=" + w.database, "STIPEND_AUTH_SECRET=" + secret, "STIPEND_GRPC_ADDR=127.0.0.1:0", "STIPEND_HTTP_ADDR=127.0.0.1:0",
		"ASSISTANT_A_MODEL=m", "ASSISTANT_B_MODEL=m", "ASSISTANT_C_MODEL=m", "ASSISTANT_D_MODEL=m", "ASSISTANT_B_KEY=k#1\r", `ASSISTANT_D_KEY="k#1"`,
	}, file)
	must(t, err)
	s, err := settings.Read(loaded)
	must(t, err)
	w.replica, err = w.launch(s)
	must(t, err)

	ada := w.person("ada", noLimits(), "a", "b", "c", "d")
	for id, want := range map[string]string{
		"a": "/v1/messages k#1", "b": "/v1/messages k#1", "c": "/v1/chat/completions Bearer k#1", "d": "/v1/chat/completions Bearer k#1",
	} {
		ada.answered(history(id, user(image("image/png", []byte("x")))))
		r := w.lastSent().Request
		equal(t, r.URL.Path+" "+r.Header.Get("x-api-key")+r.Header.Get("Authorization"), want)
	}
	_, err = w.settings(env{"ASSISTANT_CLAUDE_PRICE_INPUT": "0,15"})
	equal(t, err.Error(), `ASSISTANT_CLAUDE_PRICE_INPUT: "0,15" won't do: write the price with a decimal point and no commas, such as 0.15`)
}

func TestReplicasCanStartTogetherOnAnEmptyDatabase(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	s, err := w.settings()
	must(t, err)
	replicas, errs := make([]*replica, 4), make([]error, 4)
	var starting sync.WaitGroup
	for i := range replicas {
		starting.Go(func() { replicas[i], errs[i] = w.launch(s) })
	}
	starting.Wait()
	equal(t, errs, make([]error, 4))

	w.replica = replicas[0]
	ada := w.person("ada", noLimits(), "claude")
	for _, r := range replicas {
		ada.on(r).uses("claude", 1, 1)
		equal(t, w.lastSent().Get("metadata.user_id").String(), w.sent()[0].Get("metadata.user_id").String())
	}
}

// writeCertificate writes a new self-signed certificate, and returns a client's trust in it alone.
func writeCertificate(t *testing.T, certFile, keyFile string, written time.Time) *tls.Config {
	trust, err := rig.WriteCertificate(certFile, keyFile)
	must(t, errors.Join(err, os.Chtimes(certFile, written, written), os.Chtimes(keyFile, written, written)))
	return trust
}

func TestTLSCoversBothPortsAndARenewedCertificateIsTakenUp(t *testing.T) {
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	trust := writeCertificate(t, certFile, keyFile, time.Now())
	w := newWorld(t, env{"STIPEND_TLS_CERT": certFile, "STIPEND_TLS_KEY": keyFile})
	reach := func(trust *tls.Config) {
		t.Helper()
		conn, err := grpc.NewClient(w.GRPCAddr, grpc.WithTransportCredentials(credentials.NewTLS(trust)))
		must(t, err)
		defer conn.Close()
		must(t, errOf(pb.NewAssistantClient(conn).GetBasics(t.Context(), &pb.GetBasicsRequest{})))
		client := http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
		resp, err := client.Get("https://" + w.HTTPAddr + "/readyz")
		must(t, err)
		defer resp.Body.Close()
		equal(t, resp.StatusCode, http.StatusOK)
	}
	reach(trust)
	equal(t, w.bearing("").call(pb.Assistant_GetBasics_FullMethodName) != nil, true) // in plain text
	reach(writeCertificate(t, certFile, keyFile, time.Now().Add(time.Hour)))
}
