package llm

import (
	"errors"
	"io"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/llm/sse"
)

// Frame is one event of a streamed response. Its data is valid only until the
// handler returns.
type Frame struct {
	// Data is the JSON that the codec decodes. An error's can be any text.
	Data rawjson.Value
	// IsError says that the framing itself marked the event as an error.
	IsError bool
}

// Framing splits a response body into frames of up to limit bytes. Each call of
// read reads from the body once and handles the frames which that completes. It
// returns io.EOF after the last one.
type Framing func(body io.Reader, limit int, handle func(Frame)) (read func() error)

// SSE is the Framing of server-sent events.
func SSE(body io.Reader, limit int, handle func(Frame)) (read func() error) {
	events := sse.NewReader(body, limit, func(e sse.Event) { handle(Frame(e)) })
	return func() error {
		switch err := events.Read(); {
		case errors.Is(err, sse.ErrTooLarge):
			return errTooLong
		case errors.Is(err, sse.ErrBroken):
			return ErrBrokenFrame
		default:
			return err
		}
	}
}
