package llm

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	maxVectorBytes = MaxInputs * maxDimensions * 4
	// maxVectorsReply allows for 40 bytes of indented JSON to a number.
	maxVectorsReply = 10 * maxVectorBytes
)

// vectors has a place for each of an embedding's inputs.
type vectors struct {
	all          [][]float32
	count, bytes int
	// dimensions is what was asked for, or else what the first one has.
	dimensions int
}

// Members is the Framing of one large JSON object, which it never holds whole. Each member is a frame,
// as an object of its own, and so is each item of a list of vectors. The last frame is [DONE].
func Members(body io.Reader, _ int, handle func(Frame)) (read func() error) {
	d := json.NewDecoder(io.LimitReader(body, maxVectorsReply))
	var key string
	var value json.RawMessage
	var frame []byte
	begun, inList := false, false
	step := func() error {
		if inList && !d.More() {
			inList = false
			_, err := d.Token()
			return err
		}
		if !inList {
			token, err := d.Token()
			switch {
			case err != nil:
				return err
			case !begun && token != json.Delim('{'):
				return io.EOF
			case !begun:
				begun = true
				return nil
			case token == json.Delim('}'):
				handle(Frame{Data: rawjson.Value("[DONE]")})
				return nil
			}
			if key, _ = token.(string); slices.Contains(vectorLists, key) {
				token, err = d.Token()
				inList = token == json.Delim('[')
				return err
			}
		}
		err := d.Decode(&value)
		if err == nil {
			frame = append(append(append(strconv.AppendQuote(append(frame[:0], '{'), key), ':'), value...), '}')
			handle(Frame{Data: frame})
		}
		return err
	}
	return func() error {
		err := step()
		if _, broken := errors.AsType[*json.SyntaxError](err); broken || errors.Is(err, io.ErrUnexpectedEOF) {
			return io.EOF // before its end
		}
		return err
	}
}

// vectorLists are OpenAI's, Gemini's and Vertex's.
var vectorLists = []string{"data", "embeddings", "predictions"}

// VectorDecoder decodes the Members of a reply with embeddings, in the names of any protocol.
// With bytes, base64 has one for each number, as it also has where its length says so.
func VectorDecoder(acc *Accumulator, bytes bool) func(rawjson.Value) {
	var itemized int64
	return func(frame rawjson.Value) {
		for key, value := range frame.Fields() {
			switch name := string(key); {
			case name == "embedding", slices.Contains(vectorLists, name):
				vector := value.Get("embeddings").Or(value) // Vertex's
				acc.addVector(value.Get("index"), vector.Get("embedding").Or(vector.Get("values")), bytes)
				if n := CountOf(vector.Get("statistics", "token_count")).N; n > 0 {
					itemized += n
				}
			case name == "usage", name == "usageMetadata":
				r := ReadReport(value)
				acc.Report(Report{Input: r.Input.higher(r.Total), Output: Count{Known: true}, Total: r.Total, BilledMicros: r.BilledMicros})
			case name == "model":
				acc.Model(value)
			case name == "provider":
				acc.Lane(value)
			case name == "id":
				acc.ID(value)
			case name == "error" && value.Exists():
				acc.Fail(frame)
			}
		}
		if string(frame) != "[DONE]" || acc.isEmpty() {
			return
		}
		if itemized > 0 {
			acc.Report(Report{Input: Count{itemized, true}})
		}
		if acc.End(); acc.vectors.count < len(acc.vectors.all) {
			acc.failWith(refusal.ProviderFailed, "the reply lacks a vector for some input")
		}
	}
}

func (acc *Accumulator) addVector(index, numbers rawjson.Value, bytes bool) {
	v := &acc.vectors
	place, indexed := index.Int()
	if !indexed {
		place = int64(v.count)
	}
	vector := vectorOf(numbers, v.dimensions, bytes)
	if v.count++; v.dimensions == 0 {
		v.dimensions = len(vector)
	}
	switch {
	case len(vector) == 0 || place >= int64(len(v.all)) || v.all[place] != nil:
		acc.failWith(refusal.ProviderFailed, "the reply has a vector that is broken or out of place")
	case len(vector) != v.dimensions:
		acc.failWith(refusal.ProviderFailed, fmt.Sprintf("the model gave %d dimensions in place of %d", len(vector), v.dimensions))
	default:
		v.all[place], v.bytes, acc.retained = vector, v.bytes+4*len(vector), acc.retained+4*len(vector)
	}
}

func (acc *Accumulator) failWith(reason refusal.Reason, cause string) {
	if acc.fault == nil {
		acc.fault = &fault{reason: reason, cause: cause}
	}
}

// vectorOf reads a list of numbers or base64. It returns nil unless all are finite.
func vectorOf(v rawjson.Value, dimensions int, oneByteEach bool) (vector []float32) {
	data, err := base64.StdEncoding.DecodeString(v.String())
	switch {
	case err != nil:
	case v.IsArray():
		vector = make([]float32, 0, bytes.Count(v, []byte(","))+1)
		for item := range v.Items() {
			n, err := strconv.ParseFloat(string(item), 32)
			if err != nil {
				return nil
			}
			vector = append(vector, float32(n))
		}
	case oneByteEach || len(data) == dimensions:
		vector = make([]float32, len(data))
		for i, b := range data {
			vector[i] = float32(int8(b))
		}
	case len(data)%4 == 0:
		vector = make([]float32, len(data)/4)
		for i := range vector {
			vector[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
		}
	}
	if slices.ContainsFunc(vector, func(n float32) bool { return math.IsNaN(float64(n)) || math.IsInf(float64(n), 0) }) {
		return nil
	}
	return vector
}
