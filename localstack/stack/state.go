// Package stack reads what the Terraform module deployed to a local AWS stack,
// and runs the deployed functions under the Lambda Runtime Interface Emulator.
package stack

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The region and the made-up credential of a local stack.
const (
	region     = "us-east-1"
	credential = "test"
)

// Stack is a deployment that up.sh made.
type Stack struct {
	// Endpoint is the address of moto or LocalStack, and Folder is the work folder of up.sh.
	Endpoint, Folder string
	Values
}

// Values is a state or a plan as `tofu show -json` prints it.
type Values struct {
	Outputs struct {
		Auditlake struct {
			Value Outputs `json:"value"`
		} `json:"auditlake"`
	} `json:"outputs"`
	Root struct {
		Modules []struct {
			Resources []struct {
				Type   string         `json:"type"`
				Index  jsontext.Value `json:"index"`
				Values jsontext.Value `json:"values"`
			} `json:"resources"`
		} `json:"child_modules"`
	} `json:"root_module"`
}

// Outputs are the module's outputs.
type Outputs struct {
	QueryURL      string            `json:"query_url"`
	IngestURL     string            `json:"ingest_url"`
	Store         string            `json:"store"`
	SecretARNs    map[string]string `json:"secret_arns"`
	PolicyARNs    map[string]string `json:"policy_arns"`
	FunctionNames map[string]string `json:"function_names"`
}

// Load reads the state that up.sh left in its work folder.
func Load(endpoint, folder string) (*Stack, error) {
	text, err := os.ReadFile(filepath.Join(folder, "state.json")) //nolint:gosec // the caller's own folder
	if err != nil {
		return nil, err
	}
	var state struct {
		Values Values `json:"values"`
	}
	if err := json.Unmarshal(text, &state); err != nil {
		return nil, fmt.Errorf("read the Terraform state: %w", err)
	}
	return &Stack{endpoint, folder, state.Values}, nil
}

// Module returns the module's outputs.
func (v *Values) Module() Outputs { return v.Outputs.Auditlake.Value }

// Resources returns the module's resources of one type by their for_each key, which is "" for a single one.
func Resources[T any](v *Values, resourceType string) (map[string]T, error) {
	found := map[string]T{}
	for _, module := range v.Root.Modules {
		for _, resource := range module.Resources {
			if resource.Type != resourceType {
				continue
			}
			var value T
			if err := json.Unmarshal(resource.Values, &value); err != nil {
				return nil, fmt.Errorf("read %s: %w", resourceType, err)
			}
			key, _ := jsontext.AppendUnquote(nil, resource.Index) // empty unless the index is a string
			found[string(key)] = value
		}
	}
	return found, nil
}

// AWS returns the settings of an SDK client for this stack.
func (s *Stack) AWS() aws.Config {
	return aws.Config{Region: region, BaseEndpoint: &s.Endpoint, Credentials: credentials.NewStaticCredentialsProvider(credential, credential, "")}
}

// Secret returns the key, read_token or write_token that the module generated.
func (s *Stack) Secret(ctx context.Context, name string) (string, error) {
	out, err := ssm.NewFromConfig(s.AWS()).GetParameter(ctx, &ssm.GetParameterInput{Name: new(s.Module().SecretARNs[name]), WithDecryption: new(true)})
	if err != nil {
		return "", fmt.Errorf("read the %s: %w", name, err)
	}
	return aws.ToString(out.Parameter.Value), nil
}

// AWSVariables points a program's AWS settings at a local endpoint, and at nothing else.
func AWSVariables(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_REGION=" + region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + credential, "AWS_SECRET_ACCESS_KEY=" + credential,
	}
}
