package fakeprovider

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"strings"
)

// Embeds reports whether the request is for embeddings.
func (c *Call) Embeds() bool { return strings.HasSuffix(c.Request.URL.Path, "/embeddings") }

// Transcribes reports whether it is for a transcription.
func (c *Call) Transcribes() bool { return strings.HasSuffix(c.Request.URL.Path, "/transcriptions") }

// Embed answers with a vector for each input. Each starts with its input's place, and goes on with a fraction.
func (c *Call) Embed(dimensions int, tokens int64) {
	c.Header().Set("Content-Type", "application/json")
	rest, comma := strings.Repeat(",-0.012345679", dimensions-1), ""
	_, _ = io.WriteString(c.w, `{"object":"list","data":[`)
	for i := range c.Get("input.#").Int() {
		_, _ = fmt.Fprintf(c.w, `%s{"object":"embedding","index":%d,"embedding":[%[2]d%s]}`, comma, i, rest)
		comma = ","
	}
	_, _ = fmt.Fprintf(c.w, `],"model":"scripted","usage":{"prompt_tokens":%d,"total_tokens":%[1]d}}`, tokens)
}

// Form returns the fields of a multipart request. A file's name and type are under its field's name with ".name" and ".type".
func (c *Call) Form() map[string]string {
	_, params, _ := mime.ParseMediaType(c.Request.Header.Get("Content-Type"))
	fields, reader := map[string]string{}, multipart.NewReader(bytes.NewReader(c.Body), params["boundary"])
	for part, err := reader.NextPart(); err == nil; part, err = reader.NextPart() {
		value, _ := io.ReadAll(part) // from memory
		if fields[part.FormName()] = string(value); part.FileName() != "" {
			fields[part.FormName()+".name"], fields[part.FormName()+".type"] = part.FileName(), part.Header.Get("Content-Type")
		}
	}
	return fields
}

// Transcript answers with a text, and counts all input as audio.
func (c *Call) Transcript(text string, u Usage) {
	c.Reply(200, fmt.Sprintf(`{"text":%s,"usage":{"type":"tokens","input_tokens":%d,"input_token_details":{"audio_tokens":%[2]d},"output_tokens":%d}}`,
		quote(text), u.Input, u.Output))
}

// TimedTranscript answers with a text, and counts seconds.
func (c *Call) TimedTranscript(text string, seconds int64) {
	c.Reply(200, fmt.Sprintf(`{"text":%s,"usage":{"type":"duration","seconds":%d}}`, quote(text), seconds))
}

// WAVHeader is the size of what WAV puts before the samples.
const WAVHeader = 44

// WAV returns a recording to send: these samples of one byte, at so many a second.
func WAV(rate uint32, samples []byte) []byte {
	le := binary.LittleEndian
	header := le.AppendUint32([]byte("RIFF"), uint32(WAVHeader-8+len(samples)))
	header = le.AppendUint32(le.AppendUint32(append(header, "WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00"...), rate), rate)
	return append(le.AppendUint32(append(header, "\x01\x00\x08\x00data"...), uint32(len(samples))), samples...)
}
