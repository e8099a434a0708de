package api_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	goimage "image"
	"image/gif"
	"image/jpeg"
	"slices"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

// pngOf is a PNG's header with these sides, padded to at least size bytes.
func pngOf(width, height int32, size int) *pb.Part {
	chunk := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte("IHDR"), uint32(width)), uint32(height))
	chunk = append(chunk, 8, 0, 0, 0, 0)
	data := binary.BigEndian.AppendUint32(append([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\x0d"), chunk...), crc32.ChecksumIEEE(chunk))
	return image("image/png", append(data, make([]byte, max(size-len(data), 0))...))
}

func copies(n int32, part *pb.Part) []*pb.Part { return slices.Repeat([]*pb.Part{part}, int(n)) }

// otherWorld has conversations, and a person who may use the one assistant "other".
func otherWorld(t *testing.T, protocol string, more env) (*world, *caller) {
	w := newWorld(t, assistantEnv(protocol, more), env{"STIPEND_CONVERSATIONS": "on"})
	w.answers(func(c *fakeprovider.Call) { c.Answer(fakeprovider.Usage{Input: 9, Output: 1}, "Hi") })
	return w, w.person("ada", noLimits(), "other")
}

func TestTheLimitsOnImagesThatAreOfferedAreTheOnesEnforced(t *testing.T) {
	for name, tc := range map[string]struct {
		protocol, dialect, model string
		want                     string
	}{
		"Anthropic":     {"anthropic", "", "claude-test", "100 8000 0 20 2000 33554432"},
		"not Claude":    {"anthropic", "", "kimi-k2", "100 0 0 0 0 0"},
		"Groq":          {"openai", "groq", "m", "5 0 33177600 0 0 4194304"},
		"Mistral":       {"openai", "mistral", "m", "8 0 0 0 0 0"},
		"Azure":         {"responses", "azure", "m", "50 0 0 0 0 0"},
		"any other one": {"gemini", "", "m", "100 0 0 0 0 0"},
	} {
		t.Run(name, func(t *testing.T) {
			w, ada := otherWorld(t, tc.protocol, env{"IMAGES": "on", "DIALECT": tc.dialect, "MODEL": tc.model})
			l := ada.offered().GetAssistants()[0].GetSizeLimits()
			equal(t, fmt.Sprint(l.GetMaxImages(), l.GetMaxImageSide(), l.GetMaxImagePixels(), l.GetManyImages(), l.GetMaxSideWithManyImages(), l.GetMaxProviderBytes()), tc.want)
			equal(t, slices.Contains(l.GetImageTypes(), "image/gif"), tc.protocol != "gemini")
			edge := func(limit string, most int32, parts func(more int32) []*pb.Part) {
				t.Helper()
				if most == 0 {
					return
				}
				ada.answered(history("other", user(parts(0)...)))
				sent, total := len(w.sent()), ada.total()
				r := refused(t, ada.ask(history("other", user(parts(1)...))).err, "TOO_LARGE")
				equal(t, r.facts, map[string]string{"limit": limit, "max": fmt.Sprint(most)})
				equal(t, strings.HasPrefix(r.field, "messages[0].parts["), true)
				equal(t, len(w.sent()), sent)
				equal(t, ada.total(), total)
			}
			edge("max_images", l.GetMaxImages(), func(more int32) []*pb.Part { return copies(l.GetMaxImages()+more, pngOf(9, 9, 0)) })
			edge("max_image_side", l.GetMaxImageSide(), func(more int32) []*pb.Part { return copies(1, pngOf(9, l.GetMaxImageSide()+more, 0)) })
			edge("max_image_pixels", l.GetMaxImagePixels(), func(more int32) []*pb.Part { return copies(1, pngOf(l.GetMaxImagePixels()/5760+more, 5760, 0)) })
			edge("max_side_with_many_images", l.GetMaxSideWithManyImages(), func(more int32) []*pb.Part {
				return copies(l.GetManyImages()+more, pngOf(l.GetMaxSideWithManyImages()+1, 9, 0))
			})
			edge("max_side_with_many_images", l.GetMaxSideWithManyImages(), func(more int32) []*pb.Part {
				return copies(l.GetManyImages()+1, pngOf(l.GetMaxSideWithManyImages()+more, 9, 0))
			})
			if most := l.GetMaxProviderBytes(); most > 0 {
				// By the rule in the field's comment, four images of this size fit.
				each := (most - 1000 - 4*200) / 16 * 3
				edge("max_provider_bytes", most, func(more int32) []*pb.Part { return copies(4, pngOf(9, 9, int(each+more*400))) })
				equal(t, len(w.lastSent().Body) <= int(most), true)
			} else {
				edge("max_image_bytes", l.GetMaxImageBytes(), func(more int32) []*pb.Part { return copies(1, pngOf(9, 9, int(l.GetMaxImageBytes()+more))) })
			}
		})
	}
}

func TestTheOtherLimitsThatAreOfferedAreTheOnesEnforced(t *testing.T) {
	_, ada := otherWorld(t, "openai", env{"CONTEXT_WINDOW": "8192"})
	offer := ada.offered().GetAssistants()[0]
	l := offer.GetSizeLimits()
	equal(t, offer.GetContextWindow(), 8192)
	equal(t, l, &pb.SizeLimits{MaxRequestBytes: 32 << 20, MaxCharacters: 4_000_000, MaxParts: 20_000, MaxTools: 128, MaxJsonDepth: 64})
	for limit, ask := range map[string]func(more int32) *pb.AskRequest{
		"max_characters": func(more int32) *pb.AskRequest {
			return question("other", strings.Repeat("é", int(l.GetMaxCharacters()+more)))
		},
		"max_parts": func(more int32) *pb.AskRequest {
			return history("other", user(copies(l.GetMaxParts()+more, text("a"))...))
		},
		"max_tools": func(more int32) *pb.AskRequest {
			return withSchemas(slices.Repeat([]string{"{}"}, int(l.GetMaxTools()+more))...)
		},
		"max_json_depth": func(more int32) *pb.AskRequest {
			n := int(l.GetMaxJsonDepth() + more - 1)
			return withSchemas(strings.Repeat(`{"items":`, n) + "{}" + strings.Repeat("}", n))
		},
	} {
		ada.answered(ask(0))
		equal(t, refused(t, ada.ask(ask(1)).err, "TOO_LARGE").facts["limit"], limit)
	}
}

func TestAnImagesTrueTypeIsSent(t *testing.T) {
	w, ada := otherWorld(t, "anthropic", env{"IMAGES": "on"})
	var photo, drawing bytes.Buffer
	wide := goimage.NewGray(goimage.Rect(0, 0, 8001, 1))
	must(t, jpeg.Encode(&photo, wide.SubImage(goimage.Rect(0, 0, 8, 1)), nil))
	must(t, gif.Encode(&drawing, wide.SubImage(goimage.Rect(0, 0, 8, 1)), nil))
	// The header of a lossless WebP has each side less one, in 14 bits.
	webp := func(width uint32) []byte {
		return append(binary.LittleEndian.AppendUint32([]byte("RIFF\x12\x00\x00\x00WEBPVP8L\x06\x00\x00\x00\x2f"), width-1), 0)
	}
	ada.answered(history("other", user(image("image/png", photo.Bytes()), image("image/png", drawing.Bytes()), image("image/gif", webp(8)), image("image/webp", []byte("unknown")))))
	equal(t, w.lastSent().Get("messages.0.content.#.source.media_type").Raw, `["image/jpeg","image/gif","image/webp","image/webp"]`)
	equal(t, w.lastSent().Get("messages.0.content.0.source.data").String(), base64.StdEncoding.EncodeToString(photo.Bytes()))
	ada.answered(history("other", user(image("image/jpg", photo.Bytes()), image("application/octet-stream", webp(8)))))
	equal(t, w.lastSent().Get("messages.0.content.#.source.media_type").Raw, `["image/jpeg","image/webp"]`)

	photo.Reset()
	drawing.Reset()
	must(t, jpeg.Encode(&photo, wide, nil))
	must(t, gif.Encode(&drawing, wide, nil))
	for _, data := range [][]byte{photo.Bytes(), drawing.Bytes(), webp(8001)} {
		equal(t, refused(t, ada.ask(history("other", user(image("image/png", data)))).err, "TOO_LARGE").facts["limit"], "max_image_side")
	}
}
