package demo

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/agent"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/internal/demo/toolserver"
	"github.com/stipend/stipend/internal/settings"
)

// fakes serves the fake provider, the example tool server and a webhook on loopback.
type fakes struct {
	*http.Server
	url   *url.URL
	token string
}

func startFakes() (*fakes, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	s := &fakes{&http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}, &url.URL{Scheme: "http", Host: listener.Addr().String()}, rand.Text()}
	mux.Handle("/v1/", fakeprovider.Script(Script))
	mux.Handle("/mcp", toolserver.Handler(s.token))
	mux.HandleFunc("POST /webhook", func(http.ResponseWriter, *http.Request) {})
	go func() { _ = s.Serve(listener) }()
	return s, nil
}

// addAssistant offers the fake provider as one more assistant.
func (s *fakes) addAssistant(env settings.Env, id, name string) {
	env.Set("ASSISTANTS", env.Get("ASSISTANTS")+" "+id)
	for ending, value := range map[string]string{
		"NAME": name, "PROTOCOL": "openai", "MODEL": "scripted", "BASE_URL": s.url.JoinPath("v1").String(),
		"PROVIDER": "a script on this machine", "PRICE_INPUT": "3", "PRICE_OUTPUT": "15", "CONTEXT_WINDOW": "8000", "IMAGES": "on",
	} {
		env.Set("ASSISTANT_"+strings.ToUpper(id)+"_"+ending, value)
	}
}

// addWebhook has alerts go nowhere but here.
func (s *fakes) addWebhook(env settings.Env) {
	env.Set("STIPEND_WEBHOOK_URL", s.url.JoinPath("webhook").String())
	env.Set("STIPEND_WEBHOOK_SECRET", "whsec_"+base64.StdEncoding.EncodeToString([]byte(s.token)))
}

const modeName, sampleNote = "demo-notes", "Note that I owe Ben a coffee."

// addMode adds a mode with the example tools.
func (s *fakes) addMode(modes *agent.Modes) {
	server := &agent.ToolServer{
		Name: modeName, URL: s.url.JoinPath("mcp"), Header: http.Header{"Authorization": {"Bearer " + s.token}}, Timeout: 10 * time.Second,
	}
	mode := &agent.Mode{
		Name: modeName, Prompt: "You keep the person's notes. Use the tools, and answer briefly.", MaxToolCalls: 3,
		Suggestions: []string{sampleNote, "What have I noted?", "Clear my notes."},
	}
	for _, name := range []string{"add_note", "list_notes", "clear_notes"} {
		mode.Tools = append(mode.Tools, agent.ModeTool{Server: server, Name: name, Alias: name, Ask: name == "clear_notes"})
	}
	modes.Servers, modes.Modes = append(modes.Servers, server), append(modes.Modes, mode)
}

const fixedAnswer = "I am no model, only a script on this machine, so every question gets this answer. " +
	"But Stipend checked, streamed and counted it just as it would a real one."

// Script is the demo's fake provider. It gives everyone the same answer, and counts
// a token for each word. Given the example tools, it picks one by the question's
// words, and repeats its result.
func Script(c *fakeprovider.Call) {
	answer, prompt := fixedAnswer, c.Prompt()
	usage := fakeprovider.Usage{Input: int64(len(prompt)/4 + 4), Output: min(12, c.Ceiling())}
	c.Begin(usage)
	if c.Get("messages|@reverse|0.role").String() == "tool" {
		answer = "I am no model, but the tool says: " + prompt
	} else if c.Get(`tools.#(function.name=="add_note")`).Exists() {
		tool, arguments := "list_notes", []byte("{}")
		if lower := strings.ToLower(prompt); strings.HasPrefix(lower, "note") {
			tool = "add_note"
			arguments, _ = json.Marshal(map[string]string{"text": strings.TrimPrefix(prompt, "Note that ")})
		} else if strings.Contains(lower, "clear") {
			tool = "clear_notes"
		}
		c.ToolCall("call_"+rand.Text(), tool, string(arguments))
		c.End(fakeprovider.Done, usage)
		return
	}
	words, stop := strings.SplitAfter(answer, " "), fakeprovider.Done
	if ceiling := c.Ceiling(); int64(len(words)) > ceiling {
		words, stop = words[:ceiling], fakeprovider.MaxTokens
	}
	for _, word := range words {
		c.Text(word)
		time.Sleep(20 * time.Millisecond)
	}
	usage.Output = int64(len(words))
	c.End(stop, usage)
}
