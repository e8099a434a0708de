//go:build unix

package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A front is one of the API's protocols. The noise frames each by hand, gRPC
// too, since a client library would neither send slowly nor leave a reply unread.
type front struct {
	name, contentType string
	// enveloped says that a message comes after its length.
	json, enveloped bool
}

var (
	grpcFront          = &front{"gRPC", "application/grpc", false, true}
	grpcWebFront       = &front{"gRPC-Web", "application/grpc-web+proto", false, true}
	jsonFront          = &front{"JSON", "application/json", true, false}
	eventsFront        = &front{"server-sent events", "application/json", true, false}
	connectFront       = &front{"Connect", "application/proto", false, false}
	compatibleFront    = &front{"the compatible routes", "application/json", true, false}
	connectStreamFront = &front{"Connect", "application/connect+proto", false, true}
)

func frontsOf(method protoreflect.MethodDescriptor) []*front {
	if method.IsStreamingServer() {
		return []*front{grpcFront, grpcWebFront, eventsFront, connectStreamFront}
	}
	return []*front{grpcFront, grpcWebFront, jsonFront, connectFront}
}

// transports are one flooder's connections.
type transports struct{ http1, http2 *http.Transport }

// unreadWindow is about how much of an unread reply the client's side takes.
const unreadWindow = 64 << 10

func newTransports() transports {
	var cleartext http.Protocols
	cleartext.SetUnencryptedHTTP2(true)
	return transports{
		&http.Transport{DialContext: dial, DisableCompression: true, MaxIdleConnsPerHost: 64},
		&http.Transport{DialContext: dial, DisableCompression: true, Protocols: &cleartext, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: unreadWindow}},
	}
}

func dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetReadBuffer(unreadWindow)
		_ = tcp.SetLinger(0) // or closed connections would use up the ports
	}
	return conn, err
}

// The endings of a noisy call that are no refusal.
const (
	endedServed = "served"
	endedUnread = "left unread"
	endedCut    = "cancelled or cut"
)

// send makes a call, and returns how it ended.
func (f *flooder) send(ctx context.Context, c noisyCall, http2 bool) (ending string) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.lasts, patience))
	defer cancel()
	addr, transport := f.HTTPAddr, f.transports.http1
	if c.front == grpcFront {
		addr, http2 = f.GRPCAddr, true
	}
	if http2 {
		transport = f.transports.http2
	}
	if c.name() == onlyConnection {
		conn, err := dial(ctx, "tcp", addr)
		if err != nil {
			return endedCut
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, make([]byte, 64))
		return endedUnread
	}

	body, size := f.body(c)
	if c.slow || c.unended {
		body = &heldBody{ctx, body, c}
	}
	verb, path, contentType := c.target()
	req, err := http.NewRequestWithContext(ctx, verb, "http://"+addr+path, body)
	if err != nil {
		return err.Error()
	}
	// Half of the oversized ones don't say their length.
	if !c.unended && (!c.oversized || !http2) {
		req.ContentLength = int64(size)
	}
	req.Header.Set("Content-Type", contentType)
	if f.Token != "" {
		req.Header.Set("Authorization", "Bearer "+f.Token)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return endedCut
	}
	defer resp.Body.Close()
	if c.unread && resp.StatusCode == http.StatusOK && resp.Header.Get("Grpc-Status") == "" {
		<-ctx.Done()
		return endedUnread
	}
	return endingOf(resp)
}

func (r route) target() (verb, path, contentType string) {
	if c := r.compatible; c != nil {
		return c.verb, c.path, cmp.Or(c.contentType, r.front.contentType)
	}
	return http.MethodPost, fmt.Sprintf("/%s/%s", r.method.Parent().FullName(), r.name()), r.front.contentType
}

// A heldBody holds a request back, as its call says.
type heldBody struct {
	ctx  context.Context
	from io.Reader
	call noisyCall
}

func (b *heldBody) Read(p []byte) (int, error) {
	const piece, pace = 64 << 10, 50 * time.Millisecond
	n, err := b.from.Read(p[:min(len(p), piece)])
	if b.call.slow {
		pause(b.ctx, pace*time.Duration(n)/piece)
	}
	if err != nil && b.call.unended && b.call.method.IsStreamingClient() {
		<-b.ctx.Done()
	}
	return n, cmp.Or(b.ctx.Err(), err)
}

// These find a status in a body: gRPC-Web's whole, and the first detail of Connect's.
var (
	webStatus     = regexp.MustCompile(`(?i)grpc-status-details-bin: *([\w+/]+)`)
	connectDetail = regexp.MustCompile(`google.rpc.ErrorInfo", *"value": *"([\w+/]+)`)
)

// endingOf reads a reply, and returns the reason of its refusal, with the limit if that is on load.
func endingOf(resp *http.Response) string {
	start, _ := io.ReadAll(io.LimitReader(resp.Body, 2<<10))
	_, err := io.Copy(io.Discard, resp.Body)
	field := func(name string) string { return cmp.Or(resp.Header.Get(name), resp.Trailer.Get(name)) }
	decode := func(text string, into proto.Message) {
		data, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
		_ = proto.Unmarshal(data, into) // what is not there stays empty
	}
	var status statuspb.Status
	var info errdetails.ErrorInfo
	if details := field("Grpc-Status-Details-Bin"); details != "" {
		decode(details, &status)
	} else if match := connectDetail.FindSubmatch(start); match != nil {
		decode(string(match[1]), &info)
	} else if match := webStatus.FindSubmatch(start); match != nil {
		decode(string(match[1]), &status)
	} else if failure := gjson.GetBytes(start, "error"); failure.Get("stipend").Exists() {
		info.Reason, info.Metadata = failure.Get("code").Str, map[string]string{"limit": failure.Get("stipend.limit").Str}
	}
	for _, detail := range status.GetDetails() {
		_ = detail.UnmarshalTo(&info) // it passes over the other kinds
	}
	switch code := field("Grpc-Status"); {
	case info.GetReason() == tooManyAtOnce && info.GetMetadata()["limit"] != "":
		return tooManyAtOnce + " " + info.GetMetadata()["limit"]
	case info.GetReason() != "":
		return info.GetReason()
	case code != "" && code != "0":
		return "gRPC code " + code
	case resp.StatusCode != http.StatusOK:
		return fmt.Sprint("HTTP ", resp.StatusCode)
	case err != nil:
		return endedCut
	}
	return endedServed
}
