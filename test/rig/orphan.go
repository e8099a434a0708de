package rig

import (
	"os"
	"os/exec"
	"strconv"
)

// ifOrphaned has a shell run the script should this process end before it calls
// release: by a panic, a test's timeout or kill -9, when no deferred call runs.
// The shell learns of that from the end of its input. Without a shell, as on
// Windows, it does nothing.
func ifOrphaned(script string, args ...string) (release func()) {
	shell := exec.Command("/bin/sh", append([]string{"-c", `trap "" HUP INT TERM; read -r _ || { ` + script + `; }`, "orphan-watch"}, args...)...)
	input, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return func() {}
	}
	return func() {
		_, _ = input.Write([]byte("\n"))
		_ = shell.Wait()
	}
}

// killIfOrphaned sends a child the named signal if it outlives this process.
// Release it as soon as the child has ended.
func killIfOrphaned(child *os.Process, signal string) (release func()) {
	return ifOrphaned(`kill -s "$1" "$2"`, signal, strconv.Itoa(child.Pid))
}
