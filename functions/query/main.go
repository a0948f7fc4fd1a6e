// Command query is the Lambda function that answers the read methods and serves the web page.
package main

import (
	"github.com/aws/aws-lambda-go/lambda"

	"github.com/auditlake/auditlake/internal/lambdafn"
	"github.com/auditlake/auditlake/internal/service"
	"github.com/auditlake/auditlake/internal/web"
)

func main() {
	lambdafn.Start(func(f *lambdafn.Function) lambda.Handler {
		reader := service.NewReader(f.Settings.Ledger(f.CountedStore()), f.Settings)
		return f.Serve(reader.Methods(), web.Handler())
	})
}
