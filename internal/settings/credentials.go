package settings

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/stipend/stipend/internal/llm"
)

// ecsCredentials is where ECS serves the path that it gives a task.
const ecsCredentials = "http://169.254.170.2"

// comments are as in the settings file, so that a key which is commented out is not used.
var comments = regexp.MustCompile(`(?m)(^|[\s,])#[^\r\n]*`)

// readCredentials sets an endpoint's keys, or what it signs in to its cloud with.
func (r *reader) readCredentials(p string, e *llm.Endpoint) {
	e.Key, e.Cloud = r.secret(p+"KEY"), r.oneOf(p+"CLOUD", "", llm.Bedrock, llm.Mantle, llm.Vertex, llm.Azure)
	if keys := words(comments.ReplaceAllString(r.secret(p+"KEYS"), "")); len(keys) > 0 {
		if e.Key != "" {
			r.fault(p+"KEYS", "set either it or %sKEY, not both", p)
		}
		for i, key := range keys {
			keys[i] = clean(key)
		}
		e.Key, e.MoreKeys = keys[0], keys[1:]
	}
	e.Credentials = llm.Credentials{
		AccessKeyID: r.secret(p + "AWS_ACCESS_KEY_ID"), SecretAccessKey: r.secret(p + "AWS_SECRET_ACCESS_KEY"), SessionToken: r.secret(p + "AWS_SESSION_TOKEN"),
		Region: r.text(p+"AWS_REGION", ""), ServiceAccount: r.secret(p + "SERVICE_ACCOUNT"),
		Tenant: r.text(p+"ENTRA_TENANT_ID", ""), ClientID: r.text(p+"ENTRA_CLIENT_ID", ""), ClientSecret: r.secret(p + "ENTRA_CLIENT_SECRET"),
		TokenURL: r.webURL(p + "TOKEN_URL"), Workload: r.flag(p + "WORKLOAD_IDENTITY"),
	}
	if cloud, _ := e.FindCloud(); e.Credentials.Workload {
		fromPlatform(&e.Credentials, cloud, r.env.Get)
	}
}

// fromPlatform adds what a cloud's platform tells a workload in its environment.
func fromPlatform(c *llm.Credentials, cloud string, get func(string) string) {
	switch cloud {
	case llm.Bedrock, llm.Mantle:
		c.TokenURL, c.TokenFile = cmp.Or(c.TokenURL, get("AWS_CONTAINER_CREDENTIALS_FULL_URI")), get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
		if path := get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); c.TokenURL == "" && strings.HasPrefix(path, "/") {
			c.TokenURL = ecsCredentials + path
		}
	case llm.Azure:
		c.Tenant, c.ClientID, c.TokenFile = cmp.Or(c.Tenant, get("AZURE_TENANT_ID")), cmp.Or(c.ClientID, get("AZURE_CLIENT_ID")), get("AZURE_FEDERATED_TOKEN_FILE")
	}
}
