package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/settings"
)

func newMaintainCommand() *cobra.Command {
	s := settings.New()
	var asJSON bool
	command := &cobra.Command{
		Use:   "maintain",
		Short: "Publish closed days, and delete what has expired or been replaced",
		Long: `Publish closed days, and delete what has expired or been replaced.
Writers and serve do this at start and hourly. It is safe to run beside them.`,
		Example: "  auditlake maintain --store s3://audit/prod",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			l, err := openForUpkeep(command, s)
			if err != nil {
				return err
			}
			done := showWorking(command, "Maintaining")
			report, err := l.Maintain(command.Context())
			if done(); err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), report)
			}
			return printReport(command.OutOrStdout(), report)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the counts as JSON")
	declareDeleteNow(command, s)
	settings.Declare(command.Flags(), s.StoreFlags, s.PublishFlags)
	return command
}

func declareDeleteNow(command *cobra.Command, s *settings.Settings) {
	command.Flags().BoolVar(&s.DeleteNow, "delete-now", false, "delete all that has expired for good, without the week in which a mistake can be taken back")
}

func printReport(out io.Writer, report retention.Report) error {
	_, err := fmt.Fprintf(out, "%d files published, %d records expired, %d objects deleted\n", report.Published, report.Expired, report.Deleted)
	return err
}
