//go:build unix && !linux

package private

import (
	"context"
	"os/exec"
	"strconv"
	"syscall"
)

// endWithParent can do nothing here: macOS has no signal for a parent's death.
// The next start stops the orphan.
func endWithParent(*syscall.SysProcAttr) {}

// commandLine is a live process's arguments separated by spaces, or "".
func commandLine(ctx context.Context, pid int) string {
	ps := exec.CommandContext(ctx, "/bin/ps", "-ww", "-o", "args=", "-p", strconv.Itoa(pid))
	ps.Env = []string{"LC_ALL=en_US.UTF-8"} // or ps escapes the letters outside ASCII
	args, _ := ps.Output()
	return string(args)
}
