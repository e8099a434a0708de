package private

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// endWithParent has the kernel ask the child for a fast shutdown when we die.
//
// To the kernel, the parent is the thread that started the child, and Go ends a
// thread when a goroutine exits while locked to it. So whoever starts the child
// keeps that thread to itself until the child has ended.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGINT }

// commandLine is a live process's arguments separated by spaces, or "".
func commandLine(_ context.Context, pid int) string {
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.ReplaceAll(string(args), "\x00", " ")
}
