package llm

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"mime/multipart"
	"net/textproto"
	"slices"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

// Form is a multipart body with one file. Fields that are empty are left out.
type Form struct {
	Fields map[string]string
	File   *File
}

// A requestBody can be read more than once, and holds no copy of what is large.
type requestBody interface {
	Err() error
	Len() int64
	Reader() io.Reader
}

// encode returns a request's body, and its content type unless that is JSON.
func encode(r Request) (_ requestBody, contentType string) {
	if r.Form == nil {
		return rawjson.Encode(r.Body), ""
	}
	var text bytes.Buffer
	b, w, file := &formBody{file: r.Form.File.Data}, multipart.NewWriter(&text), r.Form.File
	for _, name := range slices.Sorted(maps.Keys(r.Form.Fields)) {
		if value := r.Form.Fields[name]; value != "" {
			b.err = cmp.Or(b.err, w.WriteField(name, value))
		}
	}
	_, err := w.CreatePart(textproto.MIMEHeader{"Content-Disposition": {multipart.FileContentDisposition("file", file.Name)}, "Content-Type": {file.MediaType}})
	b.fileAt = text.Len()
	b.err = cmp.Or(b.err, err, w.Close())
	b.text = text.Bytes()
	return b, w.FormDataContentType()
}

// formBody has the file at an offset of its text.
type formBody struct {
	text, file []byte
	fileAt     int
	err        error
}

func (b *formBody) Err() error { return b.err }

func (b *formBody) Len() int64 { return int64(len(b.text) + len(b.file)) }

func (b *formBody) Reader() io.Reader {
	return io.MultiReader(bytes.NewReader(b.text[:b.fileAt]), bytes.NewReader(b.file), bytes.NewReader(b.text[b.fileAt:]))
}
