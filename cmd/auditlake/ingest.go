package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/address"
	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/writer"
)

func newIngestCommand() *cobra.Command {
	s := settings.New()
	var asJSON bool
	command := &cobra.Command{
		Use:   "ingest [FILE...]",
		Short: "Store records from files or standard input",
		Long: `Store records from files, or from standard input if there is none or the file is -.
It reads JSON Lines, arrays and the pages of openclaw audit --json, plain, .gz or .zst.
Exported events are stored as they are, in their original order. Raw records are redacted,
and the recording settings (with --url, those of the endpoint) apply to them.
Bad records are named and skipped, and make the exit code 1. Running it twice adds nothing.`,
		Example: `  openclaw audit --json --limit 500 | auditlake ingest --store ledger
  auditlake ingest --store s3://audit/prod --messages all events.jsonl.gz
  AUDITLAKE_WRITE_TOKEN=… auditlake ingest --url https://example.com events.jsonl`,
		RunE: func(command *cobra.Command, paths []string) error {
			sources, err := ingestSources(command, paths)
			if err != nil {
				return err
			}
			sink, closeSink, err := openSink(command, s)
			if err != nil {
				return err
			}
			setGCPercent(200) // the heap of a load is small, and all of it is replaced several times a second
			loader := &ingest.Loader{Sink: sink, Origin: s.Origin, Report: func(fault ingest.Fault) {
				printAboveProgress(command, printable(fmt.Sprintf("%s:%d: %s", fault.Source, fault.Line, fault.Error())))
			}}
			done := showProgress(command, func() string {
				read, handled := loader.Progress()
				return fmt.Sprintf("%s records read, %s done", humanize.Comma(read), humanize.Comma(handled))
			})
			summary, err := loader.Load(command.Context(), sources...)
			err = errors.Join(err, closeSink())
			if done(); err == nil && summary.Rejected > 0 {
				err = errors.New(english.Plural(int(summary.Rejected), "record was", "records were") + " rejected")
			}
			if read, _ := loader.Progress(); read == 0 && err == nil {
				fmt.Fprintln(command.ErrOrStderr(), "auditlake: the input holds no records")
			}
			if asJSON {
				return errors.Join(err, printJSON(command.OutOrStdout(), summary))
			}
			printIngested(command.OutOrStdout(), summary)
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the counts as JSON")
	settings.Declare(command.Flags(), s.StoreFlags, s.URLFlags, s.WriteTokenFlags, s.OriginFlags, s.RecordingFlags, s.KeyFlags, s.MaintenanceFlags)
	return command
}

// ingestSources looks at every path first, so that a mistyped one stops the command before it stores anything.
func ingestSources(command *cobra.Command, paths []string) (sources []ingest.Source, err error) {
	if len(paths) == 0 {
		if isTerminal(command.InOrStdin()) {
			return nil, misuse("give a file, or pipe records in")
		}
		paths = []string{"-"}
	}
	for _, path := range paths {
		if path == "-" {
			sources = append(sources, ingest.Source{Name: "stdin", Open: func() (io.ReadCloser, error) { return io.NopCloser(command.InOrStdin()), nil }})
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			if slip := address.CheckPath(path); slip != nil {
				return nil, misuse(path + " " + slip.Error())
			}
			return nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
		} else if info.IsDir() {
			return nil, misuse(path + " is a folder: give the files in it")
		}
		sources = append(sources, ingest.Source{Name: path, Rereadable: info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/"), Open: func() (io.ReadCloser, error) {
			return os.Open(path) //nolint:gosec // the user names the file
		}})
	}
	return sources, nil
}

func openSink(command *cobra.Command, s *settings.Settings) (sink ingest.Sink, closeSink func() error, err error) {
	if remote, err := usesURL(command, s); err != nil {
		return nil, nil, err
	} else if remote {
		endpoint, err := dial(s, s.WriteTokens(), "AUDITLAKE_WRITE_TOKEN")
		return ingest.Endpoint{Client: endpoint}, func() error {
			endpoint.Close()
			return nil
		}, err
	}
	ctx := command.Context()
	store, err := openStore(command, s)
	if err != nil {
		return nil, nil, err
	}
	w, err := writer.Open(ctx, s.Writer(store, s.Log))
	// All that was counted is durable, so after a signal Close has nothing to wait for.
	return w, func() error { return w.Close(ctx) }, err
}

func printIngested(out io.Writer, summary ingest.Summary) {
	n := humanize.Comma
	fmt.Fprintf(out, "%s stored, %s duplicate, %s expired, %s left out, %s rejected\n",
		n(summary.Stored), n(summary.Duplicate), n(summary.Expired), n(summary.LeftOut.Total()), n(summary.Rejected))
	for _, note := range []struct {
		count int64
		why   string
	}{
		{summary.Expired, "expired: older than the ledger's retention, which auditlake policy shows, or of a day that has been deleted"},
		{summary.LeftOut.Disabled, "left out: recording is off, and --enabled switches it on"},
		{summary.LeftOut.Messages, "left out: messages, which --messages all records"},
		{summary.LeftOut.ExecutionIdentity, "left out: identities and decisions, which --execution-identity records"},
		{summary.Replaced.ToolName, "stored with toolName unknown: it looked like a command, a path or a sentence, not a name"},
		{summary.Replaced.ReasonCode, "stored with reasonCode unknown: the errorCode or reasonCode was not a short code, such as rate_limited"},
		{summary.Ignored, "ignored: stream events that are never audited"},
	} {
		if note.count > 0 {
			fmt.Fprintln(out, n(note.count), note.why)
		}
	}
	if len(summary.DroppedFields) > 0 {
		fmt.Fprintln(out, "Fields dropped:", printable(strings.Join(summary.DroppedFields, ", ")))
	}
}

// printAboveProgress prints a line on standard error, in place of the progress line if there is one.
func printAboveProgress(command *cobra.Command, line string) {
	if isTerminal(command.ErrOrStderr()) {
		line = clearLine + line
	}
	fmt.Fprintln(command.ErrOrStderr(), line)
}
