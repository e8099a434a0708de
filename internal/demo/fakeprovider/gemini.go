package fakeprovider

import "fmt"

type gemini struct {
	call *Call
	// signed is a field for the next tool call.
	signed string
}

func (g *gemini) Begin(Usage) { g.call.Open() }

func (g *gemini) Text(piece string) { g.part(`"text":` + quote(piece)) }

func (g *gemini) Reasoning(piece, signature string) {
	if g.part(`"thought":true,"text":` + quote(piece)); signature != "" {
		g.signed = `,"thoughtSignature":` + quote(signature)
	}
}

// ToolCall leaves the id out, as Gemini mostly does.
func (g *gemini) ToolCall(_, name, arguments string) {
	g.part(`"functionCall":{"name":` + quote(name) + `,"args":` + arguments + `}` + g.signed)
	g.signed = ""
}

func (g *gemini) End(stop Stop, u Usage) {
	reason := "STOP"
	if stop == MaxTokens {
		reason = "MAX_TOKENS"
	}
	g.call.Event(fmt.Sprintf(`{"candidates":[{"finishReason":%q}],"usageMetadata":{"promptTokenCount":%d,"candidatesTokenCount":%d,"cachedContentTokenCount":%d}}`,
		reason, u.Input, u.Output, u.Cached))
}

func (g *gemini) part(fields string) {
	g.call.Event(`{"candidates":[{"content":{"role":"model","parts":[{` + fields + `}]}}]}`)
}
