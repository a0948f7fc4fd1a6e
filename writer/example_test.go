package writer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// Record never waits for the store, so a gateway can call it on its hot path.
func Example() {
	ctx := context.Background()
	folder, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(folder)

	w, err := writer.Open(ctx, writer.Config{Store: filepath.Join(folder, "ledger")})
	if err != nil {
		log.Panic(err)
	}
	for _, event := range []writer.Event{
		{Action: schema.RunStarted, AgentID: "main", RunID: "run-1"},
		{Action: schema.ToolFinished, Status: schema.Failed, AgentID: "main", RunID: "run-1", ToolName: "exec"},
		{Action: schema.RunFinished, Status: schema.Succeeded, AgentID: "main", RunID: "run-1"},
	} {
		if err := w.Record(event); err != nil {
			log.Print(err)
		}
	}
	if err := w.Close(ctx); err != nil {
		log.Panic(err)
	}
	fmt.Println(w.Stats().Stored, "stored")
	// Output: 3 stored
}

// Append returns once its records are durable. A SourceID makes a retry safe.
func ExampleWriter_Append() {
	ctx := context.Background()
	folder, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(folder)

	w, err := writer.Open(ctx, writer.Config{Store: filepath.Join(folder, "ledger"), Messages: writer.MessagesAll})
	if err != nil {
		log.Panic(err)
	}
	defer w.Close(ctx)

	message := writer.Event{
		SourceID: "telegram:chat-7:1041", Action: schema.InboundProcessed, Status: schema.Succeeded,
		Channel: "telegram", ActorID: "user-42", ConversationID: "chat-7", MessageID: "1041",
	}
	result, err := w.Append(ctx, message, message, writer.Event{Action: schema.RunStarted})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(result.Stored, "stored,", result.Duplicate, "duplicate")
	for _, rejected := range result.Rejected {
		fmt.Println("input", rejected.Index, "-", rejected.Err)
	}
	// Output:
	// 1 stored, 1 duplicate
	// input 2 - runId: is required
}

// An identity says who a run was for. Decisions are bound to it by its three ids.
func ExampleIdentity() {
	ctx := context.Background()
	folder, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(folder)

	w, err := writer.Open(ctx, writer.Config{Store: filepath.Join(folder, "ledger"), ExecutionIdentity: true})
	if err != nil {
		log.Panic(err)
	}
	defer w.Close(ctx)

	result, err := w.Append(ctx,
		writer.Identity{
			ContextID: "context-1", ExecutionID: "execution-1", RunID: "run-1", AgentID: "main",
			RuntimeInstanceID: "host-a", Runtime: writer.Runtime{Kind: "gateway"},
			Ingress: writer.Ingress{Kind: "channel", Boundary: "telegram.webhook"},
			Invoker: writer.Invoker{Kind: "person", RawPrincipalRef: "telegram:user-42"},
		},
		writer.Approval{
			ID: "approval-1", Kind: "exec", Status: schema.Allowed, Decision: "allow-once",
			ContextID: "context-1", ExecutionID: "execution-1", RunID: "run-1",
		},
	)
	fmt.Println(result.Stored, "stored", err)
	// Output: 2 stored <nil>
}
