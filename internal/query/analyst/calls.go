package analyst

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/schema"
)

// joined gives a row to each start in the range, with the finish that names it, and to each other finish in the range.
const joined = `WITH events AS (SELECT * FROM ({events}) WHERE kind = {kind}),
finishes AS ({finishes})
SELECT coalesce(s.origin, f.origin) AS origin, coalesce(s.run_id, f.run_id) AS run_id,{call}
  coalesce(nullif(f.agent_id, 'unknown'), s.agent_id, f.agent_id) AS agent_id,
  coalesce(s.session_key, f.session_key) AS session_key, coalesce(s.session_id, f.session_id) AS session_id,
  s.occurred_at AS started_at, f.occurred_at AS finished_at, f.duration_ms,
  coalesce(f.status, s.status) AS status, f.error_code, coalesce(s.dt, f.dt) AS dt
FROM (FROM events WHERE status = 'started' AND epoch_ms(occurred_at) {range}) s
FULL JOIN finishes f ON f.start_sequence = s.sequence
WHERE s.sequence IS NOT NULL OR epoch_ms(f.occurred_at) {range}`

const callColumns = `
  coalesce(s.tool_call_id, f.tool_call_id) AS tool_call_id,
  coalesce(nullif(f.tool_name, 'unknown'), s.tool_name, f.tool_name) AS tool_name,`

// format1Finishes gives the finishes of format 1, which name no start, those that it paired them with: as
// brackets are matched. At one depth starts and finishes take turns, so a finish's start is the row before it.
const format1Finishes = `SELECT * EXCLUDE (depth) REPLACE (
    coalesce(start_sequence, lag(sequence) OVER {pair}) AS start_sequence,
    coalesce(duration_ms, epoch_ms(occurred_at) - epoch_ms(lag(occurred_at) OVER {pair})) AS duration_ms)
  FROM (
    SELECT *, sum(if(status = 'started', 1, -1)) OVER (PARTITION BY {key} ORDER BY {order} ROWS UNBOUNDED PRECEDING) + if(status = 'started', 0, 1) AS depth
    FROM events WHERE sequence <= {last}
  )
  WINDOW {pair} AS (PARTITION BY {key}, depth ORDER BY {order}) QUALIFY status <> 'started'
  UNION ALL FROM events WHERE status <> 'started' AND sequence > {last}`

// calls returns the runs or the tool calls that start or finish in a range.
func (vs *views) calls(ctx context.Context, kind schema.Kind, scans needs) (string, error) {
	v, times := vs.view, vs.times
	times.From = max(times.From, v.Cutoff())
	var parts []*ledger.Part
	var reach schema.Millis
	if len(scans) > 0 {
		all, from, err := v.WithFinishes(ctx, times.From, times.To)
		if err != nil {
			return "", err
		}
		parts, reach = scans.choose(all, func(n need, parts []*ledger.Part) []*ledger.Part { return n.paired(parts, v.Format1Sequence()) }), from
	}
	events, err := vs.rows(ctx, schema.Activity, stats.RangeOf(&reach, nil), parts)
	finishes, call := "FROM events WHERE status <> 'started'", ""
	if slices.ContainsFunc(parts, func(p *ledger.Part) bool { return p.First <= v.Format1Sequence() }) {
		// DuckDB lets no two windows share a name, even in different views.
		finishes = strings.NewReplacer("{pair}", string(kind)+"_pair", "{last}", fmt.Sprint(v.Format1Sequence()),
			"{key}", "origin, run_id, tool_call_id, tool_name", "{order}", "occurred_at, source_sequence, sequence").Replace(format1Finishes)
	}
	if kind == schema.KindToolAction {
		call = callColumns
	}
	return strings.NewReplacer("{events}", events, "{kind}", duck.Quote(string(kind)),
		"{finishes}", finishes, "{call}", call, "{range}", fmt.Sprintf("BETWEEN %d AND %d", times.From, times.To)).Replace(joined), err
}
