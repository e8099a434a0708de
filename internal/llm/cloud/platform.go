package cloud

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/stipend/stipend/internal/llm"
)

const maxCredentialBytes = 1 << 20

// askPlatform gets a workload's credentials from the endpoint that its platform has for that.
func askPlatform(ctx context.Context, hc *http.Client, url string, header http.Header, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := hc.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return signInError("WORKLOAD_IDENTITY", resp.StatusCode, "")
	}
	return json.NewDecoder(io.LimitReader(resp.Body, maxCredentialBytes)).Decode(into)
}

// platformToken reads a token afresh, since the platform replaces it.
func platformToken(file string) (string, error) {
	token, err := os.ReadFile(file)
	if err != nil {
		return "", &llm.SignInError{Setting: "WORKLOAD_IDENTITY"}
	}
	return strings.TrimSpace(string(token)), nil
}
