package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"testing"
	"time"
)

var tones = map[string]*Format{
	"tone.wav": WAV, "tone.mp3": MP3, "low.mp3": MP3, "tone.m4a": M4A, "fragments.m4a": M4A, "tone.ogg": Ogg, "tone.webm": WebM,
}

func read(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func measures(t *testing.T, name string, f *Format, data []byte, least, most time.Duration) {
	t.Helper()
	if got, err := f.Measure(data); err != nil || got < least || got > most {
		t.Errorf("%s: %v, %v; want %v to %v", name, got, err, least, most)
	}
}

func TestEachFormatIsMeasuredAndNoOtherTakenForIt(t *testing.T) {
	for name, format := range tones {
		// Encoders add a frame or three.
		measures(t, name, format, read(t, name), 2*time.Second, 2400*time.Millisecond)
		for _, other := range Formats() {
			if _, err := other.Measure(read(t, name)); other != format && err == nil {
				t.Errorf("%s passes as %s", name, other.MediaType)
			}
		}
	}
}

func TestNoLengthInAHeaderIsBelieved(t *testing.T) {
	patched := func(name, mark string, offset int, value uint32) []byte {
		data := read(t, name)
		binary.BigEndian.PutUint32(data[bytes.Index(data, []byte(mark))+offset:], value)
		return data
	}
	for _, value := range []uint32{0, 1, 0xFFFFFFFF} {
		measures(t, "the data's length", WAV, patched("tone.wav", "data", 4, value), 2*time.Second, 2*time.Second)
		measures(t, "the bytes a second", WAV, patched("tone.wav", "fmt ", 16, value), 2*time.Second, 2*time.Second)
		measures(t, "the count of frames", MP3, patched("tone.mp3", "Xing", 8, value), 2*time.Second, 2200*time.Millisecond)
		measures(t, "the track's length", M4A, patched("tone.m4a", "mdhd", 20, value), 2*time.Second, 2200*time.Millisecond)
		measures(t, "the track's rate", M4A, patched("tone.m4a", "mp4a", 28, value), 2*time.Second, 2200*time.Millisecond)
	}
	for _, name := range []string{"tone.mp3", "tone.webm"} {
		data := read(t, name)
		if tones[name] == WebM {
			cluster := []byte("\x1F\x43\xB6\x75")
			_, rest, _ := bytes.Cut(data, cluster)
			data = slices.Concat(data, cluster, rest)
		} else {
			data = slices.Concat(data, []byte("TAG"), make([]byte, 125), data)
		}
		measures(t, "twice "+name, tones[name], data, 4*time.Second, 4400*time.Millisecond)
	}
}

func TestARecordingThatWasCutOffCountsAsFarAsItGoes(t *testing.T) {
	for _, name := range []string{"tone.wav", "tone.mp3", "fragments.m4a", "tone.ogg", "tone.webm"} {
		data := read(t, name)
		measures(t, name, tones[name], data[:len(data)*4/5], time.Second, 2100*time.Millisecond)
	}
}

func TestWhatCannotBeMeasuredIsRefusedWithItsCause(t *testing.T) {
	wav, ogg, m4a := read(t, "tone.wav"), read(t, "tone.ogg"), read(t, "tone.m4a")
	for name, c := range map[string]struct {
		format *Format
		data   []byte
		want   error
	}{
		"Vorbis":              {Ogg, read(t, "vorbis.ogg"), errOpus},
		"a chain":             {Ogg, slices.Concat(ogg, read(t, "vorbis.ogg")), errTracks},
		"a flipped bit":       {Ogg, slices.Concat(ogg[:1000], []byte{^ogg[1000]}, ogg[1001:]), errBroken},
		"video in WebM":       {WebM, read(t, "video.webm"), errTracks},
		"video in MP4":        {M4A, read(t, "video.mp4"), errTracks},
		"no index":            {M4A, m4a[:bytes.Index(m4a, []byte("moov"))-4], errBroken},
		"no samples":          {WAV, wav[:44], errSilent},
		"ADPCM":               {WAV, slices.Concat(wav[:20], []byte{2}, wav[21:]), errNotPCM},
		"a tag before others": {MP3, slices.Concat([]byte("ID3\x04\x00\x00\x00\x00\x00\x00"), ogg), errBroken},
	} {
		if _, err := c.format.Measure(c.data); !errors.Is(err, c.want) {
			t.Errorf("%s: %v; want %v", name, err, c.want)
		}
	}
}

func FuzzMeasure(f *testing.F) {
	for name := range tones {
		data := read(f, name)
		f.Add(data[:min(len(data), 5000)])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range Formats() {
			if length, err := format.Measure(data); length < 0 || err != nil && length != 0 {
				t.Errorf("%s: %v, %v", format.MediaType, length, err)
			}
		}
	})
}

// BenchmarkHostileFiles has 20 MB of the smallest pieces that each format allows.
func BenchmarkHostileFiles(b *testing.B) {
	ogg := read(b, "tone.ogg")
	for _, c := range []struct {
		format      *Format
		start, unit []byte
	}{
		{WAV, []byte("RIFF\x00\x00\x00\x00WAVE"), make([]byte, 8)},
		{MP3, nil, append([]byte("\xFF\xF3\x14\x00"), make([]byte, 20)...)},
		{M4A, []byte("\x00\x00\x00\x08ftyp"), []byte("\x00\x00\x00\x08moov")},
		{Ogg, ogg[:47], ogg[bytes.LastIndex(ogg, []byte("OggS")):]},
		{WebM, []byte("\x1A\x45\xDF\xA3\x80"), []byte("\xA0\x80")},
	} {
		data := slices.Concat(c.start, bytes.Repeat(c.unit, 20e6/len(c.unit)))
		b.Run(c.format.Extension, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = c.format.Measure(data)
			}
		})
	}
}
