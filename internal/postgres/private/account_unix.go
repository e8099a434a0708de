//go:build unix

package private

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// account is the user that PostgreSQL runs as. The zero value is our own, which
// serves everyone but root: PostgreSQL refuses root.
type account struct {
	name  string
	other *syscall.Credential
}

// accountFor picks the user for a cluster's folder, which need not exist. Root
// takes its owner, and for a new one "postgres", else "nobody".
func accountFor(clusterDir string) (account, error) {
	if _, err := os.Stat(filepath.Join(clusterDir, "PG_VERSION")); clusterDir != "" && !errors.Is(err, fs.ErrNotExist) {
		return ownerOf(clusterDir)
	}
	if os.Geteuid() != 0 {
		return account{}, nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		found, err := user.Lookup(name)
		if err != nil {
			continue
		}
		// macOS gives nobody the id -2, which stands for the same bits unsigned.
		uid, uidErr := strconv.ParseInt(found.Uid, 10, 64)
		gid, gidErr := strconv.ParseInt(found.Gid, 10, 64)
		if uidErr == nil && gidErr == nil && uid != 0 {
			return account{name, &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, nil
		}
	}
	return account{}, errors.New(`PostgreSQL does not run as root, and there is no user "postgres" or "nobody": add one, or run Stipend as an ordinary user`)
}

func ownerOf(clusterDir string) (account, error) {
	info, err := os.Stat(clusterDir)
	if err != nil {
		return account{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	name := strconv.FormatUint(uint64(stat.Uid), 10)
	if found, err := user.LookupId(name); err == nil {
		name = found.Username
	}
	switch root := os.Geteuid() == 0; {
	case root && stat.Uid == 0:
		return account{}, fmt.Errorf("%s belongs to root, as whom PostgreSQL does not run: give it to another user with chown -R", clusterDir)
	case root:
		return account{name, &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}}, nil
	case !isMine(info):
		return account{}, fmt.Errorf("%s belongs to user %s: run Stipend as whoever made it, or set another STIPEND_DATA_DIR", clusterDir, name)
	default:
		return account{}, nil
	}
}

func isMine(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

func (a account) String() string {
	if a.other == nil {
		return "this user"
	}
	return "user " + a.name
}

// own gives the account a file or folder that we have just made.
func (a account) own(path string) error {
	if a.other == nil {
		return nil
	}
	if err := os.Lchown(path, int(a.other.Uid), int(a.other.Gid)); err != nil {
		return fmt.Errorf("hand over to %s, as PostgreSQL does not run as root: %w", a, err)
	}
	return nil
}

// command prepares a program to run as the account, in a process group of its
// own, which a terminal's Ctrl-C does not reach.
func (a account) command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = "/" // ours may be inaccessible to the account
	cmd.Env = environment()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: a.other}
	endWithParent(cmd.SysProcAttr)
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // children may keep the output open
	return cmd
}

// checkAccess says what to do if the account cannot enter dir. It tries for
// real, since permission bits don't reflect ACLs.
func (a account) checkAccess(ctx context.Context, dir string) error {
	if a.other == nil {
		return nil
	}
	enter := func(dir string) error {
		cmd := a.command(ctx, "/bin/sh", "-c", ":") // initdb needs this shell too
		cmd.Dir = dir
		_, err := run(cmd)
		return err
	}
	if enter(dir) == nil {
		return nil
	}
	if err := enter("/"); err != nil {
		return fmt.Errorf("PostgreSQL does not run as root, and nothing could be run as %s: %w", a, err)
	}
	closed := dir
	for parent := filepath.Dir(closed); parent != closed && enter(parent) != nil; parent = filepath.Dir(closed) {
		closed = parent
	}
	return fmt.Errorf("PostgreSQL does not run as root, and %s cannot enter %s: set STIPEND_DATA_DIR to a place such as /var/lib/stipend, "+
		"let others pass (chmod o+x %q), or run Stipend as an ordinary user", a, closed, closed)
}
