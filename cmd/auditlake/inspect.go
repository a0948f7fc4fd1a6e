package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

func newInspectCommand() *cobra.Command {
	s := settings.New()
	var params schema.ExplainParams
	var asJSON bool
	command := &cobra.Command{
		Use:   "inspect (--run ID | --execution ID)",
		Short: "Show who a run was for, and what was decided in it",
		Example: `  auditlake inspect --store ledger --run RUN_ID
  auditlake inspect --store ledger --execution EXECUTION_ID --origin gateway-1 --json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			from, err := openSource(command, s)
			if err != nil {
				return err
			}
			defer from.close()
			if params.RunID != "" { // whether the pages are of candidates or of decisions is not known yet
				params.ExecutionCursor, params.ExecutionLimit = params.DecisionCursor, min(params.DecisionLimit, schema.MaxExecutionLimit)
			}
			method, err := from.choose(command.Context(), schema.MethodExplain, schema.MethodInspect)
			if err != nil {
				return err
			}
			answer, err := from.call(command.Context(), method, &params)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), jsontext.Value(answer))
			}
			var result schema.ExplainResult
			if err := json.Unmarshal(answer, &result); err != nil {
				return err
			}
			return printInspection(command.OutOrStdout(), &result)
		},
	}
	flags := command.Flags()
	flags.StringVar(&params.RunID, "run", "", "`id` of the run")
	flags.StringVar(&params.ExecutionID, "execution", "", "`id` of one execution, where a run has several")
	flags.StringVar(&params.Origin, "origin", "", "look only in this gateway's `name`; needed where several have the id")
	flags.BoolVar(&params.NoOrigin, "no-origin", false, "the same, for the records that have no origin")
	flags.IntVar((*int)(&params.DecisionLimit), "limit", 0,
		fmt.Sprintf("decisions in a page, up to %d (default %d)", schema.MaxDecisionLimit, schema.DefaultInspectLimit))
	flags.StringVar(&params.DecisionCursor, "cursor", "", "go on after the page that gave this `cursor`")
	flags.BoolVar(&asJSON, "json", false, "print the answer of audit.run.explain")
	command.MarkFlagsOneRequired("run", "execution")
	command.MarkFlagsMutuallyExclusive("run", "execution")
	command.MarkFlagsMutuallyExclusive("origin", "no-origin")
	declareSource(command, s)
	return command
}

func printInspection(out io.Writer, result *schema.ExplainResult) error {
	table, identity := newColumns(out), result.Identity
	if result.Origin != "" {
		table.row("Origin", result.Origin)
	}
	table.row("Run", result.Run.RunID)
	table.row("Execution", result.Run.ExecutionID)
	table.row("Identity", words(string(identity.State), identity.ReasonCode))
	if identity.State == schema.EvidencePresent {
		var context schema.ExecutionContext
		if err := json.Unmarshal(identity.Context, &context); err != nil {
			return err
		}
		printContext(table, &context)
	}
	table.row("Coverage", string(result.Coverage.State))
	table.row("Missing", strings.Join(result.Coverage.MissingEvidence, ", "))

	steps := identity.Remediation
	for i, c := range identity.Candidates {
		if i == 0 {
			fmt.Fprintln(table)
			table.row("CREATED", "EXECUTION", "CONTEXT")
		}
		table.row(c.CreatedAt.String(), c.ExecutionID, c.ContextID)
	}
	for i, d := range result.DecisionDisplays {
		if i == 0 {
			fmt.Fprintln(table)
			table.row("TIME", "DECISION", "OUTCOME", "REASON", "COVERAGE")
		}
		table.row(d.OccurredAt.String(), d.Action.Family+"."+d.Action.Operation, string(d.Decision.Outcome), d.Decision.ReasonCode,
			string(d.Enforcement.CoverageState))
		steps = append(steps, d.Remediation...)
	}
	told := map[string]bool{}
	for _, step := range steps {
		if len(told) == 0 {
			fmt.Fprintln(table, "\nNotes")
		}
		if !told[step.Text] {
			told[step.Text] = true
			fmt.Fprintln(table, "  -", printable(step.Text))
		}
	}
	if cursor := result.NextDecisionCursor + result.NextExecutionCursor; cursor != "" {
		fmt.Fprintln(table, "\nMore: --cursor", printable(cursor))
	}
	return table.Flush()
}

func printContext(table columns, x *schema.ExecutionContext) {
	party := func(p schema.Party) string {
		if p.Principal == nil {
			return string(p.State)
		}
		return words(p.Principal.Kind, p.Principal.DisplayLabel, p.Principal.PrincipalRef)
	}
	table.row("Context", x.ContextID)
	table.row("Created", x.CreatedAt.String())
	table.row("Agent", x.AgentPrincipal.PrincipalRef)
	table.row("Invoker", party(x.Invoker))
	table.row("Ingress", words(x.Ingress.Kind, "at", x.Ingress.Boundary, x.Ingress.SourceRef))
	table.row("Runtime", words(x.RuntimeInstance.Kind, x.RuntimeInstance.RuntimeRef))
	table.row("Trust domain", x.TrustDomain.DomainRef)
	if x.RepresentedSubject != nil {
		table.row("On behalf of", party(*x.RepresentedSubject))
	}
	if x.Sponsor != nil {
		table.row("Sponsor", party(x.Sponsor.Party))
	}
	for _, grant := range x.ApplicableGrants {
		table.row("Grant", words(string(grant.State), grant.GrantRef))
	}
	for _, assurance := range x.Assurance {
		table.row("Assurance", words(assurance.Kind, assurance.Strength, assurance.EvidenceRef))
	}
	if parent := x.Lineage; parent != nil {
		table.row("Parent run", words(parent.ParentRunID, fmt.Sprintf("(depth %d)", parent.Depth)))
		table.row("Parent execution", parent.ParentExecutionID)
	}
}

// words joins those that are not empty.
func words(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(word string) bool { return word == "" }), " ")
}
