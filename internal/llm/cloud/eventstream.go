package cloud

import (
	"bufio"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// A message begins with its length, that of its headers, and their checksum. It ends with another.
const preludeBytes, leastMessage = 12, 16

// EventStream is the llm.Framing of Bedrock's invoke-with-response-stream, whose chunks each hold one of the model's own events.
func EventStream(body io.Reader, limit int, handle func(llm.Frame)) (read func() error) {
	in, decoder := bufio.NewReaderSize(body, 2<<10), eventstream.NewDecoder()
	var payload, event []byte
	next := func() error {
		prelude, err := in.Peek(preludeBytes)
		if err != nil {
			return err
		}
		size := int64(binary.BigEndian.Uint32(prelude))
		if size > int64(limit) || size-leastMessage < int64(binary.BigEndian.Uint32(prelude[4:])) {
			return llm.ErrBrokenFrame
		}
		message, err := decoder.Decode(io.LimitReader(in, size), payload)
		if errors.As(err, new(eventstream.ChecksumError)) {
			return llm.ErrBrokenFrame
		} else if err != nil {
			return err
		}
		payload = message.Payload
		data, _ := rawjson.Parse(payload)
		if name := header(message, ":exception-type") + header(message, ":error-code"); name != "" {
			fault := rawjson.Object{"type": name, "status": int64(llm.AWSStatus(name)), "message": data.Get("message").String() + header(message, ":error-message")}
			handle(llm.Frame{Data: rawjson.Value(fault.String()), IsError: true})
		} else if header(message, ":event-type") == "chunk" {
			if event, err = base64.StdEncoding.AppendDecode(event[:0], []byte(data.Get("bytes").String())); err != nil {
				return llm.ErrBrokenFrame
			}
			inner, valid := rawjson.Parse(event)
			if !valid {
				return llm.ErrBrokenFrame
			}
			handle(llm.Frame{Data: inner})
		}
		return nil
	}
	return func() (err error) {
		for err = next(); err == nil && hasWhole(in); err = next() {
			continue
		}
		return err
	}
}

// hasWhole reports whether the next message can be decoded without waiting.
func hasWhole(in *bufio.Reader) bool {
	buffered, _ := in.Peek(in.Buffered()) // that much is there
	return len(buffered) >= preludeBytes && int64(len(buffered)) >= int64(binary.BigEndian.Uint32(buffered))
}

func header(m eventstream.Message, name string) string {
	text, _ := m.Headers.Get(name).(eventstream.StringValue)
	return string(text)
}
