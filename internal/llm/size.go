package llm

import (
	"cmp"
	"strconv"
	"unicode/utf8"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

// Limits on a question.
const (
	maxCharacters = 4_000_000
	maxImageBytes = 7 << 20
	maxImages     = 100
	maxTools      = 128
	maxDepth      = 64
	maxParts      = 20_000
)

// overLimit is a refusal whose facts name the limit as the API's SizeLimits does.
func overLimit(name string, limit int, format string, args ...any) *refusal.Error {
	return refusal.New(refusal.TooLarge, format, args...).With("limit", name).With("max", strconv.Itoa(limit))
}

// sizeCounter sums a question's size, and refuses the field that exceeds a limit.
type sizeCounter struct{ characters int }

func checkSize(q Question) error {
	parts := 0
	for _, m := range q.Messages {
		parts += max(len(m.Parts), 1)
	}
	if parts > maxParts {
		return overLimit("max_parts", maxParts, "A question may have at most %d parts.", maxParts).At("messages")
	}
	if len(q.Tools) > maxTools {
		return overLimit("max_tools", maxTools, "A question may have at most %d tools.", maxTools).At("tools")
	}
	var s sizeCounter
	if err := s.text(q.System, "system"); err != nil {
		return err
	}
	if err := s.json(q.Controls.Schema, "response_schema_json"); err != nil {
		return err
	}
	for i, tool := range q.Tools {
		err := s.text(tool.Description, "description")
		if err == nil {
			err = s.json(tool.Schema, "input_schema_json")
		}
		if err != nil {
			return err.At("tools[%d].%s", i, err.Field)
		}
	}
	for i, m := range q.Messages {
		for j, p := range m.Parts {
			if err := s.part(p); err != nil {
				return inPart(err, i, j)
			}
		}
	}
	return nil
}

func (s *sizeCounter) part(p Part) *refusal.Error {
	if err := s.json(p.Extra, "extra_json"); err != nil {
		return err
	}
	switch KindOf(p) {
	case TextPart:
		return s.text(p.Text, "text")
	case CallPart:
		return s.json(p.Call.Input, "tool_call.input_json")
	case ResultPart:
		return cmp.Or(s.text(p.Result.Text, "tool_result.text"), eachImage(p, checkImageSize))
	case BlockPart:
		return s.json(p.Block.JSON, "provider_block.json")
	case ImagePart:
		return checkImageSize(p.Image)
	case FilePart:
		return nil // prepareFiles has its limits
	case 0:
		return nil // checkPart refuses it, since errors of size come first
	default:
		return unknownPart()
	}
}

func checkImageSize(image *Image) *refusal.Error {
	if len(image.Data) > maxImageBytes {
		return overLimit("max_image_bytes", maxImageBytes, "An image may have at most %d MiB.", maxImageBytes>>20).At("image.data")
	}
	return nil
}

func (s *sizeCounter) text(text, field string) *refusal.Error {
	if s.characters += utf8.RuneCountInString(text); s.characters > maxCharacters {
		return overLimit("max_characters", maxCharacters, "A question may have at most %d characters of text and JSON together.", maxCharacters).At("%s", field)
	}
	return nil
}

func (s *sizeCounter) json(text, field string) *refusal.Error {
	if err := s.text(text, field); err != nil {
		return err
	}
	if rawjson.Depth([]byte(text)) > maxDepth {
		return overLimit("max_json_depth", maxDepth, "JSON may nest at most %d deep.", maxDepth).At("%s", field)
	}
	return nil
}
