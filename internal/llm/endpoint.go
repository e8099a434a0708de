package llm

import (
	"errors"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/stipend/stipend/internal/weburl"
)

// Endpoint is a model at a provider, as the operator set it.
type Endpoint struct {
	Protocol string
	Job      Job
	// BaseURL is as it was typed. Empty means the vendor's.
	BaseURL             string
	Model, Key, Dialect string
	// MoreKeys are used in turn with Key.
	MoreKeys []string
	// Cloud is empty unless the operator named one; see FindCloud.
	Cloud       string
	Credentials Credentials
	// Headers go with every request, in place of ours of the same name.
	Headers http.Header
	// Cache turns on Anthropic's prompt cache.
	Cache bool
	// EnforcePrices keeps a router from choosing a lane that costs more than the assistant's prices.
	EnforcePrices bool
	// BytesPerToken divides the text in the input bound. Zero means 1.
	BytesPerToken float64
	// HiddenTokens is added to every input bound, for a prompt that the provider puts first.
	HiddenTokens int64
	// Silence is the idle timeout: how long the provider may send nothing. Zero means five minutes.
	Silence time.Duration
}

// Keys returns all keys. An endpoint without any has one that is empty.
func (e Endpoint) Keys() []string { return append([]string{e.Key}, e.MoreKeys...) }

// EndpointError is a bad setting. It never repeats the setting's value.
type EndpointError struct {
	// Setting is the end of the setting's name, such as "BASE_URL".
	Setting string
	Problem string
}

func (e *EndpointError) Error() string { return e.Setting + ": " + e.Problem }

var (
	keyText     = regexp.MustCompile(`^[!-~]*$`)
	versionPath = regexp.MustCompile(`/v\d[a-z0-9]*(/|$)`)

	ownHeaders = []string{"accept-encoding", "connection", "content-length", "content-type", "host", "transfer-encoding", "upgrade"}
)

// Validate checks the settings that mean the same for every protocol.
func (e Endpoint) Validate() error {
	var errs []error
	bad := func(setting, problem string) { errs = append(errs, &EndpointError{setting, problem}) }
	if strings.TrimSpace(e.Model) == "" {
		bad("MODEL", "is required")
	} else if !httpguts.ValidHeaderFieldValue(e.Model) {
		bad("MODEL", "holds a control character")
	}
	if e.MoreKeys == nil && !keyText.MatchString(e.Key) {
		bad("KEY", "holds a space, a control character or a character outside ASCII; several keys go in _KEYS")
	} else if !keyText.MatchString(strings.Join(e.Keys(), "")) {
		bad("KEYS", "holds a control character or a character outside ASCII")
	}
	if e.BytesPerToken < 0 || math.IsNaN(e.BytesPerToken) || math.IsInf(e.BytesPerToken, 0) {
		bad("BYTES_PER_TOKEN", "must be a number above 0")
	}
	if problem := headersProblem(e.Headers); problem != "" {
		bad("HEADERS", problem)
	}
	return errors.Join(errs...)
}

func headersProblem(headers http.Header) string {
	for name, values := range headers {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return "holds a name that no header can have"
		case slices.Contains(ownHeaders, strings.ToLower(name)):
			return "may not set " + http.CanonicalHeaderKey(name)
		case !httpguts.ValidHeaderFieldValue(strings.Join(values, "")):
			return "holds a value with a control character"
		}
	}
	return ""
}

// Base is a base URL in the parts that protocols work on.
type Base struct {
	// Host is the host's name in lower case, without a port.
	Host string
	// Path is escaped, and has no slash at its end.
	Path  string
	Query string
	root  string
}

// Base parses the base URL, or defaultURL where there is none.
func (e Endpoint) Base(defaultURL string) (Base, error) {
	bad := func(problem string) (Base, error) { return Base{}, &EndpointError{"BASE_URL", problem} }
	typed := strings.TrimSpace(e.BaseURL)
	if typed == "" {
		typed = defaultURL
	}
	u := weburl.Parse(typed)
	if u == nil || u.Hostname() == "" || strings.Contains(u.RawQuery, " ") {
		return bad("must be a URL that starts with http:// or https://, such as " + defaultURL)
	}
	if u.User != nil {
		return bad("may not hold a user or a password; send them as an Authorization header")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return bad("has a port outside 1 to 65535")
	}
	return Base{
		Host:  strings.TrimSuffix(strings.ToLower(u.Hostname()), "."),
		Path:  strings.TrimRight(u.EscapedPath(), "/"),
		Query: u.RawQuery,
		root:  (&url.URL{Scheme: u.Scheme, Host: u.Host}).String(),
	}, nil
}

// HasVersion reports whether the path has a segment such as v1 or v1beta.
func (b Base) HasVersion() bool { return versionPath.MatchString(b.Path) }

// URL returns the address of path below the base.
func (b Base) URL(path string) string {
	if b.Query == "" {
		return b.root + b.Path + path
	}
	return b.root + b.Path + path + "?" + b.Query
}
