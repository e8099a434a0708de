package llm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

const toolNameRule = "A tool's name must be 1 to 64 letters, digits, _ or -, and start with a letter or _."

var (
	toolName   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)
	imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
)

// Prepare checks a question's size and then its shape, and returns it normalized
// into a form that the provider accepts. It leaves q as it is. The error is a
// *refusal.Error that names the field at fault.
func (c *Client) Prepare(q Question) (Question, error) {
	switch c.job {
	case Embedding:
		return c.prepareEmbedding(q)
	case Transcription:
		return c.prepareTranscription(q)
	case Chat:
	}
	if err := checkSize(q); err != nil {
		return Question{}, err
	}
	var err error
	if q.Tools, err = c.prepareTools(q.Tools, q.Controls.StrictTools); err != nil {
		return Question{}, err
	}
	if err := c.prepareControls(&q); err != nil {
		return Question{}, err
	}
	if err := checkMessages(q.Messages); err != nil {
		return Question{}, err
	}
	if q.Messages, err = c.prepareFiles(q.Messages); err != nil {
		return Question{}, err
	}
	var images imageTally
	if err := c.checkImages(&images, q.Messages); err != nil {
		return Question{}, err
	}
	if q, err = c.normalize(q); err != nil {
		return Question{}, err
	}
	shape := walk(q, func(string, bool) {})
	if shape.unknown {
		return Question{}, unknownPart().At("messages")
	}
	if shape.files > 0 {
		err = c.fitFiles(&q)
	}
	if err == nil && (images.count > 0 || images.optional) {
		err = c.fitImages(&images, &q)
	}
	return q, err
}

func malformed(format string, args ...any) *refusal.Error {
	return refusal.New(refusal.Malformed, format, args...)
}

func unknownPart() *refusal.Error {
	return malformed("A part must be text, an image, a file, a tool call, a tool result or a provider's block.")
}

// inPart puts the path of a part before the field that err names within it.
func inPart(err *refusal.Error, message, part int) error {
	path := fmt.Sprintf("messages[%d].parts[%d]", message, part)
	if err.Field == "" {
		return err.At("%s", path)
	}
	return err.At("%s.%s", path, err.Field)
}

func isObject(text string) bool { return rawjson.IsValidObject([]byte(text)) }

func checkMessages(messages []Message) error {
	if len(messages) == 0 {
		return malformed("A question needs at least one turn.").At("messages")
	}
	for i, m := range messages {
		if m.Role != User && m.Role != Assistant {
			return malformed("A turn must be the person's or the model's.").At("messages[%d].role", i)
		}
		if m.Role == User && len(m.Parts) == 0 {
			return malformed("A person's turn needs at least one part.").At("messages[%d].parts", i)
		}
		for j, p := range m.Parts {
			if err := checkPart(p, m.Role); err != nil {
				return inPart(err, i, j)
			}
		}
	}
	if last := len(messages) - 1; messages[last].Role != User {
		return malformed("The last turn must be the person's.").At("messages[%d].role", last)
	}
	return nil
}

func checkPart(p Part, role Role) *refusal.Error {
	if p.Extra != "" && !isObject(p.Extra) {
		return malformed("An extra must be a JSON object.").At("extra_json")
	}
	switch KindOf(p) {
	case TextPart:
		return nil
	case ImagePart:
		return checkImage(p.Image, role)
	case FilePart:
		if role != User {
			return malformed("A file belongs in the person's turn.").At("file")
		}
		return nil
	case CallPart:
		return checkCall(p.Call, role)
	case BlockPart:
		return checkBlock(p.Block, role)
	case ResultPart:
		if role != User {
			return malformed("A tool result belongs in the person's turn.").At("tool_result")
		}
		return eachImage(p, func(image *Image) *refusal.Error { return checkImage(image, role) })
	default:
		return unknownPart()
	}
}

// eachImage visits a part's image, or its result's. A refusal names "image", and gets the true path.
func eachImage(p Part, visit func(*Image) *refusal.Error) *refusal.Error {
	switch p.Kind {
	case ImagePart:
		return visit(p.Image)
	case ResultPart:
		for i, image := range p.Result.Images {
			if err := visit(image); err != nil {
				return err.At("tool_result.images[%d]%s", i, strings.TrimPrefix(err.Field, "image"))
			}
		}
	default:
	}
	return nil
}

// RefuseImages refuses the first image of checked messages in these words, if they have one.
func RefuseImages(messages []Message, words string) error {
	for i, m := range messages {
		for j, p := range m.Parts {
			if err := eachImage(p, func(*Image) *refusal.Error { return refusal.New(refusal.ImagesNotRead, "%s", words).At("image") }); err != nil {
				return inPart(err, i, j)
			}
		}
	}
	return nil
}

func checkImage(image *Image, role Role) *refusal.Error {
	switch {
	case role != User:
		return malformed("An image belongs in the person's turn.").At("image")
	case !slices.Contains(imageTypes, image.trueType()):
		return malformed("An image must be image/png, image/jpeg, image/gif or image/webp.").At("image.media_type")
	case len(image.Data) == 0:
		return malformed("The image is empty.").At("image.data")
	}
	return nil
}

func checkCall(call *ToolCall, role Role) *refusal.Error {
	switch {
	case role != Assistant:
		return malformed("A tool call belongs in the model's turn.").At("tool_call")
	case !toolName.MatchString(call.Name):
		return malformed(toolNameRule).At("tool_call.name")
	case !isObject(call.Input):
		return malformed("A tool call's input must be a JSON object.").At("tool_call.input_json")
	}
	return nil
}

func checkBlock(block *Block, role Role) *refusal.Error {
	switch {
	case role != Assistant:
		return malformed("A provider's block belongs in the model's turn.").At("provider_block")
	case !slices.Contains(ProtocolNames(), block.Protocol):
		return malformed("A block's protocol must be anthropic, openai, responses or gemini.").At("provider_block.protocol")
	case !isObject(block.JSON):
		return malformed("A provider's block must be a JSON object.").At("provider_block.json")
	}
	return nil
}
