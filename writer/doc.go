// Package writer records what an agent gateway does into an auditlake ledger,
// in a folder or an S3 bucket, or through an endpoint with only a token. It needs
// no cgo, and any number of writers can share a ledger.
//
//	w, err := writer.Open(ctx, writer.Config{Store: "s3://bucket/audit"})
//	...
//	defer w.Close(ctx)
//	err = w.Record(writer.Event{Action: schema.RunStarted, AgentID: "main", RunID: "run-1"})
//
// [Writer.Record] queues a record and never blocks. [Writer.Append] returns once
// its records are durable. Both take an [Input]: mostly an [Event].
//
// Only metadata is stored. No input has a field for a prompt, a message or a
// tool's arguments, and platform ids become keyed pseudonyms before a record
// enters the queue.
package writer
