package openai

import (
	"regexp"
	"slices"

	"github.com/stipend/stipend/internal/audio"
	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/schema"
)

var (
	reasoningModels = named(`o[134]|gpt-[5-9]`)
	chatVariants    = named(`gpt-5-chat`)
	withoutStop     = named(`o[34]|gpt-[5-9]|grok-[4-9]`)
	audioModels     = regexp.MustCompile(`(?i)gpt-.*(audio|transcribe)|whisper`)
)

// IsLocal reports whether the server answers to whatever name it is given.
func (s *Server) IsLocal() bool {
	return slices.Contains([]string{"llamacpp", "ollama", "vllm"}, s.dialect.name)
}

// IsLlamaCpp reports whether the server is that of llama.cpp.
func (s *Server) IsLlamaCpp() bool { return s.dialect.name == "llamacpp" }

// abilities are those of the server and its model. An unknown server may pass a question on to OpenAI, so it gets the same.
func (s *Server) abilities() (a llm.Abilities) {
	switch s.dialect.name {
	case "deepseek":
		a.NoSchema, a.NoStrictTools = true, true
	case "ollama":
		a.NoForcedTool, a.NoStrictTools = true, true // it ignores both
	case "llamacpp":
		a.NoDimensions = true
	case "mistral":
		a.MaxTemperature = 1.5
	}
	if s.IsLocal() {
		return a // it makes a grammar of any schema
	}
	a.Loose, a.Strict = true, schema.Strict{
		Closed: true, AllRequired: true, ObjectRoot: s.SchemaRules().Validates,
		Refuses: []string{"allOf", "oneOf", "not", "if", "dependentRequired", "dependentSchemas", "patternProperties", "uniqueItems"},
	}
	if reasoningModels.MatchString(s.Model) && !chatVariants.MatchString(s.Model) {
		a.Rejects |= llm.Temperature | llm.TopP
	}
	if withoutStop.MatchString(s.Model) && !chatVariants.MatchString(s.Model) {
		a.Rejects |= llm.StopTexts
	}
	a.ForClaude(s.Model)
	return a
}

// audioFormats are those that input_audio takes.
func (s *Server) audioFormats() []*audio.Format {
	if s.dialect.name == "openrouter" {
		return []*audio.Format{audio.WAV, audio.MP3, audio.M4A, audio.Ogg}
	}
	return []*audio.Format{audio.WAV, audio.MP3}
}

// audioCost has a margin above OpenAI's 10 tokens a second. Others pad to windows of 30 s, at up to Gemini's rate.
func (s *Server) audioCost(seconds int64) int64 {
	const window = 30
	switch windows := seconds/window + 1; {
	case s.dialect.name == "mistral":
		return 375 * windows
	case audioModels.MatchString(s.Model):
		return 17 * (seconds + 1)
	default:
		return 32 * window * windows
	}
}
