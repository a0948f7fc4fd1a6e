package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

// declareFilters adds the filters of openclaw audit, and ours. One that is repeated holds for any of its values.
func declareFilters(command *cobra.Command, p *schema.Filters) {
	flags := command.Flags()
	flags.Var(settings.Texts(&p.AgentID), "agent", "only this agent `id`; a filter that is repeated means any of its values")
	flags.Var(settings.Texts(&p.SessionKey), "session", "only this session `key`")
	flags.Var(settings.Texts(&p.RunID), "run", "only this run `id`")
	flags.Var(settings.Choices(&p.Kind, schema.Kinds...), "kind", "agent_run, tool_action or message")
	flags.Var(settings.Choices(&p.Status, schema.Statuses...), "status", "started, succeeded, failed, cancelled, timed_out, blocked or unknown")
	flags.Var(settings.Choices(&p.Direction, schema.Directions...), "direction", "inbound or outbound")
	flags.Var(settings.Texts(&p.Channel), "channel", "only messages of this `channel`")
	flags.Var(settings.Texts(&p.ToolName), "tool", "only actions of this `tool`")
	flags.Var(settings.Choices(&p.ErrorCode, schema.ErrorCodes...), "error-code", "only this error code, such as tool_timed_out")
	flags.Var(settings.Texts(&p.Origin), "origin", "only records of this `gateway`")
	flags.Var(settings.Time(&p.After), "after", "from this time on: a date, an ISO time (UTC unless it has a zone), Unix ms, or an age such as 24h")
	flags.Var(settings.Time(&p.Before), "before", "up to and including this time")
}

// refuseEmptyFlags stops --cursor "$UNSET" from starting again, and --limit 0 from meaning the default.
func refuseEmptyFlags(command *cobra.Command) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		if text := flag.Value.String(); flag.Value.Type() == "string" && text == "" || flag.Name == "limit" && text == "0" {
			err = misuse("--" + flag.Name + " must not be empty or zero")
		}
	})
	return err
}
