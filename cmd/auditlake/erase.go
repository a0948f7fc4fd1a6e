package main

import (
	"fmt"
	"io"
	"os/user"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

// platformID is some people or conversations as their platform names them.
type platformID struct {
	channel, account string
	ids              []string
}

func newEraseCommand() *cobra.Command {
	s := settings.New()
	var selection retention.Selection
	var raw platformID
	var by string
	var noOrigin, dryRun, asJSON bool
	command := &cobra.Command{
		Use:   "erase (--session KEY | --run ID | --pseudonym REF | --platform-id ID --channel NAME)",
		Short: "Erase records from every answer and every object, for good",
		Long: `Erase records from every answer and every object. This cannot be undone, and a replay does not bring them back.
A session or a run takes its messages, contexts and decisions with it. A pseudonym or a platform id
takes the messages and contexts that hold it. One admin record says when, by whom and how many.
Repeat a flag to erase several sessions, runs, pseudonyms or platform ids.`,
		Example: `  auditlake erase --store ledger --run RUN_ID --dry-run
  auditlake erase --store ledger --platform-id 4242 --channel telegram --account bot-1`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			if err := refuseEmptyFlags(command); err != nil {
				return err
			}
			for _, ref := range selection.Pseudonyms {
				if !schema.IsPseudonym(ref) {
					return misuse("--pseudonym must be a whole " + schema.PseudonymPrefix + "… value; for a raw id use --platform-id")
				}
			}
			selection.SessionKeys, selection.RunIDs = spellings(selection.SessionKeys), spellings(selection.RunIDs)
			if noOrigin {
				selection.Origins = append(selection.Origins, "")
			}
			open := openForUpkeep
			if dryRun {
				open = openLedger
			}
			l, err := open(command, s)
			if err == nil && len(raw.ids) > 0 {
				selection.Pseudonyms, err = raw.pseudonyms(command, l, s)
			}
			if err != nil {
				return err
			}
			var counts retention.Counts
			done := showWorking(command, "Searching and erasing")
			if dryRun {
				counts, err = l.Find(ctx, selection)
			} else {
				counts, err = l.Erase(ctx, selection, by)
			}
			if done(); err != nil && len(counts) > 0 {
				return fmt.Errorf("the records have left every answer but not yet every object; run this again, or auditlake maintain: %w", err)
			} else if err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), counts)
			}
			return printErased(command.OutOrStdout(), counts, dryRun)
		},
	}
	flags := command.Flags()
	flags.Var(settings.Texts(&selection.SessionKeys), "session", "erase this session `key`, with its runs")
	flags.Var(settings.Texts(&selection.RunIDs), "run", "erase this run `id`")
	flags.Var(settings.Texts(&selection.Pseudonyms), "pseudonym", "erase what holds this `pseudonym`")
	flags.Var(settings.Texts(&raw.ids), "platform-id", "erase what holds the pseudonyms of this sender, target or conversation `id`; needs the key")
	flags.StringVar(&raw.channel, "channel", "", "the `channel` of the platform id")
	flags.StringVar(&raw.account, "account", "", "the gateway's account `id` on that channel, if its events carried one")
	flags.Var(settings.Texts(&selection.Origins), "origin", "erase only in this gateway's `name`; needed where several have the run or the session")
	flags.BoolVar(&noOrigin, "no-origin", false, "the same, for the records that have no origin")
	flags.BoolVar(&dryRun, "dry-run", false, "only count what would be erased")
	flags.BoolVar(&asJSON, "json", false, "print the counts as JSON")
	command.MarkFlagsOneRequired("session", "run", "pseudonym", "platform-id")
	command.MarkFlagsMutuallyExclusive("session", "run", "pseudonym", "platform-id")
	command.MarkFlagsRequiredTogether("platform-id", "channel")
	declareBy(command, &by)
	settings.Declare(flags, s.StoreFlags, s.KeyFlags)
	return command
}

// spellings returns ids both trimmed, as writers store them, and as given, as an exported event may hold them.
func spellings(ids []string) []string {
	all := slices.Clone(ids)
	for _, id := range ids {
		all = append(all, schema.Trim(id))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// declareBy adds the name that goes into an admin record.
func declareBy(command *cobra.Command, by *string) {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	command.Flags().StringVar(by, "by", name, "`name` to record as having done this")
}

// pseudonyms returns every form that the ids can have taken, under each key.
func (p platformID) pseudonyms(command *cobra.Command, l *retention.Keeper, s *settings.Settings) (refs []string, err error) {
	ring, err := loadKeys(s, pseudonym.File.Load)
	if err != nil {
		return nil, fmt.Errorf("a platform id needs the key that its pseudonyms were made with (--key-file): %w", err)
	}
	v, err := l.View(command.Context())
	if err != nil {
		return nil, err
	}
	if v.KeyID != "" && ring.Find(v.KeyID) == nil {
		fmt.Fprintf(command.ErrOrStderr(), "The key file lacks the ledger's own key %s, so only mirrored records can match.\n", printable(v.KeyID))
	}
	for _, key := range ring {
		for _, id := range p.ids {
			for _, account := range []string{p.account, ""} {
				made := key.Message(p.channel, pseudonym.Message{Account: account, Actor: id, Conversation: id, Target: id})
				refs = append(refs, made.Actor, made.Conversation, made.Target)
			}
			refs = append(refs, key.Principal("person", id), key.Principal("person", p.channel+":"+id))
		}
	}
	return refs, nil
}

func printErased(out io.Writer, counts retention.Counts, dryRun bool) error {
	var families []string
	total := 0
	for _, family := range schema.Families {
		if total += counts[family]; counts[family] > 0 {
			families = append(families, fmt.Sprintf("%d %s", counts[family], family))
		}
	}
	verb := "Erased"
	if dryRun {
		verb = "Would erase"
	}
	if total == 0 {
		_, err := fmt.Fprintln(out, "No record matches. Ids match exactly, and a platform id only with its --channel and --account.")
		return err
	}
	_, err := fmt.Fprintf(out, "%s %s: %s\n", verb, english.Plural(total, "record", ""), strings.Join(families, ", "))
	return err
}
