//go:build unix

package main

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
)

// A compatibleRoute is one of those for OpenAI's and Anthropic's clients.
type compatibleRoute struct {
	// rule is the gate's name for it.
	rule, verb, path, contentType string
	// request takes an assistant, a text and the images, and image takes one in base64.
	request, image string
	chats          bool
}

var compatibleRoutes = []*compatibleRoute{{
	rule: "ChatCompletions", verb: http.MethodPost, path: "/v1/chat/completions", chats: true,
	request: `{"model":%q,"stream":true,"messages":[{"role":"user","content":[%[3]s{"type":"text","text":%[2]q}]}]}`,
	image:   `{"type":"image_url","image_url":{"url":"data:image/jpeg;base64,%s"}},`,
}, {
	rule: "Responses", verb: http.MethodPost, path: "/v1/responses", chats: true,
	request: `{"model":%q,"stream":true,"input":[{"role":"user","content":[%[3]s{"type":"input_text","text":%[2]q}]}]}`,
	image:   `{"type":"input_image","image_url":"data:image/jpeg;base64,%s"},`,
}, {
	rule: "Messages", verb: http.MethodPost, path: "/v1/messages", chats: true,
	request: `{"model":%q,"messages":[{"role":"user","content":[%[3]s{"type":"text","text":%[2]q}]}]}`,
	image:   `{"type":"image","source":{"type":"base64","media_type":"image/jpeg","data":"%s"}},`,
}, {
	rule: "Embeddings", verb: http.MethodPost, path: "/v1/embeddings", request: `{"model":%q,"input":[%[3]s%[2]q]}`, image: `"%s",`,
}, {
	rule: "Transcriptions", verb: http.MethodPost, path: "/v1/audio/transcriptions", contentType: "multipart/form-data; boundary=cut", image: "%s",
	request: "--cut\r\nContent-Disposition: form-data; name=model\r\n\r\n%s\r\n--cut\r\nContent-Disposition: form-data; name=file\r\n\r\n%s%s\r\n--cut--\r\n",
}, {
	rule: "Models", verb: http.MethodGet, path: "/v1/models",
}}

func (r *compatibleRoute) body(f *flooder, c content) []byte {
	if r.request == "" {
		return nil
	}
	images := strings.Repeat(fmt.Sprintf(r.image, base64.StdEncoding.EncodeToString(photo()[:c.photoBytes])), c.photos)
	return fmt.Appendf(nil, r.request, cmp.Or(c.assistant, counting.id), c.reply.prompt(f.Person, max(c.text, 40)), images)
}
