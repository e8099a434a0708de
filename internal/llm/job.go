package llm

import (
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

// Job is what an endpoint's model does: an assistant's kind.
type Job int

// The jobs.
const (
	Chat Job = iota
	Embedding
	Transcription
)

// JobNames returns the jobs' names in their order, as in settings and offers.
func JobNames() []string { return []string{"chat", "embedding", "transcription"} }

func (j Job) String() string { return JobNames()[j] }

const (
	// MaxInputs is the most texts in an embedding, at any provider.
	MaxInputs     = 2048
	maxDimensions = 4096
	// A transcript takes no ceiling, so its hold needs the most that the model may write.
	// That is leastTranscript at OpenAI, for a recording of any length.
	leastTranscript = 2000
)

func (c *Client) prepareEmbedding(q Question) (Question, error) {
	switch most := c.traits.MaxInputs; {
	case len(q.Inputs) == 0:
		return Question{}, malformed("Give at least one text.").At("inputs")
	case len(q.Inputs) > most:
		return Question{}, overLimit("max_inputs", most, "This assistant takes at most %d texts at once.", most).At("inputs")
	case q.Dimensions < 0 || q.Dimensions > maxDimensions:
		return Question{}, malformed("Give from 1 to %d dimensions, or 0 for the model's own.", maxDimensions).At("dimensions")
	case q.Dimensions > 0 && c.traits.Takes.NoDimensions:
		return Question{}, unsupported("This assistant cannot shorten its vectors.").At("dimensions")
	}
	var size sizeCounter
	for i, input := range q.Inputs {
		err := size.text(input, "")
		if isBlank(input) {
			err = malformed("The text is blank.")
		}
		if err != nil {
			return Question{}, err.At("inputs[%d]", i)
		}
	}
	return Question{Inputs: q.Inputs, Dimensions: q.Dimensions}, nil
}

var languageTag = regexp.MustCompile(`^([A-Za-z]{2,3})([-_][A-Za-z0-9]{2,8}){0,3}$`)

func (c *Client) prepareTranscription(q Question) (Question, error) {
	if q.Recording == nil {
		return Question{}, malformed("Give a recording.").At("audio")
	}
	prepared := Question{ByTime: q.ByTime}
	if tag := languageTag.FindStringSubmatch(q.Language); tag != nil {
		prepared.Language = strings.ToLower(tag[1])
	} else if q.Language != "" {
		return Question{}, malformed("Give a language's code, such as en, or none.").At("language")
	}
	var err *refusal.Error
	if prepared.Recording, err = c.prepareFile(*q.Recording, "audio"); err != nil {
		return Question{}, err
	}
	prepared.MaxOutput = c.mostTranscript(prepared.Recording.seconds, q.ByTime)
	return prepared, nil
}

// mostTranscript returns the output to hold for a transcription. One that is priced by time needs that only for token limits.
func (c *Client) mostTranscript(seconds int64, byTime bool) int64 {
	most := (seconds + 1) * c.traits.TranscriptRate
	if byTime {
		return most
	}
	return max(most, leastTranscript)
}

// Smallest returns a prepared question of one word, or of one second.
func (c *Client) Smallest(byTime bool) Question {
	switch c.job {
	case Embedding:
		return Question{Inputs: []string{"Hi"}}
	case Transcription:
		return Question{Recording: &File{Format: c.traits.Audio[0], seconds: 1, tokens: c.traits.AudioCost(1)}, MaxOutput: c.mostTranscript(1, byTime)}
	default:
		return Question{Messages: []Message{{Role: User, Parts: []Part{{Kind: TextPart, Text: "Hi"}}}}, MaxOutput: c.MinOutput()}
	}
}

// Plain is the part of a Codec that only chat has a use for.
type Plain struct{}

// SanitizeBlock keeps nothing.
func (Plain) SanitizeBlock(rawjson.Value) string { return "" }

// SanitizeExtra keeps nothing.
func (Plain) SanitizeExtra(rawjson.Value, Part) string { return "" }

// Counting returns ErrNoCounting.
func (Plain) Counting(Question) (Counting, error) { return Counting{}, ErrNoCounting }
