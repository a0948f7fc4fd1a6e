package lambda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/settings"
)

// loadSecrets fills in each secret whose variable is given with _ARN after its name.
func loadSecrets(ctx context.Context, s *settings.Settings) error {
	group, ctx := errgroup.WithContext(ctx)
	for name, target := range map[string]*string{"AUDITLAKE_KEY": &s.Key, "AUDITLAKE_READ_TOKEN": &s.ReadToken, "AUDITLAKE_WRITE_TOKEN": &s.WriteToken} {
		location := os.Getenv(name + "_ARN")
		if location == "" {
			continue
		}
		group.Go(func() error {
			if os.Getenv(name) != "" {
				return fmt.Errorf("%s and %[1]s_ARN are both set: remove one", name)
			}
			value, err := fetchSecret(ctx, location)
			if *target = strings.TrimSpace(value); *target == "" {
				return fmt.Errorf("%s_ARN: %w", name, cmp.Or(err, errors.New("the secret holds no text")))
			}
			return nil
		})
	}
	return group.Wait()
}

func fetchSecret(ctx context.Context, location string) (string, error) {
	// The error does not repeat the value, which may be the secret itself in the wrong variable.
	parsed, err := arn.Parse(location)
	if err != nil || (parsed.Service != "ssm" && parsed.Service != "secretsmanager") {
		return "", errors.New("must be the ARN of an SSM parameter or a Secrets Manager secret")
	}
	account, err := config.LoadDefaultConfig(ctx, config.WithRegion(parsed.Region))
	if err != nil {
		return "", err
	}
	if parsed.Service == "ssm" {
		out, err := ssm.NewFromConfig(account).GetParameter(ctx, &ssm.GetParameterInput{Name: &location, WithDecryption: new(true)})
		if err != nil {
			return "", err
		}
		return aws.ToString(out.Parameter.Value), nil
	}
	out, err := secretsmanager.NewFromConfig(account).GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &location})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.SecretString), nil
}
