//go:build unix

package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/gate"
)

// A route is a method on one front. Without a method it is a connection that sends nothing.
type route struct {
	method protoreflect.MethodDescriptor
	front  *front
	// compatible is set in place of a method.
	compatible *compatibleRoute
}

const onlyConnection = "connection"

func (r route) name() string {
	switch {
	case r.compatible != nil:
		return r.compatible.rule
	case r.method == nil:
		return onlyConnection
	}
	return string(r.method.Name())
}

// allRoutes comes from the descriptors, so that a new RPC is flooded too.
var allRoutes = func() (routes []route) {
	protoregistry.GlobalFiles.RangeFilesByPackage(pb.File_stipend_v1_assistant_proto.Package(), func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				for _, front := range frontsOf(methods.Get(j)) {
					routes = append(routes, route{method: methods.Get(j), front: front})
				}
			}
		}
		return true
	})
	for _, c := range compatibleRoutes {
		routes = append(routes, route{front: compatibleFront, compatible: c})
	}
	slices.SortStableFunc(routes, func(a, b route) int { return cmp.Compare(a.name(), b.name()) })
	return routes
}()

// grpcStreams need no token.
var grpcStreams = []route{
	{method: healthpb.File_grpc_health_v1_health_proto.Services().Get(0).Methods().ByName("Watch"), front: grpcFront},
	{method: reflectionpb.File_grpc_reflection_v1_reflection_proto.Services().Get(0).Methods().ByName("ServerReflectionInfo"), front: grpcFront},
}

func routesTo(wanted func(gate.Rule) bool) []route {
	return slices.DeleteFunc(slices.Clone(allRoutes), func(r route) bool { return !wanted(gate.RuleOf(r.name())) })
}

// routesOf returns a method's routes. Those of Ask include the compatible ones that chat.
func routesOf(method string) []route {
	return slices.DeleteFunc(slices.Clone(allRoutes), func(r route) bool {
		return r.name() != method && (method != "Ask" || r.compatible == nil || !r.compatible.chats)
	})
}

// content is what a request carries, in those fields that its method has. Sizes are in bytes.
type content struct {
	reply                            reply
	assistant, mode                  string
	text, system, photos, photoBytes int
	// filled pads the request to the most that its method takes.
	filled bool
}

// A noisyCall is one call of a flood.
type noisyCall struct {
	route
	content content
	// slow sends the request at 1.25 MiB a second, and unended never ends its stream.
	oversized, slow, unended bool
	// unread takes the reply's headers, and none of its body.
	unread bool
	// lasts is when it is cancelled, if not after patience.
	lasts time.Duration
}

func (c noisyCall) to(r route) noisyCall {
	c.route = r
	return c
}

// request fills in a method's fields by their names.
func (f *flooder) request(c noisyCall) proto.Message {
	text, message := protoreflect.ValueOfString, protoreflect.ValueOfMessage(
		userMessage(c.content.reply.prompt(f.Person, max(c.content.text, 40)), c.content.photos, c.content.photoBytes).ProtoReflect())
	values := map[protoreflect.Name]protoreflect.Value{
		"conversation_id": text(f.Conversation), "assistant": text(cmp.Or(c.content.assistant, counting.id)), "mode": text(c.content.mode), "host": text("127.0.0.1"),
		"title": text("Noise"), "system": text(prose(c.content.system)), "message": message, "messages": message,
		"permission_id": text(uuid.NewString()), "decision": protoreflect.ValueOfEnum(pb.Decision_DECISION_ALLOW.Number()),
		"while_thinking": protoreflect.ValueOfBool(!c.unread), "file_containing_symbol": text(pb.Assistant_ServiceDesc.ServiceName),
	}
	if c.name() == "DeleteConversation" { // the other calls need theirs
		values["conversation_id"] = text(uuid.NewString())
	}
	request := dynamicpb.NewMessage(c.method.Input())
	for name, value := range values {
		switch field := request.Descriptor().Fields().ByName(name); {
		case field == nil:
		case field.IsList():
			request.Mutable(field).List().Append(value)
		default:
			request.Set(field, value)
		}
	}
	return request
}

// body returns a call's request as its front frames it, and its length.
func (f *flooder) body(c noisyCall) (io.Reader, int) {
	type key struct {
		method       string
		content      content
		json, unread bool
	}
	encode, _ := f.bodies.LoadOrStore(key{c.name(), c.content, c.front.json, c.unread}, sync.OnceValue(func() []byte {
		if c.compatible != nil {
			return c.compatible.body(f, c.content)
		}
		marshal := proto.Marshal
		if c.front.json {
			marshal = protojson.Marshal
		}
		data, _ := marshal(f.request(c)) // its text is valid
		return data
	}))
	data := encode.(func() []byte)()

	size := len(data)
	if c.oversized {
		size = oversized
	} else if c.content.filled {
		size = max(size, gate.RuleOf(c.name()).MaxRequest-8)
	}
	// The padding is spaces: after JSON, or as a field that protobuf does not know.
	padding, field := size-len(data), []byte(nil)
	if padding > 0 && !c.front.json {
		field = protowire.AppendVarint(protowire.AppendTag(nil, 1000, protowire.BytesType), uint64(padding))
		size += len(field)
	}
	var envelope []byte
	if c.front.enveloped {
		envelope = binary.BigEndian.AppendUint32([]byte{0}, uint32(size))
	}
	return io.MultiReader(bytes.NewReader(envelope), bytes.NewReader(data), bytes.NewReader(field), bytes.NewReader(spaces()[:padding])), len(envelope) + size
}

// encodeAhead encodes the requests that the floods will send, so that no phase's time goes into that.
func (f *flooder) encodeAhead() {
	r := rand.New(rand.NewPCG(0, 0))
	for _, flood := range f.floods {
		for n := range len(allRoutes) {
			if c := flood.call(n, r); c.name() != onlyConnection {
				f.body(c)
			}
		}
	}
}

var spaces = sync.OnceValue(func() []byte { return bytes.Repeat([]byte(" "), oversized) })
