package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/address"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/settings"
)

func newTokenCommand() *cobra.Command {
	s := settings.New()
	var scopeName string
	var origins []string
	var lifetime time.Duration
	command := &cobra.Command{
		Use:   "token --scope read|record --origin NAME... [--expires D]",
		Short: "Print a token that reaches only some gateways",
		Long: `Print a token that reaches only some origins. It is signed with the first token in AUDITLAKE_READ_TOKEN or
AUDITLAKE_WRITE_TOKEN, so a server that has that one accepts it with no change.
To revoke it, remove that parent from the server, which ends every token that the parent has signed.`,
		Example: `  auditlake token --scope record --origin gateway-1
  auditlake token --scope read --origin gateway-1 --origin gateway-2 --expires 90d`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for _, origin := range origins {
				if err := address.CheckName(origin); err != nil {
					return usageError{fmt.Errorf("--origin %q %w", origin, err)}
				}
			}
			var expires time.Time
			if lifetime != 0 {
				expires = time.Now().Add(lifetime)
			}
			scope, parents, variable := wire.ScopeRead, s.ReadTokens(), "AUDITLAKE_READ_TOKEN"
			if scopeName == "record" {
				scope, parents, variable = wire.ScopeRecord, s.WriteTokens(), "AUDITLAKE_WRITE_TOKEN"
			}
			if len(parents) == 0 {
				return misuse("set " + variable + " to the server's token, which signs the new one")
			}
			token, err := wire.SignToken(parents[0], scope, origins, expires)
			if err != nil {
				return usageError{err}
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), token)
			return err
		},
	}
	flags := command.Flags()
	flags.Var(settings.Choice(&scopeName, "read", "record"), "scope", "read or record")
	flags.Var(settings.Texts(&origins), "origin", "a gateway's `name`; repeat it for several")
	flags.Var(settings.Duration(&lifetime), "expires", "how long it lasts, such as 90d (default: as long as its parent)")
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("scope"), command.MarkFlagRequired("origin")))
	settings.Declare(flags, s.ReadTokenFlags, s.WriteTokenFlags)
	return command
}
