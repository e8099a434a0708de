package audio

import (
	"bytes"
	"errors"
	"io"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/opus"
	"github.com/pion/opus/pkg/oggreader"
)

const (
	opusRate = 48_000
	// maxPackets is over five hours of the usual 20 ms, and bounds the work for a file of empty ones.
	maxPackets = 1_000_000
)

// measureOgg sums the Opus packets. A recording that was cut off counts as far as it goes.
func measureOgg(data []byte) (float64, error) {
	const firstPage = "OggS\x00\x02"
	reader, _, err := oggreader.NewWith(bytes.NewReader(data))
	switch {
	case !bytes.HasPrefix(data, []byte(firstPage)):
		return 0, errBroken
	case err != nil:
		return 0, errOpus
	case bytes.Count(data, []byte(firstPage)) > 1:
		return 0, errTracks
	}
	var samples int64
	for range maxPackets {
		packet, _, err := reader.ParseNextPacket()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return float64(samples) / opusRate, nil
		case err != nil:
			return 0, errBroken
		case !bytes.HasPrefix(packet, []byte("OpusTags")):
			samples += opus.PacketDuration2(packet)
		}
	}
	return maxSeconds, nil
}
