package llm

import (
	"cmp"
	"slices"
)

// MediaLimits are a vendor's limits on a question with images. Zero is no limit.
type MediaLimits struct {
	// RequestBytes is of the request's body, in which images are base64.
	RequestBytes int
	Images       int
	// Side is of an image's width and of its height, and Pixels of their product.
	Side, Pixels int
	// In a question with more than Many images, SideOfMany replaces Side.
	Many, SideOfMany int
}

// Limits are all that Prepare enforces on the size of a question.
type Limits struct {
	MediaLimits
	Characters, Parts, Tools, Depth, ImageBytes int
	ImageTypes                                  []string
	FileBytes, Files, AudioSeconds, Inputs      int
}

// Limits returns the lower of our limits and the vendor's.
func (c *Client) Limits() Limits {
	l := Limits{
		MediaLimits: c.traits.Media, Characters: maxCharacters, Parts: maxParts, Tools: maxTools, Depth: maxDepth, ImageBytes: maxImageBytes,
		ImageTypes: slices.DeleteFunc(slices.Clone(imageTypes), func(t string) bool { return !c.reads(t) }),
	}
	l.Images, l.FileBytes, l.Files, l.AudioSeconds, l.Inputs = c.maxImages(), maxFileBytes, maxFiles, maxAudioSeconds, c.traits.MaxInputs
	if l.RequestBytes > 0 {
		l.ImageBytes, l.FileBytes = min(l.ImageBytes, l.RequestBytes/4*3), min(l.FileBytes, l.RequestBytes/4*3)
	}
	return l
}

func (c *Client) maxImages() int { return min(cmp.Or(c.traits.Media.Images, maxImages), maxImages) }

func (c *Client) reads(mediaType string) bool { return !c.traits.NoGIF || mediaType != "image/gif" }
