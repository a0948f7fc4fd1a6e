// Command ingest is the Lambda function that answers audit.record.
package main

import "github.com/auditlake/auditlake/internal/api/lambda"

func main() { lambda.Start(lambda.Ingest) }
