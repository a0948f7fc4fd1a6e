package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/internal/settings"
)

func init() { cobra.EnableCommandSorting = false }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "auditlake",
		Short: "A metadata-only audit ledger for agent gateways, in a folder or on S3",
		Long: `auditlake keeps a metadata-only audit ledger for agent gateways in a folder or on S3,
and answers OpenClaw's audit RPCs from it. Try it with: auditlake demo

Each setting is also a variable: --store is AUDITLAKE_STORE, --read-token is AUDITLAKE_READ_TOKEN.
Exit codes: 0 done, 1 failed or found a fault, 2 wrong usage, 130 interrupted.`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			err := errors.Join(settings.CheckRepeats(command.Flags()), settings.ApplyEnvironment(command.Flags()), command.ValidateRequiredFlags(), command.ValidateFlagGroups())
			command.SilenceUsage = err == nil // from here on, an error is no mistake in usage
			return err
		},
	}
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Start:", []*cobra.Command{
			newDemoCommand(),
			newServeCommand(),
		}},
		{"Record:", []*cobra.Command{
			newIngestCommand(),
			newFollowCommand(),
		}},
		{"Read:", []*cobra.Command{
			newListCommand(),
			newInspectCommand(),
			newStatsCommand(),
			newSQLCommand(),
			newExportCommand(),
		}},
		{"Look after:", []*cobra.Command{
			newStatusCommand(),
			newPolicyCommand(),
			newMaintainCommand(),
			newVerifyCommand(),
			newRepairCommand(),
			newEraseCommand(),
			newRotateKeyCommand(),
			newTokenCommand(),
			newRetireCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID, command.Flags().SortFlags = group.title, false
			completeChoices(command)
			settings.CountRepeats(command.Flags())
			root.AddCommand(command)
		}
	}
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version and the storage format", Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			fmt.Fprintf(command.OutOrStdout(), "auditlake %s, storage format %d\n", buildVersion(), parquet.Format)
		},
	})
	return root
}

func completeChoices(command *cobra.Command) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if value, ok := flag.Value.(interface{ Choices() []string }); ok && value.Choices() != nil {
			cobra.CheckErr(command.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(value.Choices(), cobra.ShellCompDirectiveNoFileComp)))
		}
	})
}

// release is the newest entry of the changelog.
const release = "0.2.0-dev"

// buildVersion adds the commit to the release, if Go has recorded one.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return fmt.Sprintf("%s+%.7s", release, setting.Value)
			}
		}
	}
	return release
}

func newLogger(out io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(out, nil)) }
