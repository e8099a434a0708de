//go:build unix

package rig

import (
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// Folder is a temporary folder for a server that refuses to run as root.
type Folder struct {
	Path string
	// owner is nil where that is this process's user.
	owner   *syscall.Credential
	release func()
}

// NewFolder makes a folder, which is removed even if this process is killed.
func NewFolder() (*Folder, error) {
	owner, err := unprivileged()
	if err != nil {
		return nil, err
	}
	parent := os.TempDir()
	if owner != nil {
		parent = "/tmp" // root's own may be inaccessible to others
	}
	path, err := os.MkdirTemp(parent, "stipend-rig-")
	if err != nil {
		return nil, err
	}
	// The pause lets the servers in it, which are killed as orphans too, end first.
	f := &Folder{Path: path, owner: owner, release: ifOrphaned(`sleep 3; rm -rf "$1"`, path)}
	if err := f.give(path); err != nil {
		return nil, errors.Join(err, f.Remove())
	}
	return f, nil
}

// Remove removes the folder and all in it. Call it once.
func (f *Folder) Remove() error {
	defer f.release()
	return os.RemoveAll(f.Path)
}

// unprivileged returns the user that servers run as under root, and else nil.
func unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	found, err := user.Lookup("postgres")
	if err != nil {
		if found, err = user.Lookup("nobody"); err != nil {
			return nil, err
		}
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (f *Folder) give(path string) error {
	if f.owner == nil {
		return nil
	}
	return os.Chown(path, int(f.owner.Uid), int(f.owner.Gid))
}

// write writes a file that only the folder's owner can read.
func (f *Folder) write(name, text string) error {
	path := filepath.Join(f.Path, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return err
	}
	return f.give(path)
}

// command prepares a program to run in the folder, as its owner.
func (f *Folder) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = f.Path
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: f.owner}
	return cmd
}
