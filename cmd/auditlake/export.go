package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/export"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

func newExportCommand() *cobra.Command {
	s := settings.New()
	var follow bool
	job := export.Export{Format: export.FormatJSONLines}
	command := &cobra.Command{
		Use:   "export",
		Short: "Write events, oldest first, as JSON Lines, CSV or Parquet",
		Example: `  auditlake export --store ledger --after 7d --format csv > week.csv
  auditlake export --store old | auditlake ingest --store new
  auditlake export --store s3://audit/prod --follow --position siem.position --output audit.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			job.Out, job.Log = command.OutOrStdout(), newLogger(command.ErrOrStderr())
			if err := refuseEmptyFlags(command); err != nil {
				return err
			}
			if err := job.Filters.Normalize(); err != nil {
				return usageError{err}
			}
			if job.Format == export.FormatParquet && follow {
				return misuse("--follow needs jsonl or csv, since a Parquet file is only readable once it has ended")
			} else if job.Format == export.FormatParquet && job.Output == "" && isTerminal(job.Out) {
				return errParquetOnTerminal
			}
			source, closeSource, err := openExportSource(command, s)
			if err != nil {
				return err
			}
			defer closeSource()
			if job.Source = source; follow {
				job.Poll = time.Second
			}
			if err := job.Run(ctx); !follow || ctx.Err() == nil || !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		},
	}
	flags := command.Flags()
	declareFilters(command, &job.Filters)
	keepText(flags.Lookup("after"), &job.After)
	keepText(flags.Lookup("before"), &job.Before)
	flags.Var(settings.Path(&job.Output), "output", "add the events to this `file`, each once, and follow its rotation")
	flags.Var(settings.Choice(&job.Format, export.FormatJSONLines, export.FormatCSV, export.FormatParquet), "format", "jsonl, csv or parquet")
	flags.BoolVar(&follow, "follow", false, "keep writing new events until stopped")
	flags.Var(settings.Path(&job.Position), "position", "resume after the events that this `file` counts, and keep it up to date")
	settings.Declare(flags, s.StoreFlags, s.URLFlags, s.ReadTokenFlags)
	return command
}

func openExportSource(command *cobra.Command, s *settings.Settings) (export.Source, func(), error) {
	remote, err := usesURL(command, s)
	if err != nil {
		return nil, nil, err
	}
	if remote {
		from, err := remoteSource(s)
		if err != nil {
			return nil, nil, err
		}
		return export.FromEndpoint(func(ctx context.Context, params *schema.SearchParams) ([]byte, error) {
			return from.call(ctx, schema.MethodSearch, params)
		}), from.close, nil
	}
	l, err := openLedger(command, s)
	if err != nil {
		return nil, nil, err
	}
	engine := query.New(l.Ledger, query.Options{})
	return export.FromLedger(engine), func() { _ = engine.Close() }, nil
}

// keepText makes a flag also keep its value as it was written.
func keepText(flag *pflag.Flag, text *string) { flag.Value = textKeeper{flag.Value, text} }

type textKeeper struct {
	pflag.Value
	text *string
}

func (k textKeeper) Set(text string) error {
	*k.text = strings.TrimSpace(text)
	return k.Value.Set(text)
}

var errParquetOnTerminal = misuse("Parquet is not for a terminal: add > FILE")
