// Command embed is the smallest gateway that records into the ledger at AUDITLAKE_STORE.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

func main() {
	ctx := context.Background()
	audit, err := writer.Open(ctx, writer.Config{Store: os.Getenv("AUDITLAKE_STORE"), Origin: "my-gateway"})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(
		audit.Record(writer.Event{Action: schema.RunStarted, AgentID: "main", RunID: "run-1"}),
		audit.Record(writer.Event{Action: schema.RunFinished, Status: schema.Succeeded, AgentID: "main", RunID: "run-1"}),
		audit.Close(ctx),
	); err != nil {
		log.Fatal(err)
	}
}
