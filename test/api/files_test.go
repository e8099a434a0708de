package api_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

func file(mediaType string, data []byte) *pb.Part {
	return &pb.Part{Kind: &pb.Part_File{File: &pb.InlineFile{MediaType: mediaType, Data: data}}}
}

func pdfOf(size int) *pb.Part {
	return file("application/pdf", slices.Concat([]byte("%PDF-1.7\n"), make([]byte, size), []byte("%%EOF\n")))
}

func wavOf(seconds float64) *pb.Part {
	return file("audio/x-wav", fakeprovider.WAV(100, make([]byte, int(100*seconds))))
}

func TestFilesGoOutInEachProtocolsForm(t *testing.T) {
	pdf, wav := base64.StdEncoding.EncodeToString(pdfOf(1).GetFile().GetData()), base64.StdEncoding.EncodeToString(wavOf(1).GetFile().GetData())
	url := `"data:application/pdf;base64,` + pdf + `"`
	for _, c := range []struct{ protocol, dialect, path, pdf, audio string }{
		{"anthropic", "", "messages.0.content.0", `{"type":"document","title":"document.pdf","source":{"type":"base64","media_type":"application/pdf","data":"` + pdf + `"}}`, ""},
		{"responses", "", "input.0.content.0", `{"type":"input_file","filename":"document.pdf","file_data":` + url + `}`, ""},
		{"openai", "", "messages.0.content.0", `{"type":"file","file":{"filename":"document.pdf","file_data":` + url + `}}`, `{"type":"input_audio","input_audio":{"format":"wav","data":"` + wav + `"}}`},
		{"openai", "mistral", "messages.0.content.0", `{"type":"document_url","document_name":"document.pdf","document_url":` + url + `}`, `{"type":"input_audio","input_audio":"` + wav + `"}`},
		{"gemini", "", "contents.0.parts.0.inlineData", `{"mimeType":"application/pdf","data":"` + pdf + `"}`, `{"mimeType":"audio/wav","data":"` + wav + `"}`},
	} {
		t.Run(c.protocol+c.dialect, func(t *testing.T) {
			w, ada := otherWorld(t, c.protocol, env{"DIALECT": c.dialect, "PDF": "on", "AUDIO": fmt.Sprint(c.audio != ""), "CONTEXT_WINDOW": "100000"})
			ada.answered(history("", user(pdfOf(1))))
			w.sentAs(t, c.path, c.pdf)
			a := ada.ask(history("", user(wavOf(1))))
			equal(t, slices.Contains(ada.offered().GetAssistants()[0].GetFileTypes(), "audio/wav"), c.audio != "")
			if c.audio == "" {
				equal(t, refused(t, a.err, "FILES_NOT_READ").field, "messages[0].parts[0].file.media_type")
			} else {
				w.sentAs(t, c.path, c.audio)
			}
		})
	}
}

func TestAPDFIsHeldAtTheProvidersCountOrTheWindowOrRefused(t *testing.T) {
	w := newWorld(t, env{"ASSISTANT_CLAUDE_PDF": "on"})
	ada, req := w.person("ada", noLimits(), "claude"), history("", user(pdfOf(10), text("Sum it up")))
	equal(t, refused(t, ada.ask(req).err, "PROVIDER_FAILED").facts["setting"], "ASSISTANT_CLAUDE_CONTEXT_WINDOW")
	w.counts(func(c *fakeprovider.Call) {
		c.Reply(400, `{"error":{"type":"invalid_request_error","message":"The PDF specified was not valid."}}`)
	})
	refused(t, ada.ask(req).err, "PROVIDER_REFUSED")
	equal(t, len(w.sent())+int(ada.total()[0]), 0)

	w.counts(func(c *fakeprovider.Call) { c.Count(50_000) })
	held, _ := ada.heldInput(req)
	equal(t, held, 50_508)
	equal(t, refused(t, w.person("ben", dailyTokens(40_000), "claude").ask(req).err, "QUESTION_OVER_BUDGET").facts["cause"], "files")

	// A later question needs no count of its own.
	w.reports(50_000, 1)
	ada.answered(req)
	w.counts(func(c *fakeprovider.Call) { c.Reply(500, `{}`) })
	held, _ = ada.heldInput(history("", user(pdfOf(10), text("Sum it up")), model(text("Yes")), user(text("And?"))))
	between(t, "held", held, 50_000, 50_200)

	w.restart(env{"ASSISTANT_LOCAL_PDF": "on", "ASSISTANT_LOCAL_CONTEXT_WINDOW": "128000"})
	held, _ = w.person("cleo", noLimits(), "local").heldInput(req)
	equal(t, held, 128_000)
	equal(t, strings.Contains(refused(t, w.person("dan", dailyTokens(100_000), "local").ask(req).err, "QUESTION_OVER_BUDGET").message, "whole context window"), true)
}

func TestAudioIsHeldAndCountedAtItsOwnPrice(t *testing.T) {
	w, ada := otherWorld(t, "gemini", env{"AUDIO": "on", "PRICE_INPUT": "0.3", "PRICE_OUTPUT": "0", "PRICE_AUDIO": "1"})
	req := history("", user(wavOf(99.5)))
	reports := func(details string) {
		w.answers(func(c *fakeprovider.Call) {
			c.Event(`{"candidates":[{"content":{"parts":[{"text":"Hi"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":3300,"candidatesTokenCount":1` + details + `}}`)
		})
	}
	reports(`,"promptTokensDetails":[{"modality":"TEXT","tokenCount":100},{"modality":"AUDIO","tokenCount":3200}]`)
	f := ada.answered(req).finished
	equal(t, [2]int64{f.GetUsage().GetAudioTokens(), f.GetCostMicros()}, [2]int64{3200, 3230})
	reports("") // the most that can be audio is then priced so
	equal(t, ada.answered(req).finished.GetCostMicros(), 3253)

	r := refused(t, w.person("ben", dailyCost(3200), "other").ask(req).err, "QUESTION_OVER_BUDGET")
	equal(t, [2]string{r.facts["cause"], r.facts["needed"]}, [2]string{"files", "3253"})
}

func TestABadFileIsRefusedByItsField(t *testing.T) {
	w, ada := otherWorld(t, "gemini", env{"PDF": "on", "AUDIO": "on", "CONTEXT_WINDOW": "1000000"})
	wav, pdf, named := wavOf(1).GetFile().GetData(), pdfOf(10).GetFile().GetData(), pdfOf(1)
	named.GetFile().Name = "a\r\nb"
	for _, c := range []struct {
		part          *pb.Part
		reason, field string
	}{
		{file("application/pdf", wav), "MALFORMED", ".data"}, {file("audio/mpeg", wav), "MALFORMED", ".data"}, {file("audio/wav", pdf), "MALFORMED", ".data"},
		{file("application/pdf", pdf[:12]), "MALFORMED", ".data"}, {file("audio/wav", nil), "MALFORMED", ".data"}, {named, "MALFORMED", ".name"},
		{file("text/plain", pdf), "FILES_NOT_READ", ".media_type"}, {file("", pdf), "FILES_NOT_READ", ".media_type"},
		{pdfOf(25 << 20), "TOO_LARGE", ".data"}, {wavOf(4*3600 + 1), "TOO_LARGE", ".data"},
	} {
		equal(t, refused(t, ada.ask(history("", user(text("Hi"), c.part))).err, c.reason).field, "messages[0].parts[1].file"+c.field)
	}
	equal(t, refused(t, ada.ask(history("", user(copies(21, pdfOf(1))...))).err, "TOO_LARGE").facts["limit"], "max_files")
	refused(t, ada.ask(history("", user(text("Hi")), model(pdfOf(1)), user(text("Hi")))).err, "MALFORMED")
	equal(t, len(w.sent()), 0)
	ada.answered(history("", user(file("Audio/WAV; codecs=1", wav))))
}

func TestAStoredFileIsLeftOutForAnAssistantThatCannotReadIt(t *testing.T) {
	w := newWorld(t, conversationsOn, env{"ASSISTANT_LOCAL_AUDIO": "on"})
	k := w.person("ada", noLimits(), "local", "claude").talk("")
	send := func(assistant string, parts ...*pb.Part) error {
		_, err := k.SendTurn(k.ctx, &pb.SendTurnRequest{ConversationId: k.id, Assistant: assistant, Message: user(parts...)})
		if err == nil {
			k.rest()
		}
		return err
	}
	equal(t, refused(t, send("claude", wavOf(1)), "FILES_NOT_READ").field, "message.parts[0].file.media_type")
	must(t, send("local", wavOf(1)))
	must(t, send("claude", text("And?")))
	w.sentAs(t, "messages.0.content.0.text", `"(An earlier file is left out here.)"`)
	must(t, send("local", copies(19, wavOf(1))...))
	w.sentAs(t, "messages.0.content.0.type", `"input_audio"`)
	must(t, send("local", wavOf(1)))
	w.sentAs(t, "messages.0.content", `"(An earlier file is left out here.)"`)
}
