// Package audio measures a recording by its samples or frames. No length that a header
// states is believed, nothing is decoded, and the work is linear in the file's size.
package audio

import (
	"errors"
	"time"
)

// Format is a container, with the codecs that phones and browsers put in it.
type Format struct {
	// MediaType is the usual name, and Aliases are others in use.
	MediaType string
	Aliases   []string
	// Extension has no dot.
	Extension string
	measure   func([]byte) (seconds float64, err error)
}

// The formats.
var (
	WAV  = &Format{"audio/wav", []string{"audio/x-wav", "audio/wave", "audio/vnd.wave"}, "wav", measureWAV}
	MP3  = &Format{"audio/mpeg", []string{"audio/mp3"}, "mp3", measureMP3}
	M4A  = &Format{"audio/mp4", []string{"audio/m4a", "audio/x-m4a", "video/mp4"}, "m4a", measureMP4}
	Ogg  = &Format{"audio/ogg", []string{"audio/opus", "application/ogg"}, "ogg", measureOgg}
	WebM = &Format{"audio/webm", []string{"video/webm"}, "webm", measureWebM}
)

// Formats returns all of them.
func Formats() []*Format { return []*Format{WAV, MP3, M4A, Ogg, WebM} }

// Each of these continues the words "the file", and repeats nothing of it.
var (
	errBroken = errors.New("is broken, or of another type than it says")
	errSilent = errors.New("has no sound in it")
	errTracks = errors.New("must have one track, of sound alone")
	errOpus   = errors.New("must be in Opus")
)

// maxSeconds is longer than anything that is taken, and keeps a length within a Duration.
const maxSeconds = 1e9

// Measure returns a recording's length. The error's text continues the words "the file".
func (f *Format) Measure(data []byte) (time.Duration, error) {
	seconds, err := f.measure(data)
	if err == nil && seconds == 0 {
		err = errSilent
	}
	if err != nil {
		return 0, err
	}
	return time.Duration(min(seconds, maxSeconds) * float64(time.Second)), nil
}
