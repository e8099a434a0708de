//go:build unix

package faults_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stipend/stipend/test/rig"
)

func (b oldBinary) commandsWork(t *testing.T) {
	w := newWorld(t)
	tools, _ := w.withTools()
	service := w.start(tools)
	environ := []string{"HOME=" + t.TempDir(), "STIPEND_ADDR=" + service.GRPCAddr, "STIPEND_AUTH_SECRET=" + rig.Secret}

	// Each model call reports 10 tokens in and 5 out, which cost 0.000105.
	for _, step := range []struct {
		command, stdin string
		fails          bool
		// prints are parts of the output, with each run of white space as one space.
		prints []string
	}{
		{command: "setup", prints: []string{"claude claude anthropic 127.0.0.1 claude-test", "People with a grant: 0."}},
		{command: "people add s-1 --handle ada", prints: []string{"ada s-1 -"}},
		{command: "ask --as s-1 Hi", fails: true, prints: []string{"(NOT_GRANTED)"}},
		{command: "grant ada -a claude --daily-cost 2.50 --monthly-tokens 200k", prints: []string{"ada s-1 claude 0.00 of 2.50 0.00 used 0 used 0 of 200,000"}},
		{command: "grant --file -", stdin: "subject,handle,assistants,monthly_cost\ns-2,ben,claude,7\n", prints: []string{"of whom 1 are new"}},
		{command: "change ada --daily-cost none --monthly-cost 30", prints: []string{"claude 0.00 used 0.00 of 30.00 0 used 0 of 200,000"}},
		{command: "ask --as s-1 Hi", fails: true, prints: []string{"(NOT_AGREED)"}},
		{command: "ask --as s-1 --agree Hi", prints: []string{"Fine. [10 tokens in, 5 out, 0.000105 USD]"}},
		{command: "chat --as s-1 --mode m", stdin: "pay\ny\n", prints: []string{"wants to run pay {}", "[pay completed in", "Fine. [20 tokens in, 10 out, 0.00021 USD]"}},
		{command: "chat --as s-1 --list", prints: []string{"claude pay"}},
		{command: "people list", prints: []string{"0.000315 of 30.00 45 used 45 of 200,000", "ben s-2 claude 0.00 used 0.00 of 7.00"}},
		{command: "figures", prints: []string{"ada claude 3 0 30 15 0.000315", "Total 3 0 30 15 0.000315"}},
		{command: "figures --person ada --csv", prints: []string{",ada,claude,3,0,30,15,0,0,0,0.000315,USD"}},
		{command: "overview", prints: []string{"claude 3 45 0.000315", "ada 45 0.000315", "NEAR A LIMIT: 0"}},
		{command: "change ada --monthly-tokens 45", prints: []string{"45 of 45"}},
		{command: "ask --as s-1 Hi", fails: true, prints: []string{"(LIMIT_REACHED)"}},
		{command: "policy --default-assistant claude --default-daily-cost 0.50 --monthly-cap 3000 --pause", prints: []string{
			"Paused yes", "Monthly cap 3000.00 (0.000315 USD spent)", "Default assistants claude", "Default daily cost 0.50",
		}},
		{command: "ask --as s-3 --agree Hi", fails: true, prints: []string{"(PAUSED)"}},
		{command: "policy --resume", prints: []string{"Paused no", "Monthly cap 3000.00"}},
		{command: "ask --as s-3 --json Hi", prints: []string{`"text":"Fine."`, `"costMicros":"105"`}},
		{command: "revoke ada", prints: []string{"ada s-1 - 0.000315 used"}},
		{command: "ask --as s-1 Hi", fails: true, prints: []string{"(NOT_GRANTED)"}},
		{command: "people delete ben --yes", prints: []string{"Deleted ben."}},
		{command: "forget", prints: []string{"Forgot 0 rows of figures and 0 conversations."}},
	} {
		cmd := exec.CommandContext(w.ctx, string(b), strings.Fields(step.command)...)
		cmd.Env, cmd.Stdin = environ, strings.NewReader(step.stdin)
		out, err := cmd.CombinedOutput()
		if (err != nil) != step.fails {
			t.Fatalf("stipend %s ended with %v:\n%s", step.command, err, out)
		}
		for _, want := range step.prints {
			if !strings.Contains(strings.Join(strings.Fields(string(out)), " "), want) {
				t.Errorf("stipend %s did not print %q:\n%s", step.command, want, out)
			}
		}
	}
}
