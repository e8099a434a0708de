package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func TestTheCommandsEmbedTranscribeAttachAndCheckEachKind(t *testing.T) {
	provider := httptest.NewServer(fakeprovider.Script(func(c *fakeprovider.Call) {
		switch {
		case c.Embeds():
			c.Embed(2, c.Get("input.#").Int())
		case c.Transcribes():
			c.TimedTranscript(" A \x1b[2J"+c.Form()["file.type"], 2)
		case c.Prompt() == "prose":
			c.Answer(fakeprovider.Usage{Input: 20, Output: 2}, "No.")
		default:
			c.Answer(fakeprovider.Usage{Input: 20, Output: 2}, c.Get(`[messages.0.content.#.type,response_format.json_schema.schema.title]`).Raw)
		}
	}))
	t.Cleanup(provider.Close)
	environ := []string{
		"ASSISTANTS=vectors whisper echo", "ASSISTANT_VECTORS_KIND=embedding", "ASSISTANT_WHISPER_KIND=transcription", "ASSISTANT_WHISPER_PRICE_MINUTE=0.006",
		"ASSISTANT_ECHO_PDF=on", "ASSISTANT_ECHO_AUDIO=on", "ASSISTANT_ECHO_CONTEXT_WINDOW=20000",
	}
	for _, p := range []string{"ASSISTANT_VECTORS", "ASSISTANT_WHISPER", "ASSISTANT_ECHO"} {
		environ = append(environ, p+"_PROTOCOL=openai", p+"_MODEL=m", p+"_BASE_URL="+provider.URL)
	}
	sh := serving(t, environ...)
	sh.ok("people", "add", "ada")
	sh.ok("grant", "ada", "--assistant", "vectors,whisper,echo", "--daily-cost", "1")
	saved := func(name, content string) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}

	o := sh.typing("\ufeffa cat\r\n\r\na dog").try("embed", "--as", "ada", "--agree")
	has(t, o.stdout+o.stderr, "[0,-0.012345679] [1,-0.012345679]", "2 tokens in")
	for name, mediaType := range map[string]string{"tone.m4a": "audio/mp4", "tone.webm": "audio/webm", "low.mp3": "audio/mpeg", "tone.ogg": "audio/ogg"} {
		o = sh.try("transcribe", "--as", "ada", "../../internal/audio/testdata/"+name)
		has(t, o.stdout+o.stderr, "A \ufffd[2J"+mediaType, "[2 s of audio, 0.0002 USD]")
	}
	sh.fails("audio.data: This audio/mp4 file is broken", "transcribe", "--as", "ada", saved("note.m4a", "no sound"))
	sh.fails("Call Embed", "ask", "--as", "ada", "-a", "vectors", "Hi")

	has(t, sh.ok("ask", "--as", "ada", "--schema", saved("s.json", "\ufeff{\"type\":\"array\",\"title\":\"猫\"}\r\n"), "--file", saved("a.PDF", "%PDF-1.7\n%%EOF"), "--file", "../../internal/audio/testdata/tone.wav", "Hi"),
		`[["text","file","input_audio"],"猫"]`)
	o = sh.try("ask", "--as", "ada", "--schema", `{"properties":{"a":{}}}`, "prose")
	if has(t, o.stderr, "does not enforce this schema", "not JSON"); o.code == 0 {
		t.Error("an answer that is no JSON passed")
	}
	sh.fails("is empty", "ask", "--as", "ada", "--schema", saved("s.json", ""), "Hi")
	has(t, sh.ok("check"), "answers two texts", "answers a recording", "answers a plain question, a PDF, a recording")
	has(t, sh.ok("setup"), "transcription", "0.006 a minute")
}
