package summary_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/ledger/summary"
	"github.com/auditlake/auditlake/schema"
)

const hour = schema.Millis(time.Hour / time.Millisecond)

func TestSourcesCountEachSealedRowOnceInTheDetailThatIsNeeded(t *testing.T) {
	r, random := ledgertest.New(t), rand.New(rand.NewPCG(1, 2))
	r.SetPolicy(100 * ledgertest.Day)
	for load, days := range []int{70, 70, 3, 3, 3, 3, 3} { // the later ones go into files that the summaries already count in part
		var events []schema.Record
		for range 150 {
			event := r.Event(fmt.Sprint("run-", load), ledgertest.Day+time.Duration(random.IntN(days*24))*time.Hour)
			event.AgentID, event.Origin = fmt.Sprint("agent-", random.IntN(20)), fmt.Sprint("origin-", random.IntN(2))
			events = append(events, event)
		}
		r.Write(events...)
		r.Tend()
	}
	_, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"run-6"}, Origins: []string{"origin-0"}}, "operator")
	require.NoError(t, err)
	v, err := r.View(t.Context())
	require.NoError(t, err)
	require.Less(t, v.Summarized, v.Heads[schema.Rollups])
	activity, columns := r.All(schema.Activity), []*schema.Column{schema.ColumnNamed("agent_id"), schema.ColumnNamed("origin"), schema.ColumnNamed("tool_name")}

	for range 200 {
		from := r.NowMillis() - schema.Millis(random.IntN(75*24))*hour
		to, need := from+schema.Millis(1+random.IntN(1<<random.IntN(12)))*hour-1, summary.Need{Hours: random.IntN(2) == 0}
		for _, column := range columns {
			if random.IntN(2) == 0 {
				need.Columns = append(need.Columns, column)
			}
		}
		counts := map[string]int64{}
		count := func(row *schema.Record, times int64) {
			key := row.OccurredAt.Day().String()
			if need.Hours {
				key = row.OccurredAt.String()
			}
			for _, column := range need.Columns {
				key += " " + column.Text(row)
			}
			if counts[key] += times; counts[key] == 0 {
				delete(counts, key)
			}
		}
		for _, row := range activity {
			if from <= row.OccurredAt && row.OccurredAt <= to {
				count(row, -1)
			}
		}
		sources, err := summary.Sources(t.Context(), v, from, to, need)
		require.NoError(t, err)
		for _, s := range sources {
			require.NoError(t, r.Scan(t.Context(), s.Parts, func(_ *ledger.Part, row *schema.Record) {
				if s.Scope.Meets(ledger.Describe([]*schema.Record{row})) {
					count(row, *row.Count)
				}
			}))
		}
		require.Empty(t, counts, "%s to %s", from, to)
	}

	sources, err := summary.Sources(t.Context(), v, 0, ledger.Everything.To, summary.Need{})
	require.NoError(t, err)
	assert.Len(t, sources[len(sources)-1].Parts, 4, "one file for each month")
	assert.Empty(t, r.Faults(nil))
}
