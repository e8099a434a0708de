package llm

import (
	"slices"

	"github.com/stipend/stipend/internal/refusal"
)

// These stand where an optional image or file was.
const (
	leftOutText = "(An earlier image is left out here.)"
	leftOutFile = "(An earlier file is left out here.)"
)

func isOptional(p Part) bool {
	return KindOf(p) == ImagePart && p.Image.Optional || KindOf(p) == FilePart && p.File.Optional
}

// DropOptionalMedia leaves out the optional images and files of a question that the
// provider refused, since one of them may be the cause. It reports whether there were any.
func DropOptionalMedia(q *Question, f *Failure) bool {
	has := func(m Message) bool { return slices.ContainsFunc(m.Parts, isOptional) }
	if f.Reason != refusal.ProviderRefused || f.Setting != "" || !slices.ContainsFunc(q.Messages, has) {
		return false
	}
	q.Messages = WithoutOptional(q.Messages, func(Part) bool { return true })
	return true
}

// WithoutOptional returns messages with a note in place of each optional image or
// file that is unwanted. It leaves its argument as it is.
func WithoutOptional(messages []Message, unwanted func(Part) bool) []Message {
	cloned, goes := false, func(p Part) bool { return isOptional(p) && unwanted(p) }
	for i, m := range messages {
		if !slices.ContainsFunc(m.Parts, goes) {
			continue
		}
		if !cloned {
			messages, cloned = slices.Clone(messages), true
		}
		messages[i].Parts = slices.Clone(m.Parts)
		for j, p := range m.Parts {
			if goes(p) {
				messages[i].Parts[j] = Part{Kind: TextPart, Text: map[Kind]string{ImagePart: leftOutText, FilePart: leftOutFile}[p.Kind]}
			}
		}
	}
	return messages
}
