package objstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"golang.org/x/time/rate"
)

const (
	// expiryWindow is how long before their end temporary credentials are renewed. By default they are used to the last moment.
	expiryWindow = 5 * time.Minute
	// credentialsTimeout bounds a request to STS, SSO or a container's credentials endpoint.
	credentialsTimeout = 5 * time.Second
)

// loadSettings reads the AWS variables and files. It makes no request.
func loadSettings(ctx context.Context) (aws.Config, error) {
	return config.LoadDefaultConfig(ctx,
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(credentialsTimeout)),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = expiryWindow }))
}

// credentials are those of the AWS settings, which can be read again.
type credentials struct {
	source  atomic.Pointer[aws.CredentialsProvider]
	reloads rate.Sometimes
}

func newCredentials(source aws.CredentialsProvider) *credentials {
	c := &credentials{reloads: rate.Sometimes{Interval: time.Second}}
	c.source.Store(&source)
	return c
}

// renew starts again from the settings. Emptying the SDK's cache would miss a file that another program has rewritten.
func (c *credentials) renew(ctx context.Context) {
	c.reloads.Do(func() {
		if settings, err := loadSettings(ctx); err == nil {
			c.source.Store(&settings.Credentials)
		}
	})
}

// Retrieve implements [aws.CredentialsProvider].
func (c *credentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	source := *c.source.Load()
	found, err := source.Retrieve(ctx)
	if err == nil {
		return found, nil
	}
	cause := strings.TrimPrefix(err.Error(), "failed to refresh cached credentials, ")
	if before, _, quoted := strings.Cut(cause, "parse failed of process output"); quoted {
		cause = before + "its output is not valid JSON" // the SDK quotes that output, secrets and all
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		cause = strings.ReplaceAll(cause, file.Error(), file.Err.Error())
	}
	if aws.IsCredentialsProvider(source, (*ec2rolecreds.Provider)(nil)) { // the SDK's last resort
		return found, credentialsError(fmt.Sprintf("no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (%s)", cause))
	}
	return found, credentialsError("the AWS credentials cannot be loaded: " + cause)
}

// credentialsError wraps nothing, so that a refusal by STS or SSO is never taken for the bucket's.
type credentialsError string

func (e credentialsError) Error() string { return string(e) }
