package main

import (
	"cmp"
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
		Short: "Show what the ledger holds, its gateways, its admin records, and a digest to keep elsewhere",
		Long: `Show what the ledger holds, when each gateway was last heard from and what it has lost, the admin records,
and a digest to keep elsewhere. With --url, show the gateways only.`,
		Example: `  auditlake status --store ledger
  auditlake status --store ledger --json | jq -r .digest >> digests.txt
  AUDITLAKE_READ_TOKEN=… auditlake status --url https://example.com`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if remote, err := usesURL(command, s); err != nil {
				return err
			} else if remote {
				return showOrigins(command, s, asJSON)
			}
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
	settings.Declare(command.Flags(), s.StoreFlags, s.URLFlags, s.ReadTokenFlags)
	return command
}

func showOrigins(command *cobra.Command, s *settings.Settings, asJSON bool) error {
	remote, err := dialToRead(s)
	if err != nil {
		return err
	}
	defer remote.Close()
	var result schema.OriginsResult
	if err := remote.Call(command.Context(), schema.MethodOrigins, schema.OriginsParams{}, &result); err != nil {
		return err
	} else if asJSON {
		return printJSON(command.OutOrStdout(), result)
	}
	table := newColumns(command.OutOrStdout())
	originRows(table, result.Origins)
	return table.Flush()
}

func originRows(table columns, origins []schema.OriginStatus) {
	table.row("ORIGIN", "STATE", "LAST RECORD", "LAST HEARD", "DROPPED", "MISSED", "REJECTED", "INTERRUPTED")
	for _, o := range origins {
		table.row(originName(o.Origin), string(o.State), timeOrNothing(o.LastRecordAt), timeOrNothing(o.HeardAt),
			humanize.Comma(o.Dropped.Count), humanize.Comma(o.Missed.Count), humanize.Comma(o.Rejected.Count), humanize.Comma(o.Interrupted.Count))
	}
}

func originName(origin string) string { return cmp.Or(origin, "(none)") }

func timeOrNothing(at schema.Millis) string {
	if at == 0 {
		return ""
	}
	return at.String()
}

func printStatus(out io.Writer, status *ledger.Status) error {
	table := newColumns(out)
	table.row("Commits", humanize.Comma(status.Commits))
	table.row("Last commit", timeOrNothing(status.LastCommitAt))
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
			strconv.Itoa(f.Files), humanize.Bytes(uint64(f.Bytes)), timeOrNothing(f.Oldest), timeOrNothing(f.Newest)) //nolint:gosec // a size is positive
	}
	if len(status.Origins) > 0 {
		fmt.Fprintln(table)
		originRows(table, status.Origins)
	}
	for i, action := range status.Admin {
		if i == 0 {
			fmt.Fprintln(table)
			table.row("TIME", "ADMIN ACTION", "BY", "RECORDS", "DETAIL", "ORIGIN")
		}
		table.row(action.At.String(), string(action.Action), action.By, humanize.Comma(action.Records), words(action.Basis, action.Subject), action.Origin)
	}
	return table.Flush()
}
