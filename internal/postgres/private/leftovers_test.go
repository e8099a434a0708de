//go:build unix

package private

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// parentDirVariable turns the test binary into a process for tests to kill.
const parentDirVariable = "STIPEND_TEST_PARENT_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(parentDirVariable); dir != "" {
		if err := beParent(dir); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// beParent prints a server's URL and serves until its input ends. Like a
// Stipend that drains, it outlasts a Ctrl-C.
func beParent(dir string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	s, err := Start(context.Background(), Options{Dir: dir, Settings: quick})
	if err != nil {
		return err
	}
	fmt.Println(s.URL())
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, s.Stop())
}

type parent struct {
	*exec.Cmd
	input io.Closer
	url   string
}

// startParent runs beParent in a process group of its own, as a shell would.
func startParent(t *testing.T, dir string) parent {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), parentDirVariable+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stderr = t.Output()
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	url, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	return parent{cmd, input, strings.TrimSpace(url)}
}

// startByHand runs a postmaster that no Server watches, and waits until it is ready.
func startByHand(t *testing.T, c cluster, args ...string) *postmaster {
	t.Helper()
	args = append(args, "-h", "", "-k", c.dir, "-p", socketPort, "-F")
	p, err := c.spawn(t.Context(), args)
	must(t, err)
	t.Cleanup(func() { _ = p.stop() })
	must(t, poll(t.Context(), func() bool { return p.ready() || p.exited() }))
	if p.exited() {
		t.Fatal(p.failure())
	}
	return p
}

// The cases share a cluster, since making one takes longer than they do.
func TestDataOutlastsEveryEnding(t *testing.T) {
	opts := Options{Dir: openTemp(t), Settings: quick}
	first := start(t, opts)
	c := first.cluster
	query(t, first.URL(), "CREATE TABLE kept (name text)")
	must(t, first.Stop())

	postmasterPid := func(t *testing.T) int {
		file, err := c.readPidFile()
		must(t, err)
		return file.pid
	}
	keep := func(t *testing.T, url string) { query(t, url, "INSERT INTO kept VALUES ('"+t.Name()+"')") }
	expectKept := func(t *testing.T) {
		s := start(t, opts)
		if got := query(t, s.URL(), "SELECT count(*) FROM kept WHERE name = '"+t.Name()+"'"); got != "1" {
			t.Errorf("found %s rows, want 1", got)
		}
		must(t, s.Stop())
	}

	t.Run("Ctrl-C reaches only the parent", func(t *testing.T) {
		p := startParent(t, opts.Dir)
		must(t, syscall.Kill(-p.Process.Pid, syscall.SIGINT))
		keep(t, p.url)
		must(t, p.input.Close())
		must(t, p.Wait())
		expectKept(t)
	})
	t.Run("the parent is killed", func(t *testing.T) {
		p := startParent(t, opts.Dir)
		keep(t, p.url)
		pid := postmasterPid(t)
		must(t, p.Process.Kill())
		_ = p.Wait()
		if runtime.GOOS == "linux" {
			ctx, cancel := context.WithTimeout(t.Context(), stopTimeout)
			defer cancel()
			if poll(ctx, func() bool { return !c.isPostmaster(ctx, pid) }) != nil {
				t.Error("postgres outlived its parent")
			}
		}
		expectKept(t)
	})
	t.Run("both are killed", func(t *testing.T) {
		p := startParent(t, opts.Dir)
		keep(t, p.url)
		must(t, syscall.Kill(postmasterPid(t), syscall.SIGKILL))
		must(t, p.Process.Kill())
		_ = p.Wait()
		expectKept(t)
	})
	t.Run("postgres is killed and a child lingers", func(t *testing.T) {
		s := start(t, opts)
		keep(t, s.URL())
		child, err := strconv.Atoi(query(t, s.URL(), "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"))
		must(t, err)
		must(t, syscall.Kill(child, syscall.SIGSTOP))
		wake := sync.OnceFunc(func() { _ = syscall.Kill(child, syscall.SIGCONT) })
		defer wake()
		must(t, s.postmaster.cmd.Process.Kill())
		<-s.Done()
		expectError(t, s.Stop(), "killed")

		refused := false
		patient := opts
		patient.Log = slog.New(slog.NewTextHandler(writerFunc(func(line []byte) {
			if strings.Contains(string(line), "pre-existing shared memory") {
				refused = true
				wake()
			}
		}), &slog.HandlerOptions{Level: slog.LevelDebug}))
		must(t, start(t, patient).Stop())
		if !refused {
			t.Error("postgres started beside the lingering child")
		}
		expectKept(t)
	})
	t.Run("an orphan is stopped", func(t *testing.T) {
		orphan := startByHand(t, c, c.identity()...)
		keep(t, first.URL())
		expectKept(t)
		<-orphan.done
	})
	t.Run("a postgres started by hand is left alone", func(t *testing.T) {
		theirs := startByHand(t, c, "-D", c.dir)
		if err := startError(t, opts); !errors.Is(err, ErrInUse) {
			t.Errorf("got %v, want ErrInUse", err)
		}
		keep(t, first.URL())
		must(t, theirs.stop())
		expectKept(t)
	})
	t.Run("the pid has gone to a bystander", func(t *testing.T) {
		bystander := c.user.command(t.Context(), "cat")
		input, err := bystander.StdinPipe()
		must(t, err)
		must(t, bystander.Start())
		stale := fmt.Sprintf("%d\n%s\n0\n%s\n%[2]s\n\n\nready\n", bystander.Process.Pid, c.dir, socketPort)
		for _, text := range []string{stale, ""} {
			for _, path := range []string{filepath.Join(c.dir, pidFileName), socketPath(c.dir, socketPort) + ".lock"} {
				must(t, os.WriteFile(path, []byte(text), 0o644))
			}
			must(t, start(t, opts).Stop())
		}
		must(t, input.Close())
		if err := bystander.Wait(); err != nil {
			t.Errorf("the bystander was hit: %v", err)
		}
	})
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
