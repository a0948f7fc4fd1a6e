package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/fsck"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/settings"
)

func newVerifyCommand() *cobra.Command {
	s := settings.New()
	var against string
	var asJSON bool
	command := &cobra.Command{
		Use:   "verify",
		Short: "Check every object and record against the hash chain",
		Long: `Check every object and record against the hash chain, and name each object that was edited, removed or added.
With a digest that status printed earlier, also prove that the history behind it has not been rewritten.`,
		Example: `  auditlake verify --store ledger
  auditlake verify --store ledger --against "$(tail -1 digests.txt)"`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var digest *ledger.Digest
			if command.Flags().Changed("against") {
				parsed, err := ledger.ParseDigest(against)
				if err != nil {
					return usageError{err}
				}
				digest = &parsed
			}
			l, err := openDamaged(command, s)
			if err != nil {
				return err
			}
			done := showWorking(command, "Verifying")
			verdict, err := fsck.Verify(command.Context(), l.Ledger, fsck.Against{Digest: digest, Retention: s.Retention})
			if done(); err != nil {
				return err
			}
			if asJSON {
				err = printJSON(command.OutOrStdout(), verdict)
			} else {
				printVerdict(command.OutOrStdout(), verdict, digest != nil)
			}
			if len(verdict.Faults) > 0 {
				return errors.Join(err, errors.New("the ledger is damaged: see auditlake repair --help"))
			}
			return err
		},
	}
	command.Flags().StringVar(&against, "against", "", "a `digest` that status printed earlier")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	settings.Declare(command.Flags(), s.StoreFlags)
	return command
}

// openDamaged opens a ledger whose marker may be among the damage.
func openDamaged(command *cobra.Command, s *settings.Settings) (*retention.Keeper, error) {
	store, err := openStore(command, s)
	if err != nil {
		return nil, err
	}
	l := s.Keeper(store)
	if v, err := l.View(command.Context()); err == nil && v.Number == 0 {
		return l, mustExist(command.Context(), l, s)
	}
	return l, nil
}

func printVerdict(out io.Writer, verdict *fsck.Verdict, anchored bool) {
	for _, fault := range verdict.Faults {
		fmt.Fprintf(out, "%s: %s\n", printable(fault.Key), printable(fault.Problem))
	}
	comma := func(n int) string { return humanize.Comma(int64(n)) }
	fmt.Fprintf(out, "%s objects, %s commits, %s records proved, %s erased, %s unproved, %s faults\n", comma(verdict.Objects),
		comma(verdict.Commits), comma(verdict.Records), comma(verdict.Erased), comma(verdict.Unproved), comma(len(verdict.Faults)))
	if len(verdict.Faults) > 0 {
		return
	}
	if anchored {
		fmt.Fprintln(out, "The history behind the digest is unchanged.")
	}
	if verdict.Digest != "" {
		fmt.Fprintln(out, "Digest now:", verdict.Digest)
	}
}
