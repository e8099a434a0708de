//go:build unix

package examples_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

func TestTheGoExampleAgreesStreamsAndRunsATool(t *testing.T) {
	example := filepath.Join(t.TempDir(), "example")
	args := append(append([]string{"build", "-o", example}, rig.LikeThisBinary()...), "../../examples/go")
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	exercise(t, example)
}

// model calls the clock twice, once wrongly, and then repeats what it was told.
func model(c *fakeprovider.Call) {
	usage := fakeprovider.Usage{Input: 50, Output: 20}
	c.Begin(usage)
	if results := c.Get("messages.2.content"); results.Exists() {
		c.Text("Signed " + c.Get("messages.1.content.0.signature").String())
		for _, result := range results.Array() {
			c.Text(", " + result.Get("tool_use_id").String() + " failed: " + result.Get("is_error").String() + " " + result.Get("content").String())
		}
	} else {
		c.Reasoning("A clock would know.", "by-the-model")
		c.Text("Let me ")
		c.Text("look.")
		c.ToolCall("right", c.Get("tools.0.name").String(), `{"zone": "UTC"}`)
		c.ToolCall("wrong", c.Get("tools.0.name").String(), `{"zone": "Moon/Tycho"}`)
	}
	c.End(fakeprovider.Done, usage)
}

func exercise(t *testing.T, example string) {
	var sent atomic.Int64
	s := serve(t, func(c *fakeprovider.Call) {
		sent.Add(1)
		model(c)
	})
	setPolicy := func(policy *pb.Policy) {
		_, err := pb.NewAssistantOperatorClient(s.conn).SetPolicy(rig.Bearing(s.ctx, rig.OperatorToken()), &pb.SetPolicyRequest{Policy: policy})
		must(t, err)
	}
	expect := func(typed, wantOutput string, wantExit int, wantSent int64) {
		t.Helper()
		cmd := exec.CommandContext(s.ctx, example)
		cmd.Env = []string{"STIPEND_ADDR=" + s.GRPCAddr, "STIPEND_TOKEN=" + rig.Token("ada")}
		cmd.Stdin = strings.NewReader(typed)
		out, err := cmd.CombinedOutput()
		if !regexp.MustCompile(wantOutput).Match(out) || cmd.ProcessState.ExitCode() != wantExit || sent.Load() != wantSent {
			t.Fatalf("after %q, with %d questions sent: %v\n%s\nwant %d sent, exit code %d and %s", typed, sent.Load(), err, out, wantSent, wantExit, wantOutput)
		}
	}

	const (
		consent = `^claude sends your questions to The Provider \(127\.0\.0\.1\)\. \nAgree\? \[y/N\] `
		answer  = `Let me look\.\nSigned by-the-model, right failed: (false)? .*\d\d:\d\d.*, wrong failed: true .*No such tool or time zone.*\n$`
	)
	setPolicy(&pb.Policy{DefaultAssistants: []string{"claude"}, DefaultBudget: &pb.Limits{DailyTokens: new(int64(100_000))}})
	expect("", consent+"nothing was sent", 1, 0)
	expect("y\n", consent+answer, 0, 2)
	expect("", "^"+answer, 0, 4)
	setPolicy(&pb.Policy{Paused: new(true)})
	expect("", `^PAUSED: \w`, 1, 4)
}
