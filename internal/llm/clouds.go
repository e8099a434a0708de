package llm

import (
	"net/http"
	"regexp"
	"strings"
)

// The clouds that host other makers' models, as in settings. Mantle is Bedrock's second host.
const (
	Bedrock = "bedrock"
	Mantle  = "bedrock-mantle"
	Vertex  = "vertex"
	Azure   = "azure"
)

// Credentials sign in to a cloud, in place of a key.
type Credentials struct {
	AccessKeyID, SecretAccessKey, SessionToken string
	// Region is AWS's, or empty for the one in the host's name.
	Region string
	// ServiceAccount is the JSON of Google's key file.
	ServiceAccount                 string
	Tenant, ClientID, ClientSecret string
	// TokenURL, where set, takes the place of the cloud's own.
	TokenURL string
	// Workload has the platform vouch for the replica, with the token in TokenFile where that is set.
	Workload  bool
	TokenFile string
}

var (
	bedrockHost = regexp.MustCompile(`(?:^|\.)bedrock-(runtime|mantle)(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com|api\.aws)$`)
	azureHost   = regexp.MustCompile(`\.(openai|cognitiveservices|services\.ai)\.azure\.com$`)
	vertexPath  = regexp.MustCompile(`/projects/[^/]+/locations/[^/]+`)
)

// FindCloud returns the cloud that an endpoint names, or that its address or else its credentials show, or "".
// For AWS it also returns the region in the host's name.
func (e Endpoint) FindCloud() (cloud, region string) {
	base, _ := e.Base("") // the codec reports a bad URL
	host, c := bedrockHost.FindStringSubmatch(base.Host), e.Credentials
	if host != nil {
		region = host[2]
	}
	switch {
	case e.Cloud != "":
		cloud = e.Cloud
	case host != nil && host[1] == "mantle":
		cloud = Mantle
	case host != nil:
		cloud = Bedrock
	case azureHost.MatchString(base.Host):
		cloud = Azure
	case vertexPath.MatchString(base.Path), strings.Contains(base.Host, "aiplatform.") && strings.HasSuffix(base.Host, ".googleapis.com"), c.ServiceAccount != "":
		cloud = Vertex
	case c.AccessKeyID != "":
		cloud = Bedrock
	case c.ClientSecret != "":
		cloud = Azure
	}
	return cloud, region
}

// AtPublisher returns a path at Vertex, cut or lengthened so that it ends with a publisher. Ok is false if it has no project.
func AtPublisher(path, publisher string) (_ string, ok bool) {
	found := vertexPath.FindStringIndex(path)
	if found == nil {
		return path, false
	}
	return path[:found[1]] + "/publishers/" + publisher, true
}

var awsStatuses = map[string]int{
	"throttlingexception": http.StatusTooManyRequests, "servicequotaexceededexception": http.StatusTooManyRequests,
	"serviceunavailableexception": http.StatusServiceUnavailable, "validationexception": http.StatusBadRequest,
	"modelerrorexception": http.StatusInternalServerError, "modelstreamerrorexception": http.StatusInternalServerError,
}

// AWSStatus returns the status that one of Bedrock's errors stands for, or 0. Some come with another, and in a stream with none.
func AWSStatus(name string) int { return awsStatuses[strings.ToLower(name)] }
