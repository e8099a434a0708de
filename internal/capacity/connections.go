package capacity

import (
	"container/list"
	"errors"
	"net"
)

// connectionsPerCall, times a person's calls at once, is how many connections they may keep.
const connectionsPerCall = 8

// Conn is a client's connection. It is anonymous until it carries a valid token,
// and from then on counts for that token's owner.
type Conn struct {
	net.Conn
	pool *Pool

	// The pool's lock guards these. Both elements are nil once it is closed.
	account          *account
	inAll, inAccount *list.Element
	// calls counts those that it is carrying, refused ones too.
	calls int
}

// connAddr lets a server's handler find its connection by the client's address.
type connAddr struct {
	net.Addr
	conn *Conn
}

// ConnAt returns the connection whose RemoteAddr that is, or nil.
func ConnAt(remote net.Addr) *Conn {
	addr, _ := remote.(connAddr)
	return addr.conn
}

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() net.Addr { return connAddr{c.Conn.RemoteAddr(), c} }

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Close closes the connection, and frees its place.
func (c *Conn) Close() error {
	c.pool.mu.Lock()
	c.remove()
	c.pool.mu.Unlock()
	return c.Conn.Close()
}

func (c *Conn) remove() {
	if c.inAll != nil {
		c.pool.connections.Remove(c.inAll)
		c.account.connections.Remove(c.inAccount)
		c.inAll, c.inAccount = nil, nil
	}
}

// Listen returns a listener of Conns. At a limit it closes an old idle connection
// for each new one, so that those who hold connections cannot lock others out.
func (p *Pool) Listen(l net.Listener) net.Listener { return listener{l, p} }

type listener struct {
	net.Listener
	pool *Pool
}

func (l listener) Accept() (net.Conn, error) {
	for p := l.pool; ; {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &Conn{Conn: raw, pool: p, account: &p.nobody}
		var surplus *Conn
		p.mu.Lock()
		c.inAll, c.inAccount = p.connections.PushBack(c), p.nobody.connections.PushBack(c)
		switch anonymous, full := int64(p.nobody.connections.Len()), int64(p.connections.Len()) > p.limits.Connections; {
		case anonymous > p.limits.Anonymous, full && anonymous > p.limits.Connections/8+1:
			surplus = p.nobody.connections.Front().Value.(*Conn)
			surplus.remove()
		case full:
			surplus = removeOldestIdle(&p.connections) // the new one itself, if all others are busy
		}
		p.mu.Unlock()
		if surplus != nil {
			_ = surplus.Conn.Close()
		}
		if surplus != c {
			return c, nil
		}
	}
}

// assign gives an anonymous connection to an owner. It returns one of theirs to close, or nil.
func (c *Conn) assign(a *account) *Conn {
	p := c.pool
	if c.account != &p.nobody || c.inAll == nil {
		return nil
	}
	// The oldest goes before this one joins, which has yet to carry its reply.
	var surplus *Conn
	if int64(a.connections.Len()) >= a.factor*connectionsPerCall*p.limits.CallsEach {
		surplus = removeOldestIdle(&a.connections)
	}
	p.nobody.connections.Remove(c.inAccount)
	c.account, c.inAccount = a, a.connections.PushBack(c)
	return surplus
}

func removeOldestIdle(connections *list.List) *Conn {
	for e := connections.Front(); e != nil; e = e.Next() {
		if c := e.Value.(*Conn); c.calls == 0 {
			c.remove()
			return c
		}
	}
	return nil
}

// Connections returns the number of open connections.
func (p *Pool) Connections() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return int64(p.connections.Len())
}
