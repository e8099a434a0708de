package audio

import (
	"bytes"
	"math/bits"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/opus"
)

// The elements of Matroska that matter here.
const (
	segmentID, clusterID, blockGroupID = 0x18538067, 0x1F43B675, 0xA0
	tracksID, trackID, codecID         = 0x1654AE6B, 0xAE, 0x86
	// encodingsID has a track's packets compressed or encrypted.
	encodingsID            = 0x6D80
	simpleBlockID, blockID = 0xA3, 0xA1
)

// measureWebM sums the Opus packets. It steps into the elements that hold others and over the
// rest, so it needs no sizes of those, which browsers leave unknown. ebml-go would build a tree
// by reflection, at a cost that a hostile file sets.
func measureWebM(data []byte) (float64, error) {
	if !bytes.HasPrefix(data, []byte("\x1A\x45\xDF\xA3")) {
		return 0, errBroken
	}
	var samples int64
	tracks, isOpus := 0, false
	for elements := 0; len(data) > 0; elements++ {
		if elements == 2*maxPackets {
			return maxSeconds, nil
		}
		id, idLength := varint(data)
		size, sizeLength := varint(data[idLength:])
		if idLength == 0 || sizeLength == 0 {
			if len(data) < 12 {
				break // cut off
			}
			return 0, errBroken
		}
		data, size = data[idLength+sizeLength:], size&^(1<<(7*sizeLength))
		body := data[:min(size, uint64(len(data)))]
		switch id {
		case trackID:
			tracks++
			continue
		case segmentID, clusterID, blockGroupID, tracksID:
			continue
		case codecID:
			if isOpus = string(bytes.TrimRight(body, "\x00")) == "A_OPUS"; !isOpus && bytes.HasPrefix(body, []byte("V_")) {
				return 0, errTracks
			}
		case encodingsID:
			return 0, errOpus
		case simpleBlockID, blockID:
			samples += samplesOfBlock(body)
		}
		data = data[len(body):]
	}
	switch {
	case tracks != 1:
		return 0, errTracks
	case !isOpus:
		return 0, errOpus
	}
	return float64(samples) / opusRate, nil
}

// samplesOfBlock takes each of several packets in one block for the longest that Opus has.
func samplesOfBlock(block []byte) int64 {
	const lacing, longestPacket = 0x06, 5760
	_, track := varint(block)
	switch {
	case len(block) < track+4:
		return 0
	case block[track+2]&lacing != 0:
		return (int64(block[track+3]) + 1) * longestPacket
	}
	return opus.PacketDuration2(block[track+3:])
}

// varint returns EBML's number at the start of data, with the bit that marks its length, or zeros.
func varint(data []byte) (value uint64, length int) {
	if len(data) == 0 || data[0] == 0 || bits.LeadingZeros8(data[0]) >= len(data) {
		return 0, 0
	}
	length = bits.LeadingZeros8(data[0]) + 1
	for _, b := range data[:length] {
		value = value<<8 | uint64(b)
	}
	return value, length
}
