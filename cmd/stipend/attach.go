package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	pb "github.com/stipend/stipend/gen/stipend/v1"
	"github.com/stipend/stipend/internal/audio"
	"github.com/stipend/stipend/internal/textfile"
)

// readFile gives a file the type that its content has, or else the one that its name says.
func readFile(path string) (*pb.InlineFile, error) {
	data, err := os.ReadFile(path)
	file := &pb.InlineFile{MediaType: http.DetectContentType(data), Data: data, Name: strings.ToValidUTF8(filepath.Base(path), "\ufffd")}
	for _, format := range audio.Formats() {
		if _, fault := format.Measure(data); fault == nil {
			file.MediaType = format.MediaType
			break
		}
		if strings.EqualFold(filepath.Ext(path), "."+format.Extension) {
			file.MediaType = format.MediaType // so that the refusal says what is wrong with it
		}
	}
	return file, err
}

// attachments returns the parts of --image and --file. The latter takes images too.
func (f askFlags) attachments() (parts []*pb.Part, err error) {
	for i, path := range append(f.images, f.files...) {
		file, err := readFile(path)
		switch isImage := i < len(f.images); {
		case err != nil:
			return nil, fmt.Errorf("--%s: %w", map[bool]string{true: "image", false: "file"}[isImage], err)
		case isImage || strings.HasPrefix(file.GetMediaType(), "image/"):
			parts = append(parts, &pb.Part{Kind: &pb.Part_Image{Image: &pb.InlineImage{MediaType: file.GetMediaType(), Data: file.GetData()}}})
		default:
			parts = append(parts, &pb.Part{Kind: &pb.Part_File{File: file}})
		}
	}
	return parts, nil
}

// readSchema takes a schema itself, or the name of its file.
func readSchema(given string) (string, error) {
	if given == "" || strings.HasPrefix(strings.TrimSpace(given), "{") {
		return given, nil
	}
	data, err := os.ReadFile(given)
	if err != nil {
		return "", fmt.Errorf("--schema: %w", err)
	}
	text, err := textfile.Decode(data)
	if err == nil && strings.TrimSpace(text) == "" {
		return "", fmt.Errorf("--schema: %s is empty", given)
	}
	return text, err
}
