package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/schema"
)

// sign commits a sign of the origin "east".
func sign(t *testing.T, r *ledgertest.Rig, s ledger.Sign) {
	_, err := r.Append(t.Context(), ledger.Batch{Signs: map[string]ledger.Sign{"east": s}})
	require.NoError(t, err)
}

func rejecting(writer string, first, last int64) ledger.Sign {
	return ledger.Sign{Rejected: map[string]ledger.Sequences{writer: {First: first, Last: last}}}
}

// origins returns them as another process finds them.
func origins(t *testing.T, r *ledgertest.Rig) []schema.OriginStatus {
	v, err := r.Open(ledger.Options{}).View(t.Context())
	require.NoError(t, err)
	return v.ListOrigins().Origins
}

func TestARetiredOriginComesBackOnlyByItsOwnWord(t *testing.T) {
	r := ledgertest.New(t)
	state := func() schema.OriginState { return origins(t, r)[0].State }
	everyMinute := ledger.Sign{IntervalMs: 60_000}
	sign(t, r, everyMinute)
	r.Advance(3 * time.Minute)
	assert.Equal(t, schema.OriginAlive, state())
	r.Advance(time.Second)
	assert.Equal(t, schema.OriginSilent, state())

	require.ErrorContains(t, r.Retire(t.Context(), "operator", "east", "mistyped"), "mistyped")
	assert.Equal(t, schema.OriginSilent, state())
	for range 2 {
		require.NoError(t, r.Retire(t.Context(), "operator", "east", "east"))
	}
	assert.Len(t, ledgertest.Stored(t, r.Ledger, schema.Admin), 1)
	r.Advance(time.Minute)
	r.Write(from("east", r.Event("imported", time.Hour))...)
	sign(t, r, rejecting("import", 1, 1))
	assert.Equal(t, schema.OriginRetired, state())

	sign(t, r, everyMinute)
	assert.Equal(t, schema.OriginAlive, state())
	require.NoError(t, r.Retire(t.Context(), "operator", "east"))
	r.Advance(time.Hour)
	r.Write(from("east", r.Event("new", time.Second))...)
	assert.Equal(t, schema.OriginUnwatched, state())
	assert.Empty(t, r.Faults(nil))
}

func TestEachLossIsCountedOnceForItsOrigin(t *testing.T) {
	r := ledgertest.New(t)
	notice := func(action schema.Action, count int64) schema.Record {
		return ledger.AdminRecord(r.Now(), action, "writer", count)
	}
	notices := []schema.Record{notice(schema.AdminDropped, 7), notice(schema.AdminMissed, 2), notice(schema.AdminMissed, 3), notice(schema.AdminInterrupted, 0)}
	first := r.NowMillis()
	for range 2 {
		r.Write(from("east", append(notices, r.Event("run", time.Hour))...)...)
		sign(t, r, rejecting("a", 1, 2).With(rejecting("b", 5, 5)).With(rejecting("a", 1, 1)))
	}
	r.Advance(time.Minute)
	sign(t, r, rejecting("a", 1, 4))
	sign(t, r, rejecting("a", 1, 3)) // from the inbox, where it was given up
	r.Write(from("west", notice(schema.AdminDropped, schema.MaxSafeInteger), notice(schema.AdminDropped, schema.MaxSafeInteger))...)
	now := r.NowMillis()
	assert.Equal(t, []schema.OriginStatus{
		{Origin: "east", State: schema.OriginUnwatched, OriginReport: schema.OriginReport{
			LastRecordAt: first.Add(-time.Hour), HeardAt: now, Rejected: schema.Tally{Count: 5, LastAt: now},
			Dropped: schema.Tally{Count: 7, LastAt: first}, Missed: schema.Tally{Count: 5, LastAt: first}, Interrupted: schema.Tally{Count: 1, LastAt: first},
		}},
		{Origin: "west", State: schema.OriginUnwatched, OriginReport: schema.OriginReport{HeardAt: now, Dropped: schema.Tally{Count: schema.MaxSafeInteger, LastAt: now}}},
	}, origins(t, r))

	for n := range 100 {
		sign(t, r, rejecting(fmt.Sprint("short-lived-", n), 1, 1))
	}
	assert.EqualValues(t, 105, origins(t, r)[0].Rejected.Count)
	assert.Len(t, r.Latest().Origins["east"].Counted, 16)
}
