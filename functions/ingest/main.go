// Command ingest is the Lambda function that answers audit.record.
package main

import "github.com/auditlake/auditlake/internal/lambdafn"

func main() { lambdafn.Start(lambdafn.Ingest) }
