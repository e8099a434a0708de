//go:build unix && clients

package sdk_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stipend/stipend/internal/auth"
	"github.com/stipend/stipend/test/rig"
	"github.com/stipend/stipend/test/stage"
)

// TestKotlin takes two runs of Maven. The first lints and installs the library. The second,
// outside the checkout, runs the tests in the example's project and then the example.
func TestKotlin(t *testing.T) {
	const library = "../../clients/kotlin"
	mvn := rig.Need(t, "mvn")
	// Maven ends too soon to gain from the optimizing compiler.
	t.Setenv("MAVEN_OPTS", os.Getenv("MAVEN_OPTS")+" -XX:TieredStopAtLevel=1")
	s := stage.Start(t)
	s.Pages.HandleFunc("/stage/brief-token", kotlinBriefToken)
	s.Run(s.Command(library, mvn, "-q", "-B", "clean", "install"))

	app := t.TempDir()
	if err := os.CopyFS(app, os.DirFS(library+"/example")); err != nil {
		t.Fatal(err)
	}
	// Without -q, since only the output shows that tests ran.
	cmd := s.Command(app, mvn, "-B", "--no-transfer-progress", "clean", "test", "exec:java", "-Dexec.args=Good morning")
	cmd.Env = append(cmd.Env, "STIPEND_TOKEN="+rig.Token("example"))
	cmd.Stdin = strings.NewReader("y\n")
	out := s.Run(cmd)
	for _, want := range []string{
		`(?m)Tests run: [1-9]\d*, Failures: 0, Errors: 0, Skipped: 0$`,
		`goes to The Provider at 127\.0\.0\.1`,
		`\[y/N\] You said: Good morning\n`,
	} {
		found := regexp.MustCompile(want).FindString(out)
		if found == "" {
			t.Fatalf("nothing matches %s in:\n%s", want, out)
		}
		t.Log(found)
	}
}

// kotlinBriefToken is a control that gives a subject's token which is good for 4 s more, by the service's leeway of a minute.
func kotlinBriefToken(w http.ResponseWriter, r *http.Request) {
	claims := auth.Claims{Subject: r.URL.RawQuery, IssuedAt: time.Now().Add(-time.Minute), TTL: 4 * time.Second}
	token, err := auth.Mint([]byte(rig.Secret), claims)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	fmt.Fprint(w, token)
}
