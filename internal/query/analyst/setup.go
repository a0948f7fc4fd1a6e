package analyst

import (
	"context"
	"errors"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/filecache"
)

// home is where the views are, whichever schema the script goes on to use.
const home = "memory.main."

func (q *Query) fetch(v *ledger.View) func(context.Context, filecache.Source) (string, error) {
	return func(ctx context.Context, from filecache.Source) (scan string, err error) {
		err = q.files.With(ctx, v, []filecache.Source{from}, func(files []filecache.Files) error {
			scan = scanFiles(files[0].Paths())
			return nil
		})
		return scan, err
	}
}

// setUp creates the views, and runs the statements before the query. A view that those name has all its rows.
// One that only the query names has the rows that the query can touch. Any other refuses to be read.
func (q *Query) setUp(ctx context.Context, vs *views, script Script) error {
	ddl, standIns, cleanUp := useUTC+duck.ReadAhead, "", ""
	var planned []string
	for _, name := range Views {
		var scans needs
		if mentions(script.setup, name) {
			scans = everything
		}
		query, err := vs.definition(ctx, name, scans)
		if err != nil {
			return err
		}
		if scans != nil {
			ddl += create(name, query)
			continue
		}
		ddl += create(name, refusing(name, query))
		if mentions(script.query, name) {
			planned = append(planned, name)
			standIns += "CREATE TABLE " + home + standIn + name + " AS " + query + ";\n" + create(home+name, "FROM "+home+standIn+name)
			cleanUp += "DROP TABLE " + home + standIn + name + ";\n"
		}
	}
	if err := q.exec(ctx, ddl); err != nil {
		return err
	}
	if script.hasSetup() {
		if err := q.exec(ctx, script.setup); err != nil {
			return err
		}
	}
	if len(planned) > 0 {
		if err := q.exec(ctx, standIns); err != nil {
			return err
		}
		if err := q.createPlanned(ctx, vs, script, planned, cleanUp); err != nil {
			return err
		}
	}
	return q.describe(ctx, script)
}

// refusing returns a view that is there for SHOW TABLES. A query that reaches it under a computed
// name must not find it empty, and the LIMIT keeps its filters from optimizing the error away.
func refusing(name, empty string) string {
	refusal := duck.Quote("the view " + name + " is only loaded when the query holds its name")
	return "FROM (" + empty + ") UNION ALL BY NAME SELECT NULL::DATE AS dt WHERE error(" + refusal + ") LIMIT 1"
}

// createPlanned replaces the stand-ins. Without a plan, each view has all its rows.
func (q *Query) createPlanned(ctx context.Context, vs *views, script Script, names []string, ddl string) error {
	scans, err := map[string]needs(nil), errNoPlan
	if !mentions(script.setup, "begin") && !mentions(script.setup, "transaction") { // planning needs a transaction of its own
		scans, err = plan(ctx, q.conn, script.query)
	}
	if errors.Is(err, errMistaken) {
		err = q.describe(ctx, script) // which says what is wrong before anything is fetched
	}
	if err != nil && !errors.Is(err, errNoPlan) {
		return err
	}
	for _, name := range names {
		needed := scans[name]
		if scans == nil {
			needed = everything
		}
		query, err := vs.definition(ctx, name, needed)
		if err != nil {
			return err
		}
		ddl += create(home+name, query)
	}
	return q.exec(ctx, ddl)
}

func (q *Query) exec(ctx context.Context, script string) error {
	_, err := q.conn.ExecContext(ctx, script)
	return err
}
