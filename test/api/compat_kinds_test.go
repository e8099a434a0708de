package api_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"mime/multipart"
	"net/http"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

func (c *caller) embeds(body string) page {
	c.w.t.Helper()
	return c.post("/v1/embeddings", body)
}

// uploads posts a file of no stated type, and fields as names and values.
func (c *caller) uploads(name string, data []byte, fields ...string) page {
	c.w.t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	if name != "" {
		file, err := form.CreateFormFile("file", name)
		must(c.w.t, err)
		must(c.w.t, errOf(file.Write(data)))
	}
	for i := 0; i < len(fields); i += 2 {
		must(c.w.t, form.WriteField(fields[i], fields[i+1]))
	}
	must(c.w.t, form.Close())
	return c.fetch(http.MethodPost, "/v1/audio/transcriptions", &body, "Content-Type", form.FormDataContentType())
}

func TestEmbeddingsComeAsFloatsOrBase64WithTheFiguresOfEmbed(t *testing.T) {
	w := kindsWorld(t)
	ada, ben := w.person("ada", noLimits(), "vectors", "claude"), w.person("ben", noLimits(), "vectors")
	want, err := ben.Embed(ben.ctx, &pb.EmbedRequest{Inputs: []string{"a", "b"}, Dimensions: 3})
	must(t, err)
	const request = `{"model":"text-embedding-3-small","input":["a","b"],"dimensions":3,"user":"mallory"`
	floats := ada.embeds(request + `}`)
	conforms(t, "/v1/embeddings", floats)
	equal(t, floats.get("data.1"), `{"object":"embedding","index":1,"embedding":[1,-0.012345679,-0.012345679]}`)
	equal(t, []string{floats.get("usage.prompt_tokens"), floats.header.Get("Stipend-Cost-Micros")}, []string{"5", "10"})
	equal(t, ada.total(), ben.total())
	equal(t, w.lastSent().Get("user").Str != "mallory", true)

	packed, err := base64.StdEncoding.DecodeString(ada.embeds(request + `,"encoding_format":"base64"}`).get("data.1.embedding"))
	must(t, err)
	values := make([]float32, len(packed)/4)
	must(t, errOf(binary.Decode(packed, binary.LittleEndian, values)))
	equal(t, values, want.GetEmbeddings()[1].GetValues())
	equal(t, ada.embeds(`{"model":"vectors","input":"a"}`).get("data.#"), "1")

	for body, want := range map[string]string{
		`{"input":[[1,2]]}`: "400 NOT_SUPPORTED input", `{"input":["a",""]}`: "400 MALFORMED input[1]", `{"input":[]}`: "400 MALFORMED input",
		`{"input":"a","encoding_format":"int8"}`: "400 MALFORMED encoding_format", `{"input":"a","model":"claude"}`: "400 NOT_SUPPORTED model",
	} {
		equal(t, ada.embeds(body).fault(), want)
	}
	mentions(t, ada.sends(chatFront, form{front: chatFront}.request("vectors", "")).body, "/v1/embeddings")
	ada.granted(dailyCost(0), "vectors")
	equal(t, ada.embeds(`{"input":"a"}`).fault(), "402 LIMIT_REACHED")
	equal(t, len(w.sent()), 4)
}

func TestATranscriptComesInEachFormWithTheFiguresOfTranscribe(t *testing.T) {
	w := kindsWorld(t)
	ada, ben, wav := w.person("ada", noLimits(), "whisper", "scribe"), w.person("ben", noLimits(), "whisper", "scribe"), wavOf(3.5).GetFile().GetData()
	for model, usage := range map[string]string{"whisper": "usage.seconds=4", "scribe": "usage.total_tokens=49"} {
		must(t, errOf(ben.transcribe(model, wavOf(3.5))))
		p := ada.uploads("blob", wav, "model", model, "language", "de", "prompt", "Names")
		conforms(t, "/v1/audio/transcriptions", p)
		equal(t, p.get("[@this].#("+usage+").text"), "Hello")
		equal(t, p.header.Get("Stipend-Ignored-Options"), "prompt")
		equal(t, []string{w.lastSent().Form()["language"], w.lastSent().Form()["file"]}, []string{"de", string(wav)})
		equal(t, ada.total(), ben.total())
	}
	equal(t, ada.uploads("a.wav", wav, "model", "whisper-1", "response_format", "text").body, "Hello\n")
	verbose := ada.uploads("a.wav", wav, "model", "whisper-1", "response_format", "verbose_json")
	conforms(t, "verbose_json", verbose)
	equal(t, verbose.get("[text,duration]"), `["Hello",3.5]`)
	streamed := ada.uploads("a.wav", wav, "model", "scribe", "stream", "true")
	conforms(t, "/v1/audio/transcriptions", streamed)
	equal(t, streamed.data()[0].Get("delta").Str+streamed.data()[1].Get("text").Str, "HelloHello")

	sent := len(w.sent())
	equal(t, ada.uploads("", nil, "model", "whisper").fault(), "400 MALFORMED file")
	equal(t, ada.uploads("a.wav", []byte("no sound"), "model", "whisper").fault(), "400 MALFORMED file")
	equal(t, ada.uploads("a.wav", wav, "response_format", "srt").fault(), "400 NOT_SUPPORTED response_format")
	equal(t, ada.uploads("a.wav", wav, make([]string, 400)...).fault(), "400 MALFORMED")
	equal(t, ada.post("/v1/audio/transcriptions", `{"model":"whisper"}`).fault(), "400 MALFORMED")
	equal(t, len(w.sent()), sent)
}

func TestModelsAreTheCallersAssistantsInEachVendorsShape(t *testing.T) {
	w := kindsWorld(t)
	ada := w.known("ada")
	equal(t, ada.fetch(http.MethodGet, "/v1/models", nil).get("data"), "[]")
	ada.granted(noLimits(), "vectors", "claude")
	ada.agrees("claude")
	list := ada.fetch(http.MethodGet, "/v1/models", nil)
	conforms(t, "/v1/models", list)
	equal(t, list.get("data.#.[id,stipend.kind,stipend.agreed]"), `[["vectors","embedding",false],["claude","chat",true]]`)
	list = ada.fetch(http.MethodGet, "/v1/models", nil, "Anthropic-Version", "2023-06-01")
	equal(t, list.get("[data.#.[id,type,display_name],has_more,last_id]"), `[[["claude","model","Claude"]],false,"claude"]`)
	for name, want := range map[string]string{"claude": "200 claude", "claude-test": "200 claude", "whisper": "404 ", "a/b": "404 "} {
		p := ada.fetch(http.MethodGet, "/v1/models/"+name, nil)
		conforms(t, "/v1/models/", p)
		equal(t, fmt.Sprint(p.status, " ", p.get("id")), want)
	}
}
