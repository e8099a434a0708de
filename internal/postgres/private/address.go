package private

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

const (
	loopback = "127.0.0.1"
	// socketPort only names the socket's file; no port is opened.
	socketPort = "5432"
	// maxSocketPath is within every system's limit: 103 on macOS, 107 on Linux.
	maxSocketPath = 100
	// sharedTemp has a short path and is open to all, which TMPDIR need not be.
	sharedTemp = "/tmp"
)

// address is where the server listens, and what it asks for.
type address struct {
	host     string // the socket's folder, or loopback
	port     string
	password string
	// temporary says that host is a folder made for this run.
	temporary bool
}

// chooseAddress puts the socket in the cluster, which is private already. If
// that path is unusable, it makes a private folder with a short one.
func (c cluster) chooseAddress(ctx context.Context) (address, error) {
	if runtime.GOOS == "windows" {
		return freeLoopbackPort(ctx)
	}
	// Server and clients both read a list of folders, and neither has an escape
	// that the other knows.
	if len(socketPath(c.dir, socketPort)) <= maxSocketPath && !strings.ContainsAny(c.dir, `,"`) {
		return address{host: c.dir, port: socketPort}, nil
	}
	dir, err := os.MkdirTemp(sharedTemp, "stipend-socket-")
	if err != nil {
		return address{}, fmt.Errorf("%s cannot hold a socket, so choose a shorter STIPEND_DATA_DIR: %w", c.dir, err)
	}
	a := address{host: dir, port: socketPort, temporary: true}
	if err := c.user.own(dir); err != nil {
		return address{}, errors.Join(err, a.release())
	}
	return a, nil
}

func freeLoopbackPort(ctx context.Context) (address, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
	if err != nil {
		return address{}, fmt.Errorf("find a free port: %w", err)
	}
	port := listener.Addr().(*net.TCPAddr).Port
	return address{host: loopback, port: strconv.Itoa(port)}, listener.Close()
}

func socketPath(dir, port string) string { return filepath.Join(dir, ".s.PGSQL."+port) }

func (a address) release() error {
	if !a.temporary {
		return nil
	}
	return os.RemoveAll(a.host)
}

// settings make the server listen here and nowhere else.
func (a address) settings() map[string]string {
	tcp, sockets := "", `"`+a.host+`"`
	if a.host == loopback {
		tcp, sockets = loopback, ""
	}
	return map[string]string{
		"listen_addresses":        tcp,
		"port":                    a.port,
		"unix_socket_directories": sockets,
		"unix_socket_permissions": "0700",
	}
}

// url spells out the port and sslmode, so that PGPORT and PGSSLMODE cannot fill them in.
func (a address) url(database string) string {
	query := url.Values{"host": {a.host}, "port": {a.port}, "sslmode": {"disable"}}
	u := url.URL{
		Scheme: "postgres",
		User:   url.UserPassword(role, a.password),
		Path:   "/" + database,
		// libpq does not read a plus as a space.
		RawQuery: strings.ReplaceAll(query.Encode(), "+", "%20"),
	}
	return u.String()
}
