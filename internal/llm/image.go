package llm

import (
	"bytes"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"net/http"

	"golang.org/x/image/webp"
)

var headerReaders = map[string]func(io.Reader) (image.Config, error){
	"image/png": png.DecodeConfig, "image/jpeg": jpeg.DecodeConfig, "image/gif": gif.DecodeConfig, "image/webp": webp.DecodeConfig,
}

// trueType returns the type that an image's first bytes show, or else the one that it was given.
func (i *Image) trueType() string {
	if sniffed := http.DetectContentType(i.Data); headerReaders[sniffed] != nil {
		return sniffed
	}
	return i.MediaType
}

// size returns the width and height in an image's header, or zeros if it has
// none that can be read. No pixel is decoded.
func (i *Image) size() (width, height int) {
	if read := headerReaders[i.trueType()]; read != nil {
		if header, err := read(bytes.NewReader(i.Data)); err == nil {
			return header.Width, header.Height
		}
	}
	return 0, 0
}

// imageMargin covers the tokens that mark an image's start and end.
const imageMargin = 16

// costOf returns the most tokens that an image's size allows, or 0 if that is not known. A
// GIF's frames can pass the size in its header, and some readers take a PNG's last header.
func (c *Client) costOf(i *Image) int64 {
	kind := i.trueType()
	if c.traits.ImageCost == nil || kind == "image/gif" || kind == "image/png" && bytes.Count(i.Data, []byte("IHDR")) > 1 {
		return 0
	}
	if width, height := i.size(); width > 0 && height > 0 {
		return min(c.traits.ImageCost(width, height)+imageMargin, c.traits.ImageTokens)
	}
	return 0
}

// Squares returns how many squares of a side cover an image.
func Squares(width, height, side int) int64 {
	return int64((width+side-1)/side) * int64((height+side-1)/side)
}
