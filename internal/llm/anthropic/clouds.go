package anthropic

import (
	"io"
	"net/url"
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/llm"
	"github.com/stipend/stipend/internal/llm/rawjson"
)

// Bedrock's runtime host and Vertex have the model in the address, and the API's version in the body.
var cloudVersions = map[string]string{llm.Bedrock: "bedrock-2023-05-31", llm.Vertex: "vertex-2023-10-16"}

// inferenceProfile begins a model's id that Bedrock can ask, but not count with.
var inferenceProfile = regexp.MustCompile(`^[a-z-]+\.(anthropic\.)`)

// Invokes reports whether an endpoint is Bedrock's own API, whose stream is not server-sent events.
func Invokes(e llm.Endpoint) bool {
	cloud, _ := e.FindCloud()
	base, _ := e.Base(vendorURL) // New reports a bad URL
	return e.Protocol == llm.Anthropic && cloud == llm.Bedrock && !strings.Contains(base.Path, "/anthropic")
}

// locate sets the codec's addresses.
func (c *codec) locate(e llm.Endpoint, base llm.Base) error {
	cloud, _ := e.FindCloud()
	c.breakpoints = cloud != "" && cloud != llm.Azure
	if Invokes(e) {
		at := func(model, method string) string { return base.URL("/model/" + url.QueryEscape(model) + method) }
		c.cloud, c.askURL, c.countURL = cloud, at(c.model, "/invoke-with-response-stream"), at(inferenceProfile.ReplaceAllString(c.model, "$1"), "/count-tokens")
		return nil
	}
	if cloud == llm.Vertex {
		var ok bool
		if base.Path, ok = llm.AtPublisher(base.Path, "anthropic"); !ok {
			return &llm.EndpointError{Setting: "BASE_URL", Problem: "must end with /v1/projects/PROJECT/locations/LOCATION at Vertex"}
		}
		c.cloud, c.askURL, c.countURL = cloud, base.URL("/models/"+url.PathEscape(c.model)+":streamRawPredict"), base.URL("/models/count-tokens:rawPredict")
		return nil
	}
	if cloud != "" && base.Path == "" {
		base.Path = "/anthropic"
	}
	if path, pasted := strings.CutSuffix(base.Path, "/messages"); pasted {
		base.Path = path
	} else {
		base.Path = strings.TrimSuffix(base.Path, "/v1") + "/v1"
	}
	c.askURL, c.countURL = base.URL("/messages"), base.URL("/messages/count_tokens")
	return nil
}

// forCloud moves what a cloud has in another place.
func (c *codec) forCloud(r *llm.Request) {
	if c.cloud == "" {
		return
	}
	if r.Body["anthropic_version"] = cloudVersions[c.cloud]; c.cloud == llm.Bedrock || r.URL == c.askURL {
		delete(r.Body, "model")
	}
	if c.cloud == llm.Bedrock {
		if delete(r.Body, "stream"); r.Header != nil {
			r.Body["anthropic_beta"], r.Header = r.Header[betaHeader], nil
		}
	}
}

// bedrockCounting wraps a whole question, as Bedrock counts it.
func bedrockCounting(r llm.Request, ceiling int64) (llm.Request, error) {
	r.Body["max_tokens"] = ceiling
	encoded := rawjson.Encode(r.Body)
	body := make([]byte, encoded.Len())
	_, err := io.ReadFull(encoded.Reader(), body)
	return llm.Request{URL: r.URL, Body: object{"input": object{"invokeModel": object{"body": rawjson.Base64{Data: body}}}}}, err
}
