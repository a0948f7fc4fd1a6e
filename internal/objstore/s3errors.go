package objstore

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
)

func errorCode(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

func isExpired(err error) bool {
	code := errorCode(err)
	return code == "ExpiredToken" || code == "TokenRefreshRequired"
}

// isTransient reports whether the same request may succeed a moment later.
func isTransient(err error) bool {
	switch errorCode(err) {
	case "ConditionalRequestConflict", "OperationAborted", // a conditional write overlapped another
		"RequestTimeTooSkewed", // the next request is signed with the store's time
		"RequestTimeout", "IncompleteBody", "BadDigest", "KMS.ThrottlingException", "ThrottlingException":
		return true
	}
	if _, ok := errors.AsType[credentialsError](err); ok {
		return false // their source has made its own attempts
	}
	if answer, ok := errors.AsType[*awshttp.ResponseError](err); ok && answer.HTTPStatusCode() >= http.StatusMultipleChoices {
		status := answer.HTTPStatusCode()
		return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || isExpired(err)
	}
	return true // the request or its answer was lost or cut
}

// s3Error keeps the cause of a failure, and says what to do about those that a setting causes.
func s3Error(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[credentialsError](err); ok {
		err = failure
	} else if unsent, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("the store cannot be reached (%w): %s", unsent.Err, checkNetwork)
	} else if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		if refusal.ErrorCode() == "NoSuchKey" {
			return ErrNotFound
		}
		err = explain(refusal)
	}
	return fmt.Errorf("%s %s: %w", verb, key, err)
}

const checkNetwork = "check the network, AWS_REGION and AWS_ENDPOINT_URL"

// SettingError is an answer which shows that the store is up, and that a setting is wrong.
type SettingError string

func (e SettingError) Error() string { return string(e) }

func explain(refusal smithy.APIError) error {
	code := refusal.ErrorCode()
	cause := strings.TrimSuffix(code+": "+refusal.ErrorMessage(), ": ")
	switch {
	case isExpired(refusal):
		return fmt.Errorf("the AWS credentials have expired (%s): renew the AWS profile or AWS_SESSION_TOKEN", code)
	case strings.HasPrefix(code, "KMS."):
		return fmt.Errorf("the bucket's KMS key cannot be used (%s)", cause)
	case code == "AccessDenied" && strings.Contains(cause, "kms:"):
		return fmt.Errorf("%w to the bucket's KMS key (%s)", ErrDenied, cause)
	}
	switch code {
	case "NoSuchBucket":
		return SettingError("the bucket does not exist: create it, or check the name in the store setting")
	case "InvalidBucketName":
		return SettingError("the bucket's name is not valid: check the store setting")
	case "AccessDenied", "Forbidden":
		return fmt.Errorf("%w (%s): the AWS credentials need this permission on the bucket, and s3:ListBucket", ErrDenied, cause)
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken":
		return fmt.Errorf("%w (%s): check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or renew the AWS profile", ErrDenied, code)
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion":
		return SettingError(fmt.Sprintf("the bucket is in another region (%s): set AWS_REGION to the bucket's", code))
	}
	return fmt.Errorf("the store answered %s", cause)
}
