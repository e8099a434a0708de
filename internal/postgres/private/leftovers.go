package private

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const pidFileName = "postmaster.pid"

// pidFile is the content of postmaster.pid. A postmaster writes it in steps and
// may die between them, so any field can be missing.
type pidFile struct {
	pid       int
	dataDir   string
	port      string
	socketDir string
	status    string
}

// readPidFile follows the layout in PostgreSQL's src/include/utils/pidfile.h.
func (c cluster) readPidFile() (pidFile, error) {
	text, err := c.read(pidFileName)
	if err != nil {
		return pidFile{}, err
	}
	var lines [8]string
	copy(lines[:], strings.Split(strings.ReplaceAll(text, "\r", ""), "\n"))
	pid, _ := strconv.Atoi(lines[0])
	return pidFile{pid: pid, dataDir: lines[1], port: lines[3], socketDir: lines[4], status: lines[7]}, nil
}

// clearLeftovers deals with what a killed run left: a postmaster that still
// runs, or the lock files of one that doesn't. The caller holds the folder.
func (c cluster) clearLeftovers(ctx context.Context) error {
	file, err := c.readPidFile()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	switch {
	case c.isPostmaster(ctx, file.pid):
		if err := c.stopOrphan(ctx, file.pid); err != nil {
			return fmt.Errorf("stop the PostgreSQL that an earlier run left (pid %d): %w", file.pid, err)
		}
	case sameFolder(file.dataDir, c.dir) && file.answers(ctx):
		return fmt.Errorf("%w: a PostgreSQL that Stipend did not start runs on %s (pid %d); stop it first", ErrInUse, c.dir, file.pid)
	}
	// PostgreSQL trusts these files whenever their pid exists, which after a
	// reboot it may by chance. Without them it still won't share the data: it
	// also looks for the shared memory of any process that uses it.
	for _, path := range []string{filepath.Join(c.dir, pidFileName), socketPath(c.dir, socketPort) + ".lock"} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// isPostmaster reports whether pid is a postmaster that Stipend started on this cluster.
func (c cluster) isPostmaster(ctx context.Context, pid int) bool {
	return pid > 0 && strings.Contains(commandLine(ctx, pid), "/postgres "+strings.Join(c.identity(), " ")+" ")
}

func (c cluster) stopOrphan(ctx context.Context, pid int) error {
	c.log.InfoContext(ctx, "stopping the PostgreSQL that an earlier run left", "pid", pid)
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	if err := c.interrupt(process); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	// A check that the deadline interrupted would look like the orphan's exit.
	look := context.WithoutCancel(ctx)
	return poll(ctx, func() bool { return !c.isPostmaster(look, pid) })
}

// answers reports whether anything listens where the file says.
func (f pidFile) answers(ctx context.Context) bool {
	network, target := "unix", socketPath(f.socketDir, f.port)
	if f.socketDir == "" {
		network, target = "tcp", net.JoinHostPort(loopback, f.port)
	}
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, network, target)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
