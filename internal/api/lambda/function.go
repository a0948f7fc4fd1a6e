// Package lambda runs auditlake's handlers on AWS Lambda. It links no DuckDB,
// so that only the query function carries that.
package lambda

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	awslambda "github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/internal/telemetry"
)

// answerTime is kept back from an invocation, to flush telemetry and to answer before Lambda kills the process.
const answerTime = 3 * time.Second

// Function is what an instance keeps between invocations.
type Function struct {
	Settings *settings.Settings
	Store    objstore.Store

	log       *slog.Logger
	telemetry *telemetry.Telemetry
	now       func() time.Time
}

// Start answers invocations with the handler that build returns, and never returns.
func Start(build func(*Function) awslambda.Handler) {
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	f, err := fromEnvironment(context.Background(), log)
	if err != nil {
		log.Error("the function cannot start", "error", err)
		os.Exit(1)
	}
	awslambda.Start(build(f))
}

// fromEnvironment makes no request.
func fromEnvironment(ctx context.Context, log *slog.Logger) (f *Function, err error) {
	f = &Function{log: log, now: time.Now}
	if f.Settings, err = settings.FromEnvironment(); err != nil {
		return nil, err
	}
	f.Settings.Log = log
	if f.Store, err = objstore.Open(ctx, f.Settings.Store); err != nil {
		return nil, err
	}
	if f.telemetry, err = telemetry.New(ctx, telemetry.NewCloudWatch(os.Stdout, lambdacontext.FunctionName, f.now), log); err != nil {
		return nil, err
	}
	return f, nil
}

// Serve answers HTTP events with the methods at POST /rpc, and with page, which may be nil, elsewhere.
func (f *Function) Serve(methods map[string]rpc.Method, page http.Handler) awslambda.Handler {
	return httpEvents{&endpoint{Function: f, methods: methods, page: page}}
}

// CountedStore is the store with its requests in the metrics.
func (f *Function) CountedStore() objstore.Store {
	return objstore.Intercept(f.Store, f.telemetry.CountStore)
}

// Maintain runs maintenance on any event, and fails the invocation if that fails.
// It sends no metric of its own, since an idle deployment would pay for those every hour.
func Maintain(f *Function) awslambda.Handler {
	return awslambda.NewHandler(func(ctx context.Context) (retention.Report, error) {
		ctx, cancel := beforeDeadline(ctx)
		defer cancel()
		report, err := f.Settings.Keeper(f.Store).Maintain(ctx)
		if err != nil {
			return report, fmt.Errorf("maintenance failed: %s", telemetry.Describe(err))
		}
		f.log.Info("maintained", "published", report.Published, "expired", report.Expired, "deleted", report.Deleted)
		return report, nil
	})
}

// beforeDeadline ends work while there is still time to answer. A short invocation keeps back a quarter of its time.
func beforeDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(answerTime, time.Until(deadline)/4)))
}
