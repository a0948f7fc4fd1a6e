package main

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

func newListCommand() *cobra.Command {
	s := settings.New()
	var params schema.SearchParams
	var all, asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: "List events, newest first",
		Example: `  auditlake list --store ledger --status failed --after 24h
  auditlake list --store s3://audit/prod --run RUN_ID --json
  auditlake list --url https://example.com --kind message --all`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			from, err := openSource(command, s)
			if err != nil {
				return err
			}
			defer from.close()
			if all && params.Limit == 0 {
				params.Limit = schema.MaxListLimit
			}
			out := bufio.NewWriter(command.OutOrStdout())
			method, err := from.choose(command.Context(), schema.MethodSearch, params.Method())
			if err != nil {
				return err
			}
			var printer pagePrinter = &jsonPages{encoder: jsontext.NewEncoder(out, jsontext.WithIndent("  "))}
			if !asJSON {
				printer = &tablePages{out: out, notes: command.ErrOrStderr(), recording: func() map[string]bool { return recordingOrigins(command.Context(), from) }}
			}
			for more := true; more; more = all && params.Cursor != "" {
				answer, err := from.call(command.Context(), method, &params)
				if err != nil {
					return err
				}
				if params.Cursor, err = printer.page(answer); err != nil {
					return err
				}
			}
			if err := out.Flush(); err != nil {
				return err
			}
			if err := printer.end(params.Cursor); err != nil {
				return err
			}
			return out.Flush()
		},
	}
	flags := command.Flags()
	declareFilters(command, &params.Filters)
	flags.IntVar((*int)(&params.Limit), "limit", 0, fmt.Sprintf("events in a page, up to %d (default %d)", schema.MaxListLimit, schema.DefaultListLimit))
	flags.StringVar(&params.Cursor, "cursor", "", "go on after the page that gave this `cursor`")
	flags.BoolVar(&all, "all", false, "print every page")
	flags.BoolVar(&asJSON, "json", false, "print JSON, with the members of openclaw audit --json and a few more")
	declareSource(command, s)
	return command
}

// pagePrinter prints the pages of one list as a whole.
type pagePrinter interface {
	page(answer []byte) (nextCursor string, err error)
	end(nextCursor string) error
}

type tablePages struct {
	out, notes io.Writer
	events     int
	recording  func() map[string]bool
	// origins are those known to have records. They get a column, and withOrigin is set, once there are several.
	origins    map[string]bool
	withOrigin bool
}

// recordingOrigins lets a page that one gateway fills still say which. It knows of none if the source cannot tell, as an OpenClaw gateway cannot.
func recordingOrigins(ctx context.Context, from *source) map[string]bool {
	var known schema.OriginsResult
	if answer, err := from.call(ctx, schema.MethodOrigins, &schema.OriginsParams{}); err == nil {
		_ = json.Unmarshal(answer, &known) // the pages tell of their own origins
	}
	origins := map[string]bool{}
	for _, o := range known.Origins {
		if o.LastRecordAt != 0 {
			origins[o.Origin] = true
		}
	}
	return origins
}

func (p *tablePages) page(answer []byte) (string, error) {
	var page schema.ListResult
	if err := json.Unmarshal(answer, &page); err != nil {
		return "", err
	}
	for _, e := range page.Events {
		if p.origins == nil {
			p.origins = p.recording()
		}
		p.origins[e.Origin] = true
	}
	table := newColumns(p.out)
	row := func(time, origin string, rest ...string) {
		if p.withOrigin {
			rest = append([]string{origin}, rest...)
		}
		table.row(append([]string{time}, rest...)...)
	}
	for _, e := range page.Events {
		if p.events++; p.events == 1 || p.withOrigin != (len(p.origins) > 1) {
			p.withOrigin = len(p.origins) > 1
			row("TIME", "ORIGIN", "KIND", "DIRECTION", "CHANNEL", "STATUS", "AGENT", "RUN", "ACTION")
		}
		action := string(e.Action)
		if e.ToolName != "" {
			action += ":" + e.ToolName
		}
		row(e.OccurredAt.String(), e.Origin, string(e.Kind), string(e.Direction), e.Channel, string(e.Status), e.AgentID, e.RunID, action)
	}
	return page.NextCursor, table.Flush()
}

func (p *tablePages) end(nextCursor string) error {
	if p.events == 0 {
		fmt.Fprintln(p.notes, "No events match.")
	} else if nextCursor != "" {
		fmt.Fprintf(p.notes, "More events: --cursor %s, or --all\n", printable(nextCursor))
	}
	return nil
}

type jsonPages struct{ encoder *jsontext.Encoder }

func (p *jsonPages) page(answer []byte) (nextCursor string, err error) {
	var page struct {
		Events     []jsontext.Value `json:"events"`
		NextCursor string           `json:"nextCursor"`
	}
	if err = json.Unmarshal(answer, &page); err == nil && p.encoder.StackDepth() == 0 {
		err = p.write(jsontext.BeginObject, jsontext.String("events"), jsontext.BeginArray)
	}
	for i := 0; err == nil && i < len(page.Events); i++ {
		err = p.encoder.WriteValue(page.Events[i])
	}
	return page.NextCursor, err
}

func (p *jsonPages) end(nextCursor string) error {
	if nextCursor == "" {
		return p.write(jsontext.EndArray, jsontext.EndObject)
	}
	return p.write(jsontext.EndArray, jsontext.String("nextCursor"), jsontext.String(nextCursor), jsontext.EndObject)
}

func (p *jsonPages) write(tokens ...jsontext.Token) error {
	for _, token := range tokens {
		if err := p.encoder.WriteToken(token); err != nil {
			return err
		}
	}
	return nil
}
