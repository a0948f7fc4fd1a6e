package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/daemon"
	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/settings"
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
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	command.Flags().BoolVar(&f.once, "once", false, "mirror what is there now, print the counts and exit")
	command.Flags().BoolVar(&f.asJSON, "json", false, "print the counts as JSON")
	settings.Declare(command.Flags(), f.StoreFlags, func(flags *pflag.FlagSet) {
		flags.Var(settings.Path(&f.sqlite), "sqlite", "the gateway's database `file`, state/openclaw.sqlite")
		flags.StringVar(&f.gateway, "gateway", "", "the gateway's ws:// or wss:// `URL`")
		flags.StringVar(&f.token, "gateway-token", "", "the gateway's `token`; OPENCLAW_GATEWAY_TOKEN keeps it off the command line")
		flags.Var(settings.Duration(&f.interval), "interval", "pause between two looks at the source")
		flags.Var(settings.Address(&f.listen), "listen", "address for /metrics, /healthz and /readyz (default: none)")
	}, f.OriginFlags, f.MaintenanceFlags)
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
	gateway, err := client.NewGateway(f.gateway, token)
	if err != nil {
		return usageError{err}
	}
	defer gateway.Close()
	return f.mirror(command, &follow.Gateway{Client: gateway})
}

func (f *following) mirror(command *cobra.Command, source follow.Source) error {
	ctx := command.Context()
	store, err := openStore(command, f.Settings)
	if err != nil {
		return err
	}
	var report follow.Report
	if f.once {
		follower := follow.New(source, f.Writer(store, f.Log))
		done := showProgress(command, func() string { return "Mirroring… " + humanize.Comma(follower.Stats().Stored) + " stored" })
		report, err = follower.Once(ctx)
		done()
	} else {
		report, err = daemon.Follower{Settings: f.Settings, Source: source, Store: store, Interval: f.interval, Listen: f.listen}.Run(ctx)
	}
	if err != nil && report == (follow.Report{}) {
		return err
	}
	return errors.Join(err, f.print(command, report))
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
