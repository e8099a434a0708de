package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	oauthjwt "golang.org/x/oauth2/jwt"

	"github.com/stipend/stipend/internal/llm"
)

const (
	googleTokenURL    = "https://oauth2.googleapis.com/token"
	googleMetadataURL = "http://metadata.google.internal/computeMetadata/v1/instance/service-accounts/default/token"
	googleScope       = "https://www.googleapis.com/auth/cloud-platform"
)

// A bearer sends an OAuth token.
type bearer struct{ cache[string] }

func (b *bearer) Authorize(req *http.Request) error {
	token, err := b.get(req.Context())
	req.Header.Set("Authorization", "Bearer "+token)
	return err
}

// newBearer returns one whose tokens come from an issuer. The setting is the one to check if that refuses.
func newBearer(setting string, hc *http.Client, issue func(context.Context) (*oauth2.Token, error)) *bearer {
	return &bearer{cache[string]{fetch: func(ctx context.Context) (string, time.Time, error) {
		limited := *hc // x/oauth2/jwt sends its request without the context
		limited.Timeout = fetchTimeout
		token, err := issue(context.WithValue(ctx, oauth2.HTTPClient, &limited))
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			err = signInError(setting, refused.Response.StatusCode, refused.ErrorCode)
		} else if err == nil && token.AccessToken == "" {
			err = &llm.SignInError{Setting: setting}
		}
		if err != nil {
			return "", time.Time{}, err
		}
		return token.AccessToken, token.Expiry, nil
	}}}
}

// signInError tells an issuer that refuses from one that is away.
func signInError(setting string, status int, code string) error {
	if status == http.StatusTooManyRequests || status >= http.StatusInternalServerError {
		return errors.New("the issuer is away")
	}
	if status == http.StatusNotFound && setting != "WORKLOAD_IDENTITY" {
		setting = "TOKEN_URL"
	}
	return &llm.SignInError{Setting: setting, Status: status, Code: oauthCode.FindString(code)}
}

var oauthCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

func google(c llm.Credentials, hc *http.Client) (llm.Authorizer, error) {
	if c.Workload {
		return newBearer("WORKLOAD_IDENTITY", hc, func(ctx context.Context) (*oauth2.Token, error) {
			var token oauth2.Token
			err := askPlatform(ctx, hc, cmp.Or(c.TokenURL, googleMetadataURL), http.Header{"Metadata-Flavor": {"Google"}}, &token)
			token.Expiry = time.Now().Add(time.Duration(token.ExpiresIn) * time.Second)
			return &token, err
		}), nil
	}
	var file struct {
		Email    string `json:"client_email"`
		Key      string `json:"private_key"`
		KeyID    string `json:"private_key_id"`
		TokenURL string `json:"token_uri"`
	}
	if json.Unmarshal([]byte(c.ServiceAccount), &file) != nil || file.Email == "" {
		return nil, bad("SERVICE_ACCOUNT", "is not the whole JSON of a service account's key; a file's path goes in _SERVICE_ACCOUNT_FILE")
	}
	if _, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(file.Key)); err != nil {
		return nil, bad("SERVICE_ACCOUNT", "has no private_key that is an RSA key in PEM")
	}
	config := &oauthjwt.Config{
		Email: file.Email, PrivateKey: []byte(file.Key), PrivateKeyID: file.KeyID, Scopes: []string{googleScope}, TokenURL: cmp.Or(c.TokenURL, file.TokenURL, googleTokenURL),
	}
	return newBearer("SERVICE_ACCOUNT", hc, func(ctx context.Context) (*oauth2.Token, error) { return config.TokenSource(ctx).Token() }), nil
}

func entra(c llm.Credentials, protocol string, hc *http.Client) (llm.Authorizer, error) {
	setting, scope := "ENTRA_CLIENT_SECRET", "https://cognitiveservices.azure.com/.default"
	if protocol == llm.Anthropic {
		scope = "https://ai.azure.com/.default"
	}
	switch {
	case c.Tenant+c.TokenURL == "":
		return nil, bad("ENTRA_TENANT_ID", "is required")
	case c.ClientID == "":
		return nil, bad("ENTRA_CLIENT_ID", "is required")
	case c.Workload && c.TokenFile == "":
		return nil, bad("WORKLOAD_IDENTITY", "needs AZURE_FEDERATED_TOKEN_FILE, which Azure's webhook gives a pod")
	case c.Workload:
		setting = "WORKLOAD_IDENTITY"
	}
	tokenURL := cmp.Or(c.TokenURL, "https://login.microsoftonline.com/"+url.PathEscape(c.Tenant)+"/oauth2/v2.0/token")
	return newBearer(setting, hc, func(ctx context.Context) (*oauth2.Token, error) {
		config := clientcredentials.Config{ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: tokenURL, Scopes: []string{scope}, AuthStyle: oauth2.AuthStyleInParams}
		if c.Workload {
			assertion, err := platformToken(c.TokenFile)
			if err != nil {
				return nil, err
			}
			config.EndpointParams = url.Values{"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"}, "client_assertion": {assertion}}
		}
		return config.Token(ctx)
	}), nil
}
