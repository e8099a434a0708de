package server

import (
	"net/http"
	"strings"

	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/compat"
	"github.com/stipend/stipend/internal/gate"
)

// addCompatible serves the routes for OpenAI's and Anthropic's clients.
func (s *Server) addCompatible() {
	c := s.config
	front := compat.New(compat.Config{
		Gate: s.gate, Assistants: c.Assistants, Agent: c.Agent, Reasoning: c.Reasoning, DB: c.DB,
		Currency: c.Currency, Heartbeat: c.Heartbeat, Stall: c.Stall, Now: c.Now, Log: c.Log,
	})
	for pattern, serve := range front.Handlers() {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if !s.answerOrigin(w, r) {
				serve(compatClient{clientOf(r)}, r)
			}
		})
	}
}

// A compatClient reads bodies as the API's own routes do.
type compatClient struct{ *httpClient }

func (c compatClient) Share() *capacity.Share { return c.share }

func (c compatClient) ReadBody(call *gate.Call, json bool, parse func([]byte) error) error {
	x := &httpExchange{call: call, client: c.httpClient, format: bodyFormat{json: json}}
	if strings.EqualFold(c.request.Header.Get("Content-Encoding"), gzipName) {
		x.format.gzipHeader = "Content-Encoding"
	}
	data, err := x.read()
	if err != nil {
		return err
	}
	if json {
		return unfoldJSON(call, data, parse)
	}
	defer call.Share.FreeCopies()
	defer call.Share.Borrow(2 * len(data))() // for the file, while it grows
	return parse(data)
}
