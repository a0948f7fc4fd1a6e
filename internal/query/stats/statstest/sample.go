// Package statstest makes seeded ledgers for the tests of statistics, SQL and exports.
package statstest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/schema"
)

// Sample is a ledger with a clock of its own.
type Sample struct {
	*retention.Keeper
	Clock *storetest.Clock
	Store objstore.Store

	t      testing.TB
	random *rand.Rand
}

// New returns an empty ledger in a store.
func New(t testing.TB, store objstore.Store, clock *storetest.Clock) *Sample {
	s := &Sample{retention.New(ledger.New(store, ledger.Options{Now: clock.Now}), retention.Options{}), clock, store, t, rand.New(rand.NewPCG(1, 2))} //nolint:gosec // seeded on purpose
	require.NoError(t, s.Prepare(t.Context()))
	return s
}

// InMemory returns an empty ledger in memory.
func InMemory(t testing.TB) *Sample {
	clock := storetest.NewClock()
	return New(t, storetest.NewMemory(clock.Now), clock)
}

// Ago returns an earlier time.
func (s *Sample) Ago(d time.Duration) schema.Millis { return schema.MillisOf(s.Clock.Now().Add(-d)) }

// Event completes a record of activity or progress.
func Event(e schema.Event) schema.Record {
	r := schema.Record{Event: e}
	r.EventID, r.SourceSequence, r.Actor = uuid.NewString(), 1, schema.Actor{Type: schema.ActorSystem, ID: "gateway"}
	if r.Channel != "" {
		r.ConversationKind = "direct"
	}
	r.Complete()
	return r
}

// Commit appends the records, without compacting them.
func (s *Sample) Commit(records ...schema.Record) {
	for batch := range slices.Chunk(records, ledger.MaxBatch) {
		_, err := s.Append(s.t.Context(), ledger.Batch{Records: slices.Clone(batch)})
		require.NoError(s.t, err)
	}
}

// Tidy runs maintenance.
func (s *Sample) Tidy() {
	_, err := s.Maintain(s.t.Context())
	require.NoError(s.t, err)
}

// Runs returns runs that are spread over a span that ends an hour ago. Each has
// nine events: its start and finish, those of three tool calls, and a message.
func (s *Sample) Runs(count int, span time.Duration) (records []schema.Record) {
	pick := func(values ...string) string { return values[s.random.IntN(s.random.IntN(len(values))+1)] }
	status := func() schema.Status {
		return []schema.Status{schema.Failed, schema.TimedOut, schema.Blocked, schema.Succeeded}[min(3, s.random.IntN(24))]
	}
	for i := range count {
		run := schema.Event{
			OccurredAt: s.Ago(time.Hour + span/time.Duration(count)*time.Duration(count-i)), RunID: uuid.NewString(),
			Origin: pick("east", "west"), AgentID: pick("main", "coder", "support", "research", "ops", "o'brien"),
		}
		add := func(e schema.Event, action schema.Action, status schema.Status) {
			run.OccurredAt += schema.Millis(math.Exp(9 * s.random.Float64()))
			e.OccurredAt, e.Action, e.Status = run.OccurredAt, action, status
			records = append(records, Event(e))
		}
		add(run, schema.RunStarted, "")
		for call := range 3 {
			tool := run
			tool.ToolCallID = fmt.Sprintf("sha256:%064x", call)
			tool.ToolName = pick("exec", "read", "write", "edit", "web_search", "web_fetch", "browser", "memory", "message", "cron", "image", "canvas")
			add(tool, schema.ToolStarted, "")
			add(tool, schema.ToolFinished, status())
		}
		add(run, schema.RunFinished, status())
		message := run
		message.Channel, message.DurationMs = pick("slack", "telegram", "discord"), new(s.random.Int64N(900))
		add(message, schema.OutboundFinished, schema.Succeeded)
	}
	return records
}

// Layers commits runs so that some are summarized, some published late, some in open files and some only in the log.
// It moves the clock on by 40 days, so that the first have expired.
func (s *Sample) Layers() (records []schema.Record) {
	const day = 24 * time.Hour
	commit := func(count int, span time.Duration) {
		runs := s.Runs(count, span)
		s.Commit(runs...)
		records = append(records, runs...)
	}
	commit(40, 6*day)
	s.Tidy()
	s.Clock.Advance(40 * day)
	commit(60, 5*day)
	s.Tidy()
	commit(20, 3*day)
	s.Tidy()
	commit(10, 2*day)
	commit(5, 8*time.Hour)
	return records
}
