package objstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
)

const (
	// requestTimeout bounds one attempt, so that a stalled connection cannot hold a commit for ever.
	requestTimeout = time.Minute
	// idleConnections lets a cold query's parallel fetches reuse their connections.
	idleConnections = 64
)

type bucket struct {
	client *s3.Client
	name   *string
	prefix string
	wire   *transport
}

func openS3(ctx context.Context, location string) (Store, error) {
	name, prefix, _ := strings.Cut(location, "/")
	if name == "" {
		return nil, errors.New("the store names no bucket: write s3://bucket/prefix")
	}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	client := awshttp.NewBuildableClient().WithTimeout(requestTimeout).
		WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = idleConnections })
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client))
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	if endpoint := settings.BaseEndpoint; endpoint != nil && !strings.Contains(*endpoint, "://") {
		return nil, errors.New("AWS_ENDPOINT_URL must start with http:// or https://")
	}
	wire := &transport{next: settings.HTTPClient}
	return &bucket{name: &name, prefix: prefix, wire: wire, client: s3.NewFromConfig(settings, func(o *s3.Options) {
		o.HTTPClient = wire
		o.Region = cmp.Or(o.Region, "us-east-1")
		// A 409 means that a conditional write overlapped another. S3 says to try again, but the SDK does not.
		o.Retryer = retry.AddWithErrorCodes(o.Retryer, "ConditionalRequestConflict", "OperationAborted")
		o.DisableLogOutputChecksumValidationSkipped = true
		if o.BaseEndpoint != nil {
			o.UsePathStyle = true
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}
	})}, nil
}

func (b *bucket) Get(ctx context.Context, key string) ([]byte, error) {
	data, _, err := b.get(ctx, key)
	return data, err
}

func (b *bucket) get(ctx context.Context, key string) (data []byte, etag *string, err error) {
	out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: b.name, Key: new(b.prefix + key)})
	if err != nil {
		return nil, nil, s3Error("read", key, err)
	}
	defer out.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, min(max(aws.ToInt64(out.ContentLength), 0), 64<<20)+bytes.MinRead))
	_, err = body.ReadFrom(out.Body)
	return body.Bytes(), out.ETag, s3Error("read", key, err)
}

func (b *bucket) Create(ctx context.Context, key string, data []byte) error {
	_, err := b.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: b.name, Key: new(b.prefix + key), Body: bytes.NewReader(data), IfNoneMatch: new("*"),
	})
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
	_, err = b.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: b.name, Key: new(b.prefix + key), Body: bytes.NewReader(data), IfMatch: etag,
	})
	if errorCode(err) == "PreconditionFailed" {
		return ErrChanged
	}
	return s3Error("replace", key, err)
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
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, s3Error("list", cmp.Or(folder, "the store"), err)
		}
		for _, object := range page.Contents {
			key := strings.TrimPrefix(aws.ToString(object.Key), b.prefix)
			objects = append(objects, Object{key, aws.ToInt64(object.Size), aws.ToTime(object.LastModified)})
			if len(objects) == limit {
				return objects, nil
			}
		}
	}
	return objects, nil
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: new(b.prefix + key)})
	return s3Error("delete", key, err)
}

func (b *bucket) Time() time.Time { return b.wire.now() }

func errorCode(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// s3Error says what to do about the refusals that a setting causes.
func s3Error(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	switch code := errorCode(err); code {
	case "NoSuchKey":
		return ErrNotFound
	case "NoSuchBucket":
		err = errors.New("the bucket does not exist: create it, or check the name in the store setting")
	case "InvalidBucketName":
		err = errors.New("the bucket's name is not valid: check the store setting")
	case "AccessDenied", "Forbidden":
		err = fmt.Errorf("%w: the AWS credentials need this permission on the bucket, and s3:ListBucket", ErrDenied)
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		err = fmt.Errorf("%w (%s): check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or renew the AWS profile", ErrDenied, code)
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion":
		err = fmt.Errorf("the bucket is in another region (%s): set AWS_REGION to the bucket's", code)
	case "":
		if strings.Contains(err.Error(), "get credentials") { // the SDK has no type for this
			err = errors.New("no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		} else if unsent, ok := errors.AsType[*url.Error](err); ok {
			err = fmt.Errorf("the store cannot be reached (%w): check the network, AWS_REGION and AWS_ENDPOINT_URL", unsent.Err)
		}
	}
	return fmt.Errorf("%s %s: %w", verb, key, err)
}
