package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/query/analyst"
	"github.com/auditlake/auditlake/internal/query/export"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

func newSQLCommand() *cobra.Command {
	s := settings.New()
	format := "table"
	var after, before *schema.Millis
	var file string
	var ddl, asJSON bool
	command := &cobra.Command{
		Use:   "sql [QUERY]",
		Short: "Run DuckDB SQL over the ledger",
		Long: "Run DuckDB SQL over the ledger, up to its last commit. The query comes from the argument, --file or standard input.\n\n" +
			"Views: " + strings.Join(analyst.Views, ", ") + ". DESCRIBE shows the columns of one.",
		Example: `  auditlake sql --store ledger "SELECT tool_name, count(*) FROM tool_calls WHERE status = 'failed' GROUP BY ALL"
  auditlake sql --store s3://audit/prod --after 7d --file report.sql --format csv > report.csv
  auditlake sql --store ledger --ddl > views.sql && duckdb -init views.sql`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			ctx, out, times := command.Context(), command.OutOrStdout(), stats.RangeOf(after, before)
			if asJSON {
				format = "json"
			}
			switch {
			case times.From > times.To:
				return misuse("--after must not be later than --before")
			case len(args) > 0 && (ddl || file != ""):
				return misuse("give one of a query, --file and --ddl")
			case format == "parquet" && isTerminal(out):
				return errParquetOnTerminal
			}
			var script analyst.Script
			if !ddl {
				if script, err = readScript(command, args, file); err != nil {
					return err
				}
			}
			l, err := openLedger(command, s)
			if err == nil && (after != nil || before != nil) {
				err = noteExpired(ctx, command.ErrOrStderr(), l.Ledger, times)
			}
			if err != nil {
				return err
			} else if ddl {
				return printDDL(ctx, out, l.Ledger, s.Store, times)
			}
			return runSQL(ctx, out, l.Ledger, script, times, format)
		},
	}
	flags := command.Flags()
	flags.VarP(settings.Path(&file), "file", "f", "read the query from this `file`")
	flags.Var(settings.Choice(&format, "table", "csv", "json", "jsonl", "parquet"), "format", "table, csv, json, jsonl or parquet")
	flags.BoolVar(&asJSON, "json", false, "the same as --format json")
	flags.Var(settings.Time(&after), "after", "fetch and show only rows from this time on")
	flags.Var(settings.Time(&before), "before", "fetch and show only rows up to and including this time")
	flags.BoolVar(&ddl, "ddl", false, "print the statements that give your own DuckDB the same views")
	settings.Declare(flags, s.StoreFlags)
	command.MarkFlagsMutuallyExclusive("ddl", "file")
	command.MarkFlagsMutuallyExclusive("ddl", "format", "json")
	return command
}

// maxScriptBytes stops a data file that was given by mistake.
const maxScriptBytes = 4 << 20

func readScript(command *cobra.Command, args []string, file string) (script analyst.Script, err error) {
	in := command.InOrStdin()
	switch {
	case len(args) > 0 && args[0] != "-":
		in = strings.NewReader(args[0])
	case file != "" && file != "-":
		opened, err := os.Open(file) //nolint:gosec // the user names the file
		if err != nil {
			return script, usageError{err}
		}
		defer opened.Close()
		in = opened
	case len(args) == 0 && file == "" && isTerminal(in):
		return script, misuse("give a query as the argument, with --file or on standard input")
	}
	var text []byte
	read := make(chan error, 1) // a read from a pipe cannot be interrupted, so it is left behind
	go func() {
		var err error
		text, err = io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxScriptBytes+1))
		read <- err
	}()
	select {
	case <-command.Context().Done():
		return script, command.Context().Err()
	case err := <-read:
		if err != nil {
			return script, err
		} else if len(text) > maxScriptBytes {
			return script, misuse(fmt.Sprintf("the query is longer than %d MiB", maxScriptBytes>>20))
		}
	}
	if script, err = analyst.Parse(strings.ReplaceAll(string(text), "\r\n", "\n")); err != nil {
		return script, usageError{err}
	}
	return script, nil
}

func noteExpired(ctx context.Context, out io.Writer, l *ledger.Ledger, times stats.Range) error {
	note, err := analyst.NoteExpired(ctx, l, times)
	if note != "" {
		fmt.Fprintln(out, note)
	}
	return err
}

func printDDL(ctx context.Context, out io.Writer, l *ledger.Ledger, root string, times stats.Range) error {
	v, err := l.View(ctx)
	if err == nil && !objstore.IsS3(root) {
		root, err = filepath.Abs(root)
	}
	if err == nil {
		var ddl string
		if ddl, err = analyst.DDL(ctx, l, v, root, times); err == nil {
			_, err = io.WriteString(out, ddl)
		}
	}
	return err
}

func runSQL(ctx context.Context, out io.Writer, l *ledger.Ledger, script analyst.Script, times stats.Range, format string) error {
	q, err := analyst.Prepare(ctx, l, script, times)
	if err != nil {
		return err
	}
	ctx, stop := analyst.WhileRead(ctx, out)
	defer stop()
	switch format {
	case "table":
		err = printResult(ctx, out, q)
	case "csv":
		err = printCSV(ctx, out, q)
	case "parquet":
		err = q.WriteParquet(ctx, out)
	default:
		err = q.WriteJSON(ctx, out, format == "json")
	}
	if errors.Is(err, syscall.EPIPE) || errors.Is(context.Cause(ctx), syscall.EPIPE) {
		err = nil
	}
	return errors.Join(err, q.Close())
}

// alignedRows is how many rows of a table are held in order to line them up.
const alignedRows = 1000

func printResult(ctx context.Context, out io.Writer, q *analyst.Query) error {
	buffered := bufio.NewWriter(out)
	table, rows := newColumns(buffered), 0
	flush := func() error { return errors.Join(table.Flush(), buffered.Flush()) }
	table.row(q.Names()...)
	if err := q.Rows(ctx, func(cells []string) error {
		table.row(cells...)
		if rows++; rows%alignedRows == 0 {
			return flush()
		}
		return nil
	}); err != nil {
		return err
	}
	return flush()
}

func printCSV(ctx context.Context, out io.Writer, q *analyst.Query) error {
	numbers := make([]bool, len(q.Columns))
	for i, column := range q.Columns {
		numbers[i] = column.IsNumber()
	}
	rows, err := export.NewCSV(out, q.Names(), numbers)
	if err == nil {
		err = q.Rows(ctx, rows.Row)
	}
	if err != nil {
		return err
	}
	return rows.Flush()
}
