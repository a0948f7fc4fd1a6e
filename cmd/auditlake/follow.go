package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/internal/telemetry"
)

// following is one run of the follower.
type following struct {
	*settings.Settings
	sqlite, gateway, token, listen string
	interval                       time.Duration
	once, asJSON                   bool
}

func newFollowCommand() *cobra.Command {
	f := &following{Settings: settings.New(), interval: follow.DefaultInterval}
	command := &cobra.Command{
		Use:   "follow",
		Short: "Mirror a running OpenClaw gateway",
		Long: `Mirror a running OpenClaw gateway, and resume where the last run stopped.
--sqlite reads its database and gets everything. --gateway uses its RPC and gets activity only.`,
		Example: `  auditlake follow --store s3://audit/prod --sqlite ~/.openclaw/state/openclaw.sqlite
  OPENCLAW_GATEWAY_TOKEN=… auditlake follow --store ledger --gateway ws://127.0.0.1:18789 --once`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			aimForHeap(writingHeap)
			return f.run(command)
		},
	}
	command.Flags().BoolVar(&f.once, "once", false, "mirror what is there now, print the counts and exit")
	command.Flags().BoolVar(&f.asJSON, "json", false, "print the counts as JSON")
	settings.Declare(command.Flags(), f.StoreFlags, func(flags *pflag.FlagSet) {
		flags.Var(settings.Path(&f.sqlite), "sqlite", "the gateway's database `file`, state/openclaw.sqlite")
		flags.StringVar(&f.gateway, "gateway", "", "the gateway's ws:// or wss:// `URL`")
		flags.StringVar(&f.token, "gateway-token", "", "the gateway's `token`; OPENCLAW_GATEWAY_TOKEN keeps it off the command line")
		flags.Var(settings.Duration(&f.interval), "interval", "pause between two looks at the source")
		flags.Var(settings.Address(&f.listen), "listen", "address for /metrics, /healthz and /readyz (default: none)")
	}, f.OriginFlags, f.UpkeepFlags)
	return command
}

func (f *following) run(command *cobra.Command) error {
	// A source on the command line outranks one in a variable.
	if flags := command.Flags(); flags.Changed("sqlite") && !flags.Changed("gateway") {
		f.gateway = ""
	} else if flags.Changed("gateway") && !flags.Changed("sqlite") {
		f.sqlite = ""
	}
	if (f.sqlite == "") == (f.gateway == "") {
		return misuse("name one source: --sqlite FILE or --gateway URL")
	}
	if f.sqlite != "" {
		database, err := follow.OpenDatabase(f.sqlite)
		if err != nil {
			return err
		}
		return f.mirror(command, database)
	}
	token := cmp.Or(f.token, os.Getenv("OPENCLAW_GATEWAY_TOKEN"))
	if token == "" {
		return misuse("--gateway needs the gateway's token: set OPENCLAW_GATEWAY_TOKEN")
	}
	gateway, err := follow.OpenGateway(f.gateway, token)
	if err != nil {
		return usageError{err}
	}
	defer gateway.Close()
	return f.mirror(command, gateway)
}

func (f *following) mirror(command *cobra.Command, source follow.Source) error {
	ctx, log := command.Context(), newLogger(command.ErrOrStderr())
	store, err := openStore(command, f.Settings)
	if err != nil {
		return err
	}
	var report follow.Report
	if f.once {
		follower := follow.New(source, f.Writer(store, log))
		done := showProgress(command, func() string { return "Mirroring… " + humanize.Comma(follower.Stats().Stored) + " stored" })
		report, err = follower.Once(ctx)
		done()
	} else {
		report, err = f.keepMirroring(ctx, source, store, log)
	}
	if err != nil && report == (follow.Report{}) {
		return err
	}
	return errors.Join(err, f.print(command, report))
}

func (f *following) keepMirroring(ctx context.Context, source follow.Source, store objstore.Store, log *slog.Logger) (report follow.Report, err error) {
	metrics := telemetry.NewPrometheus()
	watch, err := telemetry.New(ctx, metrics, log)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, watch.Close(ctx)) }()
	follower := follow.New(source, f.Writer(objstore.Intercept(store, watch.CountStore), log))
	watch.WatchWriter(follower.Stats)
	running, ctx := errgroup.WithContext(ctx)
	if f.listen != "" {
		listener, err := server.Listen(f.listen, server.TLS{})
		if err != nil {
			return report, err
		}
		log.Info("serving metrics and health", "url", listener.URL())
		running.Go(func() error {
			return listener.Serve(ctx, server.Config{Ready: follower.Ready, Metrics: metrics, Log: log})
		})
	}
	log.Info("following the gateway", "interval", f.interval)
	running.Go(func() (err error) {
		report, err = follower.Run(ctx, f.interval)
		return err
	})
	err = running.Wait()
	return report, err
}

func (f *following) print(command *cobra.Command, report follow.Report) error {
	if f.asJSON {
		return printJSON(command.OutOrStdout(), report)
	}
	line := fmt.Sprintf("%s stored, %s duplicate, %s expired",
		humanize.Comma(report.Stored), humanize.Comma(report.Duplicate), humanize.Comma(report.Expired))
	if report.Conflicting > 0 {
		line += fmt.Sprintf(", %s conflicting", humanize.Comma(report.Conflicting))
	}
	if report.Gaps > 0 {
		line += fmt.Sprintf("; gaps recorded: %s", humanize.Comma(report.Gaps))
	}
	if report.Pruned > 0 {
		line += fmt.Sprintf("; the source pruned up to %s before they were read", humanize.Comma(report.Pruned))
	}
	_, err := fmt.Fprintln(command.OutOrStdout(), line)
	return err
}
