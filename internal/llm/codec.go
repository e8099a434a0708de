package llm

import (
	"net/http"

	"github.com/stipend/stipend/internal/audio"
	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/llm/schema"
)

// The names of the protocols, as in settings and blocks.
const (
	Anthropic = "anthropic"
	OpenAI    = "openai"
	Responses = "responses"
	Gemini    = "gemini"
)

// ProtocolNames returns the name of every protocol.
func ProtocolNames() []string { return []string{Anthropic, OpenAI, Responses, Gemini} }

// Codec translates prepared questions into one protocol's JSON, and its events
// back. It does no I/O, sees neither credentials nor framing, and is safe for
// concurrent use.
type Codec interface {
	Traits() Traits
	// SanitizeBlock and SanitizeExtra rebuild JSON that came from a client out of only
	// the fields that the provider needs back. They return "" if there are none.
	SanitizeBlock(block rawjson.Value) string
	SanitizeExtra(extra rawjson.Value, on Part) string
	// Request and Counting return ErrUnknownPart for a part that they cannot write.
	Request(q Question) (Request, error)
	// Counting is called only where Traits.CanCount is set.
	Counting(q Question) (Counting, error)
	// Decoder returns a function that adds each event of one stream to acc. It must
	// not retain an event's memory.
	Decoder(acc *Accumulator) func(event rawjson.Value)
}

// Traits describe a protocol at an endpoint.
type Traits struct {
	Name string
	Host string
	// Header goes with every request. It holds no credentials.
	Header    http.Header
	MinOutput int64
	// CanCount says that the provider has an endpoint that counts input tokens.
	CanCount bool
	// ImageTokens is the most that an image costs, sent as the protocol sends it.
	ImageTokens int64
	// ImageCost returns that for an image of a known size. It is nil where no formula is known.
	ImageCost func(width, height int) int64
	// O200k says that the model has OpenAI's vocabulary of that name.
	O200k bool
	// WritesCache says that the provider may bill input at its price for cache writes.
	WritesCache bool
	// HiddenTokens and ToolTokens are the most that the provider puts before
	// every question, and before one with tools.
	HiddenTokens, ToolTokens int64
	NoGIF                    bool
	Media                    MediaLimits
	Schemas                  schema.Rules
	Takes                    Abilities
	// Audio are the formats that the protocol carries, and AudioCost the most tokens for so many seconds.
	Audio     []*audio.Format
	AudioCost func(seconds int64) int64
	// NoPDF says that it carries none, and ImagesInResults that a tool's result can hold images.
	NoPDF, ImagesInResults bool
	// MaxInputs is the most texts in an embedding.
	MaxInputs int
	// TranscriptRate is the most output tokens for a second of a transcription.
	TranscriptRate int64
	// NoTrailingBlock says that the provider refuses a block that ends a turn.
	NoTrailingBlock bool
	// AcceptsCallID reports whether the provider accepts id for a tool call. Every
	// provider must accept nine letters and digits.
	AcceptsCallID func(id string) bool
}

// Request is a POST of JSON, or of a form.
type Request struct {
	URL string
	// Header adds to the lists in the endpoint's headers.
	Header http.Header
	Body   rawjson.Object
	// Form, where set, takes the place of Body.
	Form *Form
}

// Counting is a request to a counting endpoint.
type Counting struct {
	Request
	// Field is where the reply has the count.
	Field string
	// The margins are added where the count can fall short.
	MarginPercent, MarginTokens int64
}
