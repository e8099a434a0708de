//go:build unix

// Package examples_test runs what readers are given to copy against the built
// binary: the example clients, the manual's browser code and nginx's settings.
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

// A service is a replica with the one assistant "claude".
type service struct {
	*rig.Replica
	conn *grpc.ClientConn
	// ctx only guards against a hang.
	ctx context.Context
}

func serve(t *testing.T, script fakeprovider.Script) service {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	provider := httptest.NewServer(script)
	t.Cleanup(provider.Close)
	replica, err := rig.Serve(ctx, binary, map[string]string{
		"DATABASE_URL": pgtest.URL(t), "ASSISTANTS": "claude", "ASSISTANT_CLAUDE_PROTOCOL": "anthropic",
		"ASSISTANT_CLAUDE_MODEL": "claude-test", "ASSISTANT_CLAUDE_BASE_URL": provider.URL, "ASSISTANT_CLAUDE_PROVIDER": "The Provider",
	})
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
