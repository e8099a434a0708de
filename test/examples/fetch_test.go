//go:build unix

package examples_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

const callsOfAsk = `
for (const [token, text] of [[process.env.TOKEN, "Hi"], [process.env.TOKEN, "break"], ["stale", "Hi"]]) {
  try {
    for await (const event of ask(process.env.BASE, token, { messages: [{ role: "ROLE_USER", parts: [{ text }] }] })) {
      process.stdout.write(event.textDelta?.text ?? event.finished?.stop ?? "");
    }
    console.log();
  } catch (error) {
    console.log(error.details[0].debug.reason);
  }
}`

func TestTheManualsFetchCodeReadsAnswersAndBothKindsOfError(t *testing.T) {
	node := rig.Need(t, "node")
	page, err := os.ReadFile("../../docs/apps.md")
	must(t, err)
	_, code, _ := strings.Cut(string(page), "```js\n")
	code, _, _ = strings.Cut(code, "```")
	s := serve(t, func(c *fakeprovider.Call) {
		c.Begin(fakeprovider.Usage{Input: 5})
		c.Text("Grüße\n\ndata: ")
		if c.Prompt() != "break" {
			c.End(fakeprovider.Done, fakeprovider.Usage{Input: 5, Output: 3})
		}
	})
	_, err = rig.Enrol(s.ctx, s.conn, "ada", &pb.Limits{}, "claude")
	must(t, err)

	cmd := exec.CommandContext(s.ctx, node, "--no-warnings", "--input-type=module", "--eval", code+callsOfAsk)
	cmd.Env = []string{"BASE=http://" + s.HTTPAddr, "TOKEN=" + rig.Token("ada")}
	const want = "Grüße\n\ndata: STOP_END\nGrüße\n\ndata: PROVIDER_FAILED\nINVALID_TOKEN\n"
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
		t.Errorf("got %q (%v), want %q", out, err, want)
	}
}
