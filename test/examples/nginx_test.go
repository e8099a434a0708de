//go:build unix

package examples_test

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// behindNginx runs deploy/nginx.conf with only its addresses and files changed,
// and returns its address and a client that trusts it.
func behindNginx(t *testing.T, nginx string, s service) (string, *http.Client) {
	// This server is started only for its certificate.
	certSource := httptest.NewTLSServer(nil)
	t.Cleanup(certSource.Close)
	key, err := x509.MarshalPKCS8PrivateKey(certSource.TLS.Certificates[0].PrivateKey)
	must(t, err)
	site, err := os.ReadFile("../../deploy/nginx.conf")
	must(t, err)
	front, err := rig.StartNginxSite(s.ctx, nginx, func(addr string) string {
		return strings.NewReplacer("127.0.0.1:50051", s.GRPCAddr, "127.0.0.1:8080", s.HTTPAddr, "listen 443", "listen "+addr, "/etc/stipend/", "").Replace(string(site))
	}, map[string]string{
		"fullchain.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certSource.Certificate().Raw})),
		"key.pem":       string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	})
	must(t, err)
	t.Cleanup(func() { _ = front.Close() })
	return front.Addr, certSource.Client()
}

func TestNginxStreamsGRPCAndEventsOnOnePortAndKeepsMetricsInside(t *testing.T) {
	nginx := rig.Need(t, "nginx")
	// An answer ends only once its client has seen it begin, so buffering would hang.
	seen := make(chan struct{}, 1)
	s := serve(t, func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 5})
		c.Text("Hello")
		select {
		case <-seen:
			c.End(fakeprovider.Done, fakeprovider.Usage{Input: 5, Output: 1})
		case <-c.Request.Context().Done():
		}
	})
	addr, client := behindNginx(t, nginx, s)
	// Longer than nginx takes by default.
	words := strings.Repeat("word ", 400_000)

	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(credentials.NewTLS(client.Transport.(*http.Transport).TLSClientConfig)))
	must(t, err)
	defer conn.Close()
	_, err = rig.Enrol(s.ctx, conn, "ada", &pb.Limits{}, "claude")
	must(t, err)
	answer := rig.Ask(rig.Bearing(s.ctx, rig.Token("ada")), conn, rig.Question("claude", words, 10)).ReadUntil(rig.HasText)
	seen <- struct{}{}
	if answer.Rest().Finished == nil {
		t.Fatalf("over gRPC: %v", answer.Err)
	}

	call := func(method, path, body string) (int, *bufio.Reader) {
		req, err := http.NewRequestWithContext(s.ctx, method, "https://"+addr+path, strings.NewReader(body))
		must(t, err)
		req.Header = http.Header{"Authorization": {"Bearer " + rig.Token("ada")}, "Content-Type": {"application/json"}}
		resp, err := client.Do(req)
		must(t, err)
		t.Cleanup(func() { _ = resp.Body.Close() })
		return resp.StatusCode, bufio.NewReader(resp.Body)
	}
	for _, c := range []struct{ path, body, last string }{
		{pb.Assistant_Ask_FullMethodName, `{"messages": [{"role": "ROLE_USER", "parts": [{"text": "` + words + `"}]}]}`, "event: finished\n"},
		{"/v1/chat/completions", `{"stream": true, "messages": [{"role": "user", "content": "` + words + `"}]}`, "data: [DONE]\n"},
	} {
		_, events := call(http.MethodPost, c.path, c.body)
		for line := ""; !strings.Contains(line, "Hello"); {
			line, err = events.ReadString('\n')
			must(t, err)
		}
		seen <- struct{}{}
		if rest, err := io.ReadAll(events); !strings.Contains(string(rest), c.last) {
			t.Errorf("the events ended with %q (%v)", rest, err)
		}
	}
	if code, _ := call(http.MethodGet, "/console", ""); code != http.StatusOK {
		t.Errorf("/console leads to %d", code)
	}
	client.Jar, _ = cookiejar.New(nil)
	long := rig.Token("olga", "stipend:operator", strings.Repeat("x", 12_000))
	signedIn, err := client.PostForm("https://"+addr+"/console/sign-in", url.Values{"token": {long}})
	must(t, err)
	_ = signedIn.Body.Close()
	_, page := call(http.MethodGet, "/console/", "")
	if html, err := io.ReadAll(page); !strings.Contains(string(html), "olga") {
		t.Errorf("signing in with a long token gave %s, and then %q (%v)", signedIn.Status, html, err)
	}
	if code, _ := call(http.MethodGet, "/metrics", ""); code != http.StatusNotFound {
		t.Errorf("/metrics answers with %d", code)
	}
}
