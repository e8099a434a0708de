//go:build unix

package main

import (
	"context"
	"math/rand/v2"
	"slices"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

// One question in eight is an embedding or a transcription, under the same budgets.
var (
	embedder = &assistant{id: "vectors", protocol: "openai", input: 1300}
	// All of the scribe's input is audio, so that is its price here. Its setting for text is lower.
	scribe     = &assistant{id: "scribe", protocol: "openai", input: 600, output: 100}
	timed      = &assistant{id: "timed", protocol: "openai"}
	otherKinds = []*assistant{embedder, scribe, timed}

	kindSettings = map[string]string{
		"ASSISTANT_VECTORS_KIND": "embedding",
		"ASSISTANT_SCRIBE_KIND":  "transcription", "ASSISTANT_SCRIBE_MODEL": "gpt-4o-transcribe", "ASSISTANT_SCRIBE_PRICE_INPUT": "2.5", "ASSISTANT_SCRIBE_PRICE_AUDIO": "6",
		"ASSISTANT_TIMED_KIND": "transcription", "ASSISTANT_TIMED_MODEL": "whisper-1", "ASSISTANT_TIMED_PRICE_MINUTE": "0.006",
	}
)

const (
	// timedSecond is the price of a second, in millionths.
	timedSecond = 100
	sampleRate  = 100
)

func (q *question) changeKind(r *rand.Rand) {
	q.assistant, q.leave, q.seconds = pick(r, otherKinds), nil, 1+r.Int64N(40)
	switch q.assistant {
	case embedder:
		q.usage = fakeprovider.Usage{Input: q.usage.Input}
	case scribe:
		q.usage = fakeprovider.Usage{Input: 17 * q.seconds, Output: 1 + r.Int64N(6*q.seconds)}
	default:
		q.usage = fakeprovider.Usage{}
	}
}

// send asks a question of any kind. The answer of one that does not stream is whole.
func (q *question) send(ctx context.Context, to *replica) *rig.Answer {
	if q.way != nil {
		return q.way.answer(ctx, q, to)
	}
	req, api := q.request(), pb.NewAssistantClient(to.conn)
	if !slices.Contains(otherKinds, q.assistant) {
		return rig.Ask(ctx, to.conn, req)
	}
	var reply interface {
		GetQuestionId() string
		GetUsage() *pb.Usage
		GetCostMicros() int64
		GetUsedToday() *pb.Use
		GetUsedThisMonth() *pb.Use
	}
	var err error
	if q.assistant == embedder {
		reply, err = api.Embed(ctx, &pb.EmbedRequest{Assistant: embedder.id, Inputs: []string{q.text(), "and"}, Label: q.label(), RequestId: req.GetRequestId(), Wait: req.GetWait()})
	} else {
		samples := make([]byte, q.seconds*sampleRate)
		copy(samples, q.text())
		audio := &pb.InlineFile{MediaType: "audio/wav", Data: fakeprovider.WAV(sampleRate, samples)}
		reply, err = api.Transcribe(ctx, &pb.TranscribeRequest{Assistant: q.assistant.id, Audio: audio, Label: q.label(), RequestId: req.GetRequestId(), Wait: req.GetWait()})
	}
	if err != nil {
		return &rig.Answer{Err: err}
	}
	return &rig.Answer{Started: &pb.Started{QuestionId: reply.GetQuestionId()}, Finished: &pb.Finished{
		Usage: reply.GetUsage(), CostMicros: new(reply.GetCostMicros()), UsedToday: reply.GetUsedToday(), UsedThisMonth: reply.GetUsedThisMonth(),
	}}
}

// startOf returns where an embedding or a transcription has its question's text, and for chat "".
func startOf(c *fakeprovider.Call) string {
	if c.Transcribes() {
		return c.Form()["file"][fakeprovider.WAVHeader:]
	}
	return c.Get("input.0").String()
}

// serveOtherKind bills the whole of what it has taken on, also if its replica is gone.
func serveOtherKind(c *fakeprovider.Call, q *question) fakeprovider.Usage {
	if q.slow != nil {
		pause(c.Request.Context(), q.slow.latency)
	}
	switch q.assistant {
	case embedder:
		c.Embed(8, q.usage.Input)
	case scribe:
		c.Transcript(prose(int(4*q.usage.Output)), q.usage)
	default:
		c.TimedTranscript(prose(40), q.seconds)
	}
	return q.usage
}
