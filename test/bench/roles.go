//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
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
	// typical adds earlierTurns and toolNames.
	typical bool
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

var (
	// earlierTurns are the person's and the model's in turn, of 8 KB together.
	earlierTurns = slices.Repeat([]string{strings.Repeat("What does \"stipend\" mean?\n", 8), strings.Repeat("It is a fixed sum, paid regularly – €5.\n", 34)}, 5)
	toolNames    = []string{"search", "translate", "save_note"}
)

const (
	toolDescription = "Does what its name says with a text, and returns the result as JSON."
	toolSchema      = `{"type":"object","properties":{"text":{"type":"string","description":"What to work on"},"limit":{"type":"integer"}},"required":["text"]}`
)

// provider is a Chat Completions server that flushes each chunk.
func provider() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { // GoModel lists the models
		_, _ = io.WriteString(w, `{"object":"list","data":[{"id":"m","object":"model","owned_by":"mock"}]}`)
	})
	mux.Handle("POST /", fakeprovider.Script(func(c *fakeprovider.Call) {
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
	}))
	return mux
}

// floor is the least that a gateway can do: forward, and flush each chunk.
func floor(providerOrigin string) http.Handler {
	scheme, host, _ := strings.Cut(providerOrigin, "://")
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: scheme, Host: host})
	proxy.FlushInterval = -1
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 4096, DisableCompression: true, ForceAttemptHTTP2: true}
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
