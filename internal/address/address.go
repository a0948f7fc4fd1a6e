// Package address refuses text that is plainly not the path, store or name that it was meant to be.
// Nearly any text is a valid file name, so a slip would otherwise start a second ledger or key in an odd place.
// Its errors never repeat the text.
package address

import (
	"errors"
	"regexp"
	"runtime"
	"strings"
)

// slip is a sign that some text is a mistake.
type slip struct {
	sign    *regexp.Regexp
	problem string
}

// unprocessed is what a unit file, an env file or a template passes on where a shell would have acted.
var unprocessed = []slip{
	{regexp.MustCompile("^[\"“„]|^[^\"]*\"$|(^|/)[\"'`‘“].*[\"'`’”](/|$)"), "has quotes that no shell has removed: leave them out"},
	{regexp.MustCompile(`(^|[^\pL\pN])\$[A-Za-z_]|\$[A-Z_]{2}|(^|/)\$\d(/|$)|\$[{(]|%[A-Za-z_]\w{2,}%|\{\{.*\}\}|(^|/)<[^/]*>(/|$)`), "has a variable that nothing has filled in: write its value out"},
	{regexp.MustCompile(`^[\s\pZ\x{feff}]|[\s\pZ]$|\p{Cc}`), "has a control character, or space at one end: remove that"},
	{regexp.MustCompile(`^--`), "looks like the next flag, so the value is missing"},
}

var notPaths = []slip{
	{regexp.MustCompile(`^~`), "starts with a ~ that no shell has expanded: write the home folder out"},
	{regexp.MustCompile(`(?i)^arn:`), "is an ARN, not a path"},
	{regexp.MustCompile(`(?i)://|^[a-z][a-z0-9+]+:/|^s3a?(:|//)|^(localhost|[\w-]+(\.[\w-]+)+):\d+(/|$)|^[a-z][a-z-]*:\d{4,5}(/|$)|^[\w.-]+\.amazonaws\.com(/|$)`), "is a network address, not a path"},
}

var (
	windowsPath = regexp.MustCompile(`^[A-Za-z]:[\\/]|^\\\\`)
	bucketName  = regexp.MustCompile(`^[\w.-]+(/|$)`)
)

func find(text string, slips []slip) error {
	for _, s := range slips {
		if s.sign.MatchString(text) {
			return errors.New(s.problem)
		}
	}
	return nil
}

// CheckName checks a name that an operator chooses, such as an origin.
func CheckName(text string) error { return find(text, unprocessed) }

// CheckPath checks the path of a local file or folder. The empty string passes.
func CheckPath(text string) error {
	if err := CheckName(text); err != nil {
		return err
	}
	if runtime.GOOS != "windows" && windowsPath.MatchString(text) {
		return errors.New("is a Windows path, which this system cannot reach")
	}
	return find(text, notPaths)
}

// CheckStore checks a folder or an s3://bucket/prefix.
func CheckStore(text string) error {
	const scheme = "s3://"
	if err := CheckName(text); err != nil {
		return err
	}
	if text == "-" {
		return errors.New("cannot be standard input or output: a store is a folder or s3://bucket/prefix")
	} else if !strings.HasPrefix(strings.ToLower(text), scheme) {
		if err := CheckPath(text); err != nil {
			return errors.New(err.Error() + "; a store is a folder or s3://bucket/prefix, and AWS_ENDPOINT_URL names an S3-compatible server")
		}
		return nil
	}
	switch {
	case strings.Contains(text, "?"):
		return errors.New("has a query, which would become part of the prefix: use the AWS variables, such as AWS_REGION and AWS_ENDPOINT_URL")
	case !bucketName.MatchString(text[len(scheme):]):
		return errors.New("names no bucket: write s3://bucket/prefix, and give a server or credentials in the AWS variables")
	}
	return nil
}
