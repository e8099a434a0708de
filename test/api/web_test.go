package api_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/tidwall/gjson"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

const askJSON = `{"assistant":"claude","messages":[{"role":"ROLE_USER","parts":[{"text":"Hi"}]}]}`

// RoundTrip makes a caller an HTTP client with its token.
func (c *caller) RoundTrip(r *http.Request) (*http.Response, error) {
	if token := c.token(); token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
}

func (c *caller) url(path string) string {
	if c.tied != nil {
		return "http://" + c.tied.HTTPAddr + path
	}
	return "http://" + c.w.HTTPAddr + path
}

type page struct {
	status int
	header http.Header
	body   string
}

func (p page) get(path string) string { return gjson.Get(p.body, path).String() }

// fetch sends JSON, with more headers as names and values.
func (c *caller) fetch(method, path string, body io.Reader, headers ...string) page {
	c.w.t.Helper()
	req, err := http.NewRequestWithContext(c.ctx, method, c.url(path), body)
	must(c.w.t, err)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := c.RoundTrip(req)
	must(c.w.t, err)
	defer resp.Body.Close()
	all, err := io.ReadAll(resp.Body)
	must(c.w.t, err)
	return page{resp.StatusCode, resp.Header, string(all)}
}

func (c *caller) post(path, body string, headers ...string) page {
	c.w.t.Helper()
	return c.fetch(http.MethodPost, path, strings.NewReader(body), headers...)
}

func (p page) refusal() string {
	return fmt.Sprint(p.status, " ", p.get("code"), " ", p.get("details.0.debug.reason"), " ", p.header.Get("Stipend-Reason"))
}

// events returns the names of the server-sent events, with repeats merged, and the data of all.
func (p page) events() (names string, data []gjson.Result) {
	for event := range strings.SplitSeq(strings.TrimSuffix(p.body, "\n\n"), "\n\n") {
		name, rest, _ := strings.Cut(strings.TrimPrefix(event, "event: "), "\ndata: ")
		if !strings.HasSuffix(names, name) {
			names = strings.TrimSpace(names + " " + name)
		}
		data = append(data, gjson.Parse(rest))
	}
	return names, data
}

func TestARefusalsReasonIsInPlainGRPCMetadata(t *testing.T) {
	w := newWorld(t, env{"STIPEND_MAX_AT_ONCE": "1"})
	ada := w.person("ada", noLimits(), "claude")
	var trailer metadata.MD
	refused(t, errOf(w.bearing("no").ListOffered(t.Context(), &pb.ListOfferedRequest{}, grpc.Trailer(&trailer))), "INVALID_TOKEN")
	equal(t, trailer.Get("stipend-reason"), []string{"INVALID_TOKEN"})

	defer w.pauses(1, 1)()
	ada.begin(question("claude", "Hi"))
	second, err := ada.Ask(t.Context(), question("claude", "Hi"))
	must(t, err)
	refused(t, errOf(second.Recv()), "TOO_MANY_AT_ONCE")
	equal(t, second.Trailer().Get("stipend-reason"), []string{"TOO_MANY_AT_ONCE"})
	equal(t, len(second.Trailer().Get("retry-after")), 1)
}

func TestEveryCallIsServedAsJSONBehindTheSameGuard(t *testing.T) {
	w := newWorld(t)
	for _, method := range callsOf(pb.AssistantOperator_ServiceDesc) {
		equal(t, w.bearing("").post(method, "{}").refusal(), "401 unauthenticated INVALID_TOKEN INVALID_TOKEN")
		equal(t, w.as("ada").post(method, "{}").refusal(), "403 permission_denied MISSING_SCOPE MISSING_SCOPE")
	}
	equal(t, w.bearing("").post(pb.Assistant_GetBasics_FullMethodName, "{}").status, 200)

	account := w.operator().post(pb.AssistantOperator_AddPeople_FullMethodName, `{"people":[{"subject":"ada"}]}`).get("people.0.account")
	grant := func(budget string) page {
		return w.operator().post(pb.AssistantOperator_Grant_FullMethodName, `{"accounts":["`+account+`"],"assistants":["claude"],"budget":`+budget+`}`)
	}
	equal(t, grant(`{"daily_tokens":9000}`).status, 200)
	misspelt := grant(`{"daily_token":9000}`)
	equal(t, misspelt.refusal(), "400 invalid_argument MALFORMED MALFORMED")
	equal(t, strings.Contains(misspelt.get("message"), `unknown field "daily_token"`), true)
	equal(t, w.as("ada").post(pb.Assistant_ListOffered_FullMethodName, "").get("budget.dailyTokens"), "9000")
}

func TestAskIsServedAsEventsWithARefusalAsAStatus(t *testing.T) {
	w := newWorld(t)
	ada := w.known("ada")
	ask := func(body string) page {
		return ada.post(pb.Assistant_Ask_FullMethodName, body, "Accept", "text/event-stream")
	}
	equal(t, ask(askJSON).refusal(), "403 permission_denied NOT_GRANTED NOT_GRANTED")
	ada.granted(dailyTokens(0), "claude")
	ada.agrees("claude")
	equal(t, ask(askJSON).refusal(), "429 resource_exhausted LIMIT_REACHED LIMIT_REACHED")
	ada.granted(noLimits(), "claude")
	for _, body := range []string{`{"messages":"my private question"}`, `{"effort":"my private question"}`, "my private question", `{"system":"my private`} {
		bad := ask(body)
		equal(t, bad.refusal(), "400 invalid_argument MALFORMED MALFORMED")
		equal(t, strings.Contains(bad.body, "private"), false)
	}

	const tricky = "line\n\nevent: finished\ndata: {}\r"
	w.answers(func(c *fakeprovider.Call) { c.Answer(fakeprovider.Usage{Input: 1000, Output: 200}, tricky) })
	answer := ask(askJSON)
	names, data := answer.events()
	equal(t, answer.header.Get("Content-Type"), "text/event-stream")
	equal(t, names, "started text_delta finished")
	equal(t, data[1].Get("textDelta.text").String(), tricky)
	equal(t, data[2].Get("finished.costMicros").Int(), 6000)

	w.answers(func(c *fakeprovider.Call) { c.Text("Hel") })
	names, data = ask(askJSON).events()
	equal(t, names, "started text_delta error")
	equal(t, data[2].Get("details.0.debug.reason").String(), "PROVIDER_FAILED")
}

func TestAskIsServedToConnectAndGRPCWebClients(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	for _, options := range [][]connect.ClientOption{{}, {connect.WithProtoJSON()}, {connect.WithGRPCWeb()}} {
		client := connect.NewClient[pb.AskRequest, pb.AskResponse](&http.Client{Transport: ada}, ada.url(pb.Assistant_Ask_FullMethodName), options...)
		ask := func(assistant string) (text string, err error) {
			stream, err := client.CallServerStream(t.Context(), connect.NewRequest(question(assistant, "Hi")))
			must(t, err)
			defer stream.Close()
			for stream.Receive() {
				text += stream.Msg().GetTextDelta().GetText()
			}
			return text, stream.Err()
		}
		text, err := ask("claude")
		must(t, err)
		equal(t, text, "Hello, world")

		_, err = ask("local")
		refusal, _ := errors.AsType[*connect.Error](err)
		equal(t, refusal.Code(), connect.CodePermissionDenied)
		detail, err := refusal.Details()[0].Value()
		must(t, err)
		equal(t, detail.(*errdetails.ErrorInfo).GetReason(), "NOT_GRANTED")

		unary := connect.NewClient[emptypb.Empty, pb.ListOfferedResponse](&http.Client{Transport: ada}, ada.url(pb.Assistant_ListOffered_FullMethodName), options...)
		offered, err := unary.CallUnary(t.Context(), connect.NewRequest(&emptypb.Empty{}))
		must(t, err)
		equal(t, offered.Msg.GetAccount(), ada.account)
	}
}

func TestOverHTTPAPhotoPassesAndAnEndlessBodyDoesNot(t *testing.T) {
	w := newWorld(t)
	ada := w.person("ada", noLimits(), "claude")
	photo := `{"image":{"mediaType":"image/png","data":"` + base64.StdEncoding.EncodeToString(make([]byte, 1e6)) + `"}}`
	names, _ := ada.post(pb.Assistant_Ask_FullMethodName, `{"messages":[{"role":"ROLE_USER","parts":[`+photo+`]}]}`).events()
	equal(t, names, "started text_delta finished")

	const tooLarge = "400 invalid_argument TOO_LARGE TOO_LARGE"
	equal(t, ada.post(pb.Assistant_Ask_FullMethodName, `{"messages":[`+strings.Repeat("{},", 300_000)+`{}]}`).refusal(), tooLarge)
	unannounced := io.MultiReader(strings.NewReader(strings.Repeat(" ", 8<<20/3*4+1<<20+1)))
	equal(t, ada.fetch(http.MethodPost, pb.Assistant_Agree_FullMethodName, unannounced).refusal(), tooLarge)
}

// rawPost sends a request's head and the given start of its body.
func (c *caller) rawPost(path string, length int, body string) net.Conn {
	conn, err := net.Dial("tcp", c.w.HTTPAddr)
	must(c.w.t, err)
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	must(c.w.t, errOf(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		path, c.token(), length, body)))
	return conn
}

func TestOverHTTPTheTokenAndTheSizeAreCheckedBeforeTheBodyIsRead(t *testing.T) {
	w := newWorld(t)
	for want, conn := range map[string]net.Conn{
		"INVALID_TOKEN": w.bearing("stale").rawPost(pb.Assistant_Ask_FullMethodName, 1<<20, ""),
		"TOO_LARGE":     w.as("ada").rawPost(pb.Assistant_Ask_FullMethodName, 50<<20, ""),
	} {
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		equal(t, resp.Header.Get("Stipend-Reason"), want)
		must(t, errors.Join(conn.Close(), resp.Body.Close()))
	}
}

func TestAnHTTPClientThatStopsReadingIsCountedAndLetGo(t *testing.T) {
	w := newWorld(t, env{"STIPEND_PROVIDER_TIMEOUT": "3s"})
	ada := w.person("ada", noLimits(), "claude")
	w.answers(func(c *fakeprovider.Call) {
		c.Answer(fakeprovider.Usage{Input: 1, Output: 5}, slices.Repeat([]string{document}, 100)...)
	})
	ada.rawPost(pb.Assistant_Ask_FullMethodName, len(askJSON), askJSON)
	eventually(t, "it is counted", func() bool { return ada.total()[3] == 5 })
	eventually(t, "it is let go", func() bool { return w.metric("stipend_open_questions") == "0" })
}

func TestBrowsersMayCallOnlyFromTheAllowedOrigins(t *testing.T) {
	w := newWorld(t, env{"STIPEND_ALLOWED_ORIGINS": "https://App.test:443/, capacitor://localhost"})
	for origin, allowed := range map[string]string{
		"https://app.test": "https://app.test", "capacitor://localhost": "capacitor://localhost", "https://app.test.evil.test": "", "null": "",
	} {
		preflight := w.bearing("").fetch(http.MethodOptions, pb.Assistant_Ask_FullMethodName, nil,
			"Origin", origin, "Access-Control-Request-Headers", "authorization")
		equal(t, preflight.header.Get("Access-Control-Allow-Origin"), allowed)
		equal(t, preflight.header.Get("Access-Control-Allow-Headers") == "authorization", allowed != "")
		// A page must be able to read its refusals too.
		equal(t, w.bearing("").post(pb.Assistant_Ask_FullMethodName, askJSON, "Origin", origin).header.Get("Access-Control-Allow-Origin"), allowed)
	}
}
