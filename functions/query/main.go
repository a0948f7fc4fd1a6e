// Command query is the Lambda function that answers the read methods and serves the web page.
package main

import (
	awslambda "github.com/aws/aws-lambda-go/lambda"

	"github.com/auditlake/auditlake/internal/api/lambda"
	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/api/web"
)

func main() {
	lambda.Start(func(f *lambda.Function) awslambda.Handler {
		reader := service.NewReader(f.Settings.Ledger(f.CountedStore()), f.Settings)
		return f.Serve(reader.Methods(), web.Handler())
	})
}
