package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/settings"
)

func newRetireCommand() *cobra.Command {
	s := settings.New()
	var origins []string
	var by string
	var noOrigin bool
	command := &cobra.Command{
		Use:   "retire (--origin NAME... | --no-origin)",
		Short: "Mark a gateway as gone, so that its silence is no fault",
		Long: `Mark a gateway as gone, so that status no longer shows it as silent. Its records stay, and its token still works.
Stop it first: its next sign of life, or a record dated after this, puts it back in service.`,
		Example: "  auditlake retire --store ledger --origin gateway-1",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := refuseEmptyFlags(command); err != nil {
				return err
			} else if noOrigin {
				origins = append(origins, "")
			}
			l, err := openForUpkeep(command, s)
			if err == nil {
				err = l.Retire(command.Context(), by, origins...)
			}
			if err != nil {
				return err
			}
			for _, origin := range origins {
				fmt.Fprintln(command.OutOrStdout(), "Retired", printable(originName(origin)))
			}
			return nil
		},
	}
	command.Flags().Var(settings.Texts(&origins), "origin", "the gateway's `name`; repeat it for several")
	command.Flags().BoolVar(&noOrigin, "no-origin", false, "the gateway that recorded with no origin")
	command.MarkFlagsOneRequired("origin", "no-origin")
	declareBy(command, &by)
	settings.Declare(command.Flags(), s.StoreFlags)
	return command
}
