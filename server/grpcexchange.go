package server

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // or grpc-go refuses such a call before its handler runs
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/stipend/stipend/internal/capacity"
	"github.com/stipend/stipend/internal/gate"
)

// grpcCredit is well within the 64 KiB that grpc-go queues for a stream before a send blocks.
const grpcCredit = 32 << 10

// rawStream is what grpc-go's transport stream can do beyond its public interface.
// RecvMsg reads a whole message before anyone can see its length, so it could not
// refuse one unread. Every test of the API fails if these methods change.
type rawStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	WriteStatus(*status.Status) error
	RecvCompress() string
	SetSendCompress(name string) error
}

// A grpcExchange is a call over gRPC.
type grpcExchange struct {
	server *Server
	stream grpc.ServerStream
	raw    rawStream
	conn   *grpcConn
	share  *capacity.Share

	// The connection's lock guards these. unsent is the size of the replies that grpc-go has.
	unsent int
	ended  bool
	// timer runs from the call's end until nothing is unsent, and first fired at timedOut.
	timer    *time.Timer
	timedOut time.Time
}

// serveGRPC gives a stream its share of the replica, for as long as serve runs and its replies are unsent.
func (s *Server) serveGRPC(stream grpc.ServerStream, serve func(*grpcExchange) error) error {
	client, _ := peer.FromContext(stream.Context())
	x := &grpcExchange{server: s, stream: stream, conn: client.Addr.(grpcAddr).conn, raw: grpc.ServerTransportStreamFromContext(stream.Context()).(rawStream)}
	x.share = s.capacity.Open(x, x.conn.Conn)
	defer x.share.Release()
	// grpc-go would answer gzip in gzip, from buffers of its own that no share counts.
	_ = x.raw.SetSendCompress("") // it fails only for a stream that has ended
	x.conn.begin(x)
	err := serve(x)
	timeout := s.config.Stall
	if failure, ok := errors.AsType[*gate.Failure](err); ok && failure.Stalled {
		timeout = min(timeout, time.Second) // it has had its time
	}
	if plain := plainRefusal(err); plain != nil {
		stream.SetTrailer(metadata.New(plain))
	}
	x.conn.end(x, timeout)
	return grpcStatus(err).Err()
}

// Abort ends a call without a token. Only closing its connection frees replies that it has not read.
func (x *grpcExchange) Abort() {
	_ = x.raw.WriteStatus(status.New(codes.Unavailable, "Too many calls without a token are open."))
	x.conn.mu.Lock()
	stuck := x.unsent > 0
	x.conn.mu.Unlock()
	if stuck {
		_ = x.conn.Close()
	}
}

func (x *grpcExchange) receive(call *gate.Call, request proto.Message) error {
	err := x.read(call, request, true)
	if errors.Is(err, io.EOF) {
		return badFraming()
	}
	return err
}

// read reads a message, which with last must end the client's stream. The error is io.EOF where none comes.
func (x *grpcExchange) read(call *gate.Call, request proto.Message, last bool) error {
	stall := x.server.config.Stall
	watchdog := time.AfterFunc(stall, func() { _ = x.raw.WriteStatus(grpcStatus(gate.ErrUploadStalled)) })
	defer watchdog.Stop()

	var header [5]byte // a flag for compression, and the length
	if err := x.raw.ReadMessageHeader(header[:]); errors.Is(err, io.EOF) {
		return io.EOF
	} else if err != nil {
		return grpcReadError(err)
	}
	packed := header[0] == compressedFlag && x.raw.RecvCompress() == gzipName
	if header[0] != 0 && !packed {
		return badFraming()
	}
	size := int(min(binary.BigEndian.Uint32(header[1:]), gate.MaxQuestion+1))
	if err := call.ReserveRequest(size); err != nil {
		return err
	}
	wire := make([]byte, size)
	for piece := range slices.Chunk(wire, uploadPiece) {
		frames, err := x.raw.Read(len(piece))
		if err != nil {
			return grpcReadError(err)
		}
		frames.CopyTo(piece)
		frames.Free()
		watchdog.Reset(stall)
	}
	if last {
		if err := x.raw.ReadMessageHeader(header[:]); err == nil {
			return oneRequestOnly()
		} else if !errors.Is(err, io.EOF) {
			return grpcReadError(err)
		}
	}
	if packed {
		var err error
		if wire, err = gunzip(call, wire, false); err != nil {
			return err
		}
	}
	return decode(call, wire, false, request)
}

func grpcReadError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return badFraming()
	}
	return gate.ErrClientGone
}

func (x *grpcExchange) send(message proto.Message) error {
	if x.stream.SendMsg(countedReply{message, x}) != nil {
		return gate.ErrClientGone
	}
	return nil
}

func (*grpcExchange) credit() int { return grpcCredit }

// A countedReply is a message to encode into a buffer of its call's.
type countedReply struct {
	message proto.Message
	pool    mem.BufferPool
}

// replyCodec is the server's codec. Requests are decoded without it.
type replyCodec struct{ encoding.CodecV2 }

func (replyCodec) Marshal(v any) (mem.BufferSlice, error) {
	reply := v.(countedReply)
	buffer := reply.pool.Get(proto.Size(reply.message))
	data, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend((*buffer)[:0], reply.message)
	if err != nil {
		reply.pool.Put(buffer)
		return nil, err
	}
	*buffer = data
	return mem.BufferSlice{mem.NewBuffer(buffer, reply.pool)}, nil
}
