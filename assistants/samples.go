package assistants

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/png"

	"github.com/stipend/stipend/internal/llm"
)

// trialImage is small, but not so small that a vendor refuses it.
func trialImage() llm.Part {
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 64, 64))) // a buffer takes every write
	return llm.Part{Kind: llm.ImagePart, Image: &llm.Image{MediaType: "image/png", Data: encoded.Bytes()}}
}

// trialAudio is a second of silence, in 16,000 samples of 16 bits.
func trialAudio() *llm.File {
	const rate, size = 16_000, 32_000
	var wav []byte
	for _, field := range []any{
		[]byte("RIFF"), uint32(36 + size), []byte("WAVEfmt "), uint32(16), []uint16{1, 1}, []uint32{rate, size}, []uint16{2, 16}, []byte("data"), uint32(size), make([]byte, size),
	} {
		wav, _ = binary.Append(wav, binary.LittleEndian, field) // each has a fixed size
	}
	return &llm.File{MediaType: "audio/wav", Data: wav}
}

// trialPDF has one small page, with a line on it.
func trialPDF() *llm.File {
	objects := []string{
		"<</Type/Catalog/Pages 2 0 R>>", "<</Type/Pages/Kids[3 0 R]/Count 1>>",
		"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Resources<<>>/Contents 4 0 R>>", "<</Length 17>>\nstream\n20 20 m 90 90 l S\nendstream",
	}
	pdf, index := []byte("%PDF-1.4\n"), fmt.Appendf(nil, "xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, object := range objects {
		index = fmt.Appendf(index, "%010d 00000 n \n", len(pdf))
		pdf = fmt.Appendf(pdf, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	pdf = fmt.Appendf(pdf, "%strailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n", index, len(objects)+1, len(pdf))
	return &llm.File{MediaType: llm.PDF, Data: pdf}
}
