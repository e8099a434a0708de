//go:build unix

package private

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// quick turns off fsync, for speed.
var quick = map[string]string{"fsync": "off"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

func expectGone(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s is still there", path)
	}
}

// openTemp is like t.TempDir, but open to the user that root runs PostgreSQL as.
func openTemp(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(sharedTemp, "stipend-test-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o755))
	dir, err = filepath.EvalSymlinks(dir)
	must(t, err)
	return dir
}

func start(t *testing.T, opts Options) *Server {
	t.Helper()
	s, err := Start(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { _ = s.Stop() })
	return s
}

// startError returns why Start fails.
func startError(t *testing.T, opts Options) error {
	t.Helper()
	s, err := Start(t.Context(), opts)
	if err == nil {
		t.Fatalf("it started (and stopped with %v)", s.Stop())
	}
	return err
}

// query runs statements, and returns the last one's first value if it has any.
func query(t *testing.T, url, sql string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	must(t, err)
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

func TestAServerIsDurablePrivateAndAlone(t *testing.T) {
	for name, value := range map[string]string{
		"LC_ALL": "xx_XX.ISO-8859-1", "PGDATA": "/nowhere", "PGPORT": "1", "PGHOST": "/nowhere", "PGSSLMODE": "require",
	} {
		t.Setenv(name, value)
	}
	var log bytes.Buffer
	opts := Options{
		Dir:      filepath.Join(openTemp(t), "it's my", "dätä"),
		Log:      slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Settings: map[string]string{"max_connections": "17", "listen_addresses": "127.0.0.1"},
	}
	s := start(t, opts)
	for setting, want := range map[string]string{
		"fsync": "on", "synchronous_commit": "on", "server_encoding": "UTF8", "listen_addresses": "", "max_connections": "17",
	} {
		if got := query(t, s.URL(), "SHOW "+setting); got != want {
			t.Errorf("%s is %q, want %q", setting, got, want)
		}
	}

	out, err := exec.CommandContext(t.Context(), program(s.cluster.bin, "psql"), "-XAtc", "SELECT current_database()", s.URL()).Output()
	if err != nil || string(out) != "stipend\n" {
		t.Errorf("psql: %q, %v", out, err)
	}
	_, err = pgx.Connect(t.Context(), strings.Replace(s.URL(), s.address.password, "guess", 1))
	expectError(t, err, "password authentication failed")
	info, err := os.Stat(s.address.host)
	must(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("the socket's folder has mode %v", info.Mode())
	}
	if err := startError(t, Options{Dir: opts.Dir}); !errors.Is(err, ErrInUse) {
		t.Errorf("a second instance: %v, want ErrInUse", err)
	}

	conn, err := pgx.Connect(t.Context(), s.URL())
	must(t, err)
	defer conn.Close(t.Context()) // an open connection must not block Stop
	query(t, s.URL(), "CREATE TABLE kept (word text PRIMARY KEY); INSERT INTO kept VALUES ('confidential')")
	_, err = conn.Exec(t.Context(), "INSERT INTO kept VALUES ('confidential')")
	expectError(t, err, "duplicate key")
	must(t, s.Stop())
	must(t, s.Stop())
	<-s.Done()
	if text := log.String(); !strings.Contains(text, "duplicate key") || strings.Contains(text, "confidential") || strings.Contains(text, s.address.password) {
		t.Errorf("the log should tell of the error, and show neither data nor password:\n%s", text)
	}

	expectError(t, startError(t, Options{Dir: opts.Dir, Settings: map[string]string{"no_such": "1"}}), `parameter "no_such"`)
	if got := query(t, start(t, Options{Dir: opts.Dir}).URL(), "TABLE kept"); got != "confidential" {
		t.Errorf("after a restart the table holds %q", got)
	}
}

func TestTheSocketMovesWhereTheFolderCannotHoldIt(t *testing.T) {
	for name, folder := range map[string]string{"deep": strings.Repeat("deep/", 30), "punctuated": `a,b "c" 100%+`} {
		t.Run(name, func(t *testing.T) {
			s := start(t, Options{Dir: filepath.Join(openTemp(t), folder), Settings: quick})
			if got := query(t, s.URL(), "SELECT 1"); got != "1" {
				t.Errorf("got %q", got)
			}
			must(t, s.Stop())
			expectGone(t, s.address.host)
		})
	}
}

func TestAThrowawayLeavesNothingAndSweepsUpAfterKilledOnes(t *testing.T) {
	temp := openTemp(t)
	t.Setenv("TMPDIR", temp)
	leave := func(name string, age time.Duration) string {
		dir := filepath.Join(temp, name)
		must(t, os.Mkdir(dir, 0o700))
		must(t, os.WriteFile(filepath.Join(dir, lockName), nil, 0o600))
		must(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-age)))
		return dir
	}
	abandoned := leave(throwawayPrefix+"abandoned", time.Hour)
	kept := []string{leave(throwawayPrefix+"busy", time.Hour), leave(throwawayPrefix+"young", -time.Hour), leave("unrelated", time.Hour)}
	lock, err := lockFolder(kept[0])
	must(t, err)
	defer lock.Close()

	must(t, start(t, Options{Throwaway: true, Settings: quick}).Stop())
	expectGone(t, abandoned)
	if left, _ := filepath.Glob(temp + "/*"); !slices.Equal(left, kept) {
		t.Errorf("left %q, want %q", left, kept)
	}
}

func TestAStartThatIsCutShortCanBeRepeated(t *testing.T) {
	dir := openTemp(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		_ = poll(ctx, func() bool {
			begun, _ := filepath.Glob(filepath.Join(dir, "*", clusterName, "PG_VERSION"))
			return len(begun) > 0
		})
		cancel()
	}()
	if _, err := Start(ctx, Options{Dir: dir}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancel", err)
	}

	// A kill would also have left the staging folder.
	half := filepath.Join(dir, stagingPrefix+"killed")
	must(t, os.MkdirAll(filepath.Join(half, clusterName, "base"), 0o700))
	start(t, Options{Dir: dir, Settings: quick})
	expectGone(t, half)
}

func TestFoldersThatWillNotDoAreExplained(t *testing.T) {
	expectError(t, startError(t, Options{}), "STIPEND_DATA_DIR")

	dir := openTemp(t)
	theirs := filepath.Join(dir, clusterName, "notes.txt")
	must(t, os.Mkdir(filepath.Dir(theirs), 0o755))
	must(t, os.WriteFile(theirs, nil, 0o600))
	expectError(t, startError(t, Options{Dir: dir}), "holds files but no PostgreSQL cluster")
	expectError(t, startError(t, Options{Dir: theirs}), "make the data folder")
}

func TestRootIsToldWhichFolderIsClosedAndItStaysSo(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root runs PostgreSQL as another user")
	}
	closed := filepath.Join(openTemp(t), "home")
	must(t, os.Mkdir(closed, 0o700))
	expectError(t, startError(t, Options{Dir: closed + "/data/stipend"}), "cannot enter "+closed+":", "STIPEND_DATA_DIR")

	t.Setenv("TMPDIR", closed)
	must(t, start(t, Options{Throwaway: true, Settings: quick}).Stop())
	info, err := os.Stat(closed)
	must(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("the folder's mode became %v", info.Mode())
	}
}

func TestDefaultDir(t *testing.T) {
	for _, c := range []struct {
		goos string
		root bool
		env  map[string]string
		want string
	}{
		{"linux", true, map[string]string{"HOME": "/root", "XDG_DATA_HOME": "/root/x"}, "/var/lib/stipend"},
		{"linux", false, map[string]string{"HOME": "/h", "XDG_DATA_HOME": "/x"}, "/x/stipend"},
		{"linux", false, map[string]string{"HOME": "/h", "XDG_DATA_HOME": "relative"}, "/h/.local/share/stipend"},
		{"linux", false, nil, ""},
		{"darwin", false, map[string]string{"HOME": "/h"}, "/h/Library/Application Support/stipend"},
		{"windows", false, map[string]string{"LOCALAPPDATA": "/local"}, "/local/stipend"},
	} {
		if got := defaultDir(func(name string) string { return c.env[name] }, c.goos, c.root); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
