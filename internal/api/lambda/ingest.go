package lambda

import (
	"context"
	"errors"

	awslambda "github.com/aws/aws-lambda-go/lambda"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/writer"
)

// Ingest answers the methods that record, and leaves maintenance to the maintain function.
func Ingest(f *Function) awslambda.Handler {
	r := &recorder{Function: f}
	f.telemetry.WatchWriter(func() telemetry.WriterStats { return r.totals })
	return f.Serve(rpc.RecordMethods(r, f.telemetry.CountRejected), nil)
}

// recorder opens its writer on the first call that has a good token, so that no other makes a store request.
type recorder struct {
	*Function
	writer *writer.Writer
	// key is the text that the writer was opened with.
	key string
	// totals spans every writer of this instance.
	totals telemetry.WriterStats
}

func (r *recorder) AppendFrom(ctx context.Context, origin string, inputs ...writer.Input) (writer.Result, error) {
	return withWriter(ctx, r, func(w *writer.Writer) (writer.Result, error) { return w.AppendFrom(ctx, origin, inputs...) })
}

func (r *recorder) Relay(ctx context.Context, call relay.Commit) (relay.Receipt, error) {
	return withWriter(ctx, r, func(w *writer.Writer) (relay.Receipt, error) { return w.Relay(ctx, call) })
}

func (r *recorder) Recall(ctx context.Context, query relay.Query) (relay.State, error) {
	return withWriter(ctx, r, func(w *writer.Writer) (relay.State, error) { return w.Recall(ctx, query) })
}

func withWriter[T any](ctx context.Context, r *recorder, use func(*writer.Writer) (T, error)) (result T, err error) {
	if r.writer != nil && r.key != r.Settings.Key {
		r.close(ctx)
	}
	if r.writer == nil {
		if err := r.open(ctx); err != nil {
			return result, err
		}
	}
	before := r.writer.Stats()
	result, err = use(r.writer)
	after := r.writer.Stats()
	r.totals.Stored += after.Stored - before.Stored
	r.totals.Duplicate += after.Duplicate - before.Duplicate

	// Goroutines freeze once the answer is sent, so a checkpoint that has begun must end first, or be given up.
	if r.writer.Flush(ctx) != nil {
		r.close(ctx)
	}
	return result, err
}

func (r *recorder) open(ctx context.Context) (err error) {
	config := r.Settings.Writer(r.CountedStore(), r.log)
	config.Maintenance = writer.MaintenanceOff
	if config.Key == "" && !config.Disabled && (config.Messages != writer.MessagesOff || config.ExecutionIdentity) {
		// The writer would make a key file, which would be lost with the instance.
		return errors.New("messages and identities need the pseudonym key: set AUDITLAKE_KEY_ARN or AUDITLAKE_KEY")
	}
	r.key = config.Key
	r.writer, err = writer.Open(ctx, config)
	return err
}

func (r *recorder) close(ctx context.Context) {
	_ = r.writer.Close(ctx) // every record that was not stored has had its error
	r.writer = nil
}
