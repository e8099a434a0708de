package llm

import "regexp"

// Claude is served in several protocols. These go by its name, as the AI SDK's table of models does.
var (
	claudeWithoutSampling = regexp.MustCompile(`(?i)claude-(opus-4[-.][7-9]|[a-z]+-[5-9])($|\D)`)
	claudeWithOneSampler  = regexp.MustCompile(`(?i)claude-[a-z]+-4[-.][1-6]($|\D)`)
	claudeNeverForced     = regexp.MustCompile(`(?i)claude-((opus|sonnet)-5[-.]5|fable-5[-.][1-9])($|\D)`)
	claudeWithoutSchemas  = regexp.MustCompile(`(?i)claude-(3|(sonnet|opus)-4([-.]0)?([-@]\d{8}.*)?$)`)
)

// ForClaude takes away what a model of that name lacks, if it is Claude.
func (a *Abilities) ForClaude(model string) {
	if claudeWithoutSampling.MatchString(model) {
		a.Rejects |= Temperature | TopP
	}
	if claudeWithoutSchemas.MatchString(model) {
		a.NoSchema, a.NoStrictTools = true, true
	}
	a.OneSampler, a.NoForcedTool = claudeWithOneSampler.MatchString(model), a.NoForcedTool || claudeNeverForced.MatchString(model)
}
