package rawjson_test

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stipend/stipend/internal/llm/rawjson"
)

// walk turns a Value into what encoding/json makes of it, and false where a key
// has an escape, which Fields leaves as it is.
func walk(v rawjson.Value) (out any, plain bool) {
	plain = true
	inner := func(v rawjson.Value) any {
		out, ok := walk(v)
		plain = plain && ok
		return out
	}
	switch {
	case v.IsObject():
		object := map[string]any{}
		for key, value := range v.Fields() {
			object[string(key)] = inner(value)
			plain = plain && !strings.Contains(string(key), `\`)
		}
		out = object
	case v.IsArray():
		array := []any{}
		for item := range v.Items() {
			array = append(array, inner(item))
		}
		out = array
	case v.IsString():
		// One more piece brings out a half character at the end.
		var text rawjson.Text
		text.Add(v)
		text.Add(rawjson.Value(`"."`))
		out = strings.TrimSuffix(text.String(), ".")
	default:
		_ = json.Unmarshal(v, &out)
	}
	return out, plain
}

func FuzzReadingAgreesWithEncodingJSON(f *testing.F) {
	f.Add([]byte(` { "a" : [1, -2.5e3, true, null, {}, []], "b":"}\"\\", "":{"c":"\ud83d\udc08\udc08\u00e9\n\/\ud83d"} } `))
	f.Add([]byte(`{"a":["cut`))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, whole := rawjson.Parse(data)
		got, plain := walk(v)
		var want any
		if !plain || !utf8.Valid(data) || json.Unmarshal(data, &want) != nil {
			return
		}
		if !reflect.DeepEqual(got, want) || whole != (v.IsObject() || v.IsArray()) {
			t.Errorf("got %#v (whole: %t), want %#v", got, whole, want)
		}
	})
}

func FuzzWritingCanBeReadBack(f *testing.F) {
	f.Add("a\"\\\n\t\x00犬\xff", []byte("1234567"))
	f.Add("", []byte{})
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		image := rawjson.Base64{Prefix: text, Data: data}
		body := rawjson.Encode(rawjson.Object{"a": []any{text, image, image, nil, true, int64(-3), rawjson.Raw("{}")}})
		out, _ := io.ReadAll(body.Reader())
		if err := iotest.TestReader(body.Reader(), out); err != nil {
			t.Error(err)
		}
		valid := string([]rune(text))
		url := valid + base64.StdEncoding.EncodeToString(data)
		var got struct{ A []any }
		err := json.Unmarshal(out, &got)
		if want := []any{valid, url, url, nil, true, -3.0, map[string]any{}}; err != nil || !reflect.DeepEqual(got.A, want) || body.Len() != int64(len(out)) {
			t.Errorf("wrote %q as %d bytes: %v", out, body.Len(), err)
		}
	})
}

func TestInt(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "42": 42, "7.0": 7, "": -1, "-1": -1, "1.5": -1, `"1"`: -1, "null": -1, "9223372036854775808": -1} {
		if got, ok := rawjson.Value(text).Int(); ok != (want >= 0) || ok && got != want {
			t.Errorf("%s: got %d, %t", text, got, ok)
		}
	}
}

func TestReadingAllocatesNothing(t *testing.T) {
	v := rawjson.Value(`{"a":"b","list":[{"n":1},{"n":2}]}`)
	var sum int64
	allocs := testing.AllocsPerRun(9, func() {
		for item := range v.Get("list").Items() {
			n, _ := item.Get("n").Int()
			sum += n
		}
	})
	if allocs != 0 || sum != 30 {
		t.Errorf("%v allocations, sum %d", allocs, sum)
	}
}

func TestALongStringIsEscapedAsItIsRead(t *testing.T) {
	long := strings.Repeat("\"猫\"\n\x01\\", 20_000)
	object := rawjson.Object{"a": long, "b": "short"}
	text := object.String()
	var back map[string]string
	if err := json.Unmarshal([]byte(text), &back); err != nil || back["a"] != long || back["b"] != "short" {
		t.Errorf("it did not come back: %v", err)
	}
	if got := rawjson.Encode(object).Len(); got != int64(len(text)) {
		t.Errorf("%d bytes were announced as %d", len(text), got)
	}
}

func TestEveryValueWithAJSONFormIsWritten(t *testing.T) {
	type name string
	for want, v := range map[string]any{
		`[0.7,0.1,1e+21,2]`:           []any{0.7, float32(0.1), 1e21, 2.0},
		`[-1,-8,16,32,8]`:             []any{-1, int8(-8), int16(16), int32(32), uint8(8)},
		`18446744073709551615`:        uint64(math.MaxUint64),
		`["a","\n"]`:                  []string{"a", "\n"},
		`[]`:                          []string(nil),
		`[[1.5],[]]`:                  [][]float64{{1.5}, {}},
		`["n",3,null]`:                []any{name("n"), new(3), (*int)(nil)},
		`{"a":{"b":["c"]},"z":{}}`:    map[string]any{"z": rawjson.Raw("{}"), "a": map[string][]string{"b": {"c"}}},
		`[[{"i":"p:YQ==","r":true}]]`: [][]rawjson.Object{{{"r": rawjson.Raw("true"), "i": rawjson.Base64{Prefix: "p:", Data: []byte("a")}}}},
	} {
		if got := (rawjson.Object{"v": v}).String(); got != `{"v":`+want+`}` {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAValueWithNoJSONFormIsAnError(t *testing.T) {
	object, list, indirect := rawjson.Object{}, make([]any, 1), rawjson.Object{}
	object["a"], object["b"], list[0], indirect["a"] = object, []rawjson.Object{object}, list, &indirect
	for i, v := range []any{
		math.NaN(), math.Inf(1), float32(math.Inf(-1)), []any{[]float64{math.NaN()}, 1}, 1i, make(chan int), func() {},
		object, list, indirect,
	} {
		if o := (rawjson.Object{"v": v, "w": 1}); rawjson.Encode(o).Err() == nil || o.String() != "" {
			t.Errorf("value %d, a %T, was written", i, v)
		}
	}
}
