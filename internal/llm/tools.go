package llm

import (
	"slices"

	"github.com/stipend/stipend/internal/llm/schema"
	"github.com/stipend/stipend/internal/refusal"
)

// prepareTools returns the tools as the provider accepts them. One that it cannot
// accept is refused or, if it is optional, left out.
func (c *Client) prepareTools(tools []Tool, strict bool) ([]Tool, error) {
	if len(tools) == 0 {
		return tools, nil
	}
	kept := make([]Tool, 0, len(tools))
	strictBytes := 0
	for i, tool := range tools {
		err := c.prepareTool(&tool, kept)
		if err == nil && (tool.Strict || strict) {
			strictBytes += len(tool.Schema)
			if err = c.makeStrict(&tool, strictBytes); tool.Optional {
				err = nil
			}
		}
		if err == nil {
			kept = append(kept, tool)
		} else if !tool.Optional {
			return nil, err.At("tools[%d].%s", i, err.Field)
		}
	}
	return kept, nil
}

// makeStrict leaves a tool as it is where it refuses. The bytes are those of all strict schemas so far.
func (c *Client) makeStrict(tool *Tool, bytes int) *refusal.Error {
	takes := &c.traits.Takes
	switch {
	case takes.NoStrictTools:
		return unsupported("This assistant takes no strict tools.").At("strict")
	case bytes > maxSchemaBytes:
		return overLimit("max_schema_bytes", maxSchemaBytes, "Strict tools' schemas may have at most %d KiB together.", maxSchemaBytes>>10).At("input_schema_json")
	}
	closed, err := schema.Close(tool.Schema, takes.Strict)
	if err != nil {
		return unsupported("This assistant cannot hold the tool %s to its schema, which %v.", tool.Name, err).At("input_schema_json")
	}
	tool.Schema, tool.Strict = closed, true
	return nil
}

func (c *Client) prepareTool(tool *Tool, earlier []Tool) *refusal.Error {
	switch {
	case !toolName.MatchString(tool.Name):
		return malformed(toolNameRule).At("name")
	case slices.ContainsFunc(earlier, func(t Tool) bool { return t.Name == tool.Name }):
		return malformed("Two tools have the same name.").At("name")
	case !isObject(tool.Schema):
		return malformed("A tool's schema must be a JSON object.").At("input_schema_json")
	}
	var err error
	if tool.Schema, err = schema.Normalize(tool.Schema, c.traits.Schemas); err != nil {
		return malformed("This assistant cannot take the tool %s: its schema %v.", tool.Name, err).At("input_schema_json")
	}
	return nil
}
