package audio

import (
	"bytes"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/mpeg1audio"
)

// maxStray is how many bytes may be neither frames nor ID3 tags, as those of other tags are.
const maxStray = 64 << 10

// measureMP3 sums the frames. The file must begin with them, or a vendor might take it for another format.
func measureMP3(data []byte) (seconds float64, err error) {
	for frames, stray := 0, 0; len(data) > 0; {
		size, length := frameAt(data)
		switch {
		case size > 0:
			frames++
		case len(data) >= 10 && bytes.HasPrefix(data, []byte("ID3")):
			size = 10 + (int(data[6]&0x7F)<<21 | int(data[7]&0x7F)<<14 | int(data[8]&0x7F)<<7 | int(data[9]&0x7F))
		case stray == maxStray, frames == 1, frames == 0 && data[0] != 0:
			return 0, errBroken
		default:
			size, stray = 1, stray+1
		}
		data, seconds = data[min(size, len(data)):], seconds+length
	}
	return seconds, nil
}

// frameAt returns the size and the seconds of the frame that data starts with, or zeros.
func frameAt(data []byte) (size int, seconds float64) {
	if len(data) < 5 || data[0] != 0xFF {
		return 0, 0
	}
	// The library lacks MPEG 2.5, which is MPEG 2 at half the sample rate.
	start, halved := [5]byte(data), data[1]&0x18 == 0
	if halved {
		start[1] |= 0x10
	}
	var h mpeg1audio.FrameHeader
	if h.Unmarshal(start[:]) != nil {
		return 0, 0
	}
	if halved {
		h.SampleRate /= 2
	}
	if size = h.SampleCount() / 8 * h.Bitrate / h.SampleRate; h.Padding {
		size++
	}
	return size, float64(h.SampleCount()) / float64(h.SampleRate)
}
