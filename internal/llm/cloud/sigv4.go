package cloud

import (
	"context"
	"crypto/sha256"
	"io"
	"net/http"
	"time"

	"github.com/aws/smithy-go/aws-http-auth/credentials"
	"github.com/aws/smithy-go/aws-http-auth/sigv4"

	"github.com/stipend/stipend/internal/llm"
)

// A sigV4 signs requests for AWS.
type sigV4 struct {
	service, region string
	cache[credentials.Credentials]
}

func signer(c llm.Credentials, service, region string, hc *http.Client) (llm.Authorizer, error) {
	switch {
	case !c.Workload && c.AccessKeyID == "":
		return nil, bad("AWS_ACCESS_KEY_ID", "is required")
	case !c.Workload && c.SecretAccessKey == "":
		return nil, bad("AWS_SECRET_ACCESS_KEY", "is required")
	case region == "":
		return nil, bad("AWS_REGION", "is required, since the base URL names none")
	case c.Workload && c.TokenURL == "":
		return nil, bad("WORKLOAD_IDENTITY", "needs AWS_CONTAINER_CREDENTIALS_FULL_URI or _RELATIVE_URI, which ECS and EKS Pod Identity set")
	}
	s := &sigV4{service: service, region: region}
	s.fetch = func(ctx context.Context) (credentials.Credentials, time.Time, error) {
		if c.Workload {
			return containerCredentials(ctx, c, hc)
		}
		return credentials.Credentials{AccessKeyID: c.AccessKeyID, SecretAccessKey: c.SecretAccessKey, SessionToken: c.SessionToken}, time.Time{}, nil
	}
	return s, nil
}

func containerCredentials(ctx context.Context, c llm.Credentials, hc *http.Client) (_ credentials.Credentials, expires time.Time, err error) {
	header := http.Header{}
	if c.TokenFile != "" {
		var token string
		token, err = platformToken(c.TokenFile)
		header.Set("Authorization", token)
	}
	var got struct {
		AccessKeyID, SecretAccessKey, Token string
		Expiration                          time.Time
	}
	if err == nil {
		err = askPlatform(ctx, hc, c.TokenURL, header, &got)
	}
	return credentials.Credentials{AccessKeyID: got.AccessKeyID, SecretAccessKey: got.SecretAccessKey, SessionToken: got.Token}, got.Expiration, err
}

func (s *sigV4) Authorize(req *http.Request) error {
	current, err := s.get(req.Context())
	if err != nil {
		return err
	}
	body, err := req.GetBody()
	if err != nil {
		return err
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, body); err != nil {
		return err
	}
	return sigv4.New().SignRequest(&sigv4.SignRequestInput{Request: req, PayloadHash: sum.Sum(nil), Credentials: current, Service: s.service, Region: s.region})
}
