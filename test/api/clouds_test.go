package api_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"
	awssigner "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// Every host here is the world's provider, on loopback.
const (
	bedrockURL = "http://bedrock-runtime.eu-west-1.amazonaws.com"
	mantleURL  = "http://bedrock-mantle.eu-west-1.api.aws"
	vertexURL  = "http://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5"
)

var awsKeys = aws.Credentials{AccessKeyID: "AKIDEXAMPLE", SecretAccessKey: "an/example+secret", SessionToken: "an example session"}

func bySigV4(url, model string) env {
	return env{
		"KEY": "", "BASE_URL": url, "MODEL": model,
		"AWS_ACCESS_KEY_ID": awsKeys.AccessKeyID, "AWS_SECRET_ACCESS_KEY": awsKeys.SecretAccessKey, "AWS_SESSION_TOKEN": awsKeys.SessionToken,
	}
}

// awsFrame is one message of an event stream, with headers as names and values.
func awsFrame(payload string, headers ...string) string {
	message := eventstream.Message{Payload: []byte(payload)}
	for i := 0; i < len(headers); i += 2 {
		message.Headers.Set(headers[i], eventstream.StringValue(headers[i+1]))
	}
	var frame bytes.Buffer
	_ = eventstream.NewEncoder().Encode(&frame, message)
	return frame.String()
}

func awsChunks(events ...string) (frames string) {
	for _, event := range events {
		frames += awsFrame(`{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(event))+`","p":"abc"}`, ":message-type", "event", ":event-type", "chunk")
	}
	return frames
}

var (
	bedrockStart = awsChunks(`{"type":"message_start","message":{"usage":{"input_tokens":9,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`, `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi"}}`)
	bedrockEnd = awsChunks(`{"type":"content_block_stop","index":0}`, `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":1}}`, `{"type":"message_stop"}`)
)

// inAnyCloud answers as the request's path asks for.
func inAnyCloud(c *fakeprovider.Call) {
	if strings.HasSuffix(c.Request.URL.Path, "/invoke-with-response-stream") {
		for _, b := range []byte(bedrockStart + bedrockEnd) {
			c.Raw(string([]byte{b}))
		}
	} else {
		c.Answer(fakeprovider.Usage{Input: 9, Output: 1}, "Hi")
	}
}

// signedByAWS checks a request's signature against that of AWS's SDK.
func signedByAWS(t *testing.T, c *fakeprovider.Call, keys aws.Credentials, service string) {
	t.Helper()
	at, err := time.Parse("20060102T150405Z", c.Request.Header.Get("X-Amz-Date"))
	must(t, err)
	again, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+c.Request.Host+c.Request.RequestURI, nil)
	must(t, err)
	must(t, awssigner.NewSigner().SignHTTP(t.Context(), keys, again, fmt.Sprintf("%x", sha256.Sum256(c.Body)), service, "eu-west-1", at))
	equal(t, c.Request.Header.Get("Authorization"), again.Header.Get("Authorization"))
	equal(t, c.Request.Header.Get("X-Amz-Security-Token"), keys.SessionToken)
}

func TestBedrockIsAskedByKeyOrWithTheSignatureOfAWSsOwnSigner(t *testing.T) {
	const arn = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2"
	for _, c := range []struct{ protocol, url, model, path, service string }{
		{"anthropic", bedrockURL, "eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "/model/eu.anthropic.claude-sonnet-4-5-20250929-v1%3A0/invoke-with-response-stream", "bedrock"},
		{"anthropic", bedrockURL, arn, "/model/arn%3Aaws%3Abedrock%3Aeu-west-1%3A123456789012%3Aapplication-inference-profile%2Fa1b2/invoke-with-response-stream", "bedrock"},
		{"anthropic", mantleURL, "anthropic.claude-haiku-4-5", "/anthropic/v1/messages", "bedrock-mantle"},
		{"openai", bedrockURL, "openai.gpt-oss-20b-1:0", "/openai/v1/chat/completions", "bedrock"},
		{"openai", mantleURL, "openai.gpt-oss-20b", "/v1/chat/completions", "bedrock-mantle"},
		{"responses", mantleURL + "/openai/v1", "openai.gpt-5.6-luna", "/openai/v1/responses", "bedrock-mantle"},
	} {
		t.Run(c.path, func(t *testing.T) {
			w, ada := otherWorld(t, c.protocol, bySigV4(c.url, c.model))
			w.answers(inAnyCloud)
			a := ada.answered(question("", "Grüße"))
			equal(t, []string{a.text, w.lastSent().Request.RequestURI}, []string{"Hi", c.path})
			equal(t, ada.total(), [5]int64{1, 0, 9, 1, 0})
			signedByAWS(t, w.lastSent(), awsKeys, c.service)

			w.restart(assistantEnv(c.protocol, env{"BASE_URL": c.url, "MODEL": c.model}))
			ada.answered(question("", "Hi"))
			equal(t, w.lastSent().Request.Header.Get("Authorization")+w.lastSent().Request.Header.Get("X-Api-Key"), "Bearer other-key")
		})
	}
}

func TestClaudesRequestsTakeEachCloudsForm(t *testing.T) {
	thought := history("", user(text("Hi")), model(block("anthropic", `{"type":"thinking","thinking":"a","signature":"b"}`), text("Yes?")), user(text("Go on")))
	for _, c := range []struct{ url, model, version, beta, count string }{
		{bedrockURL, "eu.anthropic.claude-x", "bedrock-2023-05-31", `["thinking-binding-controls-2026-08-01"]`, "/model/anthropic.claude-x/count-tokens"},
		{vertexURL, "claude-x@2026", "vertex-2023-10-16", "", "/v1/projects/p/locations/us-east5/publishers/anthropic/models/count-tokens:rawPredict"},
	} {
		t.Run(c.version, func(t *testing.T) {
			w, ada := otherWorld(t, "anthropic", env{"BASE_URL": c.url, "MODEL": c.model, "CACHE": "on", "EFFORT": "low"})
			w.answers(inAnyCloud)
			ada.answered(thought)
			w.sentAs(t, "model", "", "anthropic_version", `"`+c.version+`"`, "anthropic_beta", c.beta, "cache_control", "", "messages.2.content.0.cache_control", `{"type":"ephemeral"}`)
			equal(t, []bool{w.lastSent().Get("stream").Bool(), w.lastSent().Request.Header.Get("Anthropic-Beta") != ""}, []bool{c.beta == "", c.beta == ""})

			counted := make(chan *fakeprovider.Call, 1)
			w.counts(func(c *fakeprovider.Call) { counted <- c; c.Count(100) })
			w.person("ben", dailyTokens(2000), "other").answered(question("", english(20_000)))
			count := <-counted
			body, _ := base64.StdEncoding.DecodeString(count.Get("input.invokeModel.body").Str)
			equal(t, count.Request.RequestURI, c.count)
			equal(t, gjson.GetBytes(body, "max_tokens").Int() > 0 || count.Get("model").Str == c.model, true)
		})
	}
}

func TestBedrocksErrorsAndBrokenFramesAreFailures(t *testing.T) {
	exception := func(name string) string {
		return awsFrame(`{"message":"No."}`, ":message-type", "exception", ":exception-type", name)
	}
	for name, c := range map[string]struct {
		stream, want string
		free         bool
	}{
		"throttled":     {exception("throttlingException"), "PROVIDER_BUSY", true},
		"invalid":       {exception("validationException"), "PROVIDER_REFUSED", true},
		"in mid-answer": {bedrockStart + exception("modelStreamErrorException"), "PROVIDER_FAILED", false},
		"cut":           {bedrockStart + bedrockEnd[:50], "PROVIDER_FAILED", false},
		"damaged":       {bedrockStart + strings.Replace(bedrockEnd, "abc", "abd", 1), "PROVIDER_FAILED", false},
		"of 4 GB":       {bedrockStart + "\xff\xff\xff\xff" + bedrockEnd, "PROVIDER_FAILED", false},
		"no JSON":       {bedrockStart + awsChunks(`{"type":`) + bedrockEnd, "PROVIDER_FAILED", false},
	} {
		t.Run(name, func(t *testing.T) {
			w, ada := otherWorld(t, "anthropic", env{"BASE_URL": bedrockURL})
			w.answers(func(call *fakeprovider.Call) { call.Raw(c.stream) })
			refused(t, ada.ask(question("", "Hi")).err, c.want)
			equal(t, ada.total()[2] == 0, c.free)
			w.answers(fails(400, "X-Amzn-Errortype", "ServiceQuotaExceededException:http://internal.test/"))
			equal(t, refused(t, ada.ask(question("", "Hi")).err, "PROVIDER_BUSY").facts["provider_error"], "ServiceQuotaExceededException")
		})
	}
}

// A tokenServer gives out numbered tokens, unless it has a status to fail with.
type tokenServer struct {
	*httptest.Server
	issued, status, seconds atomic.Int64
	last                    atomic.Pointer[http.Request]
}

func newTokenServer(t *testing.T) *tokenServer {
	s := &tokenServer{}
	s.seconds.Store(3600)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		s.last.Store(r)
		if w.Header().Set("Content-Type", "application/json"); s.status.Load() != 0 {
			http.Error(w, `{"error":"invalid_client","error_description":"a secret echoed"}`, int(s.status.Load()))
			return
		}
		_, _ = fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":%d,"AccessKeyId":%q,"SecretAccessKey":%q,"Token":%q,"Expiration":"2999-01-01T00:00:00Z"}`,
			s.issued.Add(1), s.seconds.Load(), awsKeys.AccessKeyID, awsKeys.SecretAccessKey, awsKeys.SessionToken)
	}))
	t.Cleanup(s.Close)
	return s
}

var accountKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	return key
})

func serviceAccount(tokenURL string) string {
	der, _ := x509.MarshalPKCS8PrivateKey(accountKey())
	text, _ := json.MarshalIndent(env{
		"type": "service_account", "client_email": "stipend@p.test", "token_uri": tokenURL, "private_key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
	}, "", "  ")
	return string(text)
}

func byEntra(tokenURL string) env {
	return env{"KEY": "", "BASE_URL": "http://a.services.ai.azure.com", "ENTRA_TENANT_ID": "t", "ENTRA_CLIENT_ID": "c", "ENTRA_CLIENT_SECRET": "the client's secret", "TOKEN_URL": tokenURL}
}

func (w *world) lastToken() string {
	h := w.lastSent().Request.Header
	return h.Get("Authorization") + h.Get("Api-Key") + h.Get("X-Api-Key") + h.Get("X-Goog-Api-Key")
}

func TestVertexIsAskedWithAServiceAccountsToken(t *testing.T) {
	for protocol, path := range map[string]string{"anthropic": "anthropic/models/other-model:streamRawPredict", "gemini": "google/models/other-model:streamGenerateContent?alt=sse"} {
		t.Run(protocol, func(t *testing.T) {
			tokens := newTokenServer(t)
			w, ada := otherWorld(t, protocol, env{"KEY": "", "BASE_URL": vertexURL, "SERVICE_ACCOUNT": serviceAccount(tokens.URL)})
			equal(t, tokens.issued.Load(), 0)
			ended := all(4, func() error { return ada.ask(question("", "Hi")).err })
			must(t, cmp.Or(<-ended, <-ended, <-ended, <-ended))
			equal(t, []string{w.lastToken(), w.lastSent().Request.RequestURI}, []string{"Bearer token-1", "/v1/projects/p/locations/us-east5/publishers/" + path})
			equal(t, tokens.issued.Load(), 1)
			claims := jwt.MapClaims{}
			must(t, errOf(jwt.ParseWithClaims(tokens.last.Load().Form.Get("assertion"), claims, func(*jwt.Token) (any, error) { return &accountKey().PublicKey, nil })))
			equal(t, []any{claims["iss"], claims["scope"]}, []any{"stipend@p.test", "https://www.googleapis.com/auth/cloud-platform"})
		})
	}
}

func TestAzureIsAskedWithEntrasTokenForEachAPIsScope(t *testing.T) {
	for protocol, want := range map[string]string{"anthropic": "ai.azure.com/.default /anthropic/v1/messages", "responses": "cognitiveservices.azure.com/.default /openai/v1/responses"} {
		t.Run(protocol, func(t *testing.T) {
			tokens := newTokenServer(t)
			w, ada := otherWorld(t, protocol, byEntra(tokens.URL))
			ada.answered(question("", "Hi"))
			form := tokens.last.Load().Form
			equal(t, []string{form.Get("scope") + " " + w.lastSent().Request.RequestURI, form.Get("client_secret"), w.lastToken()}, []string{"https://" + want, "the client's secret", "Bearer token-1"})
		})
	}
}

func TestATokenIsRenewedWhenItExpiresOrIsRejectedAndARefusalNamesItsSetting(t *testing.T) {
	tokens := newTokenServer(t)
	w, ada := otherWorld(t, "openai", byEntra(tokens.URL))
	w.answers(fails(401))
	refused(t, ada.ask(question("", "Hi")).err, "PROVIDER_KEY")
	tokens.seconds.Store(1)
	ada.uses("other", 1, 1)
	equal(t, w.lastToken(), "Bearer token-2")
	eventually(t, "it is renewed", func() bool { ada.uses("other", 1, 1); return w.lastToken() != "Bearer token-2" })

	for status, reason := range map[int64]string{401: "PROVIDER_KEY", 503: "PROVIDER_FAILED"} {
		tokens.status.Store(status)
		w.restart(assistantEnv("openai", byEntra(tokens.URL)))
		sent := len(w.sent())
		r := refused(t, ada.ask(question("", "Hi")).err, reason)
		equal(t, r.facts["setting"] == "ASSISTANT_OTHER_ENTRA_CLIENT_SECRET", status == 401)
		equal(t, len(w.sent()), sent)
		equal(t, strings.Contains(r.message+w.logged(), "secret"), false)
	}
}

func TestWorkloadIdentityIsUsedOnlyWhereASettingAsksForIt(t *testing.T) {
	tokens, file := newTokenServer(t), filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(file, []byte("from-the-platform\n"), 0o600))
	platform := env{
		"AWS_CONTAINER_CREDENTIALS_FULL_URI": tokens.URL, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": file, "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b",
		"AZURE_FEDERATED_TOKEN_FILE": file, "AZURE_CLIENT_ID": "c", "AZURE_TENANT_ID": "t",
	}
	w := newWorld(t)
	mentions(t, fmt.Sprint(errOf(w.settings(platform, assistantEnv("openai", env{"KEY": "", "BASE_URL": bedrockURL})))), "ASSISTANT_OTHER_KEY: is required at Bedrock")
	ask := func(subject, protocol, url, tokenURL string) *http.Request {
		w.restart(platform, assistantEnv(protocol, env{"KEY": "", "BASE_URL": url, "WORKLOAD_IDENTITY": "on", "TOKEN_URL": tokenURL}))
		w.person(subject, noLimits(), "other").uses("other", 1, 1)
		return tokens.last.Load()
	}
	equal(t, ask("ada", "openai", bedrockURL, "").Header.Get("Authorization"), "from-the-platform")
	signedByAWS(t, w.lastSent(), awsKeys, "bedrock")
	equal(t, ask("ben", "gemini", vertexURL, tokens.URL).Header.Get("Metadata-Flavor")+" "+w.lastToken(), "Google Bearer token-2")
	equal(t, ask("cy", "openai", "http://a.openai.azure.com", tokens.URL).Form.Get("client_assertion")+" "+w.lastToken(), "from-the-platform Bearer token-3")
}

func TestBadCredentialsAreNamedAtTheStart(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	for want, more := range map[string]env{
		"AWS_SECRET_ACCESS_KEY: is required":        {"BASE_URL": bedrockURL, "AWS_ACCESS_KEY_ID": "a"},
		"AWS_REGION: is required":                   {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "hush"},
		"AWS_ACCESS_KEY_ID: set either it or _KEY":  {"BASE_URL": bedrockURL, "KEY": "hush", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "hush"},
		"AWS_ACCESS_KEY_ID: is not for vertex":      {"BASE_URL": vertexURL, "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "hush"},
		"SERVICE_ACCOUNT: is not the whole JSON":    {"BASE_URL": vertexURL, "SERVICE_ACCOUNT": "/etc/hush.json"},
		"SERVICE_ACCOUNT: has no private_key":       {"BASE_URL": vertexURL, "SERVICE_ACCOUNT": `{"client_email":"a","private_key":"hush"}`},
		"BASE_URL: must end with /v1/projects":      {"BASE_URL": "https://aiplatform.googleapis.com", "WORKLOAD_IDENTITY": "on"},
		"BASE_URL: is required with _ENTRA":         {"BASE_URL": "", "ENTRA_TENANT_ID": "t", "ENTRA_CLIENT_ID": "c", "ENTRA_CLIENT_SECRET": "hush"},
		"ENTRA_TENANT_ID: is required":              {"ENTRA_CLIENT_ID": "c", "ENTRA_CLIENT_SECRET": "hush"},
		"CLOUD: is required":                        {"WORKLOAD_IDENTITY": "on"},
		"WORKLOAD_IDENTITY: needs AWS_CONTAINER":    {"BASE_URL": bedrockURL, "WORKLOAD_IDENTITY": "on"},
		"KEYS: set either it or ASSISTANT_OTHER_KE": {"KEY": "hush", "KEYS": "hush hush2"},
	} {
		said := fmt.Sprint(errOf(w.settings(assistantEnv("anthropic", env{"KEY": ""}), prefixed(more))))
		mentions(t, said, "ASSISTANT_OTHER_"+want)
		equal(t, strings.Contains(said, "hush"), false)
	}
}

// The recordings are other projects' data, and are not in this repository.
func TestRecordedRepliesOfTheCloudsGiveTheirResults(t *testing.T) {
	wants, _ := filepath.Glob("../../../shared/recordings-more/clouds/*.want.json")
	if len(wants) == 0 {
		t.Skip("the recordings are not here")
	}
	for _, path := range wants {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := gjson.ParseBytes(readFile(t, path))
			replies, _ := filepath.Glob(strings.TrimSuffix(path, "want.json") + "[bjs][is][noe]*")
			url := map[string]string{"bedrock": bedrockURL, "bedrock-mantle": mantleURL, "vertex": vertexURL}[want.Get("vendor").Str]
			w, ada := otherWorld(t, want.Get("protocol").Str, env{"BASE_URL": url})
			w.answers(func(c *fakeprovider.Call) {
				for name, value := range want.Get("headers").Map() {
					c.Header().Set(name, value.Str)
				}
				c.Reply(int(want.Get("status").Int()), string(readFile(t, replies[0])))
			})
			a := ada.ask(question("", "Hi"))
			if want.Get("failure").Str == "key" {
				equal(t, refused(t, a.err, "PROVIDER_KEY").facts["provider_error"], "UnrecognizedClientException")
				return
			}
			must(t, a.err)
			calls, u := []any{}, a.finished.GetUsage()
			for _, part := range a.finished.GetMessages()[0].GetParts() {
				if call := part.GetToolCall(); call != nil {
					calls = append(calls, []any{call.GetName(), gjson.Parse(call.GetInputJson()).Value()})
				}
			}
			stop := map[pb.Stop]string{pb.Stop_STOP_END: "end", pb.Stop_STOP_TOOL_CALLS: "tool_calls"}[a.finished.GetStop()]
			got, err := json.Marshal([]any{a.text, a.reasoning, calls, stop, u.GetInputTokens(), u.CachedTokens, u.CacheWriteTokens, u.GetOutputTokens(), u.ReasoningTokens})
			must(t, err)
			equal(t, gjson.ParseBytes(got).Value(), want.Get("[text,reasoning,tool_calls.#.[name,input],stop,input_tokens,cached_tokens,cache_write_tokens,output_tokens,reasoning_tokens]").Value())
		})
	}
}
