// Package rig runs real processes on loopback, for the tests, the soak and the
// benchmark. It is not part of the shipped binary.
//
// Whatever it starts listens on 127.0.0.1 only. On Unix nothing is left running
// or on disk, even if the process that uses the rig is killed.
package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/stipend/stipend/internal/auth"
)

// Secret signs the tokens of every replica that the rig starts.
const Secret = "the rig's secret, of thirty-two bytes or more"

// Build builds the stipend binary into a folder, with go build's flags.
func Build(ctx context.Context, dir string, flags ...string) (string, error) {
	return BuildProgram(ctx, dir, "cmd/stipend", flags...)
}

// BuildProgram is Build for any program of this module, named by its folder.
func BuildProgram(ctx context.Context, dir, program string, flags ...string) (string, error) {
	binary := filepath.Join(dir, filepath.Base(program))
	args := append(append([]string{"build", "-o", binary}, flags...), "github.com/stipend/stipend/"+program)
	return binary, run(ctx, "", "go", args...)
}

// Replica is a running `stipend serve`.
type Replica struct {
	GRPCAddr, HTTPAddr string
	Process            *os.Process

	exited chan struct{}
	err    error
	mu     sync.Mutex
	log    strings.Builder
}

// Serve starts a replica on free ports, with only these settings over the rig's
// own, and returns once it listens.
func Serve(ctx context.Context, binary string, settings map[string]string, flags ...string) (*Replica, error) {
	cmd := exec.Command(binary, append([]string{"serve"}, flags...)...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "STIPEND_LOG_FORMAT=json", "STIPEND_AUTH_SECRET=" + Secret,
		"STIPEND_GRPC_ADDR=127.0.0.1:0", "STIPEND_HTTP_ADDR=127.0.0.1:0",
	}
	for name, value := range settings {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	r := &Replica{Process: cmd.Process, exited: make(chan struct{})}
	serving := make(chan struct{})
	release := killIfOrphaned(cmd.Process, "KILL")
	go func() {
		defer close(r.exited)
		defer release()
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			r.mu.Lock()
			r.log.WriteString(lines.Text() + "\n")
			r.mu.Unlock()
			var line struct{ Msg, GRPC, HTTP string }
			if json.Unmarshal(lines.Bytes(), &line) == nil && line.Msg == "serving" {
				r.GRPCAddr, r.HTTPAddr = line.GRPC, line.HTTP
				close(serving)
			}
		}
		r.err = cmd.Wait()
	}()
	select {
	case <-serving:
		return r, nil
	case <-r.exited:
		return nil, fmt.Errorf("stipend serve ended: %w\n%s", r.err, r.Log())
	case <-ctx.Done():
		r.Kill()
		return nil, ctx.Err()
	}
}

// Log returns what the replica has logged.
func (r *Replica) Log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

// Wait waits for the replica to end, and returns how it did.
func (r *Replica) Wait() error {
	<-r.exited
	return r.err
}

// Kill is kill -9, and waits for the end.
func (r *Replica) Kill() {
	_ = r.Process.Kill()
	<-r.exited
}

// Dial returns a plain-text connection to an address.
func Dial(addr string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient(addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
}

// Token returns a token that outlasts any run.
func Token(subject string, scopes ...string) string {
	return TokenOf(auth.Claims{Subject: subject, Scopes: scopes})
}

// TokenOf returns a token with these claims. It is still valid on a Clock that is set half a year ahead.
func TokenOf(claims auth.Claims) string {
	claims.TTL = 200 * 24 * time.Hour
	token, err := auth.Mint([]byte(Secret), claims)
	if err != nil {
		panic(err) // only for a subject that no caller of the rig has
	}
	return token
}

// OperatorToken returns an operator's token.
func OperatorToken() string { return Token("operator", "stipend:operator") }

// Bearing returns a context whose calls carry the token.
func Bearing(ctx context.Context, token string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}
