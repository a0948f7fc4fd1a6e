package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

func newStatsCommand() *cobra.Command {
	s := settings.New()
	var filters schema.Filters
	var bucket schema.Period
	var groupBy []string
	var asJSON bool
	command := &cobra.Command{
		Use:   "stats",
		Short: "Count events, failures and durations, also after they have expired",
		Example: `  auditlake stats --store ledger --kind tool_action --group-by tool --after 7d
  auditlake stats --store ledger --kind agent_run --bucket month
  auditlake stats --url https://example.com --direction outbound --group-by channel,status --json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			params, err := statsParams(filters, bucket, groupBy)
			if err != nil {
				return err
			}
			from, err := openSource(command, s)
			if err != nil {
				return err
			}
			answer, err := from.call(command.Context(), schema.MethodStats, &params)
			from.close() // before printing, since a closed pipe would end the process and leave the temporary files behind
			if err != nil {
				return err
			}
			var result schema.StatsResult
			if err := json.Unmarshal(answer, &result); err != nil {
				return err
			}
			noteWidened(command.ErrOrStderr(), result.Widened)
			if asJSON {
				return printJSON(command.OutOrStdout(), jsontext.Value(answer))
			} else if len(result.Rows) == 0 {
				fmt.Fprintln(command.ErrOrStderr(), "No events match.")
				return nil
			}
			return printStats(command.OutOrStdout(), params, result.Rows)
		},
	}
	flags := command.Flags()
	flags.Var(settings.Choice(&bucket, schema.Periods...), "bucket", "a row for each hour, day, week, month or year, in UTC")
	flags.StringSliceVar(&groupBy, "group-by", nil, "a row for each value of these `fields`: origin, agent, kind, tool, channel, direction, status, error-code")
	declareFilters(command, &filters)
	flags.Lookup("session").Hidden, flags.Lookup("run").Hidden = true, true
	flags.BoolVar(&asJSON, "json", false, "print the answer of audit.stats")
	settings.Declare(flags, s.StoreFlags, s.URLFlags, s.ReadTokenFlags)
	return command
}

func statsParams(f schema.Filters, bucket schema.Period, groupBy []string) (schema.StatsParams, error) {
	params := schema.StatsParams{Filters: f, Bucket: bucket}
	for _, name := range groupBy {
		// A field goes by its filter's name as well as by its own.
		if own, differs := map[string]string{"agent": "agentId", "tool": "toolName"}[strings.ToLower(strings.TrimSpace(name))]; differs {
			name = own
		}
		dimension, err := settings.Choose(name, schema.Dimensions...)
		if err != nil {
			return params, usageError{fmt.Errorf("--group-by: %w", err)}
		}
		params.GroupBy = append(params.GroupBy, dimension)
	}
	return params, nil
}

func noteWidened(out io.Writer, widened schema.Widened) {
	const note = "%s was widened to %s, a whole hour: the events there have expired, and only hourly counts are kept.\n"
	if widened.After != nil {
		fmt.Fprintf(out, note, "--after", widened.After)
	}
	if widened.Before != nil {
		fmt.Fprintf(out, note, "--before", widened.Before)
	}
}

func printStats(out io.Writer, params schema.StatsParams, rows []schema.StatsRow) error {
	table := newColumns(out)
	var header []string
	if params.Bucket != "" {
		header = append(header, strings.ToUpper(string(params.Bucket)))
	}
	for _, dimension := range params.GroupBy {
		header = append(header, strings.ToUpper(dimension.Column().Name))
	}
	table.row(append(header, "COUNT", "FINISHED", "FAILED", "FAILURE_RATE", "P50_MS", "P95_MS")...)
	number := func(n *int64) string {
		if n == nil {
			return ""
		}
		return strconv.FormatInt(*n, 10)
	}
	for _, row := range rows {
		var cells []string
		if row.Start != nil && params.Bucket == "hour" {
			cells = append(cells, row.Start.String())
		} else if row.Start != nil {
			cells = append(cells, row.Start.Day().String())
		}
		for _, dimension := range params.GroupBy {
			cells = append(cells, *row.Field(dimension))
		}
		var rate string
		if row.FailureRate != nil {
			rate = fmt.Sprintf("%.1f%%", 100**row.FailureRate)
		}
		table.row(append(cells, number(&row.Count), number(&row.Finished), number(&row.Failed), rate, number(row.P50Ms), number(row.P95Ms))...)
	}
	return table.Flush()
}
