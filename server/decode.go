package server

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stipend/stipend/internal/gate"
	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	// maxValues bounds what a request can unfold into: two bytes on the wire can be bytesPerValue in memory.
	maxValues     = 200_000
	bytesPerValue = 160
	// A request of up to uninspected bytes cannot unfold into much.
	uninspected = 8 << 10
)

// maxMessage returns the size of a call's largest message, as JSON or as protobuf.
func maxMessage(rule gate.Rule, json bool) int {
	if json {
		return maxBody(rule)
	}
	return rule.MaxRequest
}

// reserve counts more of a message that will then have total bytes.
func reserve(call *gate.Call, json bool, more, total int64) error {
	if total > int64(maxMessage(call.Rule, json)) {
		return call.TooLarge()
	}
	if !json {
		return call.Share.Reserve(int(more))
	}
	// Limits are in bytes of protobuf, and a quarter of base64 is gone once it is decoded.
	if err := call.Share.Reserve(int(more - more/4)); err != nil {
		return err
	}
	return call.Share.ReserveCopy(int(more / 4))
}

// decode turns bytes that the call's share has counted into a message.
func decode(call *gate.Call, data []byte, json bool, message proto.Message) error {
	if json {
		err := unfoldJSON(call, data, func(data []byte) error { return decodeJSON(data, message) })
		if err == nil && proto.Size(message) > call.Rule.MaxRequest {
			return call.TooLarge()
		}
		return err
	}
	defer call.Share.FreeCopies()
	if len(data) > uninspected {
		var in inspection
		if fault := in.walk(data, message.ProtoReflect().Descriptor()); fault != nil {
			return withField(fault)
		}
		if err := call.Share.Reserve(in.values * bytesPerValue); err != nil {
			return err
		}
	}
	defer call.Share.Borrow(len(data))() // for the message, beside the bytes
	return decodeProto(data, message)
}

// unfoldJSON counts what a body can unfold into, refuses too many values, and then has it parsed.
func unfoldJSON(call *gate.Call, data []byte, parse func([]byte) error) error {
	defer call.Share.FreeCopies()
	if len(data) > uninspected {
		values := jsonValues(data)
		if values > maxValues {
			return tooManyValues().At("request")
		}
		if err := call.Share.Reserve(values * bytesPerValue); err != nil {
			return err
		}
	}
	defer call.Share.Borrow(2 * len(data))() // for the message, and each string on its way there
	return parse(data)
}

func oneRequestOnly() error {
	return refusal.New(refusal.Malformed, "This call takes one request.").At("request")
}

func badFraming() error {
	return refusal.New(refusal.Malformed, "The request's body is cut short, or not framed as its content type says.").At("request")
}

func tooManyValues() *refusal.Error {
	return refusal.New(refusal.TooLarge, "The request has more than %d values.", maxValues)
}

func decodeProto(wire []byte, message proto.Message) error {
	if proto.Unmarshal(wire, message) != nil {
		return withField(cmp.Or(new(inspection).walk(wire, message.ProtoReflect().Descriptor()), unreadable()))
	}
	return nil
}

// withField names the whole request where a fault is in no field.
func withField(fault *refusal.Error) error { return fault.At("%s", cmp.Or(fault.Field, "request")) }

func unreadable() *refusal.Error {
	return refusal.New(refusal.Malformed, "The request is not a valid protobuf message of its type.")
}

// An inspection walks a message's bytes without unfolding it.
type inspection struct{ values int }

// walk refuses text that is not UTF-8, naming its field, and too many values.
func (in *inspection) walk(wire []byte, of protoreflect.MessageDescriptor) *refusal.Error {
	seen := map[protowire.Number]int{}
	for len(wire) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(wire)
		if tagSize < 0 {
			return unreadable()
		}
		size := protowire.ConsumeFieldValue(number, kind, wire[tagSize:])
		if size < 0 {
			return unreadable()
		}
		value := wire[tagSize : tagSize+size]
		wire = wire[tagSize+size:]
		field := of.Fields().ByNumber(number)
		if field == nil || kind != protowire.BytesType {
			continue
		}
		value, _ = protowire.ConsumeBytes(value)
		if fault := in.value(value, field); fault != nil {
			path := string(field.Name())
			if field.IsList() {
				path = fmt.Sprintf("%s[%d]", path, seen[number])
			}
			if fault.Field != "" {
				path += "." + fault.Field
			}
			return fault.At("%s", path)
		}
		seen[number]++
	}
	return nil
}

func (in *inspection) value(value []byte, field protoreflect.FieldDescriptor) *refusal.Error {
	in.values++
	switch {
	case in.values > maxValues:
		return tooManyValues()
	case field.Kind() == protoreflect.MessageKind:
		return in.walk(value, field.Message())
	case field.Kind() == protoreflect.StringKind && !utf8.Valid(value):
		return refusal.New(refusal.Malformed, "The text is not valid UTF-8.")
	}
	return nil
}

// jsonFault finds the parts of protojson's error that quote no value.
var jsonFault = regexp.MustCompile(`\(line \d+:\d+\)(: (unknown field "[\w.-]{1,64}"|duplicate field "\w{1,64}"|invalid value for \w+ field \w+))?`)

// decodeJSON refuses unknown fields: a misspelt limit would be no limit.
func decodeJSON(data []byte, message proto.Message) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	if err := protojson.Unmarshal(data, message); err != nil {
		return refusal.New(refusal.Malformed, "The body is not the JSON of this call's %s %s.%s",
			message.ProtoReflect().Descriptor().Name(), cmp.Or(jsonFault.FindString(err.Error()), "(it ends early)"), formHint(data, message)).At("request")
	}
	return nil
}

// formHint says how to write the first of a request's own fields that is in one of the usual wrong forms, or returns "".
func formHint(data []byte, message proto.Message) string {
	request, _ := rawjson.Parse(data)
	fields := message.ProtoReflect().Descriptor().Fields()
	for key, value := range request.Fields() {
		switch field := cmp.Or(fields.ByJSONName(string(key)), fields.ByTextName(string(key))); {
		case field == nil || !value.Exists():
		case field.IsList() && !value.IsArray():
			return fmt.Sprintf(" Write %s as a list, in [ ].", key)
		case field.Kind() == protoreflect.StringKind && value.IsObject():
			return fmt.Sprintf(" Write %s as a string that holds the JSON.", key)
		case field.Name() == "wait" && protojson.Unmarshal(value, &durationpb.Duration{}) != nil:
			return ` Write wait as seconds in a string, such as "30s" or "0.5s".`
		}
	}
	return ""
}

// jsonValues counts the commas outside strings.
func jsonValues(data []byte) (values int) {
	for i, inString := 0, false; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case c == ',' && !inString:
			values++
		}
	}
	return values
}
