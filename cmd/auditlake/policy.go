package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/internal/timetext"
	"github.com/auditlake/auditlake/schema"
)

func newPolicyCommand() *cobra.Command {
	s := settings.New()
	var change retention.PolicyChange
	var asJSON bool
	command := &cobra.Command{
		Use:   "policy",
		Short: "Show or change how long the ledger keeps records",
		Long: `Show or change how long the ledger keeps records. A longer retention applies at once.
A shorter one needs a yes. It hides the older records at once and deletes them a week later;
until then, the old retention brings them back. Each change is an admin record.`,
		Example: `  auditlake policy --store ledger
  auditlake policy --store ledger --retention 180d
  auditlake policy --store ledger --retention 7d --yes`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if s.DeleteNow && change.Retention == 0 {
				return misuse("--delete-now goes with --retention; to delete what has expired already, use auditlake maintain --delete-now")
			}
			l, err := openLedger(command, s)
			if err == nil && change.Retention != 0 {
				err = changePolicy(command, l, s, change)
			}
			if err != nil {
				return err
			}
			policy, err := l.Policy(command.Context())
			if err != nil {
				return err
			} else if asJSON {
				return printJSON(command.OutOrStdout(), policy)
			}
			table := newColumns(command.OutOrStdout())
			if table.row("Retention", timetext.FormatDuration(policy.Retention())); policy.ManagedBy != "" {
				table.row("Set with", policy.ManagedBy)
			}
			if policy.DeferredUntil != 0 {
				table.row("Warning", deferralNote(policy.DeferredUntil))
			}
			return table.Flush()
		},
	}
	flags := command.Flags()
	// These have no variables, since one that was left in a shell must not change the policy.
	flags.Var(settings.Retention(&change.Retention), "retention", "keep records this long")
	flags.BoolVar(&change.MayShorten, "yes", false, "shorten the retention without asking")
	declareDeleteNow(command, s)
	declareBy(command, &change.By)
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	settings.Declare(flags, s.LocationFlags)
	return command
}

func deferralNote(until schema.Millis) string {
	return fmt.Sprintf("expired records are hidden, and are deleted from %s on: until then, restoring the policy or the clock brings them back", until)
}

func changePolicy(command *cobra.Command, l *retention.Keeper, s *settings.Settings, change retention.PolicyChange) error {
	ctx, notes, confirmed := command.Context(), command.ErrOrStderr(), change.MayShorten
	change.MayShorten = false
	err := l.Prepare(ctx)
	if err == nil {
		err = l.SetRetention(ctx, change)
	}
	if shorter, is := errors.AsType[*retention.ShorteningError](err); is {
		if err = confirmShortening(command, l, shorter.Current, change.Retention, confirmed); err == nil {
			change.MayShorten = true
			err = l.SetRetention(ctx, change)
		}
	} else if err == nil && objstore.IsS3(s.Store) {
		fmt.Fprintln(notes, "If the bucket has lifecycle rules for this ledger, lengthen them too: they delete records whatever the policy says.")
	}
	if err != nil || !s.DeleteNow {
		return err
	}
	report, err := l.Maintain(ctx)
	return errors.Join(err, printReport(notes, report))
}

func confirmShortening(command *cobra.Command, l *retention.Keeper, from, to time.Duration, confirmed bool) error {
	records, err := l.CountExpiring(command.Context(), to)
	if err != nil {
		return err
	}
	fmt.Fprintf(command.ErrOrStderr(), "Shortening the retention from %s to %s removes %s records.\n",
		timetext.FormatDuration(from), timetext.FormatDuration(to), humanize.Comma(records))
	if confirmed {
		return nil
	} else if !isTerminal(command.InOrStdin()) {
		return errors.New("nothing was changed: add --yes to go ahead")
	}
	fmt.Fprint(command.ErrOrStderr(), "Go ahead? [y/N] ")
	answered := make(chan string, 1) // a read from a terminal cannot be interrupted, so it is left behind
	go func() {
		line, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-command.Context().Done():
		return command.Context().Err()
	case answer := <-answered:
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	}
}
