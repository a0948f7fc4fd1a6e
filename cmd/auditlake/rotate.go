package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/internal/settings"
)

func newRotateKeyCommand() *cobra.Command {
	s := settings.New()
	var by string
	command := &cobra.Command{
		Use:   "rotate-key",
		Short: "Make pseudonyms with a new key from now on, and record that",
		Long: `Put a new key first in the key file, and make it the one that writers must use. Give every writer the new file.
Old keys stay in it, for erasing by platform id and for recognising replays.
With AUDITLAKE_KEY set, no file is changed: its first key becomes the ledger's.`,
		Example: "  auditlake rotate-key --store ledger",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			l, err := openForUpkeep(command, s)
			if err != nil {
				return err
			}
			ring, err := loadKeys(s, pseudonym.File.Rotate)
			if err != nil {
				return err
			}
			if err := l.RotateKey(command.Context(), ring[0].ID(), by); err != nil {
				return err
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), "The ledger's key is now", ring[0].ID())
			return err
		},
	}
	declareBy(command, &by)
	settings.Declare(command.Flags(), s.StoreFlags, s.KeyFlags)
	return command
}

// loadKeys returns the keys of AUDITLAKE_KEY, or else those that read gets from the key file.
func loadKeys(s *settings.Settings, read func(pseudonym.File) (pseudonym.Ring, error)) (pseudonym.Ring, error) {
	return pseudonym.Find(s.Key, s.Store, s.KeyFile, read)
}
