//go:build unix

package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A daemon is a server's process.
type daemon struct {
	process *os.Process
	exited  chan struct{}
}

// startDaemon starts a server and waits until ready returns nil. The quit signal
// is the one that ends the server at once, and its children with it.
func startDaemon(ctx context.Context, cmd *exec.Cmd, quit syscall.Signal, ready func() error) (*daemon, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	d := &daemon{process: cmd.Process, exited: make(chan struct{})}
	release := killIfOrphaned(cmd.Process, strings.TrimPrefix(unix.SignalName(quit), "SIG"))
	running, ended := context.WithCancelCause(ctx)
	go func() {
		_ = cmd.Wait()
		release()
		ended(errors.New(cmd.ProcessState.String()))
		close(d.exited)
	}()
	if err := Until(running, ready); err != nil {
		d.stop(quit)
		return nil, fmt.Errorf("starting %s: %w\n%s", cmd.Path, err, &output)
	}
	return d, nil
}

// stop signals the server and waits for its end. It may be repeated.
func (d *daemon) stop(signal syscall.Signal) {
	_ = d.process.Signal(signal)
	<-d.exited
}

// Front is a third-party proxy, such as nginx or PgBouncer.
type Front struct {
	Addr string

	folder *Folder
	daemon *daemon
}

// startFront runs a program in a folder with the files that configure it for a
// free address.
func startFront(ctx context.Context, files func(addr string) map[string]string, program string, args ...string) (*Front, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	f := &Front{Addr: addr}
	if f.folder, err = NewFolder(); err != nil {
		return nil, err
	}
	for name, text := range files(addr) {
		err = errors.Join(err, f.folder.write(name, text))
	}
	if err == nil {
		f.daemon, err = startDaemon(ctx, f.folder.command(program, args...), syscall.SIGKILL, func() error {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
	if err != nil {
		return nil, errors.Join(err, f.folder.Remove())
	}
	return f, nil
}

// Close ends the server and removes its files.
func (f *Front) Close() error {
	f.daemon.stop(syscall.SIGKILL)
	return f.folder.Remove()
}
