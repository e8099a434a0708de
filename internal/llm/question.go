package llm

import "errors"

// Question is one call to a model.
type Question struct {
	System   string
	Messages []Message
	Tools    []Tool
	Controls Controls
	// Inputs take the place of messages in an embedding, whose vectors have Dimensions unless that is 0.
	Inputs     []string
	Dimensions int
	// Recording takes their place in a transcription. Language is its code, or empty.
	Recording *File
	Language  string
	// ByTime says that it is priced by the length of its audio, so a reply needs no tokens.
	ByTime bool
	// MaxOutput is the ceiling on output tokens, reasoning included.
	MaxOutput int64
	// MinOutput is the lowest that the ceiling may be brought down to, or 0.
	MinOutput int64
	Effort    Effort
	// Pseudonym is all that the provider learns of who is asking.
	Pseudonym string
	// Key is the place of the endpoint's key that it is sent with.
	Key int
	// Window is the model's context window, or 0 where it is not known.
	Window int64
	// MaxPrice is the most that a router's lane may charge, or nil.
	MaxPrice *MaxPrice
	// Omit are the options to leave out of the request.
	Omit Options
	// MayDrop lets its oldest turns be left out where it is too long. Dropped counts those that were.
	MayDrop bool
	Dropped int
	// LikelyInput and HeldInput, where set, take the place of Estimate and Bound for an answer without usage.
	LikelyInput, HeldInput int64

	tokenized tokenized
}

// MaxPrice has decimal prices in US dollars per million tokens.
type MaxPrice struct{ Input, Output string }

// Message is one turn of a conversation.
type Message struct {
	Role  Role
	Parts []Part
}

// Role says whose turn a message is. The zero value is no role.
type Role int

// The roles, numbered as in the API.
const (
	User Role = iota + 1
	Assistant
)

// Part is one piece of a turn. Kind says which of the fields after it is set.
type Part struct {
	Kind   Kind
	Text   string
	Image  *Image
	File   *File
	Call   *ToolCall
	Result *ToolResult
	Block  *Block
	// Extra is a JSON object that the provider wants back with this part, or empty.
	Extra string
	// Origin is the host that made Block or Extra, or empty where it is not known.
	Origin string
}

// Kind is the kind of a part. The zero value is no kind.
type Kind int

// The kinds of part.
const (
	TextPart Kind = iota + 1
	ImagePart
	CallPart
	ResultPart
	BlockPart
	FilePart
)

// ErrUnknownPart is a codec's error for a part that it cannot write.
var ErrUnknownPart = errors.New("a part is of an unknown kind, or out of place")

// KindOf returns a part's kind, or 0 if that is unknown or the part lacks its
// content. Every switch on it refuses in its default case, so a new kind is
// refused until checking, bounding, normalizing and the codec all handle it.
func KindOf(p Part) Kind {
	switch {
	case p.Kind == TextPart,
		p.Kind == ImagePart && p.Image != nil,
		p.Kind == FilePart && p.File != nil,
		p.Kind == CallPart && p.Call != nil,
		p.Kind == ResultPart && p.Result != nil,
		p.Kind == BlockPart && p.Block != nil:
		return p.Kind
	}
	return 0
}

// Image is an image sent inline.
type Image struct {
	MediaType string
	Data      []byte
	// Optional says that the asker cannot take the image back, as in a stored
	// history. Where the provider would refuse it, it is left out.
	Optional bool

	// CallID is set in a prepared question for an image that the codec is to put into that call's result.
	CallID string

	// tokens is the most that it costs in a prepared question, or 0 where its size does not tell.
	tokens int64
}

// ToolCall is the model's request to run a tool.
type ToolCall struct {
	ID   string
	Name string
	// Input is a JSON object.
	Input string
	// BadInput says that what the model wrote was no JSON object, so Input is "{}".
	BadInput bool
}

// ToolResult answers a ToolCall.
type ToolResult struct {
	CallID  string
	Text    string
	IsError bool
	// Images are parts of their own in a prepared question.
	Images []*Image
}

// Block is JSON that only its protocol reads, such as signed reasoning.
type Block struct {
	Protocol string
	JSON     string
}

// Tool is a tool that the model may call.
type Tool struct {
	Name        string
	Description string
	// Schema is a JSON Schema object.
	Schema string
	// Optional says that the tool is not the asker's own. Where the provider would
	// refuse it, it is left out.
	Optional bool
	// Strict has the provider hold calls to the schema.
	Strict bool
}
