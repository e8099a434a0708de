package llm

import "regexp"

// hiddenPrompts are what some models' templates put before every question, and before
// one with tools, whoever hosts them. Each is above the most that recorded requests showed.
var hiddenPrompts = []struct {
	models        *regexp.Regexp
	always, tools int64
}{
	{regexp.MustCompile(`(?i)grok`), 700, 0},
	{regexp.MustCompile(`(?i)deepseek`), 96, 0},
	{regexp.MustCompile(`(?i)llama-?4`), 0, 800},
}

// withHiddenPrompts adds what an endpoint's model and its settings say to what its server is known for.
func withHiddenPrompts(t Traits, e Endpoint) Traits {
	for _, hidden := range hiddenPrompts {
		if hidden.models.MatchString(e.Model) {
			t.HiddenTokens, t.ToolTokens = max(t.HiddenTokens, hidden.always), max(t.ToolTokens, hidden.tools)
		}
	}
	t.HiddenTokens += e.HiddenTokens
	return t
}
