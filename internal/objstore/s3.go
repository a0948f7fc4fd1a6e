package objstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/auditlake/auditlake/internal/retry"
)

const (
	// maxAttempts takes under two seconds of pauses. AWS_MAX_ATTEMPTS overrides it.
	maxAttempts = 7
	// idleConnections lets a cold query's parallel fetches reuse their connections.
	idleConnections = 64
)

// patience is how long a request may go without progress, by the number of times that it has stalled.
// AWS advises repeating a small request after two seconds.
var patience = [...]time.Duration{2 * time.Second, 3 * time.Second, 6 * time.Second, 15 * time.Second, 30 * time.Second}

// silentStalls is how many stalls end a call during which nothing at all has come from the store.
// The longer waits are for a link that is merely crowded.
const silentStalls = 3

type bucket struct {
	client      *s3.Client
	name        *string
	prefix      string
	transport   *transport
	credentials *credentials
	limit       retry.Limit
}

func openS3(ctx context.Context, location string) (Store, error) {
	name, prefix, _ := strings.Cut(location, "/")
	if name == "" {
		return nil, errors.New("the store names no bucket: write s3://bucket/prefix")
	}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	settings, err := loadSettings(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	if endpoint := settings.BaseEndpoint; endpoint != nil && !strings.Contains(*endpoint, "://") {
		return nil, errors.New("AWS_ENDPOINT_URL must start with http:// or https://")
	}
	pool := settings.HTTPClient.(*awshttp.BuildableClient).GetTransport() // a copy, with the proxy and certificates of the settings
	pool.MaxIdleConnsPerHost = idleConnections
	// HTTP/2 would repeat a stalled request on the same connection.
	pool.ForceAttemptHTTP2, pool.TLSClientConfig.NextProtos = false, nil
	b := &bucket{
		name: &name, prefix: prefix, credentials: newCredentials(settings.Credentials),
		transport: &transport{client: &http.Client{Transport: pool, CheckRedirect: noRedirect}},
		limit:     retry.Limit{Attempts: uint(cmp.Or(settings.RetryMaxAttempts, maxAttempts))}, //nolint:gosec // the SDK refuses a negative one
	}
	b.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Region, o.Credentials = cmp.Or(o.Region, "us-east-1"), b.credentials
		// The SDK's retries pause for seconds, stop when many requests fail, and do not cover the reading of a body.
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.Logger = logging.Nop{}
		if o.BaseEndpoint != nil {
			o.UsePathStyle = true
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}
	})
	return b, nil
}

// noRedirect keeps a session token from going to another host.
func noRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// option sets up one request of the SDK.
type option = func(*s3.Options)

// call runs a request, and again after a stall or a transient fault.
func (b *bucket) call(ctx context.Context, request func(watched option) error) error {
	heard, stalls := b.transport.heard.Load(), 0
	// An error that ends the retries is passed as their result, not marked permanent, since the caller may still try again later.
	final, err := retry.Call(ctx, b.limit, func() (final, transient error) {
		try := &attempt{transport: b.transport, patience: patience[stalls]}
		err := request(func(o *s3.Options) { o.HTTPClient = try })
		switch {
		case err == nil:
		case try.stalled.Load():
			b.transport.client.CloseIdleConnections() // what broke one connection may have broken them all
			err = fmt.Errorf("%w: %s", ErrNoAnswer, checkNetwork)
			if stalls++; stalls == len(patience) || stalls >= silentStalls && b.transport.heard.Load() == heard {
				return err, nil
			}
		case isExpired(err):
			b.credentials.renew(ctx)
		case ctx.Err() == nil && !isTransient(err):
			return err, nil
		}
		return nil, err
	})
	return cmp.Or(final, err)
}

func (b *bucket) Get(ctx context.Context, key string) ([]byte, error) {
	data, _, err := b.get(ctx, key)
	return data, err
}

func (b *bucket) get(ctx context.Context, key string) (data []byte, etag *string, err error) {
	err = b.call(ctx, func(watched option) error {
		out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: b.name, Key: new(b.prefix + key)}, watched)
		if err != nil {
			return err
		}
		defer out.Body.Close()
		body := bytes.NewBuffer(make([]byte, 0, min(max(aws.ToInt64(out.ContentLength), 0), 64<<20)+bytes.MinRead))
		if _, err := body.ReadFrom(out.Body); err != nil {
			return err
		}
		data, etag = body.Bytes(), out.ETag
		return nil
	})
	return data, etag, s3Error("read", key, err)
}

// put stores an object under the condition that the input has.
func (b *bucket) put(ctx context.Context, key string, data []byte, input s3.PutObjectInput) error {
	return b.call(ctx, func(watched option) error {
		input.Bucket, input.Key, input.Body = b.name, new(b.prefix+key), bytes.NewReader(data)
		_, err := b.client.PutObject(ctx, &input, watched)
		return err
	})
}

func (b *bucket) Create(ctx context.Context, key string, data []byte) error {
	err := b.put(ctx, key, data, s3.PutObjectInput{IfNoneMatch: new("*")})
	if errorCode(err) == "PreconditionFailed" {
		return ErrExists
	}
	return s3Error("create", key, err)
}

func (b *bucket) Swap(ctx context.Context, key string, old, data []byte) error {
	current, etag, err := b.get(ctx, key)
	if err != nil {
		return err
	}
	if !bytes.Equal(current, old) {
		return ErrChanged
	}
	err = b.put(ctx, key, data, s3.PutObjectInput{IfMatch: etag})
	if errorCode(err) != "PreconditionFailed" {
		return s3Error("replace", key, err)
	}
	// The refusal may answer the repeat of a write whose first answer was lost.
	if current, err = b.Get(ctx, key); err == nil && !bytes.Equal(current, data) {
		return ErrChanged
	}
	return err
}

func (b *bucket) List(ctx context.Context, folder, after string, limit int) ([]Object, error) {
	input := &s3.ListObjectsV2Input{Bucket: b.name, Prefix: new(b.prefix + folder)}
	if after != "" {
		input.StartAfter = new(b.prefix + after)
	}
	if limit > 0 {
		input.MaxKeys = new(int32(min(limit, 1000))) //nolint:gosec // at most 1000
	}
	var objects []Object
	for pages := s3.NewListObjectsV2Paginator(b.client, input); pages.HasMorePages(); {
		var page *s3.ListObjectsV2Output
		if err := b.call(ctx, func(watched option) (err error) {
			page, err = pages.NextPage(ctx, watched)
			return err
		}); err != nil {
			return nil, s3Error("list", cmp.Or(folder, "the store"), err)
		}
		for _, object := range page.Contents {
			key := strings.TrimPrefix(aws.ToString(object.Key), b.prefix)
			modified := aws.ToTime(object.LastModified)
			objects = append(objects, Object{key, aws.ToInt64(object.Size), modified, max(0, b.Time().Sub(modified))})
			if len(objects) == limit {
				return objects, nil
			}
		}
	}
	return objects, nil
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	return s3Error("delete", key, b.call(ctx, func(watched option) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: new(b.prefix + key)}, watched)
		return err
	}))
}

func (b *bucket) Time() time.Time { return b.transport.now() }

func (*bucket) File(string) string { return "" }
