//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
	"github.com/stipend/stipend/test/rig"
)

const inputBytes = 500

// size is that of the request, and for an embedding also of its vectors, in MiB.
func (w work) size() float64 {
	return float64(w.text+w.images+w.pdf+w.audio+w.inputs*(inputBytes+4*dimensions)) / (1 << 20)
}

func (c grpcClient) askOtherKind(ctx context.Context, w work) (err error) {
	ctx = rig.Bearing(ctx, c.tokens[c.answers.Add(1)%int64(len(c.tokens))])
	if w.audio > 0 {
		_, err := c.api.Transcribe(ctx, &pb.TranscribeRequest{Audio: &pb.InlineFile{MediaType: "audio/wav", Data: fakeprovider.WAV(32_000, make([]byte, w.audio))}})
		return err
	}
	req := &pb.EmbedRequest{Inputs: slices.Repeat([]string{strings.Repeat(word, inputBytes/len(word))}, w.inputs)}
	reply, err := c.api.Embed(ctx, req, grpc.MaxCallRecvMsgSize(64<<20))
	if err == nil && len(reply.GetEmbeddings()) != w.inputs {
		return errors.New("some vectors are missing")
	}
	return err
}

func (b *bench) largeQuestions(ctx context.Context) error {
	for _, size := range []struct {
		name               string
		whole, part, small work
		// setting has what the assistant needs for it.
		setting map[string]string
	}{
		{"3 MB of text", work{chunks: 1, text: 3e6}, work{chunks: 1, text: 3e6 / 4}, work{chunks: 1}, nil},
		{"20 MB of images", work{chunks: 1, images: 20e6}, work{chunks: 1, images: 20e6 / 4}, work{chunks: 1}, nil},
		{
			"A PDF of 20 MB", work{chunks: 1, pdf: 20e6}, work{chunks: 1, pdf: 20e6 / 4}, work{chunks: 1},
			map[string]string{"ASSISTANT_MOCK_PDF": "on", "ASSISTANT_MOCK_CONTEXT_WINDOW": "200000"},
		},
		{"A recording of 20 MB", work{audio: 20e6}, work{audio: 20e6 / 4}, work{audio: 100}, map[string]string{"ASSISTANT_MOCK_KIND": "transcription", "ASSISTANT_MOCK_IMAGES": "off"}},
		{"2,048 embeddings", work{inputs: 2048}, work{inputs: 2048 / 4}, work{inputs: 1}, map[string]string{"ASSISTANT_MOCK_KIND": "embedding", "ASSISTANT_MOCK_IMAGES": "off"}},
	} {
		start := func(ctx context.Context) (*gateway, error) {
			return b.startStipend(ctx, b.options.binary, b.db, size.setting)
		}
		err := withGateways(ctx, []starter{start}, func(gateways []*gateway) error {
			g := gateways[0]
			c, err := g.connect()
			if err != nil {
				return err
			}
			defer c.Close()
			took := func(w work, times int) float64 {
				var samples []float64
				for range times {
					start := time.Now()
					if askErr := c.ask(ctx, w, func() {}); askErr != nil {
						err = askErr
					}
					samples = append(samples, ms(time.Since(start)))
				}
				return median(samples)
			}
			took(size.small, 20)
			before := rig.MemoryOf(g.pid, "VmRSS")
			took(size.whole, 1)
			b.report.add(size.name+": peak memory added", "MiB", rig.MemoryOf(g.pid, "VmHWM")-before, "its size", size.whole.size(), 4)
			b.report.add(size.name+": time, p50", "ms", took(size.whole, 15), "4 questions of a quarter", 4*took(size.part, 15), 0)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
