package main

import (
	"fmt"
	"io"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/internal/timetext"
	"github.com/auditlake/auditlake/schema"
)

func newStatusCommand() *cobra.Command {
	s := settings.New()
	var asJSON bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show what the ledger holds, its admin records, and a digest to keep elsewhere",
		Example: `  auditlake status --store ledger
  auditlake status --store ledger --json | jq -r .digest >> digests.txt`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			l, err := openLedger(command, s)
			if err != nil {
				return err
			}
			status, err := l.Status(command.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), status)
			}
			return printStatus(command.OutOrStdout(), status)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	settings.Declare(command.Flags(), s.StoreFlags)
	return command
}

func printStatus(out io.Writer, status *ledger.Status) error {
	when := func(at schema.Millis) string {
		if at == 0 {
			return ""
		}
		return at.String()
	}
	table := newColumns(out)
	table.row("Commits", humanize.Comma(status.Commits))
	table.row("Last commit", when(status.LastCommitAt))
	table.row("Retention", timetext.FormatDuration(status.Retention()))
	table.row("Key", status.KeyID)
	table.row("Digest", status.Digest)
	if status.DeferredUntil != 0 {
		table.row("Warning", deferralNote(status.DeferredUntil))
	}
	if status.Erasing {
		table.row("Warning", "an erasure is unfinished: run auditlake maintain")
	}
	fmt.Fprintln(table)
	table.row("FAMILY", "RECORDS", "UNPUBLISHED", "LAST SEQUENCE", "FILES", "SIZE", "OLDEST", "NEWEST")
	for _, f := range status.Families {
		table.row(string(f.Family), humanize.Comma(f.Records), humanize.Comma(f.Unpublished), strconv.FormatInt(f.LastSequence, 10),
			strconv.Itoa(f.Files), humanize.Bytes(uint64(f.Bytes)), when(f.Oldest), when(f.Newest)) //nolint:gosec // a size is positive
	}
	for i, action := range status.Admin {
		if i == 0 {
			fmt.Fprintln(table)
			table.row("TIME", "ADMIN ACTION", "BY", "RECORDS", "DETAIL")
		}
		table.row(action.At.String(), string(action.Action), action.By, humanize.Comma(action.Records), words(action.Basis, action.Subject))
	}
	return table.Flush()
}
