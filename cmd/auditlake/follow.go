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
	"github.com/auditlake/auditlake/writer"
)

// following is one run of the follower.
type following struct {
	*settings.Settings
	sqlite, gateway, token, listen string
	interval, signInterval         time.Duration
	once, asJSON, renamed          bool
}

func newFollowCommand() *cobra.Command {
	f := &following{Settings: settings.New(), interval: follow.DefaultInterval, signInterval: writer.DefaultSignInterval}
	command := &cobra.Command{
		Use:   "follow",
		Short: "Mirror a running OpenClaw gateway",
		Long: `Mirror a running OpenClaw gateway, and resume where the last run stopped.
--sqlite reads its database and gets everything. --gateway uses its RPC and gets activity only.`,
		Example: `  auditlake follow --store s3://audit/prod --sqlite ~/.openclaw/state/openclaw.sqlite
  AUDITLAKE_WRITE_TOKEN=… auditlake follow --url https://example.com --origin gateway-1 --sqlite openclaw.sqlite
  OPENCLAW_GATEWAY_TOKEN=… auditlake follow --store ledger --gateway ws://127.0.0.1:18789 --once`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	command.Flags().BoolVar(&f.once, "once", false, "mirror what is there now, print the counts and exit")
	command.Flags().BoolVar(&f.asJSON, "json", false, "print the counts as JSON")
	command.Flags().BoolVar(&f.renamed, "renamed", false, "the gateway was mirrored under another origin: leave that what the source holds now")
	settings.Declare(command.Flags(), f.StoreFlags, f.URLFlags, f.WriteTokenFlags, func(flags *pflag.FlagSet) {
		flags.Var(settings.Path(&f.sqlite), "sqlite", "the gateway's database `file`, state/openclaw.sqlite")
		flags.StringVar(&f.gateway, "gateway", "", "the gateway's ws:// or wss:// `URL`")
		flags.StringVar(&f.token, "gateway-token", "", "the gateway's `token`; OPENCLAW_GATEWAY_TOKEN keeps it off the command line")
		flags.Var(settings.Duration(&f.interval), "interval", "pause between two looks at the source")
		flags.Var(settings.Duration(&f.signInterval), "sign-interval", "leave a sign of life after committing nothing for this long")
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

// destination returns the settings of a writer for --url or --store.
func (f *following) destination(command *cobra.Command) (writer.Config, error) {
	if remote, err := usesURL(command, f.Settings); err != nil {
		return writer.Config{}, err
	} else if !remote {
		store, err := openStore(command, f.Settings)
		return f.Writer(store, f.Log), err
	}
	endpoint, err := dial(f.Settings, f.WriteTokens(), "AUDITLAKE_WRITE_TOKEN") // for its errors of usage
	if err != nil {
		return writer.Config{}, err
	}
	endpoint.Close()
	return writer.Config{URL: f.URL, Token: f.WriteTokens()[0], Origin: f.Origin, Logger: newLogger(command.ErrOrStderr())}, nil
}

func (f *following) mirror(command *cobra.Command, source follow.Source) error {
	ctx := command.Context()
	config, err := f.destination(command)
	if err != nil {
		return err
	}
	config.SignInterval = f.signInterval
	var report follow.Report
	if f.once {
		follower := follow.New(source, config)
		follower.Renamed = f.renamed
		done := showProgress(command, func() string { return "Mirroring… " + humanize.Comma(follower.Stats().Stored) + " stored" })
		report, err = follower.Once(ctx)
		done()
	} else {
		report, err = daemon.Follower{Source: source, Writer: config, Renamed: f.renamed, Interval: f.interval, Listen: f.listen}.Run(ctx)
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
