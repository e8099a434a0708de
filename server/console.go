package server

import (
	"context"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/console"
	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/refusal"
)

// addConsole serves the console, as a client of the methods in this process.
func (s *Server) addConsole(byPath map[string]*method) {
	call := func(ctx context.Context, path string, authorization []string, request proto.Message, reply func(proto.Message) error) error {
		share := s.capacity.Open(nil, nil)
		defer share.Release()
		return s.serve(ctx, share, byPath[path], gate.Credentials{Authorization: authorization}, localExchange{request, reply})
	}
	s.mux.Handle("/console/", console.New(console.Config{
		Gate: s.gate, ShareOf: func(r *http.Request) *capacity.Share { return clientOf(r).share },
		Call: call, Currency: s.config.Currency, SampleData: s.config.SampleData, Now: s.config.Now, Log: s.config.Log,
	}))
}

// A localExchange is a call from within this process.
type localExchange struct {
	request proto.Message
	reply   func(proto.Message) error
}

// receive passes the request through its bytes, so that it meets every check of one from outside.
func (x localExchange) receive(call *gate.Call, request proto.Message) error {
	data, err := proto.Marshal(x.request)
	if err != nil {
		return refusal.New(refusal.Malformed, "The text is not valid UTF-8.")
	}
	if err := call.ReserveRequest(len(data)); err != nil {
		return err
	}
	return decode(call, data, false, request)
}

func (x localExchange) send(message proto.Message) error { return x.reply(message) }
func (localExchange) credit() int                        { return 0 }
