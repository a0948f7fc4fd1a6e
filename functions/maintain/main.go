// Command maintain is the Lambda function that publishes closed days and deletes what has expired.
package main

import "github.com/auditlake/auditlake/internal/api/lambda"

func main() { lambda.Start(lambda.Maintain) }
