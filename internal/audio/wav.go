package audio

import (
	"encoding/binary"
	"errors"
	"slices"
)

var errNotPCM = errors.New("must have plain samples (PCM), not compressed ones")

// measureWAV takes all that follows the start of the data for samples, as decoders do
// where a recorder that streams has left the lengths at 0 or at their highest.
func measureWAV(data []byte) (float64, error) {
	const pcm, float, aLaw, muLaw, extensible = 1, 3, 6, 7, 0xFFFE
	if len(data) < 12 || string(data[:4]) != "RIFF" || string(data[8:12]) != "WAVE" {
		return 0, errBroken
	}
	var bytesPerSecond float64
	for le, rest := binary.LittleEndian, data[12:]; len(rest) >= 8; {
		id, size, body := string(rest[:4]), int64(le.Uint32(rest[4:])), rest[8:]
		switch {
		case id == "data" && bytesPerSecond > 0:
			return float64(len(body)) / bytesPerSecond, nil
		case size > int64(len(body)), id == "fmt " && (size < 16 || bytesPerSecond > 0):
			return 0, errBroken
		case id == "fmt ":
			coding := le.Uint16(body)
			if coding == extensible && size >= 26 {
				coding = le.Uint16(body[24:])
			}
			if !slices.Contains([]uint16{pcm, float, aLaw, muLaw}, coding) {
				return 0, errNotPCM
			}
			sampleBytes := le.Uint16(body[14:]) / 8
			if coding >= aLaw && sampleBytes != 1 || sampleBytes > 8 {
				return 0, errBroken
			}
			bytesPerSecond = float64(le.Uint16(body[2:])) * float64(le.Uint32(body[4:])) * float64(sampleBytes)
		}
		rest = body[min(size+size&1, int64(len(body))):]
	}
	return 0, errBroken
}
