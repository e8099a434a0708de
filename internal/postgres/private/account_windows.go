package private

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

// account is the user that PostgreSQL runs as: on Windows always our own, whose
// folders inherit their access lists from the profile.
type account struct{}

func accountFor(string) (account, error) {
	if windows.GetCurrentProcessToken().IsElevated() {
		return account{}, errors.New("PostgreSQL does not run as an administrator: start Stipend without elevation, or set DATABASE_URL")
	}
	return account{}, nil
}

// isMine is asked only of the temporary folder's entries, and each user has their own.
func isMine(fs.FileInfo) bool { return true }

func (account) String() string                            { return "this user" }
func (account) own(string) error                          { return nil }
func (account) checkAccess(context.Context, string) error { return nil }

// command prepares a program to run in a process group of its own, which a
// console's Ctrl-C does not reach.
func (account) command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = environment()
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	cmd.WaitDelay = time.Second // children may keep the output open
	return cmd
}
