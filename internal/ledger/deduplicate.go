package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/auditlake/auditlake/schema"
)

const (
	// retryWindow is how far apart the stated times of two events may be, for one to be a retry of the other.
	retryWindow = 10 * time.Minute
	// recentRows is how far back a record is looked for away from its own time, since a retry may be given a new one.
	recentRows = 100_000
	// reach bounds in time the search for such a record, and for the other end of a run or a call.
	reach = DefaultRetention
)

// around selects the rows within the retry window of a moment.
func around(at schema.Millis) Scope { return During(at.Add(-retryWindow), at.Add(retryWindow)) }

// wanted holds the hashes of lookup keys, each with the times at which its rows are expected.
type wanted map[uint64]Scope

func (w wanted) add(hash uint64, times Scope) {
	if known, ok := w[hash]; ok {
		times = During(min(known.From, times.From), max(known.To, times.To))
	}
	w[hash] = times
}

func (w wanted) keys() []uint64 { return slices.Collect(maps.Keys(w)) }

// span covers the times of all keys.
func (w wanted) span() Scope {
	all := During(schema.MaxSafeInteger, 0)
	for _, times := range w {
		all.From, all.To = min(all.From, times.From), max(all.To, times.To)
	}
	return all
}

// mayBeIn reports whether a part may hold a key at its times, or at any time if anyTime says so.
func (w wanted) mayBeIn(p *Part, anyTime bool) bool {
	for hash, times := range w {
		if (anyTime || times.Meets(p)) && p.Filter.mayHoldHash(hash) {
			return true
		}
	}
	return false
}

// parts returns the retained parts that may hold a key at its times, or at any time if they meet a further scope.
func (w wanted) parts(ctx context.Context, v *View, family schema.Family, anyTime Scope) (Parts, error) {
	near, err := searchable(ctx, v, family, w.span())
	if err != nil {
		return nil, err
	}
	far, err := searchable(ctx, v, family, anyTime)
	parts := slices.Concat(far, near.Where(func(p *Part) bool { return !slices.ContainsFunc(far, p.isSame) }))
	return parts.Where(func(p *Part) bool { return w.mayBeIn(p, anyTime.Meets(p)) }), err
}

// deduplicator decides the outcome of each record of a batch.
type deduplicator struct {
	view     *View
	records  []schema.Record
	outcomes []Outcome
	// byID holds the records under each id, or stem of one, that their twins can have.
	byID *multimap[string]
}

// screen marks the records that must reach no object: those that have expired or been erased.
func (f *finder) screen(ctx context.Context, v *View, records []schema.Record) (*deduplicator, error) {
	d := &deduplicator{view: v, records: records, outcomes: make([]Outcome, len(records))}
	cutoff, closed := v.Cutoff(), v.ClosedDays()
	for i := range records {
		if r := &records[i]; r.Family.Expires() && (r.OccurredAt < cutoff || closed.Has(r.OccurredAt.Day())) {
			d.outcomes[i] = Expired
		}
	}
	return d, d.markErased(ctx, f)
}

// deduplicate returns each record's outcome, and the records to store.
func (f *finder) deduplicate(ctx context.Context, v *View, records []schema.Record) ([]Outcome, []*schema.Record, error) {
	d, err := f.screen(ctx, v, records)
	if err != nil {
		return nil, nil, err
	}
	var indexing sync.WaitGroup
	indexing.Go(d.index)
	families, anyTime := d.keys()
	indexing.Wait()
	for _, family := range slices.Sorted(maps.Keys(families)) {
		keys := families[family]
		parts, err := keys.parts(ctx, v, family, anyTime[family])
		if err == nil {
			err = f.visit(ctx, v, parts, keys.keys(), func(stored *schema.Record) { d.markTwins(stored, -1) })
		}
		if err != nil {
			return nil, nil, err
		}
	}
	fresh := make([]*schema.Record, 0, len(records))
	for i := range records {
		if d.outcomes[i] == Stored {
			// An id that has no stem, and that no other record is filed under, leads only to its own record.
			if fresh = append(fresh, &records[i]); d.byID.hasRepeats() || records[i].FormerID != "" || records[i].EventID != schema.IDStem(records[i].EventID) {
				d.markTwins(&records[i], i)
			}
		}
	}
	return d.outcomes, fresh, nil
}

// index fills in byID.
func (d *deduplicator) index() {
	d.byID = newMultimap[string](len(d.records), 2*len(d.records))
	for i := range d.records {
		switch r := &d.records[i]; {
		case d.outcomes[i] != Stored:
		case r.FormerID == "":
			d.byID.add(r.EventID, i)
		default:
			d.byID.add(schema.IDStem(r.EventID), i)
			d.byID.add(r.FormerID, i)
		}
	}
}

// keys returns, for each family, where the records' twins may be stored, and the rows in which they may have any time.
func (d *deduplicator) keys() (families map[schema.Family]wanted, anyTime map[schema.Family]Scope) {
	families, anyTime = map[schema.Family]wanted{}, map[schema.Family]Scope{}
	recent := During(d.view.ledger.NowMillis().Add(-reach), Everything.To)
	for i := range d.records {
		r := &d.records[i]
		if d.outcomes[i] != Stored {
			continue
		}
		keys := families[r.Family]
		if keys == nil {
			keys = wanted{}
			families[r.Family] = keys
		}
		if keys.add(xxhash.Sum64String(lookupKey(r)), around(r.OccurredAt)); r.FormerID != "" && r.RunID == "" {
			keys.add(xxhash.Sum64String(schema.IDStem(r.FormerID)), around(r.OccurredAt))
		}
		switch _, known := anyTime[r.Family]; {
		case known:
		case r.Family == schema.Executions: // an execution's id may have been taken on another day
			anyTime[r.Family] = recent
		case r.FormerID == "" || schema.IsUndated(r.EventID): // its id does not fix its time
			anyTime[r.Family] = recent.Above(d.view.Heads[r.Family] - recentRows)
		}
	}
	return families, anyTime
}

// markTwins settles the outcome of the records after a place in the batch that repeat a row.
func (d *deduplicator) markTwins(row *schema.Record, after int) {
	for _, id := range slices.Compact([]string{row.EventID, schema.IDStem(row.EventID)}) {
		for i := range d.byID.get(id) {
			switch r := &d.records[i]; {
			case i <= after || d.outcomes[i] != Stored || r.Family != row.Family || r.Origin != row.Origin:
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
	near := times.From <= r.OccurredAt && r.OccurredAt <= times.To
	if row.EventID != r.FormerID {
		return near || r.EventID == row.EventID
	}
	// An id of format 1 stands only for the source's id, so whatever else was stored must agree.
	return (near || schema.IsUndated(r.EventID)) && r.Channel == row.Channel && sameName(r.ToolName, row.ToolName) && sameName(r.AgentID, row.AgentID) &&
		strings.TrimSpace(r.SessionKey) == strings.TrimSpace(row.SessionKey) &&
		samePseudonym(r.ConversationRef, row.ConversationRef) && samePseudonym(r.MessageRef, row.MessageRef)
}

// sameName allows for what format 1 did not keep, or took from a start.
func sameName(name, stored string) bool {
	return name == strings.TrimSpace(stored) || name == schema.UnknownName || stored == schema.UnknownName
}

// samePseudonym gives pseudonyms of different keys the benefit of the doubt.
func samePseudonym(a, b string) bool {
	keyOf := func(ref string) string { return ref[:strings.LastIndex(ref, ":")+1] }
	return a == b || a != "" && b != "" && keyOf(a) != keyOf(b)
}

// markErased makes a duplicate of each record that has a tombstone.
func (d *deduplicator) markErased(ctx context.Context, f *finder) error {
	tombstones, err := searchable(ctx, d.view, schema.Erased, Everything)
	if err != nil || len(tombstones) == 0 {
		return err
	}
	keys, blocked := wanted{}, newMultimap[string](len(d.records), len(d.records))
	for i := range d.records {
		r := &d.records[i]
		ids := []string{tombstoneID(r)}
		if d.view.Format1Head(schema.Erased) > 0 {
			ids = append(ids, format1TombstoneID(r, r.EventID), format1TombstoneID(r, r.FormerID))
		}
		for _, id := range ids {
			keys.add(xxhash.Sum64String(id), Everything)
			blocked.add(id, i)
		}
	}
	return f.visit(ctx, d.view, tombstones.Where(func(p *Part) bool { return keys.mayBeIn(p, true) }), keys.keys(), func(tombstone *schema.Record) {
		for i := range blocked.get(tombstone.EventID) {
			// Other events may share an id of format 1, so that blocks only its own day.
			r := &d.records[i]
			if d.outcomes[i] == Stored && (tombstone.EventID != format1TombstoneID(r, r.FormerID) || r.Kind.IsLifecycle() || tombstone.OccurredAt.Day() == r.OccurredAt.Day()) {
				d.outcomes[i] = Duplicate
			}
		}
	})
}

// TombstoneOf is dated at the end of the row's day, so it lasts as long as a replay could be stored, and tells no more.
func TombstoneOf(r *schema.Record) *schema.Record {
	return &schema.Record{
		Family: schema.Erased, Event: schema.Event{EventID: tombstoneID(r), OccurredAt: r.OccurredAt.Day().End()},
		Subject: string(r.Family), ErasedSequence: r.Sequence, ErasedHash: RowHash(r).String(),
	}
}

// tombstoneID is a hash of what a tombstone blocks. For a lifecycle that is the owner, or its next status would bring it back.
func tombstoneID(r *schema.Record) string {
	if r.Kind.IsLifecycle() {
		return hashOfTexts("owner", r.Origin, string(r.Kind), r.DecisionID)
	} else if r.Family == schema.Executions {
		return hashOfTexts(string(r.Family), r.EventID, r.Origin)
	}
	return hashOfTexts(string(r.Family), r.EventID, r.Origin, strings.TrimSpace(r.RunID), string(r.Action), string(r.Status), r.ToolCallID)
}

// format1TombstoneID knew a record by its id alone.
func format1TombstoneID(r *schema.Record, eventID string) string {
	if r.Kind.IsLifecycle() {
		return tombstoneID(r)
	}
	return hashOfTexts(string(r.Family), eventID)
}

func hashOfTexts(texts ...string) string {
	data := make([]byte, 0, 256)
	for _, text := range texts {
		data = appendText(data, text)
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
