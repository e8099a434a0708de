//go:build unix

// Package examples_test runs what readers are given to copy against the built
// binary: the example clients, the vendors' clients, the manual's code and nginx's settings.
package examples_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/test/rig"
)

var binary string

func TestMain(m *testing.M) {
	code := 1
	folder, err := rig.NewFolder()
	if err == nil {
		if binary, err = rig.Build(context.Background(), folder.Path, rig.LikeThisBinary()...); err == nil {
			code = pgtest.Main(m)
		}
		_ = folder.Remove()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

type service struct {
	*rig.Replica
	conn *grpc.ClientConn
	// ctx only guards against a hang.
	ctx context.Context
}

// serve starts a replica with the one assistant "claude".
func serve(t *testing.T, script fakeprovider.Script) service {
	return serveWith(t, script, func(provider string) map[string]string {
		return map[string]string{
			"ASSISTANTS": "claude", "ASSISTANT_CLAUDE_PROTOCOL": "anthropic",
			"ASSISTANT_CLAUDE_MODEL": "claude-test", "ASSISTANT_CLAUDE_BASE_URL": provider, "ASSISTANT_CLAUDE_PROVIDER": "The Provider",
		}
	})
}

func serveWith(t *testing.T, script fakeprovider.Script, settings func(provider string) map[string]string) service {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	provider := httptest.NewServer(script)
	t.Cleanup(provider.Close)
	env := settings(provider.URL)
	env["DATABASE_URL"] = pgtest.URL(t)
	replica, err := rig.Serve(ctx, binary, env)
	must(t, err)
	t.Cleanup(replica.Kill)
	conn, err := rig.Dial(replica.GRPCAddr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return service{replica, conn, ctx}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
