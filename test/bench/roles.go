//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// work is what a question asks the provider to do. It travels as the question's text.
type work struct {
	chunks int
	pause  time.Duration
	// text and images are how many more bytes of each the question carries.
	text, images int
	// pdf is the size of one such file. With audio bytes it is a transcription, and with inputs an embedding.
	pdf, audio, inputs int
}

const (
	workFormat  = "Say %d words, %d ms apart."
	word        = "word "
	inputTokens = 12
	dimensions  = 1536
)

func (w work) prompt() string {
	return fmt.Sprintf(workFormat, w.chunks, w.pause.Milliseconds()) + strings.Repeat(" More.", w.text/6)
}

// provider is a Chat Completions server that flushes each chunk.
func provider() http.Handler {
	return fakeprovider.Script(func(c *fakeprovider.Call) {
		if c.Embeds() {
			c.Embed(dimensions, inputTokens)
			return
		} else if c.Transcribes() {
			c.Transcript(word, fakeprovider.Usage{Input: inputTokens})
			return
		}
		var chunks, pause int
		_, asked, _ := bytes.Cut(c.Body, []byte(`"Say `))
		if _, err := fmt.Sscanf("Say "+string(asked[:min(len(asked), 40)]), workFormat, &chunks, &pause); err != nil {
			c.Reply(http.StatusBadRequest, `{}`)
			return
		}
		start := time.Now()
		for i := range chunks {
			time.Sleep(time.Until(start.Add(time.Duration(i*pause) * time.Millisecond)))
			if c.Request.Context().Err() != nil {
				return
			}
			c.Text(word)
		}
		c.End(fakeprovider.Done, fakeprovider.Usage{Input: inputTokens, Output: int64(chunks)})
	})
}

// floor is the least that a gateway can do: forward, and flush each chunk.
func floor(providerAddr string) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: providerAddr})
	proxy.FlushInterval = -1
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 4096, DisableCompression: true}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The server closes an unread body at the first flush, which would cut the stream.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})
}
