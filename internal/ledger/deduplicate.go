package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/auditlake/auditlake/schema"
)

const (
	// retryWindow is how far apart the stated times of two events may be, for one to be a retry of the other.
	retryWindow = 10 * time.Minute
	// recentRows is how far back a record is looked for away from its own time, since a retry may be given a new one.
	recentRows = 100_000
)

// interval is a span of time that includes both its ends.
type interval struct{ from, to schema.Millis }

// around returns the times within the retry window of a moment.
func around(at schema.Millis) interval { return interval{at.Add(-retryWindow), at.Add(retryWindow)} }

func (i interval) meets(p *Part) bool { return p.Oldest <= i.to && i.from <= p.Newest }

// wanted holds the hashes of lookup keys, each with the times at which its rows are expected.
type wanted map[uint64]interval

func (w wanted) add(key string, at schema.Millis) {
	hash, times := xxhash.Sum64String(key), around(at)
	if known, ok := w[hash]; ok {
		times = interval{min(known.from, times.from), max(known.to, times.to)}
	}
	w[hash] = times
}

func (w wanted) keys() []uint64 { return slices.Collect(maps.Keys(w)) }

// parts returns those that may hold a key at its times, or at any time if anyTime says so.
func (w wanted) parts(parts []*Part, anyTime func(*Part) bool) []*Part {
	all := interval{from: schema.MaxSafeInteger}
	for _, times := range w {
		all = interval{min(all.from, times.from), max(all.to, times.to)}
	}
	return where(parts, func(p *Part) bool {
		if always := anyTime(p); always || all.meets(p) {
			for hash, times := range w {
				if (always || times.meets(p)) && p.Filter.mayHoldHash(hash) {
					return true
				}
			}
		}
		return false
	})
}

// deduplicator decides the outcome of each record of a batch.
type deduplicator struct {
	view     *View
	records  []schema.Record
	outcomes []Outcome
	// byID holds the records under each id, or stem of one, that their twins can have.
	byID *multimap[string]
}

// deduplicate returns each record's fate, and the records to store.
func (f *finder) deduplicate(ctx context.Context, v *View, records []schema.Record) ([]Outcome, []*schema.Record, error) {
	d := &deduplicator{v, records, make([]Outcome, len(records)), newMultimap[string](2*len(records), 2*len(records))}
	cutoff, closed, families := v.Cutoff(), v.closedDays(), map[schema.Family]wanted{}
	for i := range records {
		r := &records[i]
		if r.Family.Expires() && (r.OccurredAt < cutoff || closed.Has(r.OccurredAt.Day())) {
			d.outcomes[i] = Expired
			continue
		}
		if families[r.Family] == nil {
			families[r.Family] = wanted{}
		}
		families[r.Family].add(lookupKey(r), r.OccurredAt)
		if r.FormerID == "" {
			d.byID.add(r.EventID, i)
			continue
		}
		d.byID.add(schema.IDStem(r.EventID), i)
		if d.byID.add(r.FormerID, i); r.RunID == "" {
			families[r.Family].add(schema.IDStem(r.FormerID), r.OccurredAt)
		}
	}
	for _, family := range slices.Sorted(maps.Keys(families)) {
		// An execution's id may be taken on any day.
		recent := func(p *Part) bool { return family == schema.Executions || p.Last > v.Heads[family]-recentRows }
		keys := families[family]
		if err := f.visit(ctx, v, keys.parts(v.retained(family), recent), keys.keys(), func(stored *schema.Record) { d.markTwins(stored, -1) }); err != nil {
			return nil, nil, err
		}
	}
	if err := d.markErased(ctx, f); err != nil {
		return nil, nil, err
	}
	fresh := make([]*schema.Record, 0, len(records))
	for i := range records {
		if d.outcomes[i] == Stored {
			fresh = append(fresh, &records[i])
			d.markTwins(&records[i], i)
		}
	}
	return d.outcomes, fresh, nil
}

// markTwins settles the fate of the records after a place in the batch that repeat a row.
func (d *deduplicator) markTwins(row *schema.Record, after int) {
	for _, id := range slices.Compact([]string{row.EventID, schema.IDStem(row.EventID)}) {
		for i := range d.byID.get(id) {
			switch r := &d.records[i]; {
			case i <= after || d.outcomes[i] != Stored || r.Family != row.Family:
			case r.Family == schema.Executions && r.Context != "" && row.Context != "" && r.Context != row.Context:
				d.outcomes[i] = Conflict
			case r.Family == schema.Executions || repeats(r, row):
				d.outcomes[i] = Duplicate
			}
		}
	}
}

// repeats reports whether a record is the same event as a row whose id is like its own.
func repeats(r, row *schema.Record) bool {
	if r.Action != row.Action || r.Status != row.Status ||
		r.ToolCallID != row.ToolCallID || strings.TrimSpace(r.RunID) != strings.TrimSpace(row.RunID) {
		return false
	}
	times := around(row.OccurredAt)
	near := times.from <= r.OccurredAt && r.OccurredAt <= times.to
	if row.EventID != r.FormerID {
		return near || r.EventID == row.EventID
	}
	// An id of format 1 stands only for the source's id, so whatever else was stored must agree.
	return (near || schema.IsUndated(r.EventID)) && r.Channel == row.Channel && (row.ToolName == schema.UnknownName || r.ToolName == row.ToolName) &&
		samePseudonym(r.ConversationRef, row.ConversationRef) && samePseudonym(r.MessageRef, row.MessageRef)
}

// samePseudonym gives pseudonyms of different keys the benefit of the doubt.
func samePseudonym(a, b string) bool {
	keyOf := func(ref string) string { return ref[:strings.LastIndex(ref, ":")+1] }
	return a == b || a != "" && b != "" && keyOf(a) != keyOf(b)
}

// markErased makes a duplicate of each record that has a tombstone.
func (d *deduplicator) markErased(ctx context.Context, f *finder) error {
	tombstones := d.view.retained(schema.Erased)
	if len(tombstones) == 0 {
		return nil
	}
	keys, blocked := wanted{}, newMultimap[string](len(d.records), len(d.records))
	for i := range d.records {
		r := &d.records[i]
		ids := []string{tombstoneID(r, r.EventID)}
		if r.FormerID != "" {
			ids = append(ids, tombstoneID(r, r.FormerID))
		}
		for _, id := range ids {
			keys.add(id, r.OccurredAt)
			blocked.add(id, i)
		}
	}
	return f.visit(ctx, d.view, keys.parts(tombstones, func(*Part) bool { return true }), keys.keys(), func(tombstone *schema.Record) {
		for i := range blocked.get(tombstone.EventID) {
			// Other events may share an id of format 1, so that blocks only its own day.
			r := &d.records[i]
			if d.outcomes[i] == Stored && (tombstone.EventID == tombstoneID(r, r.EventID) || tombstone.OccurredAt.Day() == r.OccurredAt.Day()) {
				d.outcomes[i] = Duplicate
			}
		}
	})
}

// tombstoneID is a hash of what a tombstone blocks. For a lifecycle that is the owner, or its next status would bring it back.
func tombstoneID(r *schema.Record, eventID string) string {
	parts := []string{string(r.Family), eventID}
	if r.Kind.IsLifecycle() {
		parts = []string{"owner", r.Origin, string(r.Kind), r.DecisionID}
	}
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = appendText(text, part)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}
