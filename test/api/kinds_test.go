package api_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/demo/fakeprovider"
)

var allKinds = env{
	"ASSISTANTS":             "vectors whisper scribe claude",
	"ASSISTANT_VECTORS_KIND": "embedding", "ASSISTANT_VECTORS_PROTOCOL": "openai", "ASSISTANT_VECTORS_MODEL": "text-embedding-3-small",
	"ASSISTANT_VECTORS_BASE_URL": "http://vectors.test", "ASSISTANT_VECTORS_PRICE_INPUT": "2",
	"ASSISTANT_WHISPER_KIND": "transcription", "ASSISTANT_WHISPER_PROTOCOL": "openai", "ASSISTANT_WHISPER_MODEL": "whisper-1",
	"ASSISTANT_WHISPER_BASE_URL": "http://audio.test", "ASSISTANT_WHISPER_PRICE_MINUTE": "0.006",
	"ASSISTANT_SCRIBE_KIND": "transcription", "ASSISTANT_SCRIBE_PROTOCOL": "openai", "ASSISTANT_SCRIBE_MODEL": "gpt-4o-transcribe",
	"ASSISTANT_SCRIBE_BASE_URL": "http://audio.test", "ASSISTANT_SCRIBE_PRICE_INPUT": "2.5", "ASSISTANT_SCRIBE_PRICE_AUDIO": "6", "ASSISTANT_SCRIBE_PRICE_OUTPUT": "10",
}

func kindsWorld(t *testing.T, more ...env) *world {
	w := newWorld(t, append(more, allKinds)...)
	w.answers(func(c *fakeprovider.Call) {
		switch {
		case c.Embeds():
			c.Embed(int(cmp.Or(c.Get("dimensions").Int(), 2)), 5)
		case c.Transcribes() && c.Form()["model"] == "whisper-1":
			c.TimedTranscript("Hello", 4)
		case c.Transcribes():
			c.Transcript("Hello", fakeprovider.Usage{Input: 37, Output: 12})
		default:
			c.Answer(fakeprovider.Usage{Input: 10, Output: 1}, "Hi")
		}
	})
	return w
}

func (c *caller) embed(assistant string, inputs ...string) (*pb.EmbedResponse, error) {
	return c.Embed(c.ctx, &pb.EmbedRequest{Assistant: assistant, Inputs: inputs})
}

func (c *caller) transcribe(assistant string, audio *pb.Part) (*pb.TranscribeResponse, error) {
	return c.Transcribe(c.ctx, &pb.TranscribeRequest{Assistant: assistant, Audio: audio.GetFile()})
}

func TestEmbeddingsAndTranscriptionsTakeThePathOfAQuestion(t *testing.T) {
	w := kindsWorld(t)
	ada := w.known("ada")
	both := func() [2]string {
		return [2]string{refusalOf(errOf(ada.embed("", "a"))).reason, refusalOf(errOf(ada.transcribe("", wavOf(3.7)))).reason}
	}
	equal(t, both(), [2]string{"NOT_GRANTED", "NOT_GRANTED"})
	ada.granted(dailyCost(0), "vectors", "whisper", "scribe")
	equal(t, both(), [2]string{"NOT_AGREED", "NOT_AGREED"})
	ada.agrees("vectors")
	ada.agrees("whisper")
	equal(t, both(), [2]string{"LIMIT_REACHED", "LIMIT_REACHED"})
	equal(t, len(w.sent()), 0)
	ada.granted(dailyCost(50_000), "vectors")

	req := &pb.EmbedRequest{Inputs: []string{"a cat", "a dog"}, Dimensions: 3, Label: "search", RequestId: "once"}
	vectors, err := ada.Embed(ada.ctx, req)
	must(t, err)
	equal(t, vectors.GetEmbeddings(), []*pb.Embedding{{Values: []float32{0, -0.012345679, -0.012345679}}, {Values: []float32{1, -0.012345679, -0.012345679}}})
	w.sentAs(t, "@this", `{"model":"text-embedding-3-small","input":["a cat","a dog"],"dimensions":3}`)
	equal(t, refused(t, errOf(ada.Embed(ada.ctx, req)), "ALREADY_ASKED").facts["question_id"], vectors.GetQuestionId())

	audio := wavOf(3.7).GetFile()
	timed, err := ada.Transcribe(ada.ctx, &pb.TranscribeRequest{Audio: audio, Language: "pt-BR"})
	must(t, err)
	equal(t, w.lastSent().Form(), map[string]string{"model": "whisper-1", "language": "pt", "file": string(audio.GetData()), "file.name": "audio.wav", "file.type": "audio/wav"})
	equal(t, timed.GetUsage(), &pb.Usage{AudioSeconds: new(int64(4))})
	counted, err := ada.transcribe("scribe", wavOf(3.7))
	must(t, err)
	equal(t, [2]string{timed.GetText(), counted.GetText()}, [2]string{"Hello", "Hello"})
	equal(t, [3]int64{vectors.GetCostMicros(), timed.GetCostMicros(), counted.GetCostMicros()}, [3]int64{10, 400, 37*6 + 120})
	equal(t, counted.GetUsedToday(), &pb.Use{CostMicros: 752, Tokens: 54})
	equal(t, ada.total(), [5]int64{3, 0, 42, 12, 752})

	log, err := w.operator().ListQuestions(t.Context(), &pb.ListQuestionsRequest{})
	must(t, err)
	var rows []string
	for _, q := range log.GetQuestions() {
		rows = append(rows, fmt.Sprint(q.GetAssistant(), q.GetLabel(), " ", q.GetAudioTokens(), q.GetAudioSeconds()))
	}
	equal(t, rows, []string{"scribe 37 0", "whisper 0 4", "vectorssearch 0 0"})
	w.block("ada")
	equal(t, both(), [2]string{"BLOCKED", "BLOCKED"})
}

func TestOnlyAssistantsThatChatAreInTheReleasedListOrTheDefault(t *testing.T) {
	w := kindsWorld(t, conversationsOn)
	ada := w.person("ada", noLimits(), "vectors", "whisper", "claude")
	offered := ada.offered()
	other := offered.GetOtherAssistants()
	equal(t, [2]int{len(offered.GetAssistants()), len(other)}, [2]int{1, 2})
	equal(t, [3]string{offered.GetAssistants()[0].GetKind(), other[0].GetKind(), other[1].GetKind()}, [3]string{"chat", "embedding", "transcription"})
	equal(t, [2]int32{other[0].GetSizeLimits().GetMaxInputs(), other[1].GetSizeLimits().GetMaxFileBytes()}, [2]int32{2048, 25 << 20})
	equal(t, ada.answered(question("", "Hi")).started.GetAssistant(), "claude")
	equal(t, ada.talk("").get().GetAssistant(), "claude")
	for _, err := range []error{
		ada.ask(question("vectors", "Hi")).err, errOf(ada.embed("claude", "a")), errOf(ada.transcribe("vectors", wavOf(1))),
		errOf(ada.CreateConversation(ada.ctx, &pb.CreateConversationRequest{Assistant: "whisper"})),
	} {
		equal(t, refused(t, err, "NOT_SUPPORTED").field, "assistant")
	}
	ben := w.person("ben", noLimits(), "vectors")
	refused(t, ben.ask(question("", "Hi")).err, "NOT_GRANTED")
	refused(t, errOf(ben.transcribe("claude", wavOf(1))), "NOT_GRANTED")

	// A plan's rules for chat leave the other kinds alone.
	w.setPlan(&pb.Plan{Id: "strict", Assistants: []string{"scribe", "claude"}, ModesOnly: true, MaxOutputTokens: new(int32(10))})
	must(t, errOf(w.member("cleo", "strict").agreeing("scribe").transcribe("", wavOf(1))))
}

func (c *caller) agreeing(assistant string) *caller {
	c.agrees(assistant)
	return c
}

func TestBadInputForTheOtherKindsIsRefusedBeforeAnythingIsSent(t *testing.T) {
	w := kindsWorld(t)
	ada := w.person("ada", dailyCost(25_000), "vectors", "whisper", "scribe")
	for want, err := range map[string]error{
		"MALFORMED inputs":                errOf(ada.embed("")),
		"MALFORMED inputs[1]":             errOf(ada.embed("", "a", " \n")),
		"TOO_LARGE inputs":                errOf(ada.embed("", slices.Repeat([]string{"a"}, 2049)...)),
		"TOO_LARGE inputs[0]":             errOf(ada.embed("", english(4_000_001))),
		"MALFORMED dimensions":            errOf(ada.Embed(ada.ctx, &pb.EmbedRequest{Inputs: []string{"a"}, Dimensions: -1})),
		"MALFORMED audio":                 errOf(ada.transcribe("", nil)),
		"MALFORMED audio.data":            errOf(ada.transcribe("", file("audio/mp4", wavOf(1).GetFile().GetData()))),
		"FILES_NOT_READ audio.media_type": errOf(ada.transcribe("", pdfOf(1))),
		"MALFORMED language":              errOf(ada.Transcribe(ada.ctx, &pb.TranscribeRequest{Audio: wavOf(1).GetFile(), Language: "English\r\n"})),
		"QUESTION_OVER_BUDGET inputs":     errOf(ada.embed("", english(20_000))),
		"QUESTION_OVER_BUDGET audio":      errOf(ada.transcribe("whisper", wavOf(251))),
	} {
		r := refusalOf(err)
		equal(t, r.reason+" "+r.field+r.facts["cause"], want)
	}
	// The model's most output is held, since a transcript takes no ceiling.
	refused(t, errOf(w.person("ben", dailyCost(19_000), "scribe").transcribe("", wavOf(1))), "LIMIT_REACHED")
	equal(t, len(w.sent()), 0)
	must(t, errOf(ada.transcribe("whisper", wavOf(249))))
}

func TestARepliesFaultsAreFailuresAndWhatItReportsIsCounted(t *testing.T) {
	w := kindsWorld(t)
	const usage = `,"usage":{"total_tokens":7}}`
	for reply, want := range map[string][2]int64{
		`{"data":[{"embedding":[1,2]}]` + usage:                                         {0, 7},
		`{"data":[{"embedding":[1,2]},{"embedding":[1]}]` + usage:                       {0, 7},
		`{"data":[{"index":0,"embedding":[1,2]},{"index":0,"embedding":[1,2]}]` + usage: {0, 7},
		`{"data":[{"embedding":[1,2]},{"embedding":[1,null]}]` + usage:                  {0, 7},
		`{"data":[{"embedding":[1,2]},{"embed`:                                          {1, 7},
		`<html>Sign in</html>`:                                                          {0, 0},
		`{"error":{"message":"Oops"}}`:                                                  {0, 0},
	} {
		w.answers(func(c *fakeprovider.Call) { c.Reply(200, reply) })
		w.passes(time.Minute) // and any cool-down with it
		ada := w.person(reply, noLimits(), "vectors")
		refused(t, errOf(ada.embed("", "one", "two")), "PROVIDER_FAILED")
		total := ada.total()
		equal(t, [2]int64(total[1:3]), want)
	}
	ada := w.person("ada", noLimits(), "vectors", "whisper", "scribe")
	w.answers(func(c *fakeprovider.Call) { c.Fail("api_error", "As a stream") })
	w.passes(time.Minute)
	refused(t, errOf(ada.embed("", "one")), "PROVIDER_FAILED")
	equal(t, ada.total(), [5]int64{1})
	w.passes(time.Minute)
	w.answers(func(c *fakeprovider.Call) {
		c.Reply(200, `{"data":[{"index":1,"embedding":[2]},{"index":0,"embedding":[1]}]}`)
	})
	vectors, err := ada.embed("", "one", "two")
	must(t, err)
	equal(t, vectors.GetEmbeddings(), []*pb.Embedding{{Values: []float32{1}}, {Values: []float32{2}}})
	equal(t, vectors.GetUsage().GetEstimated(), true)

	// What a provider does not count, or counts in another unit than it is priced in, is measured.
	for _, c := range []struct {
		assistant, reply string
		cost             int64
	}{{"whisper", `{"text":""}`, 1000}, {"scribe", `{"text":"word","usage":{"type":"duration","seconds":10}}`, 187*6 + 4*2.5 + 10}} {
		w.answers(func(call *fakeprovider.Call) { call.Reply(200, c.reply) })
		heard, err := ada.transcribe(c.assistant, wavOf(9.5))
		must(t, err)
		equal(t, [2]any{heard.GetUsage().GetEstimated(), heard.GetCostMicros()}, [2]any{true, c.cost})
	}
	w.answers(func(c *fakeprovider.Call) { c.Reset() })
	before := ada.total()[4]
	refused(t, errOf(ada.transcribe("whisper", wavOf(9.5))), "PROVIDER_FAILED")
	equal(t, ada.total()[4]-before, 1000)
}

func TestTheMostEmbeddingsComeWholeWithinThePersonsShare(t *testing.T) {
	w := kindsWorld(t)
	req := &pb.EmbedRequest{Inputs: slices.Repeat([]string{"a"}, 2048), Dimensions: 600}
	ada := w.person("ada", noLimits(), "vectors")
	reply, err := ada.Embed(ada.ctx, req, grpc.MaxCallRecvMsgSize(8<<20))
	must(t, err)
	equal(t, reply.GetEmbeddings()[2047].GetValues()[:2], []float32{2047, -0.012345679})

	// The reply counts before it is asked for.
	w.restart(allKinds, env{"STIPEND_PERSON_MAX_BUFFERED_MIB": "6"})
	gate := make(chan struct{})
	w.answers(func(c *fakeprovider.Call) { <-gate; c.Reply(400, `{}`) })
	errs := all(2, func() error { return errOf(ada.Embed(ada.ctx, req)) })
	refused(t, <-errs, "TOO_MANY_AT_ONCE")
	close(gate)
	refused(t, <-errs, "PROVIDER_REFUSED")
}

func TestSettingsThatAKindCannotDoAreNamed(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	for _, c := range []struct {
		protocol, names string
		more            env
	}{
		{"openai", "KIND", env{"KIND": "embeddings"}}, {"anthropic", "KIND", env{"KIND": "embedding"}}, {"gemini", "KIND", env{"KIND": "transcription"}},
		{"openai", "PRICE_MINUTE", env{"PRICE_MINUTE": "1"}}, {"openai", "PRICE_MINUTE", env{"KIND": "transcription", "PRICE_MINUTE": "1", "PRICE_INPUT": "1"}},
		{"openai", "PRICE_OUTPUT", env{"KIND": "transcription", "PRICE_INPUT": "1"}}, {"openai", "IMAGES", env{"KIND": "embedding", "IMAGES": "on"}},
		{"responses", "AUDIO", env{"AUDIO": "on"}}, {"openai", "PDF", env{"PDF": "on"}}, {"openai", "PRICE_INPUT", env{"PRICE_AUDIO": "1"}},
	} {
		_, err := w.settings(assistantEnv(c.protocol, c.more))
		if !strings.Contains(fmt.Sprint(err), "ASSISTANT_OTHER_"+c.names+":") {
			t.Errorf("%s with %v: %v", c.protocol, c.more, err)
		}
	}
}

// The recordings are other projects' data, and are not in this repository.
func TestRecordedRepliesOfAllKindsGiveTheirResults(t *testing.T) {
	const folder = "../../../shared/recordings-more/"
	wav, err := os.ReadFile(folder + "media/wrong-length.wav")
	if err != nil {
		t.Skip("the recordings are not here")
	}
	pdf, err := os.ReadFile(folder + "media/small.pdf")
	must(t, err)
	for _, kind := range []string{"embeddings", "transcription", "schema", "files"} {
		wants, _ := filepath.Glob(folder + kind + "/*.want.json")
		for _, path := range wants {
			t.Run(kind+"/"+filepath.Base(path), func(t *testing.T) { replayKind(t, kind, path, wav, pdf) })
		}
	}
}

func replayKind(t *testing.T, kind, path string, wav, pdf []byte) {
	data, err := os.ReadFile(path)
	must(t, err)
	want := gjson.ParseBytes(data)
	replies, _ := filepath.Glob(strings.TrimSuffix(path, "want.json") + "[js]s[oe]*")
	reply, err := os.ReadFile(replies[0])
	must(t, err)
	body, protocol := want.Get("request.body"), want.Get("protocol").String()
	settings := env{"MODEL": cmp.Or(body.Get("model").String(), want.Get("request.form.model").String(), "recorded")}
	switch {
	case kind == "embeddings":
		settings["KIND"] = "embedding"
	case kind == "transcription" && protocol == "openai":
		if settings["KIND"] = kind; !want.Get("input_tokens").Bool() {
			settings["PRICE_MINUTE"] = "0.006"
		}
	default:
		settings["PDF"], settings["CONTEXT_WINDOW"], settings["AUDIO"] = "on", "200000", fmt.Sprint(protocol == "openai" || protocol == "gemini")
	}
	w, ada := otherWorld(t, protocol, settings)
	w.answers(func(c *fakeprovider.Call) {
		if filepath.Ext(replies[0]) == ".sse" {
			c.Raw(string(reply))
		} else {
			c.Reply(int(want.Get("status").Int()), string(reply))
		}
	})

	var said string
	var usage *pb.Usage
	switch settings["KIND"] {
	case "embedding":
		dimensions := body.Get("dimensions").Int() + body.Get("output_dimension").Int()
		var got *pb.EmbedResponse
		got, err = ada.Embed(ada.ctx, &pb.EmbedRequest{Inputs: slices.Repeat([]string{"a"}, int(max(want.Get("embeddings.count").Int(), 1))), Dimensions: int32(dimensions)})
		var first, wanted [][]float32
		for _, e := range got.GetEmbeddings() {
			first = append(first, e.GetValues()[:3])
			equal(t, int64(len(e.GetValues())), want.Get("embeddings.dimensions").Int())
		}
		_ = json.Unmarshal([]byte(want.Get("embeddings.first_values").Raw), &wanted)
		equal(t, first, wanted)
		usage = got.GetUsage()
	case "transcription":
		var got *pb.TranscribeResponse
		got, err = ada.transcribe("", file("audio/wav", wav))
		said, usage = got.GetText(), got.GetUsage()
	default:
		req := history("", user(file("application/pdf", pdf)))
		if kind == "schema" {
			req.ResponseSchemaJson = cardSchema
		} else if strings.Contains(path, "audio") {
			req.Messages = []*pb.Message{user(file("audio/wav", wav))}
		}
		a := ada.ask(req)
		said, usage, err = a.text, a.finished.GetUsage(), a.err
		equal(t, a.finished.GetBadJson(), false)
	}
	if failure := want.Get("failure").String(); failure != "" {
		refused(t, err, map[string]string{"context_overflow": "CONTEXT_OVERFLOW", "refused": "PROVIDER_REFUSED"}[failure])
		equal(t, ada.total(), [5]int64{1})
		return
	}
	must(t, err)
	equal(t, said, want.Get("text").String())
	equal(t, usage.GetEstimated(), !want.Get("input_tokens").Bool() && !want.Get("seconds").Bool())
	for name, got := range map[string]*int64{
		"input_tokens": &usage.InputTokens, "output_tokens": &usage.OutputTokens, "cached_tokens": usage.CachedTokens,
		"reasoning_tokens": usage.ReasoningTokens, "audio_tokens": usage.AudioTokens, "seconds": usage.AudioSeconds,
	} {
		if n := want.Get(name); n.Type == gjson.Number && (got == nil || *got != n.Int()) {
			t.Errorf("%s is not %v in %v", name, n, usage)
		}
	}
}
