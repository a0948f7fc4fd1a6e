package lambda

import (
	"context"
	"errors"

	awslambda "github.com/aws/aws-lambda-go/lambda"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// Ingest answers audit.record, and leaves maintenance to the maintain function.
func Ingest(f *Function) awslambda.Handler {
	r := &recorder{Function: f}
	f.telemetry.WatchWriter(func() telemetry.WriterStats { return r.totals })
	return f.Serve(map[string]rpc.Method{schema.MethodRecord: rpc.Recording(r, f.telemetry.CountRejected)}, nil)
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

// AppendFrom implements [ingest.Sink].
func (r *recorder) AppendFrom(ctx context.Context, origin string, inputs ...writer.Input) (writer.Result, error) {
	if r.writer != nil && r.key != r.Settings.Key {
		r.close(ctx)
	}
	if r.writer == nil {
		if err := r.open(ctx); err != nil {
			return writer.Result{}, err
		}
	}
	result, err := r.writer.AppendFrom(ctx, origin, inputs...)
	r.totals.Stored += result.Stored
	r.totals.Duplicate += result.Duplicate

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
