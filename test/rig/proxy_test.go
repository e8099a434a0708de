//go:build unix

package rig_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/stipend/stipend/test/rig"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestProxy(t *testing.T) {
	ctx := t.Context()
	pg, err := rig.StartPostgres(ctx, "fsync=off")
	must(t, err)
	defer pg.Close()
	proxy, err := rig.StartProxy(pg.Addr)
	must(t, err)
	defer proxy.Close()
	connect := func(t *testing.T) *pgx.Conn {
		conn, err := pgx.Connect(ctx, pg.URL(rig.Database, proxy.Addr))
		must(t, err)
		t.Cleanup(func() { _ = conn.Close(ctx) })
		return conn
	}

	for name, requests := range map[string][]string{
		"one":  {"CREATE TABLE one AS SELECT 'marker'"},
		"two":  {"BEGIN; SELECT repeat('marker', 100000)", "CREATE TABLE two AS SELECT 1; COMMIT"},
		"late": {"BEGIN", "CREATE TABLE late AS SELECT repeat('marker', 100000); TABLE late; COMMIT"},
	} {
		t.Run("swallows only the commit's reply/"+name, func(t *testing.T) {
			conn, swallowed := connect(t), proxy.SwallowCommit([]byte("marker"))
			for i, sql := range requests {
				if _, err := conn.Exec(ctx, sql); (err != nil) != (i == len(requests)-1) {
					t.Fatalf("%s: error %v", sql, err)
				}
			}
			<-swallowed
			must(t, pg.Query(ctx, rig.Database, "TABLE "+name))
		})
	}

	t.Run("adds its latency once to a long reply", func(t *testing.T) {
		const latency = time.Second
		conn := connect(t)
		proxy.SetLatency(latency)
		defer proxy.SetLatency(0)
		start := time.Now()
		// The reply takes over 100 reads, so delays that added up would make 50 s.
		_, err := conn.Exec(ctx, "SELECT repeat('x', 8000000)")
		must(t, err)
		if took := time.Since(start); took < latency || took > 20*latency {
			t.Errorf("a round trip took %v with a latency of %v", took, latency)
		}
	})
}
