package llm

import (
	"cmp"
	"math"
	"unicode/utf8"
)

// The most that a chat template adds to the text, in tokens.
const (
	perQuestion = 48
	perMessage  = 16
	perPart     = 2
	// perToolUse is for each tool, call and result.
	perToolUse = 48
	// perInput is for each text of an embedding.
	perInput = 4
)

// What a template typically adds, for estimates.
const (
	typicalPerMessage = 4
	typicalPerToolUse = 12
	typicalPerImage   = 1200
	typicalPerPDF     = 3000
)

// NoBound is more than any model reads, and small enough to add to.
const NoBound = 1 << 40

// Bound returns the most input tokens that a prepared question can cost: one for each
// byte of text that is not tokenized, since no tokenizer makes more, and the allowances.
// Only the context window bounds a PDF. Without one, or for a part of an unknown kind, this is NoBound.
func (c *Client) Bound(q Question) int64 {
	bound, shape := c.content(q)
	if shape.unknown {
		return NoBound
	}
	if shape.documents > 0 {
		return cmp.Or(q.Window, NoBound)
	}
	if shape.toolUses > 0 {
		bound += c.traits.ToolTokens
	}
	return bound + perQuestion + c.traits.HiddenTokens
}

// content is Bound without what the provider adds once to a whole question.
func (c *Client) content(q Question) (int64, shape) {
	var bytes, tokens int64
	shape := walk(q, func(text string, prose bool) {
		if n, known := q.tokenized.of(text, prose); known {
			tokens += n
		} else {
			bytes += int64(len(text))
		}
	})
	return tokens + int64(min(math.Ceil(float64(bytes)/c.bytesPerToken), NoBound)) +
		shape.messages*perMessage + shape.parts*perPart + shape.toolUses*perToolUse +
		shape.imageTokens + shape.unsizedImages*c.traits.ImageTokens + shape.audio.Tokens + shape.documents*NoBound + int64(len(q.Inputs))*perInput, shape
}

// Estimate returns the input tokens that a prepared question is likely to cost.
func (c *Client) Estimate(q Question) int64 {
	estimate, shape := likely(q)
	if shape.unknown {
		return NoBound
	}
	if len(q.Tools) > 0 {
		estimate += c.traits.ToolTokens / 2
	}
	return min(estimate+typicalPerMessage+c.traits.HiddenTokens/2, c.Bound(q))
}

// likely is to Estimate as content is to Bound.
func likely(q Question) (int64, shape) {
	var text weight
	var tokens int64
	shape := walk(q, func(s string, prose bool) {
		if n, known := q.tokenized.of(s, prose); known {
			tokens += n
		} else {
			text.add(s)
		}
	})
	return tokens + text.tokens() + shape.messages*typicalPerMessage + shape.toolUses*typicalPerToolUse +
		shape.imageTokens + shape.unsizedImages*typicalPerImage + shape.audio.Tokens + shape.documents*typicalPerPDF, shape
}

// UsesTools reports whether a question has a tool, a call or a result, so that a provider's prompt for tools applies.
func UsesTools(q Question) bool { return walk(q, func(string, bool) {}).toolUses > 0 }

// Unexplained returns by how much a question's reported input passed what was held for it, where
// nothing that its asker chose can be the cause: dense text, an image, a file, or a provider's block.
func (c *Client) Unexplained(q Question, held, reported int64) int64 {
	shape := walk(q, func(string, bool) {})
	if shape.opaque || shape.files > 0 || c.job != Chat {
		return 0
	}
	return max(reported-int64(float64(held)*c.bytesPerToken)-shape.images*c.traits.ImageTokens, 0)
}

// Bulk is a part of a question that can make it large.
type Bulk string

// The parts, named as in a refusal's metadata.
const (
	BulkText    Bulk = "text"
	BulkImages  Bulk = "images"
	BulkResults Bulk = "tool_results"
	BulkHistory Bulk = "history"
	BulkSystem  Bulk = "system"
	BulkTools   Bulk = "tools"
	BulkFiles   Bulk = "files"
	BulkSchema  Bulk = "schema"
	BulkInputs  Bulk = "inputs"
	BulkAudio   Bulk = "audio"
)

// Largest returns the part that has most of a prepared question's bound. Text, images, files and results are of its last turn.
func (c *Client) Largest(q Question) Bulk {
	if c.job != Chat {
		return map[Job]Bulk{Embedding: BulkInputs, Transcription: BulkAudio}[c.job]
	}
	last := len(q.Messages) - 1
	ofKind := func(kind Kind) Question {
		var parts []Part
		for _, p := range q.Messages[last].Parts {
			if p.Kind == kind {
				parts = append(parts, p)
			}
		}
		return Question{Messages: []Message{{Parts: parts}}}
	}
	largest, most := BulkText, int64(-1)
	for bulk, part := range map[Bulk]Question{
		BulkText: ofKind(TextPart), BulkImages: ofKind(ImagePart), BulkResults: ofKind(ResultPart),
		BulkHistory: {Messages: q.Messages[:last]}, BulkSystem: {System: q.System}, BulkTools: {Tools: q.Tools},
		BulkFiles: ofKind(FilePart), BulkSchema: {Controls: q.Controls},
	} {
		part.tokenized = q.tokenized
		size, _ := c.content(part)
		if len(part.Tools) > 0 {
			size += c.traits.ToolTokens
		}
		if cmp.Or(cmp.Compare(size, most), cmp.Compare(bulk, largest)) > 0 {
			largest, most = bulk, size
		}
	}
	return largest
}

// weight estimates text in eighths of a token: four letters of English make a
// token, and so does one Chinese character.
type weight int64

func (w *weight) add(text string) {
	*w += weight(3*len(text) - utf8.RuneCountInString(text))
}

func (w weight) tokens() int64 { return (int64(w) + 7) / 8 }

// shape counts what a template wraps in tokens of its own.
type shape struct {
	messages, parts, toolUses, images int64
	// imageTokens is the most for the images whose cost is known, and unsizedImages counts the others.
	imageTokens, unsizedImages int64
	// documents are those of the files that are PDFs, and audio sums the others.
	files, documents int64
	audio            Audio
	// opaque says that it has a block or an extra, and unknown that a part was not counted.
	opaque, unknown bool
}

func (s *shape) addFile(f *File) {
	if s.files++; f.Format == nil {
		s.documents++
	}
	s.audio.Tokens, s.audio.Seconds = s.audio.Tokens+f.tokens, s.audio.Seconds+f.seconds
}

// walk calls text with every string that a question sends, and counts the rest.
// Prose is what a model reads as it is written, where JSON is rendered anew.
func walk(q Question, text func(s string, prose bool)) shape {
	s := shape{messages: int64(len(q.Messages)), toolUses: int64(len(q.Tools))}
	if q.System != "" {
		s.messages++
		text(q.System, true)
	}
	if q.Controls.Schema != "" {
		s.toolUses++ // a provider explains it to the model much as it does a tool
		text(q.Controls.Schema, false)
	} else if q.Controls.JSON {
		s.messages++
		text(JSONHint, false)
	}
	for _, input := range q.Inputs {
		text(input, true)
	}
	if q.Recording != nil {
		s.addFile(q.Recording)
	}
	for _, tool := range q.Tools {
		text(tool.Name, false)
		text(tool.Description, false)
		text(tool.Schema, false)
	}
	for _, m := range q.Messages {
		if n := len(m.Parts); n > 1 && m.Parts[0].Kind == ResultPart && m.Parts[n-1].Kind != ResultPart {
			s.messages += 2 // codecs split such a turn, and may put a word of the model's between
		}
		for _, p := range m.Parts {
			s.parts++
			text(p.Extra, false)
			s.opaque = s.opaque || p.Extra != "" || p.Kind == BlockPart
			switch KindOf(p) {
			case TextPart:
				text(p.Text, true)
			case ImagePart:
				if s.images, s.imageTokens = s.images+1, s.imageTokens+p.Image.tokens; p.Image.tokens == 0 {
					s.unsizedImages++
				}
			case FilePart:
				s.addFile(p.File)
			case BlockPart:
				text(p.Block.JSON, false)
			case CallPart:
				s.toolUses++
				text(p.Call.ID, false)
				text(p.Call.Name, false)
				text(p.Call.Input, false)
			case ResultPart:
				s.toolUses++
				text(p.Result.CallID, false)
				text(p.Result.Text, true)
			default:
				s.unknown = true
			}
		}
	}
	return s
}
