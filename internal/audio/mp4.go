package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/abema/go-mp4"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/mpeg4audio"
)

var errAAC = errors.New("must be in AAC")

const (
	// maxBoxes is hours of fragments of a second, and bounds the work for a file of empty boxes.
	maxBoxes = 100_000
	// maxDescription is the size of the box that describes the codec.
	maxDescription = 1 << 10
	aacFrame       = 1024
)

// childrenAt has the boxes to step into, and how many bytes of their own come first.
var childrenAt = map[string]int64{"moov": 0, "trak": 0, "edts": 0, "mdia": 0, "minf": 0, "stbl": 0, "stsd": 8, "mp4a": 28, "moof": 0, "traf": 0}

// measureMP4 counts the AAC frames, also of fragments, as Safari records them. It reads
// only the counts of the tables, since a hostile one could claim billions of entries.
func measureMP4(data []byte) (float64, error) {
	if len(data) < 8 || string(data[4:8]) != "ftyp" {
		return 0, errBroken
	}
	var frames int64
	tracks, rate, reader := 0, 0, bytes.NewReader(data)
	for boxes := 0; reader.Len() >= 8; boxes++ {
		box, err := mp4.ReadBoxInfo(reader)
		if err != nil || box.Size < box.HeaderSize || boxes == maxBoxes {
			return 0, errBroken
		}
		body := data[len(data)-reader.Len():]
		body = body[:min(box.Size-box.HeaderSize, uint64(len(body)))]
		name := string(box.Type[:])
		switch {
		case name == "trak":
			tracks++
		case name == "stsz", name == "stz2":
			frames += numberAt(body, 8)
		case name == "trun":
			frames += numberAt(body, 4)
		case name == "elst" && numberAt(body, 4) > 2, name == "stsd" && numberAt(body, 4) != 1:
			return 0, errTracks // edits can play frames again, and descriptions differ in their rates
		case name == "esds":
			if rate != 0 {
				return 0, errTracks
			}
			if rate = sampleRateOf(body); rate <= 0 {
				return 0, errAAC
			}
		}
		skip, holdsOthers := childrenAt[name]
		if !holdsOthers {
			skip = int64(len(body))
		}
		_, _ = reader.Seek(skip, io.SeekCurrent) // forward, so it cannot fail
	}
	switch {
	case tracks == 0:
		return 0, errBroken
	case tracks > 1:
		return 0, errTracks
	case rate == 0:
		return 0, errAAC
	}
	return float64(frames) * aacFrame / float64(rate), nil
}

func numberAt(body []byte, offset int) int64 {
	if len(body) < offset+4 {
		return 0
	}
	return int64(binary.BigEndian.Uint32(body[offset:]))
}

// sampleRateOf returns the rate that a decoder is told in an esds box, or 0.
func sampleRateOf(body []byte) int {
	const mpeg4Audio = 0x40
	var esds mp4.Esds
	if len(body) > maxDescription {
		return 0
	}
	if _, err := mp4.Unmarshal(bytes.NewReader(body), uint64(len(body)), &esds, mp4.Context{}); err != nil {
		return 0
	}
	for _, d := range esds.Descriptors {
		var config mpeg4audio.AudioSpecificConfig
		switch {
		case d.DecoderConfigDescriptor != nil && d.DecoderConfigDescriptor.ObjectTypeIndication != mpeg4Audio:
			return 0
		case d.Tag == mp4.DecSpecificInfoTag && config.Unmarshal(d.Data) == nil:
			return config.SampleRate
		}
	}
	return 0
}
