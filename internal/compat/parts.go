package compat

import (
	"bytes"
	"encoding/base64"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

// A partReader turns one of a route's parts into ours. One of no kind is left out.
type partReader func(object) llm.Part

// eachPart visits content that is a string, or a list of parts.
func eachPart(content value, read partReader, visit func(value, llm.Part)) {
	if content.IsString() {
		visit(content, textPart(content))
		return
	}
	content.is(content.IsArray(), "a string or a list of parts")
	for item := range content.items() {
		if part := read(item.needed().object()); part.Kind != 0 {
			visit(item, part)
		}
	}
}

func textPart(text value) llm.Part { return llm.Part{Kind: llm.TextPart, Text: text.needed().text()} }

func unknownPart(kind value) llm.Part {
	kind.needed().refuse(refusal.NotSupported, "Stipend reads no part of the type %s here.", kind.name())
	return llm.Part{}
}

// callPart returns a call of the history. Arguments that are no object are as the model wrote them, and read as none.
func callPart(id, name value, arguments string) llm.Part {
	call := &llm.ToolCall{ID: id.needed().text(), Name: name.needed().text(), Input: arguments}
	if !rawjson.IsValidObject([]byte(arguments)) {
		call.Input = "{}"
	}
	return llm.Part{Kind: llm.CallPart, Call: call}
}

// mediaPart returns an image or a file, by its type.
func mediaPart(mediaType string, data []byte, name string) llm.Part {
	if strings.HasPrefix(mediaType, "image/") {
		return llm.Part{Kind: llm.ImagePart, Image: &llm.Image{MediaType: mediaType, Data: data}}
	}
	return llm.Part{Kind: llm.FilePart, File: &llm.File{MediaType: mediaType, Data: data, Name: name}}
}

// imagePart reads an image's URL. Its bytes tell its type, where the URL does not.
func imagePart(url value) llm.Part {
	mediaType, data := url.needed().inline("")
	return llm.Part{Kind: llm.ImagePart, Image: &llm.Image{MediaType: mediaType, Data: data}}
}

// filePart reads one of OpenAI's files.
func filePart(file object) llm.Part {
	file.get("file_id").unserved(noFiles)
	file.get("file_url").unserved(noFetch)
	mediaType, data := file.get("file_data").needed().inline(llm.PDF)
	return mediaPart(mediaType, data, file.get("filename").text())
}

// audioPart reads one of OpenAI's recordings.
func audioPart(audio object) llm.Part {
	mediaType, data := audio.get("data").needed().inline("audio/" + audio.get("format").needed().text())
	return mediaPart(mediaType, data, "")
}

// inline decodes a data URL, or bare base64 of the usual type.
func (v value) inline(usualType string) (mediaType string, data []byte) {
	const longestHead = 256
	v.is(v.IsString(), "a string")
	encoded := v.Word()
	if bytes.IndexByte(encoded, '\\') >= 0 {
		encoded = []byte(v.String())
	}
	head := string(encoded[:min(len(encoded), longestHead)])
	if url, isData := strings.CutPrefix(head, "data:"); isData {
		var found bool
		if usualType, _, found = strings.Cut(url, ";base64,"); !v.is(found, "a data URL in base64, such as data:image/png;base64,iVBOR...") {
			return "", nil
		}
		encoded = encoded[len("data:;base64,")+len(usualType):]
	} else if strings.Contains(head, ":") {
		v.refuse(refusal.NotSupported, noFetch)
		return "", nil
	}
	data, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(encoded, "=\r\n"))
	v.is(err == nil, "valid base64")
	return strings.ToLower(usualType), data
}

// wrapped begins a signature that we made. After it comes a provider's block, or nothing.
const wrapped = "stipend."

// wrap returns what a client keeps as the signature of a piece of reasoning.
func wrap(protocol, host, block string) string {
	if block == "" {
		return wrapped
	}
	return wrapped + base64.RawURLEncoding.EncodeToString([]byte(protocol+" "+host+" "+block))
}

// reasoningPart reads reasoning by its signature. One that we did not make is of the route's own protocol.
func reasoningPart(signature value, protocol string, own rawjson.Value) llm.Part {
	text := signature.text()
	encoded, ours := strings.CutPrefix(text, wrapped)
	switch {
	case text == "" || text == wrapped:
		return llm.Part{}
	case !ours:
		return llm.Part{Kind: llm.BlockPart, Block: &llm.Block{Protocol: protocol, JSON: string(own)}}
	}
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	fields := strings.SplitN(string(decoded), " ", 3)
	if !signature.is(err == nil && len(fields) == 3, "as it came in the answer") {
		return llm.Part{}
	}
	return llm.Part{Kind: llm.BlockPart, Block: &llm.Block{Protocol: fields[0], JSON: fields[2]}, Origin: fields[1]}
}
