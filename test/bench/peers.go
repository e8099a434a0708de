//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

func (b *bench) startPortkey(ctx context.Context) (*gateway, error) {
	script := filepath.Join(b.options.portkey, "node_modules/@portkey-ai/gateway/build/start-server.js")
	return startPeer(ctx, "Portkey", "127.0.0.1:9002", exec.Command("node", script, "--port=9002", "--headless"), http.Header{
		"X-Portkey-Provider": {"openai"}, "X-Portkey-Custom-Host": {originOf(b.provider.addr, b.trust) + "/v1"},
	})
}

// startGoModel has it check one static key, and write its usage to a PostgreSQL of its own.
func (b *bench) startGoModel(ctx context.Context) (*gateway, error) {
	db, err := newDatabase(ctx, 0, false, nil)
	if err != nil {
		return nil, err
	}
	provider, cmd := originOf(b.provider.addr, b.trust), exec.Command(b.options.goModel)
	cmd.Dir, cmd.Env = b.dir, []string{
		"PORT=9003", "GOMODEL_MASTER_KEY=key", "OPENAI_BASE_URL=" + provider + "/v1", "OPENAI_API_KEY=key", "MODEL_LIST_URL=" + provider + "/models.json",
		"STORAGE_TYPE=postgresql", "POSTGRES_URL=" + db.server.URL(), "USAGE_FLUSH_INTERVAL=1", "LOG_LEVEL=warn", "SSL_CERT_FILE=" + os.Getenv("SSL_CERT_FILE"),
	}
	g, err := startPeer(ctx, "GoModel", "127.0.0.1:9003", cmd, http.Header{})
	if err != nil {
		db.stop()
		return nil, err
	}
	stop := g.stop
	g.database, g.stop = db.postmaster, func() error {
		defer db.stop()
		return stop()
	}
	return g, nil
}

// startPeer returns once another project's gateway answers.
func startPeer(ctx context.Context, name, addr string, cmd *exec.Cmd, header http.Header) (*gateway, error) {
	err := cmd.Start()
	if err != nil {
		return nil, err
	}
	g := httpGateway(name, addr, nil, child{Cmd: cmd}, header)
	c, _ := g.connect()
	defer c.Close()
	for range 300 {
		if err = c.ask(ctx, work{chunks: 1}, func() {}); err == nil {
			return g, nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, errors.Join(fmt.Errorf("starting %s: %w", name, err), g.stop())
}
