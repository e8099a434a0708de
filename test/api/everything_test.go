package api_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/test/rig"
)

// onLoopback makes the server, which would listen on every address, listen on one.
const onLoopback = `data:text/javascript,import net from "node:net";` +
	`const listen = net.Server.prototype.listen;` +
	`net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest); };`

func TestAThirdPartysMCPServerWorks(t *testing.T) {
	script, err := filepath.Abs("../../tools/node_modules/@modelcontextprotocol/server-everything/dist/index.js")
	must(t, err)
	if _, err := os.Stat(script); err != nil {
		rig.Skip(t, "server-everything is not installed: make tools/node_modules")
	}
	addr, err := rig.FreeAddr()
	must(t, err)
	_, port, _ := net.SplitHostPort(addr)
	server := exec.CommandContext(t.Context(), rig.Need(t, "node"), "--import", onLoopback, script, "streamableHttp")
	server.Env = []string{"PORT=" + port}
	w := newWorld(t, modesEnv(t, fmt.Sprintf(
		"servers: {all: {url: 'http://%s/mcp'}}\nmodes: {m: {tools: {all: {echo: allow, get-sum: allow, get-resource-links: allow}}}}", addr)))
	must(t, server.Start()) // after the replica, which must keep trying
	t.Cleanup(func() { _ = server.Wait() })
	w.awaitTools(1)

	w.plays(`echo {"message":"猫"} + get-sum {"a":2,"b":40} + get-sum {"a":"two"} + get-resource-links {"count":2}`, "Done.")
	a := w.person("ada", noLimits(), "claude").answered(inMode("m"))

	equal(t, a.story(), "started echo? echo! get-sum? get-sum! get-sum? get-sum!TOOL_ERROR get-resource-links? get-resource-links! Done. finished:3")
	told := w.lastSent().Get("messages.2.content.#.content").Array()
	equal(t, told[0].String(), "Echo: 猫")
	equal(t, strings.Contains(told[1].String(), "42"), true)
	steps := slices.DeleteFunc(a.events, func(e *pb.AskResponse) bool { return e.GetToolCallDelta() != nil })
	equal(t, len(steps[8].GetToolEnded().GetReceipts()), 2)
	equal(t, w.lastSent().Get("tools.1.input_schema.properties.a.type").String(), "number")
}
