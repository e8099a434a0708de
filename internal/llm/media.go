package llm

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/stipend/stipend/internal/llm/rawjson"
	"github.com/stipend/stipend/internal/refusal"
)

const (
	// imageFraming is the most JSON that a protocol puts around an image.
	imageFraming = 128
	// pseudonymLength is that of the pseudonym, which a question gets after Prepare.
	pseudonymLength = 32
)

// imageTally sums the images that a question is to be sent with.
type imageTally struct {
	count, longestSide int
	// message and part say where the last image that is not optional stands.
	message, part int
	optional      bool
}

// addImage counts an image, unless the provider would refuse it beside those so far.
func (c *Client) addImage(t *imageTally, image *Image) *refusal.Error {
	l := &c.traits.Media
	if !c.reads(image.trueType()) {
		return refusal.New(refusal.ImagesNotRead, "This assistant reads no GIF. Send the image as PNG, JPEG or WebP.").At("image.media_type")
	}
	if most := c.maxImages(); t.count == most {
		return overLimit("max_images", most, "A question to this assistant may have at most %d images.", most).At("image")
	}
	var width, height int
	if l.Side > 0 || l.Pixels > 0 {
		width, height = image.size()
	}
	longest := max(t.longestSide, width, height)
	switch {
	case l.Side > 0 && longest > l.Side:
		return overLimit("max_image_side", l.Side, "An image for this assistant may be at most %d pixels wide and high.", l.Side).At("image.data")
	case l.Pixels > 0 && int64(width)*int64(height) > int64(l.Pixels):
		return overLimit("max_image_pixels", l.Pixels, "An image for this assistant may have at most %d pixels.", l.Pixels).At("image.data")
	case l.Many > 0 && t.count >= l.Many && longest > l.SideOfMany:
		return overLimit("max_side_with_many_images", l.SideOfMany,
			"With more than %d images in a question to this assistant, each may be at most %d pixels wide and high.", l.Many, l.SideOfMany).At("image")
	}
	t.count, t.longestSide = t.count+1, longest
	return nil
}

// checkImages counts the images that are not optional, and refuses the first that passes a limit.
func (c *Client) checkImages(t *imageTally, messages []Message) error {
	for i, m := range messages {
		for j := range m.Parts {
			err := eachImage(m.Parts[j], func(image *Image) *refusal.Error {
				if image.Optional {
					t.optional = true
					return nil
				}
				t.message, t.part = i, j
				return c.addImage(t, image)
			})
			if err != nil {
				return inPart(err, i, j)
			}
		}
	}
	return nil
}

// fitImages gives a normalized question's images their true types, checks the
// size of its request, and keeps the newest optional images that there is room for.
func (c *Client) fitImages(t *imageTally, q *Question) error {
	type candidate struct {
		place *Part
		image *Image
	}
	var optional []candidate
	for _, m := range q.Messages {
		for j := range m.Parts {
			p := &m.Parts[j]
			if p.Kind != ImagePart {
				continue
			}
			p.Image = new(*p.Image)
			if p.Image.MediaType, p.Image.tokens = p.Image.trueType(), c.costOf(p.Image); p.Image.Optional {
				optional = append(optional, candidate{p, p.Image})
				*p = Part{Kind: TextPart, Text: leftOutText}
			}
		}
	}
	limit, size := c.traits.Media.RequestBytes, 0
	if limit > 0 {
		if size = c.requestSize(*q); size > limit && t.count > 0 {
			err := overLimit("max_provider_bytes", limit,
				"A question with images to this assistant may have at most %d MB, with the images in base64. Send fewer or smaller ones.", limit>>20)
			return inPart(err.At("image.data"), t.message, t.part)
		}
	}
	for _, o := range slices.Backward(optional) {
		more := base64.StdEncoding.EncodedLen(len(o.image.Data)) + imageFraming
		if (limit == 0 || size+more <= limit) && c.addImage(t, o.image) == nil {
			*o.place, size = Part{Kind: ImagePart, Image: o.image}, size+more
		}
	}
	return nil
}

// requestSize returns the length of a question's request, without encoding its images.
func (c *Client) requestSize(q Question) int {
	q.Pseudonym = strings.Repeat("0", pseudonymLength)
	request, _ := c.codec.Request(q) // one that cannot be written fails when it is asked
	return int(rawjson.Encode(request.Body).Len())
}
