package llm

import (
	"bytes"
	"cmp"
	"math"
	"mime"
	"slices"
	"strings"
	"unicode"

	"github.com/stipend/stipend/internal/audio"
	"github.com/stipend/stipend/internal/refusal"
)

// PDF is the media type of documents.
const PDF = "application/pdf"

// Limits on a question's files.
const (
	maxFileBytes    = 25 << 20
	maxFiles        = 20
	maxFileName     = 255
	maxAudioSeconds = 4 * 60 * 60
)

// File is a PDF or a recording, sent inline.
type File struct {
	MediaType, Name string
	Data            []byte
	// Optional is as for an Image.
	Optional bool
	// Format is set in a prepared question, unless it is a PDF.
	Format *audio.Format

	// seconds is a prepared recording's length, rounded up, and tokens the most that it costs.
	seconds, tokens int64
}

// Type returns the usual name of the file's media type, and its format if that is one of audio.
func (f *File) Type() (string, *audio.Format) {
	mediaType, _, _ := mime.ParseMediaType(f.MediaType) // it is there also beside a bad parameter
	for _, format := range audio.Formats() {
		if mediaType == format.MediaType || slices.Contains(format.Aliases, mediaType) {
			return format.MediaType, format
		}
	}
	return mediaType, nil
}

// Audio is the most that a question's recordings can be billed for.
type Audio struct{ Tokens, Seconds int64 }

// AudioOf returns that of a prepared question.
func AudioOf(q Question) Audio { return walk(q, func(string, bool) {}).audio }

// HasPDF reports whether a prepared question has one.
func HasPDF(q Question) bool { return walk(q, func(string, bool) {}).documents > 0 }

// FileTypes returns the media types that the protocol carries, of those that are wanted.
func (c *Client) FileTypes(pdf, recordings bool) (types []string) {
	if pdf && !c.traits.NoPDF {
		types = append(types, PDF)
	}
	for _, format := range c.traits.Audio {
		if recordings {
			types = append(types, format.MediaType)
		}
	}
	return types
}

// KeepFiles leaves out the optional files that are not of these types, and refuses any other such file.
func KeepFiles(messages []Message, types []string) ([]Message, error) {
	unread := func(p Part) bool {
		if KindOf(p) != FilePart {
			return false
		}
		mediaType, _ := p.File.Type()
		return !slices.Contains(types, mediaType)
	}
	messages = WithoutOptional(messages, unread)
	for i, m := range messages {
		if j := slices.IndexFunc(m.Parts, unread); j >= 0 {
			return nil, inPart(fileNotRead(types).At("file.media_type"), i, j)
		}
	}
	return messages, nil
}

func fileNotRead(types []string) *refusal.Error {
	if len(types) == 0 {
		return refusal.New(refusal.FilesNotRead, "This assistant reads no files.")
	}
	return refusal.New(refusal.FilesNotRead, "This assistant reads only these types of file: %s.", strings.Join(types, ", "))
}

// prepareFiles returns messages with each file checked and measured. Past the most files, optional ones are left out, the oldest first.
func (c *Client) prepareFiles(messages []Message) ([]Message, error) {
	files := 0
	for i, m := range slices.Backward(messages) {
		cloned := false
		for j, p := range m.Parts {
			if p.Kind != FilePart {
				continue
			}
			if files++; files == 1 {
				messages = slices.Clone(messages)
			}
			if !cloned {
				messages[i].Parts, cloned = slices.Clone(m.Parts), true
			}
			var err *refusal.Error
			switch place := &messages[i].Parts[j]; {
			case files <= maxFiles:
				place.File, err = c.prepareFile(*p.File, "file")
			case p.File.Optional:
				*place = Part{Kind: TextPart, Text: leftOutFile}
			default:
				err = overLimit("max_files", maxFiles, "A question may have at most %d files.", maxFiles).At("file")
			}
			if err != nil {
				return nil, inPart(err, i, j)
			}
		}
	}
	return messages, nil
}

// prepareFile checks and measures the file in that field.
func (c *Client) prepareFile(f File, field string) (*File, *refusal.Error) {
	f.MediaType, f.Format = f.Type()
	switch types := c.FileTypes(true, true); {
	case len(f.Data) == 0:
		return nil, malformed("The file is empty.").At("%s.data", field)
	case !slices.Contains(types, f.MediaType):
		return nil, fileNotRead(types).At("%s.media_type", field)
	case len(f.Data) > maxFileBytes:
		return nil, overLimit("max_file_bytes", maxFileBytes, "A file may have at most %d MiB.", maxFileBytes>>20).At("%s.data", field)
	case len(f.Name) > maxFileName || strings.ContainsFunc(f.Name, unicode.IsControl):
		return nil, malformed("A file's name is one line of at most %d bytes.", maxFileName).At("%s.name", field)
	case f.Format == nil && !isWholePDF(f.Data):
		return nil, malformed("The file is no PDF, or is cut off.").At("%s.data", field)
	case f.Format == nil:
		// OpenAI goes by the name's ending.
		if f.Name = cmp.Or(strings.TrimSpace(f.Name), "document"); !strings.HasSuffix(strings.ToLower(f.Name), ".pdf") {
			f.Name += ".pdf"
		}
		return &f, nil
	}
	length, err := f.Format.Measure(f.Data)
	if err != nil {
		return nil, malformed("This %s file %v.", f.MediaType, err).At("%s.data", field)
	}
	if f.seconds = int64(math.Ceil(length.Seconds())); f.seconds > maxAudioSeconds {
		return nil, overLimit("max_audio_seconds", maxAudioSeconds, "A recording may last at most %d hours.", maxAudioSeconds/3600).At("%s.data", field)
	}
	f.Name, f.tokens = "audio."+f.Format.Extension, c.traits.AudioCost(f.seconds)
	return &f, nil
}

// isWholePDF looks for the marks of its start and its end, as far in as readers do.
func isWholePDF(data []byte) bool {
	const margin = 1 << 10
	data = bytes.TrimRight(data, "\x00 \r\n")
	return bytes.Contains(data[:min(len(data), margin)], []byte("%PDF-")) && bytes.Contains(data[max(len(data)-4*margin, 0):], []byte("%%EOF"))
}

// fitFiles keeps a normalized question within the provider's limit on a request, if need be without its optional files.
func (c *Client) fitFiles(q *Question) error {
	limit := c.traits.Media.RequestBytes
	fits := func() bool {
		bare := *q
		bare.Messages = WithoutOptional(q.Messages, func(p Part) bool { return p.Kind == ImagePart })
		return limit == 0 || c.requestSize(bare) <= limit
	}
	if fits() {
		return nil
	}
	if q.Messages = WithoutOptional(q.Messages, func(p Part) bool { return p.Kind == FilePart }); fits() {
		return nil
	}
	return overLimit("max_provider_bytes", limit,
		"A question with files to this assistant may have at most %d MB, with the files in base64. Send fewer or smaller ones.", limit>>20).At("messages")
}
