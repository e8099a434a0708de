//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// isolated runs this program again, in a network namespace of its own.
func isolated(ctx context.Context, role string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, append([]string{role}, os.Args[1:]...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	return cmd.Run()
}

func loopbackUp() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// serveRole serves on a free port, which it prints, until it is killed. With the file of a certificate and its key, it uses TLS.
func serveRole(handler http.Handler, certificate string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	if certificate != "" {
		return http.ServeTLS(listener, handler, certificate, certificate)
	}
	return http.Serve(listener, handler)
}

// A child is a process that serves HTTP at addr.
type child struct {
	*exec.Cmd
	addr string
}

func startRole(role string, args ...string) (child, error) {
	c := child{Cmd: exec.Command("/proc/self/exe", append([]string{"-role=" + role}, args...)...)}
	c.Stderr = os.Stderr
	stdout, err := c.StdoutPipe()
	if err == nil {
		err = c.Start()
	}
	if err == nil {
		c.addr, err = bufio.NewReader(stdout).ReadString('\n')
	}
	c.addr = strings.TrimSpace(c.addr)
	return c, err
}

func (c child) stop() {
	if c.Process != nil {
		_ = c.Process.Kill()
		_ = c.Wait()
	}
}

// cpuOf returns the CPU time of a process and all its children, living or dead.
func cpuOf(pid int) time.Duration {
	var used unix.Timespec
	// The kernel's number for another process's CPU clock.
	if unix.ClockGettime(int32(^pid<<3|2), &used) != nil {
		return 0
	}
	total := time.Duration(used.Nano())
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > 14 {
		for _, ticks := range fields[13:15] {
			n, _ := strconv.Atoi(ticks)
			total += time.Duration(n) * 10 * time.Millisecond
		}
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", pid, pid))
	for child := range strings.FieldsSeq(string(children)) {
		n, _ := strconv.Atoi(child)
		total += cpuOf(n)
	}
	return total
}

// parentOf returns the process that started another.
func parentOf(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	var parent int
	if match := regexp.MustCompile(`PPid:\s*(\d+)`).FindSubmatch(status); match != nil {
		parent, _ = strconv.Atoi(string(match[1]))
	}
	return parent
}
