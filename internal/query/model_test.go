package query_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/schema"
)

const (
	day      = ledgertest.Day
	smallCap = 40
)

// origins are as often here as they record. The runs of all have the same ids.
var origins = []string{"", "", "", "eu", "eu", "eu", "eu", "eu", "eu", `u's`, `u's`, "quiet"}

// model is what a ledger should be: a slice, in the order of arrival.
type model struct {
	*ledgertest.Rig
	t      *testing.T
	random *rand.Rand
	stored []schema.Record
	erased map[int64]bool
}

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func (m *model) cutoff() schema.Millis { return schema.MillisOf(m.Now().Add(-30 * day)) }

func (m *model) newRecord() schema.Record {
	r := m.random
	age := pick(r, 0, 0, 0, time.Duration(r.Int64N(int64(time.Hour))), time.Duration(r.Int64N(int64(32*day))), 30*day, -time.Hour)
	record := m.Event(fmt.Sprint("run-", r.IntN(12)), age)
	e := &record.Event
	e.AgentID, e.Origin, e.Kind, e.Status = pick(r, "main", "ops", `'"; --`), pick(r, origins...), "", pick(r, schema.Succeeded, schema.Failed)
	switch e.Action = pick(r, schema.RunFinished, schema.ToolFinished, schema.InboundProcessed); e.Action {
	case schema.ToolFinished:
		e.ToolName = pick(r, "exec", "read")
	case schema.InboundProcessed:
		e.SessionKey, e.Actor.Type, e.Channel, e.ConversationKind = "", schema.ActorSystem, pick(r, "slack", "irc"), schema.ConversationGroup
	}
	record.Complete()
	return record
}

func (m *model) write() {
	var batch []schema.Record
	var want []ledger.Outcome
	for range 1 + m.random.IntN(15) {
		record, fate := m.newRecord(), ledger.Stored
		if len(m.stored) > 0 && m.random.IntN(5) == 0 {
			record, fate = pick(m.random, m.stored...), ledger.Duplicate
		}
		if record.OccurredAt < m.cutoff() {
			fate = ledger.Expired
		} else if fate == ledger.Stored {
			record.Sequence = int64(len(m.stored) + 1)
			m.stored = append(m.stored, record)
		}
		batch, want = append(batch, record), append(want, fate)
	}
	if m.random.IntN(10) == 0 {
		m.Ledger = m.Open(ledger.Options{PublishAfter: pick(m.random, 0, time.Minute)}) // a restart
	}
	require.Equal(m.t, want, m.Write(batch...))
}

func (m *model) erase() {
	run := fmt.Sprint("run-", m.random.IntN(12))
	_, err := m.Erase(m.t.Context(), retention.Selection{RunIDs: []string{run}, Origins: []string{"", "eu", "quiet"}}, "test")
	require.NoError(m.t, err)
	for _, record := range m.stored {
		m.erased[record.Sequence] = m.erased[record.Sequence] || record.RunID == run && record.Origin != `u's`
	}
}

func (m *model) newParams() (p schema.SearchParams) {
	r := m.random
	for {
		moment := func() *schema.Millis {
			if len(m.stored) == 0 {
				return nil
			}
			return new(pick(r, m.stored...).OccurredAt + schema.Millis(r.IntN(3)-1))
		}
		p = schema.SearchParams{}
		for range r.IntN(4) {
			var like schema.Record
			filter := pick(r,
				func() { allow(&p.AgentID, like.AgentID) }, func() { allow(&p.SessionKey, like.SessionKey) }, func() { allow(&p.RunID, like.RunID) },
				func() { allow(&p.Kind, like.Kind) }, func() { allow(&p.Status, like.Status) }, func() { allow(&p.Direction, like.Direction) },
				func() { allow(&p.Channel, like.Channel) }, func() { allow(&p.ToolName, like.ToolName) }, func() { allow(&p.ErrorCode, like.ErrorCode) },
				func() { allow(&p.Origin, like.Origin) }, func() { p.After = moment() }, func() { p.Before = moment() }, func() { allow(&p.AgentID, "nobody") },
			)
			for range pick(r, 1, 1, 2, 4) {
				like = m.newRecord()
				filter()
			}
		}
		if p.Limit = pick[schema.Limit](r, 1, 3, 10, 100); p.Normalize() == nil {
			return p
		}
	}
}

func allow[T ~string](filter *schema.AnyOf[T], value T) {
	if value != "" {
		*filter = append(*filter, value)
	}
}

// call is a search, or else OpenClaw's list, by a caller that may be bound to origins.
type call struct {
	schema.SearchParams
	list  *schema.ListParams
	bound []string
}

func (m *model) newCall() call {
	c := call{SearchParams: m.newParams(), bound: pick(m.random, nil, nil, []string{"eu"}, []string{"quiet", `u's`}, []string{"eu", "nobody"})}
	var list schema.ListParams
	if encoded, _ := json.Marshal(c.SearchParams); m.random.IntN(4) > 0 && schema.ParseParams(encoded, &list) == nil {
		c.list = &list
	}
	return c
}

func (c call) on(ctx context.Context, engine *query.Engine, out io.Writer) error {
	if ctx = access.Bind(ctx, c.bound...); c.list == nil {
		return engine.Search(ctx, out, c.SearchParams)
	}
	c.list.Cursor = c.Cursor
	return engine.List(ctx, out, *c.list)
}

func (m *model) page(p call) (events []schema.Event, next string) {
	below, _ := schema.ParseCursor(p.Cursor)
	newer := map[string]int{}
	for _, r := range slices.Backward(m.stored) {
		if newer[r.Origin]++; p.list != nil && newer[r.Origin] > smallCap || p.bound != nil && !slices.Contains(p.bound, r.Origin) {
			continue
		}
		if m.erased[r.Sequence] || r.OccurredAt < m.cutoff() || below > 0 && r.Sequence >= below ||
			p.After != nil && r.OccurredAt < *p.After || p.Before != nil && r.OccurredAt > *p.Before ||
			!p.AgentID.Allows(r.AgentID) || !p.SessionKey.Allows(r.SessionKey) || !p.RunID.Allows(r.RunID) || !p.Kind.Allows(r.Kind) ||
			!p.Status.Allows(r.Status) || !p.Direction.Allows(r.Direction) || !p.Channel.Allows(r.Channel) ||
			!p.ToolName.Allows(r.ToolName) || !p.ErrorCode.Allows(r.ErrorCode) || !p.Origin.Allows(r.Origin) {
			continue
		}
		if len(events) == int(p.Limit) {
			return events, strconv.FormatInt(events[len(events)-1].Sequence, 10)
		}
		if p.list != nil {
			r.Origin = ""
		}
		events = append(events, r.Event)
	}
	return events, ""
}

func TestQueriesAgreeWithAPlainModel(t *testing.T) {
	for seed := range ledgertest.Rounds(uint64(12)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{Rig: ledgertest.New(t), t: t, random: rand.New(rand.NewPCG(seed, 0)), erased: map[int64]bool{}}
			var engines []*query.Engine
			for _, memory := range []int64{1 << 30, 30_000, 0} { // all rows in a table, about two dozen, and none
				engine := query.New(m.Open(ledger.Options{}), query.Options{Caps: schema.Caps{Activity: smallCap}, Memory: memory})
				defer engine.Close()
				engines = append(engines, engine)
			}
			// One chain of pages is open all the time, while everything else goes on around it.
			params := m.newCall()
			read := func() {
				var answer bytes.Buffer
				require.NoError(t, params.on(t.Context(), pick(m.random, engines...), &answer))
				var got schema.ListResult
				require.NoError(t, json.Unmarshal(answer.Bytes(), &got))
				want, next := m.page(params)
				require.Len(t, got.Events, len(want), "%+v", params)
				for i, e := range got.Events {
					e.SchemaVersion, e.EventType, e.Redaction = 0, "", ""
					require.Equal(t, want[i], e)
				}
				require.Equal(t, next, got.NextCursor)
				if params.Cursor = next; next == "" {
					params = m.newCall()
				}
			}
			jump := func() { m.Advance(pick(m.random, time.Millisecond, time.Minute, 7*time.Hour, 3*day, 11*day)) }
			publish := func() { require.NoError(t, m.Publish(t.Context())) }
			for step := range 250 {
				pick(m.random, m.write, m.write, m.write, read, read, read, read, read, jump, pick(m.random, publish, func() { m.Tend() }))()
				if step%100 == 99 {
					m.erase()
				}
			}
			m.Tend()
			require.Empty(t, m.Faults(nil))
		})
	}
}
