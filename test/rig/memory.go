package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

// MemoryOf returns a process's VmRSS or VmHWM in MiB: its resident memory now, or
// at its peak. It is 0 once the process has ended, and on systems other than Linux.
func MemoryOf(pid int, kind string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	var kib float64
	if match := regexp.MustCompile(kind + `:\s*(\d+) kB`).FindSubmatch(status); match != nil {
		kib, _ = strconv.ParseFloat(string(match[1]), 64)
	}
	return kib / 1024
}

// LimitMemory moves the replica into a new child of a version 2 cgroup, with a
// memory limit. Call remove after the replica has ended, also after an error.
func (r *Replica) LimitMemory(cgroup string, mib int) (remove func() error, err error) {
	dir := filepath.Join(cgroup, fmt.Sprint("stipend-", r.Process.Pid))
	if err := os.Mkdir(dir, 0o755); err != nil {
		return func() error { return nil }, err
	}
	remove, limit := func() error { return os.Remove(dir) }, filepath.Join(dir, "memory.max")
	if _, err := os.Stat(limit); err != nil {
		return remove, fmt.Errorf("%s is no cgroup that gives its children the memory controller", cgroup)
	}
	if err := os.WriteFile(limit, []byte(strconv.Itoa(mib<<20)), 0); err != nil {
		return remove, err
	}
	return remove, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(r.Process.Pid)), 0)
}
