//go:build unix

package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// A dialect is one of the vendors' routes that chat. All but the first two fields are gjson paths in an event.
type dialect struct {
	// request takes an assistant, a ceiling and a text.
	path, request string
	text, receipt string
	// The whole input is the sum of input's.
	input          []string
	cached, output string
}

var (
	chatCompletions = dialect{
		"/v1/chat/completions", `{"model":%q,"stream":true,"max_tokens":%d,"messages":[{"role":"user","content":%q}]}`,
		"choices.0.delta.content", "stipend", []string{"usage.prompt_tokens"}, "usage.prompt_tokens_details.cached_tokens", "usage.completion_tokens",
	}
	responses = dialect{
		"/v1/responses", `{"model":%q,"stream":true,"max_output_tokens":%d,"input":%q}`,
		"delta", "response.stipend", []string{"response.usage.input_tokens"}, "response.usage.input_tokens_details.cached_tokens", "response.usage.output_tokens",
	}
	messages = dialect{
		"/v1/messages", `{"model":%q,"stream":true,"max_tokens":%d,"messages":[{"role":"user","content":%q}]}`,
		"delta.text", "stipend", []string{"usage.input_tokens", "usage.cache_read_input_tokens"}, "usage.cache_read_input_tokens", "usage.output_tokens",
	}
)

// ask reads the vendor's events as those of Ask.
func (d dialect) ask(ctx context.Context, q *question, base string) events {
	header := http.Header{"Stipend-Label": {q.label()}, "Idempotency-Key": {q.request().GetRequestId()}, "Stipend-Wait": {fmt.Sprint(q.wait.Seconds())}}
	header, next, err := post(ctx, base+d.path, q.person.token, header, fmt.Appendf(nil, d.request, q.assistant.id, q.ceiling, q.text()))
	if err != nil {
		return failed(err)
	}
	id := header.Get("Stipend-Question-Id")
	return func() (*pb.AskResponse, error) {
		if started := (&pb.Started{QuestionId: id}); id != "" {
			id = ""
			return &pb.AskResponse{Event: &pb.AskResponse_Started{Started: started}}, nil
		}
		data, err := next()
		if err != nil {
			return nil, err
		}
		event := gjson.Parse(data)
		if failure := event.Get("error"); failure.IsObject() {
			return nil, refusalOf(failure.Get("message").Str, failure.Get("code").Str, failure.Get("stipend"))
		}
		if receipt := event.Get(d.receipt); receipt.Exists() {
			return &pb.AskResponse{Event: &pb.AskResponse_Finished{Finished: d.finished(event, receipt)}}, nil
		}
		return &pb.AskResponse{Event: &pb.AskResponse_TextDelta{TextDelta: &pb.Delta{Text: event.Get(d.text).Str}}}, nil
	}
}

func (d dialect) finished(event, receipt gjson.Result) *pb.Finished {
	usage := &pb.Usage{CachedTokens: new(event.Get(d.cached).Int()), OutputTokens: event.Get(d.output).Int(), Estimated: receipt.Get("estimated").Bool()}
	for _, path := range d.input {
		usage.InputTokens += event.Get(path).Int()
	}
	return &pb.Finished{Assistant: receipt.Get("assistant").Str, Usage: usage, CostMicros: new(receipt.Get("cost_micros").Int())}
}
