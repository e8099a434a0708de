package openai

import (
	"math"
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/llm"
)

// What a model's name tells. Each pattern also finds it behind a router's prefix, and in the name of a deployment.
var (
	// o200kModels have that vocabulary, by OpenAI's tiktoken.
	o200kModels = named(`(chat)?gpt-4o|gpt-4\.[15]|gpt-5|o[134]`)
	// Before GPT-5.6, OpenAI bills no cache writes.
	freeWrites = named(`(chat)?gpt-4o?|gpt-3\.5|gpt-4\.[15]|gpt-5\.[1-5]|gpt-5($|[^.])\w*|o[134]|gpt-oss`)

	miniTiles  = named(`gpt-4o-mini`)
	smallModel = named(`(gpt-4\.1|gpt-[56](\.\d+)?|o4)-(mini|nano)`)
	tileModels = named(`(chat)?gpt-4o|gpt-4\.[15]|gpt-4-turbo|o[13]`)
	// The first GPT-5s were documented with tiles, and then with patches.
	eitherModels = named(`gpt-5\.[1-3]|gpt-5($|[^.])\w*`)
	patchModels  = named(`gpt-[56]`)
)

func named(models string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[^a-z0-9])(` + models + `)($|[^a-z0-9])`)
}

// describeModel adds what is known of the server's model.
func (s *Server) describeModel(traits *llm.Traits) {
	local := s.IsLocal()
	traits.WritesCache = !local && !s.dialect.freeWrites && !freeWrites.MatchString(s.Model)
	if miniTiles.MatchString(s.Model) {
		traits.ImageTokens = miniImageTokens
	}
	if !local {
		traits.O200k, traits.ImageCost = o200kModels.MatchString(s.Model), imageCostOf(s.Model)
	}
}

// imageCostOf returns a model's formula at ImageDetail, or nil if it is not known.
func imageCostOf(model string) func(width, height int) int64 {
	switch {
	case miniTiles.MatchString(model):
		return func(w, h int) int64 { return 2833 + 5667*tiles(w, h) }
	case smallModel.MatchString(model) && strings.Contains(strings.ToLower(model), "nano"):
		return func(w, h int) int64 { return patches(w, h, 2.46) }
	case smallModel.MatchString(model):
		return func(w, h int) int64 { return patches(w, h, 1.72) }
	case tileModels.MatchString(model):
		return largeTiles
	case eitherModels.MatchString(model):
		return func(w, h int) int64 { return max(largeTiles(w, h), patches(w, h, 1.2)) }
	case patchModels.MatchString(model):
		return func(w, h int) int64 { return patches(w, h, 1.2) }
	}
	return nil
}

// largeTiles has a fifth more than is documented, as Responses has been seen to count.
func largeTiles(width, height int) int64 { return (85 + 170*tiles(width, height)) * 6 / 5 }

// tiles counts the squares of 512 pixels, once the image is within 2,048 and its short side within 768.
func tiles(width, height int) int64 {
	long, short := float64(max(width, height)), float64(min(width, height))
	scale := min(1, 2048/long, 768/short)
	along := func(side float64) int64 { return int64(math.Ceil(side*scale/512 - 1e-9)) }
	return along(long) * along(short)
}

// patches counts the squares of 32 pixels, of which no model takes more than 2,500.
func patches(width, height int, tokensEach float64) int64 {
	return int64(math.Ceil(float64(min(llm.Squares(width, height, 32), 2500)) * tokensEach))
}
