// Package llama_test puts the built binary between grpcurl and a real
// llama-server, and compares the figures with that server's own counts.
package llama_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/postgres/pgtest"
	"github.com/stipend/stipend/test/rig"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func get(url string) (string, bool) {
	resp, err := http.Get(url)
	if err != nil {
		return "", false
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err == nil && resp.StatusCode == http.StatusOK
}

func startLlama(t *testing.T, more ...string) string {
	addr, err := rig.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	host, port, _ := net.SplitHostPort(addr)
	// Its counter of prompt tokens leaves out those that it finds in its cache.
	server := exec.CommandContext(t.Context(), rig.Need(t, "llama-server"), "-m", model(t), "--host", host, "--port", port,
		"-c", "4096", "-t", "1", "-np", "1", "--jinja", "--metrics", "--no-cache-prompt")
	server.Args = append(server.Args, more...)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if _, ok := get("http://" + addr + "/health"); ok {
			return "http://" + addr
		}
	}
	t.Fatal("llama-server did not come up")
	return ""
}

// counted returns the server's own totals of input and output tokens.
func counted(t *testing.T, llama string) (totals [2]int64) {
	metrics, _ := get(llama + "/metrics")
	for i, name := range []string{"prompt_tokens_total", "tokens_predicted_total"} {
		match := regexp.MustCompile(`(?m)^llamacpp:` + name + ` (\d+)$`).FindStringSubmatch(metrics)
		if match == nil {
			t.Fatalf("no %s in:\n%s", name, metrics)
		}
		totals[i], _ = strconv.ParseInt(match[1], 10, 64)
	}
	return totals
}

func TestGrpcurlAloneGrantsAgreesAsksAndReadsTheServersOwnCounts(t *testing.T) {
	grpcurl, llama := rig.Need(t, "grpcurl"), startLlama(t)
	protocols := []string{"anthropic", "openai", "responses"}
	settings := map[string]string{"DATABASE_URL": pgtest.URL(t), "ASSISTANTS": strings.Join(protocols, " ")}
	for _, protocol := range protocols {
		p := "ASSISTANT_" + strings.ToUpper(protocol)
		settings[p+"_PROTOCOL"], settings[p+"_MODEL"], settings[p+"_BASE_URL"] = protocol, "tiny", llama
		settings[p+"_MAX_OUTPUT_TOKENS"] = "64"
	}
	binary, err := rig.Build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	replica, err := rig.Serve(t.Context(), binary, settings)
	if err != nil {
		t.Fatal(err)
	}
	defer replica.Kill()

	try := func(token, method, data string) ([]byte, error) {
		return exec.Command(grpcurl, "-plaintext", "-H", "authorization: Bearer "+token, "-d", data, replica.GRPCAddr, "stipend.v1."+method).CombinedOutput()
	}
	call := func(token, method, data string) (responses []gjson.Result) {
		t.Helper()
		out, err := try(token, method, data)
		if err != nil {
			t.Fatalf("%s: %v\n%s", method, err, out)
		}
		for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
			var response json.RawMessage
			if err := decoder.Decode(&response); err != nil {
				t.Fatal(err)
			}
			responses = append(responses, gjson.ParseBytes(response))
		}
		return responses
	}
	ask := func(protocol, words string, ceiling int) string {
		return fmt.Sprintf(`{"assistant":%q,"system":"Be brief.","max_output_tokens":%d,"messages":[{"role":"ROLE_USER","parts":[{"text":%q}]}]}`, protocol, ceiling, words)
	}

	operator, ada := rig.OperatorToken(), rig.Token("ada")
	account := call(operator, "AssistantOperator/AddPeople", `{"people":[{"subject":"ada"}]}`)[0].Get("people.0.account").String()
	call(operator, "AssistantOperator/Grant", fmt.Sprintf(`{"accounts":[%q],"assistants":["anthropic","openai","responses"],"budget":{"daily_tokens":100000}}`, account))
	if out, _ := try(ada, "Assistant/Ask", ask("openai", "Hi", 64)); !bytes.Contains(out, []byte(`"reason": "NOT_AGREED"`)) {
		t.Errorf("grpcurl did not print the error's details:\n%s", out)
	}
	call(ada, "Assistant/Agree", `{"assistant":"openai"}`)

	for _, protocol := range protocols {
		before := counted(t, llama)
		for words, ceiling := range map[string]int{"What is a dog in Japanese? 🐕": 64, "And cut short?": 3} {
			events := call(ada, "Assistant/Ask", ask(protocol, words, ceiling))
			var text strings.Builder
			for _, event := range events {
				text.WriteString(event.Get("textDelta.text").String())
			}
			finished := events[len(events)-1].Get("finished")
			if whole := finished.Get("messages.0.parts.0.text").String(); whole != text.String() || whole == "" || !strings.HasPrefix(fixedAnswer, whole) {
				t.Errorf("%s: the deltas give %q, and the turn is %q", protocol, text.String(), whole)
			}
		}
		after := counted(t, llama)
		total := call(operator, "AssistantOperator/ListFigures", fmt.Sprintf(`{"assistant":%q}`, protocol))[0].Get("total")
		got := [4]int64{total.Get("requests").Int(), total.Get("estimatedRequests").Int(), total.Get("inputTokens").Int(), total.Get("outputTokens").Int()}
		if want := [4]int64{2, 0, after[0] - before[0], after[1] - before[1]}; got != want || want[2] == 0 || want[3] == 0 {
			t.Errorf("%s: requests, estimates, input and output are %v; the server counted %v", protocol, got, want)
		}
		t.Logf("%s: %d in and %d out on both sides", protocol, got[2], got[3])

		if out, _ := try(ada, "Assistant/Ask", ask(protocol, strings.Repeat("long ", 5000), 64)); !bytes.Contains(out, []byte("CONTEXT_OVERFLOW")) {
			t.Errorf("%s: a question past the context gave:\n%s", protocol, out)
		}
	}
}

func TestASchemaIsObeyedAndEmbeddingsComeWithTheServersOwnCounts(t *testing.T) {
	chat, embedder := startLlama(t), startLlama(t, "--embeddings", "--pooling", "mean")
	settings := map[string]string{"DATABASE_URL": pgtest.URL(t), "ASSISTANTS": "openai responses anthropic vectors"}
	for id, protocol := range map[string]string{"OPENAI": "openai", "RESPONSES": "responses", "ANTHROPIC": "anthropic", "VECTORS": "openai"} {
		p := "ASSISTANT_" + id
		settings[p+"_PROTOCOL"], settings[p+"_MODEL"], settings[p+"_BASE_URL"], settings[p+"_DIALECT"] = protocol, "tiny-llama", chat, "llamacpp"
	}
	settings["ASSISTANT_ANTHROPIC_DIALECT"], settings["ASSISTANT_VECTORS_KIND"], settings["ASSISTANT_VECTORS_BASE_URL"] = "", "embedding", embedder
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	binary, err := rig.Build(t.Context(), t.TempDir())
	must(err)
	replica, err := rig.Serve(t.Context(), binary, settings)
	must(err)
	defer replica.Kill()
	conn, err := rig.Dial(replica.GRPCAddr)
	must(err)
	defer conn.Close()
	_, err = rig.Enrol(t.Context(), conn, "ada", &pb.Limits{DailyTokens: new(int64(100_000))}, strings.Fields(settings["ASSISTANTS"])...)
	must(err)
	ada := rig.Bearing(t.Context(), rig.Token("ada"))
	figures := func(assistant string) [2]int64 {
		listed, err := pb.NewAssistantOperatorClient(conn).ListFigures(rig.Bearing(t.Context(), rig.OperatorToken()), &pb.ListFiguresRequest{Assistant: assistant})
		must(err)
		return [2]int64{listed.GetTotal().GetInputTokens(), listed.GetTotal().GetOutputTokens()}
	}

	for _, protocol := range []string{"openai", "responses", "anthropic"} {
		before, req := counted(t, chat), rig.Question(protocol, "Name a colour.", 500)
		req.ResponseSchemaJson, req.Seed = `{"type":"object","properties":{"colour":{"enum":["red","green"]}},"required":["colour"],"additionalProperties":false}`, new(int64(1))
		a := rig.Ask(ada, conn, req).Rest()
		if protocol == "anthropic" { // where the server would ignore it
			if rig.Reason(a.Err) != "NOT_SUPPORTED" {
				t.Errorf("%s: %q, %v", protocol, a.Text, a.Err)
			}
			continue
		}
		after, colour := counted(t, chat), gjson.Get(a.Text, "colour").String()
		if a.Err != nil || !gjson.Valid(a.Text) || colour != "red" && colour != "green" || figures(protocol) != [2]int64{after[0] - before[0], after[1] - before[1]} {
			t.Errorf("%s: %q, %v; the figures are %v, and the server's went from %v to %v", protocol, a.Text, a.Err, figures(protocol), before, after)
		}
	}

	inputs := []string{"A stipend", "犬と猫 🐕"}
	reply, err := pb.NewAssistantClient(conn).Embed(ada, &pb.EmbedRequest{Inputs: inputs})
	must(err)
	body, _ := json.Marshal(map[string]any{"input": inputs})
	resp, err := http.Post(embedder+"/v1/embeddings", "application/json", bytes.NewReader(body))
	must(err)
	defer resp.Body.Close()
	var own struct {
		Data  []struct{ Embedding []float32 }
		Usage struct {
			Tokens int64 `json:"prompt_tokens"`
		}
	}
	must(json.NewDecoder(resp.Body).Decode(&own))
	for i, e := range reply.GetEmbeddings() {
		if len(e.GetValues()) != 64 || !slices.Equal(e.GetValues(), own.Data[i].Embedding) {
			t.Errorf("vector %d is %v, and the server's own %v", i, e.GetValues(), own.Data[i].Embedding)
		}
	}
	if got := figures("vectors"); got != [2]int64{own.Usage.Tokens, 0} || got[0] == 0 || len(reply.GetEmbeddings()) != 2 || reply.GetUsage().GetEstimated() {
		t.Errorf("the figures are %v, and the server counted %d", got, own.Usage.Tokens)
	}
	if _, err := pb.NewAssistantClient(conn).Embed(ada, &pb.EmbedRequest{Inputs: []string{strings.Repeat("long ", 1000)}}); rig.Reason(err) != "CONTEXT_OVERFLOW" {
		t.Errorf("an input that is too long gave %v", err)
	}
}
