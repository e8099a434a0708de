//go:build unix

package faults_test

import (
	"net/http"
	"strings"
	"time"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

const (
	assistant = "claude"
	// Every whole answer reports this usage, and so uses its ceiling to the full.
	input, output = 40, 300
	// opening is the text that comes before a pause, and wholeText that of a whole answer.
	opening   = "Here is the first half of the answer, "
	wholeText = opening + "and the rest."
	// thinkingTime is the silence before the headers of the answer to think.
	thinkingTime = 15 * time.Second
)

// The first word of a question tells the provider what to do.
const (
	answer = "answer"
	// pause stops after the opening until the world's resume, and hang for ever.
	pause = "pause"
	hang  = "hang"
	// mute sends headers and then nothing.
	mute  = "mute"
	think = "think"
	fail  = "fail"
	// flood answers with 8 MiB.
	flood = "flood"
)

func (w *world) answer(c *fakeprovider.Call) {
	if c.Counting {
		c.Count(input)
		return
	}
	w.calls.Add(1)
	w.open.Add(1)
	defer w.open.Add(-1)
	c.Header().Set("Connection", "close") // so that no idle connection looks like a leak
	usage, gone := fakeprovider.Usage{Input: input, Output: output}, c.Request.Context().Done()

	switch verb, _, _ := strings.Cut(c.Prompt(), " "); verb {
	case fail:
		c.Reply(http.StatusInternalServerError, `{"type":"error","error":{"type":"api_error","message":"Oops."}}`)
	case mute:
		c.Open()
		<-gone
	case flood:
		c.Begin(usage)
		for range 128 {
			c.Text(strings.Repeat("a", 64<<10))
		}
		c.End(fakeprovider.Done, usage)
	case think:
		select {
		case <-time.After(thinkingTime):
			c.Answer(usage, wholeText)
		case <-gone:
		}
	default:
		c.Begin(usage)
		c.Text(opening)
		if verb == hang {
			<-gone
			return
		}
		if verb == pause {
			select {
			case <-w.resumed:
			case <-gone:
				return
			}
		}
		c.Text(strings.TrimPrefix(wholeText, opening))
		c.End(fakeprovider.Done, usage)
	}
}
