//go:build unix && clients

package idp_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stipend/stipend/test/rig"
)

const (
	keycloakVersion = "26.7.3"
	mavenCopy       = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy"

	realm      = "/realms/acme"
	adminRealm = "/admin" + realm
	adminID    = "test-admin"
	// redirectURI is a native app's, so nothing has to listen there.
	redirectURI = "com.example.acme:/signed-in"

	// quickJava trades peak speed for a shorter start.
	quickJava = "-XX:TieredStopAtLevel=1"
	// supervisor runs its arguments, and kills its own process group when they
	// end or its input does. kc.sh leaves Java behind if it is killed alone, and
	// the input also ends when the test is killed.
	supervisor = `{ "$@" </dev/null; kill -s KILL 0; } & read -r _; kill -s KILL 0`
)

type object = map[string]any

// keycloak is a running server whose database is in its memory.
type keycloak struct {
	origin string
	// secret is the administrator's, and each user's password.
	secret string
	env    []string
	client *http.Client
}

// javaEnv returns the whole environment of Keycloak's scripts, so that no KC_
// variable of the developer's reaches them.
func javaEnv(t *testing.T) []string {
	env := []string{"JAVA_OPTS_APPEND=" + quickJava, "KC_OPTS=" + quickJava + " -Duser.home=" + t.TempDir()}
	if homes, _ := filepath.Glob("/usr/lib/jvm/*-2[15]-*"); len(homes) > 0 {
		return append(env, "JAVA_HOME="+homes[len(homes)-1])
	}
	return append(env, "JAVA="+rig.Need(t, "java"))
}

func run(t *testing.T, dir string, env []string, program string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, env, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// install returns the folder of a built Keycloak. It is renamed into the cache
// whole, so an interrupted download is never taken for one.
func install(t *testing.T, env []string) string {
	cache, err := os.UserCacheDir()
	must(t, err)
	cache = filepath.Join(cache, "stipend-keycloak")
	name := "keycloak-" + keycloakVersion
	home := filepath.Join(cache, name)
	if _, err := os.Stat(home); err == nil {
		return home
	}
	maven := rig.Need(t, "mvn")
	must(t, os.MkdirAll(cache, 0o755))
	work, err := os.MkdirTemp(cache, "unpacking-")
	must(t, err)
	defer os.RemoveAll(work)
	run(t, work, nil, maven, "-q", "-B", mavenCopy, "-DoutputDirectory="+work,
		"-Dartifact=org.keycloak:keycloak-quarkus-dist:"+keycloakVersion+":tar.gz")
	run(t, work, nil, "tar", "-xzf", "keycloak-quarkus-dist-"+keycloakVersion+".tar.gz")
	run(t, work, env, filepath.Join(work, name, "bin/kc.sh"), "build", "--db=dev-mem")
	if err := os.Rename(filepath.Join(work, name), home); !errors.Is(err, os.ErrExist) { // another run may have won
		must(t, err)
	}
	return home
}

// startKeycloak starts one in production mode, which by default would listen
// on every address and look for a cluster. The one other port that it opens is
// on loopback by default.
func startKeycloak(t *testing.T) *keycloak {
	env := javaEnv(t)
	home := install(t, append(env, "PATH="+os.Getenv("PATH")))
	addr, err := rig.FreeAddr()
	must(t, err)
	host, port, err := net.SplitHostPort(addr)
	must(t, err)
	k := &keycloak{
		origin: "http://" + addr, secret: rand.Text(),
		env: append(env, "PATH="+filepath.Join(home, "bin")+":"+os.Getenv("PATH")),
		client: &http.Client{
			Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	cmd := exec.Command("/bin/sh", "-c", supervisor, "supervisor", filepath.Join(home, "bin/kc.sh"), "start", "--optimized",
		"--cache=local", "--http-enabled=true", "--http-host="+host, "--http-port="+port, "--http-management-host="+host,
		"--hostname="+k.origin, "--bootstrap-admin-client-id="+adminID, "--bootstrap-admin-client-secret="+k.secret)
	var log bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = t.TempDir(), k.env, &log, &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())

	starting, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // waits for Java too, which holds the log's pipe
		cancel()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = input.Close()
		<-exited
		if t.Failed() {
			t.Logf("Keycloak's log:\n%s", &log)
		}
	})
	must(t, rig.Until(starting, func() error {
		resp, err := k.client.PostForm(k.origin+"/realms/master/protocol/openid-connect/token", clientCredentials(adminID, k.secret))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return errors.New(resp.Status)
		}
		return nil
	}))
	return k
}

// reply is a response, read whole.
type reply struct {
	status  int
	header  http.Header
	cookies []*http.Cookie
	body    string
}

func (r reply) want(t *testing.T, status int) reply {
	t.Helper()
	if r.status != status {
		t.Fatalf("Keycloak answered %d, want %d: %s", r.status, status, r.body)
	}
	return r
}

// send sends url.Values as a form, and any other body as JSON.
func (k *keycloak) send(t *testing.T, method, path, token string, body any, cookies ...*http.Cookie) reply {
	t.Helper()
	var content []byte
	kind := "application/json"
	if form, ok := body.(url.Values); ok {
		content, kind = []byte(form.Encode()), "application/x-www-form-urlencoded"
	} else if body != nil {
		var err error
		content, err = json.Marshal(body)
		must(t, err)
	}
	req, err := http.NewRequestWithContext(t.Context(), method, k.origin+path, bytes.NewReader(content))
	must(t, err)
	req.Header.Set("Content-Type", kind)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
		req.Header.Set("Accept", "application/json")
	}
	for _, cookie := range cookies {
		req.AddCookie(cookie)
	}
	resp, err := k.client.Do(req)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return reply{resp.StatusCode, resp.Header, resp.Cookies(), string(text)}
}

func clientCredentials(id, secret string) url.Values {
	return url.Values{"grant_type": {"client_credentials"}, "client_id": {id}, "client_secret": {secret}}
}

func (k *keycloak) grant(t *testing.T, realm string, form url.Values) string {
	t.Helper()
	granted := k.send(t, http.MethodPost, realm+"/protocol/openid-connect/token", "", form).want(t, http.StatusOK)
	return gjson.Get(granted.body, "access_token").String()
}

// admin calls the admin API, with a new token since one lasts only a minute.
func (k *keycloak) admin(t *testing.T, method, path string, body any) reply {
	t.Helper()
	r := k.send(t, method, path, k.grant(t, "/realms/master", clientCredentials(adminID, k.secret)), body)
	if r.status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %d %s", method, path, r.status, r.body)
	}
	return r
}

func (k *keycloak) get(t *testing.T, path string) gjson.Result {
	t.Helper()
	return gjson.Parse(k.admin(t, http.MethodGet, path, nil).body)
}

// create returns the path of what it has made.
func (k *keycloak) create(t *testing.T, collection string, what any) string {
	t.Helper()
	return strings.TrimPrefix(k.admin(t, http.MethodPost, collection, what).header.Get("Location"), k.origin)
}

// update replaces some fields of what is at a path, and keeps the others.
func (k *keycloak) update(t *testing.T, path string, fields object) {
	t.Helper()
	whole := k.get(t, path).Value().(object)
	maps.Copy(whole, fields)
	k.admin(t, http.MethodPut, path, whole)
}

// addUser returns the user's ID. Their profile is complete, or the sign-in would ask for the rest.
func (k *keycloak) addUser(t *testing.T, name string) string {
	return filepath.Base(k.create(t, adminRealm+"/users", object{
		"username": name, "enabled": true, "email": name + "@example.com", "firstName": name, "lastName": "Tester",
		"credentials": []object{{"type": "password", "value": k.secret}},
	}))
}

// addApp adds a public client that must use PKCE, and returns its path.
func (k *keycloak) addApp(t *testing.T, id string) string {
	return k.create(t, adminRealm+"/clients", object{
		"clientId": id, "publicClient": true, "redirectUris": []string{redirectURI},
		"attributes": object{"pkce.code.challenge.method": "S256"},
	})
}

// clientPath returns the admin API's path of a client.
func (k *keycloak) clientPath(t *testing.T, id string) string {
	return adminRealm + "/clients/" + k.get(t, adminRealm+"/clients?clientId="+id).Get("0.id").String()
}

var formAction = regexp.MustCompile(`<form[^>]* action="([^"]+)"`)

// signIn goes through the login form as an app's browser does, and returns the access token.
func (k *keycloak) signIn(t *testing.T, app, user string) string {
	t.Helper()
	verifier := rand.Text() + rand.Text()
	challenge := sha256.Sum256([]byte(verifier))
	page := k.send(t, http.MethodGet, realm+"/protocol/openid-connect/auth?"+url.Values{
		"client_id": {app}, "redirect_uri": {redirectURI}, "response_type": {"code"}, "scope": {"openid"},
		"code_challenge": {base64.RawURLEncoding.EncodeToString(challenge[:])}, "code_challenge_method": {"S256"},
	}.Encode(), "", nil).want(t, http.StatusOK)
	action := formAction.FindStringSubmatch(page.body)
	if action == nil {
		t.Fatalf("the login page has no form:\n%s", page.body)
	}
	back := k.send(t, http.MethodPost, strings.TrimPrefix(html.UnescapeString(action[1]), k.origin), "",
		url.Values{"username": {user}, "password": {k.secret}}, page.cookies...).want(t, http.StatusFound)
	location, err := url.Parse(back.header.Get("Location"))
	must(t, err)
	return k.grant(t, realm, url.Values{
		"grant_type": {"authorization_code"}, "client_id": {app}, "redirect_uri": {redirectURI},
		"code": {location.Query().Get("code")}, "code_verifier": {verifier},
	})
}

// addKey adds a signing key, and returns its provider's path. The highest priority signs.
func (k *keycloak) addKey(t *testing.T, priority int) string {
	return k.create(t, adminRealm+"/components", object{
		"name": fmt.Sprint("rsa-", priority), "providerId": "rsa-generated", "providerType": "org.keycloak.keys.KeyProvider",
		"config": object{"priority": []string{fmt.Sprint(priority)}},
	})
}
