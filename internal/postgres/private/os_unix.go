//go:build unix

package private

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// tryLock takes the file's lock if it is free.
func tryLock(file *os.File) (bool, error) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// syncFolder makes a rename into dir survive a loss of power.
func syncFolder(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// startChild starts a command. endWithParent already makes it end with
// this process, so there is nothing to release.
func startChild(cmd *exec.Cmd) (release func(), err error) {
	return func() {}, cmd.Start()
}

// interrupt asks a postmaster for a fast shutdown.
func (cluster) interrupt(postmaster *os.Process) error {
	return postmaster.Signal(os.Interrupt)
}
