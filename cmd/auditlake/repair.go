package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/fsck"
	"github.com/auditlake/auditlake/internal/settings"
)

func newRepairCommand() *cobra.Command {
	s := settings.New()
	var by string
	var setAside []string
	command := &cobra.Command{
		Use:   "repair",
		Short: "Bring a damaged ledger back into service, and record that",
		Long: `Rebuild the checkpoint from the data, and record that in the ledger. Run verify first, and prefer
restoring what it names from a backup. Each --set-aside object moves under aside/; its rows are
recovered where the log still holds them, and are otherwise recorded as lost.`,
		Example: `  auditlake repair --store ledger
  auditlake repair --store ledger --set-aside log/0000000000000042.parquet`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			l, err := openDamaged(command, s)
			if err == nil {
				err = l.Prepare(command.Context())
			}
			if err != nil && !ledger.IsMendable(err) {
				return err
			}
			done := showWorking(command, "Rebuilding")
			repair, err := fsck.Repair(command.Context(), l, by, setAside)
			if done(); err != nil {
				return err
			}
			out := command.OutOrStdout()
			for _, key := range repair.SetAside {
				fmt.Fprintln(out, "Set aside", printable(key))
			}
			_, err = fmt.Fprintf(out, "Rebuilt with %d records; %d records lost, %d commits unreadable\n", repair.Records, repair.Lost, repair.LostCommits)
			return err
		},
	}
	command.Flags().StringArrayVar(&setAside, "set-aside", nil, "`key` of an object to take out of the ledger, as verify names it; may be repeated")
	declareBy(command, &by)
	settings.Declare(command.Flags(), s.StoreFlags)
	return command
}
