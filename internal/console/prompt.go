package console

import (
	"cmp"
	"encoding/base64"
	"errors"
	"html/template"
	"io"
	"net/http"
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
)

// promptOf returns the message that is typed and attached.
func promptOf(r *http.Request) (*pb.Message, error) {
	message := &pb.Message{Role: pb.Role_ROLE_USER}
	if r.MultipartForm != nil {
		for _, header := range r.MultipartForm.File["file"] {
			file, err := header.Open()
			if err != nil {
				return nil, err
			}
			data := make([]byte, header.Size)
			if _, err := io.ReadFull(file, data); errors.Join(err, file.Close()) != nil {
				return nil, mistake("%s came cut short.", isolated(header.Filename))
			}
			mediaType := header.Header.Get("Content-Type")
			part := &pb.Part{Kind: &pb.Part_File{File: &pb.InlineFile{MediaType: mediaType, Data: data, Name: header.Filename}}}
			if strings.HasPrefix(mediaType, "image/") {
				part.Kind = &pb.Part_Image{Image: &pb.InlineImage{MediaType: mediaType, Data: data}}
			}
			message.Parts = append(message.Parts, part)
		}
	}
	// A form has its line breaks as CRLF.
	if text := strings.ReplaceAll(r.PostForm.Get("prompt"), "\r\n", "\n"); text != "" || len(message.GetParts()) == 0 {
		message.Parts = append(message.Parts, &pb.Part{Kind: &pb.Part_Text{Text: text}})
	}
	return message, nil
}

func effortOf(r *http.Request) pb.Effort {
	return pb.Effort(pb.Effort_value["EFFORT_"+strings.ToUpper(r.PostForm.Get("effort"))])
}

// An attachment is an image or a file of a prompt.
type attachment struct {
	Name string
	// Picture is set for an image that is small enough to show.
	Picture template.URL
}

const largestPicture = 1 << 20

// attachmentOf returns nil for any other part.
func attachmentOf(part *pb.Part) *attachment {
	if file := part.GetFile(); file != nil {
		return &attachment{Name: cmp.Or(file.GetName(), file.GetMediaType())}
	}
	if part.GetImage() == nil {
		return nil
	}
	a, data := &attachment{Name: "An image"}, part.GetImage().GetData()
	if mediaType := http.DetectContentType(data); strings.HasPrefix(mediaType, "image/") && len(data) <= largestPicture {
		a.Picture = template.URL("data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data))
	}
	return a
}
