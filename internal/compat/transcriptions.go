package compat

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/refusal"
)

// maxFormFields bounds the work on a form of tiny parts.
const maxFormFields = 100

var transcriptionFields = map[string]string{"audio": "file"}

// readTranscription reads a multipart form, and the format that it wants.
func readTranscription(contentType string, body []byte) (a *asked, format string) {
	a = &asked{fieldAt: transcriptionFields}
	a.Job, a.OrModel = llm.Transcription, true
	fields, err := a.readForm(contentType, body)
	format = cmp.Or(fields["response_format"], "json")
	switch {
	case err != nil:
		a.fault = refusal.New(refusal.Malformed, "The body must be whole multipart/form-data, with a file, a model, and at most %d fields.", maxFormFields)
	case a.Recording == nil:
		a.fault = refusal.New(refusal.Malformed, "It is missing.").At("file")
	case !slices.Contains([]string{"json", "text", "verbose_json"}, format):
		a.fault = refusal.New(refusal.NotSupported, "Stipend's transcripts have no timestamps or speakers. Use json, text or verbose_json.").At("response_format")
	}
	a.Assistant, a.Language, a.stream = fields["model"], fields["language"], strings.EqualFold(fields["stream"], "true")
	for _, name := range [...]string{"prompt", "temperature", "timestamp_granularities", "include", "keywords", "languages"} {
		if set := cmp.Or(fields[name], fields[name+"[]"]); set != "" && set != "0" {
			a.ignored = append(a.ignored, name)
		}
	}
	return a, format
}

func (a *asked) readForm(contentType string, body []byte) (map[string]string, error) {
	_, params, _ := mime.ParseMediaType(contentType) // without a boundary, the reader fails
	fields, form := map[string]string{}, multipart.NewReader(bytes.NewReader(body), params["boundary"])
	for range maxFormFields + 1 {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // a form that is cut short wraps it
			return fields, nil
		} else if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(part)
		if err != nil {
			return nil, err
		}
		if part.FormName() == "file" {
			a.Recording = recordingOf(data, part.Header.Get("Content-Type"), part.FileName())
		} else {
			fields[part.FormName()] = string(data)
		}
	}
	return nil, errors.New("too many fields")
}

// recordingOf finds a recording's type: by its first bytes, as its part says, or by its name.
func recordingOf(data []byte, declared, name string) *llm.File {
	for _, mediaType := range [...]string{http.DetectContentType(data), declared, "audio/" + strings.TrimPrefix(path.Ext(name), ".")} {
		file := &llm.File{MediaType: mediaType, Data: data}
		if _, format := file.Type(); format != nil {
			return file
		}
	}
	return &llm.File{MediaType: declared, Data: data}
}

func (x *exchange) transcribe(ctx context.Context) error {
	var format string
	err := x.askWhole(ctx, false, func(body []byte) (a *asked) {
		a, format = readTranscription(x.request.Header.Get("Content-Type"), body)
		return a
	})
	if err != nil {
		return err
	}
	text, u := x.answer.Text(), &x.answer.Usage
	reply := obj{"text": text, "stipend": x.receipt(), "usage": obj{
		"type": "tokens", "input_tokens": u.Input, "output_tokens": u.Output, "total_tokens": u.Input + u.Output,
		"input_token_details": obj{"audio_tokens": orZero(u.Audio), "text_tokens": u.Input - orZero(u.Audio)},
	}}
	switch {
	case x.asked.stream:
		x.out.events()
		x.out.data(obj{"type": "transcript.text.delta", "delta": text})
		reply["type"] = "transcript.text.done"
		x.out.data(reply)
		x.out.raw("data: [DONE]\n\n")
		return nil
	case format == "text":
		x.out.client.Header().Set("Content-Type", "text/plain; charset=utf-8")
		x.out.client.Header().Set("X-Content-Type-Options", "nosniff")
		x.out.raw(text, "\n")
		return nil
	case format == "verbose_json":
		_, kind := x.asked.Recording.Type()
		length, _ := kind.Measure(x.asked.Recording.Data) // it was measured before it was sent
		reply["language"], reply["duration"], reply["segments"] = x.asked.Language, length.Seconds(), []obj{}
		reply["usage"] = obj{"type": "duration", "seconds": cmp.Or(orZero(u.Seconds), seconds(length))}
	case x.answer.Assistant.Prices.ByTime():
		reply["usage"] = obj{"type": "duration", "seconds": orZero(u.Seconds)}
	}
	x.out.json().object(reply)
	return nil
}
