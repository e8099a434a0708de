package private

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const (
	// passwordName lies inside the cluster, so that a copy of it can be opened.
	passwordName  = "stipend.password"
	stagingPrefix = clusterName + ".new-"
)

// cluster is PostgreSQL's own folder, with what it takes to run it.
type cluster struct {
	dir  string
	bin  string // the folder of initdb and postgres
	user account
	log  *slog.Logger
}

// openCluster returns the cluster in the locked data folder, made if need be.
func openCluster(ctx context.Context, dataDir string, opts Options) (cluster, error) {
	c := cluster{dir: filepath.Join(dataDir, clusterName), log: opts.logger()}
	var err error
	if c.user, err = accountFor(c.dir); err != nil {
		return c, err
	}
	if err := c.user.checkAccess(ctx, dataDir); err != nil {
		return c, err
	}
	major, err := c.major()
	if err != nil {
		return c, err
	}
	if c.bin, err = newFinder(c.user, c.log).find(ctx, major); err != nil {
		return c, err
	}
	if major == anyMajor {
		if err := c.create(ctx, opts.Settings["fsync"] != "off"); err != nil {
			return c, fmt.Errorf("make a cluster in %s: %w", c.dir, err)
		}
	}
	return c, nil
}

// major is the version of PostgreSQL that the data needs, or anyMajor if there
// is no data yet.
func (c cluster) major() (int, error) {
	text, err := c.read("PG_VERSION")
	if errors.Is(err, fs.ErrNotExist) {
		if entries, _ := os.ReadDir(c.dir); len(entries) > 0 {
			return 0, fmt.Errorf("%s holds files but no PostgreSQL cluster; move it away, or set another STIPEND_DATA_DIR", c.dir)
		}
		return anyMajor, nil
	}
	if err != nil {
		return 0, err
	}
	major, err := strconv.Atoi(text)
	if err != nil || major < oldestMajor {
		return 0, fmt.Errorf("the data in %s is of PostgreSQL %q, and Stipend needs %d or later", c.dir, text, oldestMajor)
	}
	return major, nil
}

func (c cluster) password() (string, error) {
	password, err := c.read(passwordName)
	if err != nil {
		return "", fmt.Errorf("read the password of the cluster in %s: %w", c.dir, err)
	}
	return password, nil
}

// read returns a small file of the cluster. It follows no link out of the
// folder, whose owner may have fewer privileges than we do.
func (c cluster) read(name string) (string, error) {
	file, err := os.OpenInRoot(c.dir, name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, 16<<10))
	return strings.TrimSpace(string(text)), err
}

// create runs initdb in a staging folder and moves the result into place. Each
// try has a folder of its own, as a killed run's initdb may still be writing.
func (c cluster) create(ctx context.Context, durable bool) error {
	parent := filepath.Dir(c.dir)
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), stagingPrefix) {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name()))
		}
	}
	staging, err := os.MkdirTemp(parent, stagingPrefix)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()

	c.log.InfoContext(ctx, "making a private PostgreSQL", "dir", c.dir, "binaries", c.bin)
	if err := c.initdb(ctx, staging, durable); err != nil {
		return err
	}
	_ = os.Remove(c.dir) // only an empty folder goes
	if err := os.Rename(filepath.Join(staging, clusterName), c.dir); err != nil {
		return err
	}
	return errors.Join(syncFolder(c.dir), syncFolder(parent))
}

// initdb leaves a whole cluster, password included, in a subfolder of staging.
func (c cluster) initdb(ctx context.Context, staging string, durable bool) error {
	passwordFile := filepath.Join(staging, passwordName)
	if err := writeSynced(passwordFile, rand.Text()+"\n"); err != nil {
		return err
	}
	if err := errors.Join(c.user.own(passwordFile), c.user.own(staging)); err != nil {
		return err
	}
	args := []string{
		"--pgdata", filepath.Join(staging, clusterName),
		"--username", role, "--pwfile", passwordFile,
		// Nobody can listen in on the socket, so it needs no SCRAM.
		"--auth-local=password", "--auth-host=scram-sha-256",
		// The C locale exists everywhere, and no system upgrade changes its order.
		"--encoding=UTF8", "--locale=C",
		"--data-checksums", "--no-instructions",
	}
	if !durable {
		args = append(args, "--no-sync")
	}
	if out, err := run(c.user.command(ctx, program(c.bin, "initdb"), args...)); err != nil {
		return fmt.Errorf("initdb: %w\n%s", errors.Join(ctx.Err(), err), out)
	}
	root, err := os.OpenRoot(staging)
	if err != nil {
		return err
	}
	return errors.Join(root.Rename(passwordName, filepath.Join(clusterName, passwordName)), root.Close())
}

func writeSynced(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Sync(), file.Close())
}

// environment is ours without the variables that would affect PostgreSQL's
// programs, and with their messages in the English that this package reads.
func environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "PG") })
	return append(env, "LC_ALL=C", "TZ=UTC")
}

// run runs a command to its end and returns all that it printed.
func run(cmd *exec.Cmd) (string, error) {
	runtime.LockOSThread() // see endWithParent
	defer runtime.UnlockOSThread()
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}
