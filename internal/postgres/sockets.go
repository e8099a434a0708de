package postgres

import (
	"context"
	"net"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
)

// A socketSet has all of the pool's sockets, so that they can be cut at once.
//
// Left to itself, pgx closes an interrupted connection gracefully, and
// waits 15 s for a host that has gone silent. All that time the connection keeps
// its place in the pool, though another host may be serving already.
type socketSet struct {
	dial pgconn.DialFunc

	mu sync.Mutex
	// sockets is nil while the set is cut.
	sockets map[*socket]bool
}

func newSocketSet(dial pgconn.DialFunc) *socketSet {
	return &socketSet{dial: dial, sockets: map[*socket]bool{}}
}

func (set *socketSet) connect(ctx context.Context, network, addr string) (net.Conn, error) {
	if set.isCut() {
		return nil, ErrAway
	}
	conn, err := set.dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.sockets == nil {
		_ = conn.Close()
		return nil, ErrAway
	}
	s := &socket{conn, set}
	set.sockets[s] = true
	return s, nil
}

func (set *socketSet) isCut() bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.sockets == nil
}

// cut closes every socket, and allows no new one until reopen.
func (set *socketSet) cut() {
	set.mu.Lock()
	defer set.mu.Unlock()
	for s := range set.sockets {
		_ = s.Conn.Close()
	}
	set.sockets = nil
}

func (set *socketSet) reopen() {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.sockets == nil {
		set.sockets = map[*socket]bool{}
	}
}

type socket struct {
	net.Conn
	set *socketSet
}

func (s *socket) Close() error {
	s.set.mu.Lock()
	delete(s.set.sockets, s)
	s.set.mu.Unlock()
	return s.Conn.Close()
}
