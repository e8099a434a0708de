// Package cloud signs requests in to Bedrock, Vertex and Azure, and reads Bedrock's framing.
//
// It looks for no credentials by itself. It uses those in an endpoint, and the
// platform's only where the endpoint asks for that.
package cloud

import (
	"cmp"
	"net/http"

	"github.com/stipend/stipend/internal/llm"
)

// Authorizer returns the one for an endpoint's credentials, or nil if it has none. It does no I/O.
func Authorizer(e llm.Endpoint, hc *http.Client) (llm.Authorizer, error) {
	c := e.Credentials
	cloud, region := e.FindCloud()
	var given []string
	for _, kind := range []struct {
		setting, value string
		here           bool
	}{
		{"AWS_ACCESS_KEY_ID", c.AccessKeyID + c.SecretAccessKey + c.SessionToken, cloud == llm.Bedrock || cloud == llm.Mantle},
		{"SERVICE_ACCOUNT", c.ServiceAccount, cloud == llm.Vertex},
		{"ENTRA_CLIENT_SECRET", c.ClientSecret, cloud == llm.Azure},
	} {
		if kind.value == "" {
			continue
		}
		if given = append(given, kind.setting); !kind.here && cloud != "" {
			return nil, bad(kind.setting, "is not for "+cloud+"; see _BASE_URL and _CLOUD")
		}
	}
	if c.Workload {
		given = append(given, "WORKLOAD_IDENTITY")
	}
	switch {
	case len(given) == 0 && c.Tenant+c.ClientID != "":
		return nil, bad("ENTRA_CLIENT_SECRET", "is required, or else _WORKLOAD_IDENTITY")
	case len(given) == 0:
		return nil, nil
	case len(given) > 1:
		return nil, bad(given[0], "set either it or _"+given[1])
	case e.Key != "":
		return nil, bad(given[0], "set either it or _KEY")
	case e.BaseURL == "":
		return nil, bad("BASE_URL", "is required with _"+given[0]+", which must not go to the vendor's own host")
	case cloud == llm.Vertex:
		return google(c, hc)
	case cloud == llm.Azure:
		return entra(c, e.Protocol, hc)
	case cloud == "" && c.Workload:
		return nil, bad("CLOUD", "is required, since the base URL is that of no known cloud")
	}
	return signer(c, cloud, cmp.Or(c.Region, region), hc)
}

func bad(setting, problem string) error {
	return &llm.EndpointError{Setting: setting, Problem: problem}
}
