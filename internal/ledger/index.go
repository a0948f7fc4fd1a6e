package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/auditlake/auditlake/schema"
)

// recentRows is how far back a record is looked for outside its own day, since a retry may carry a new time.
const recentRows = 100_000

// index knows the ids of the stored rows that a batch could repeat, and when their runs and tool actions started.
type index struct {
	epoch   string
	entries map[idKey]indexed
	// covered holds, for each partition, a range of sequences whose rows are all in entries.
	covered map[Partition]sequences
	// limit is the size at which the days that a batch does not need are dropped.
	limit int
	// sifted holds the entries of the last batch, which was sifted after the commit numbered base.
	sifted map[idKey]indexed
	base   int64
}

type sequences struct{ first, last int64 }

type idKey [16]byte

type indexed struct {
	at schema.Millis
	// content is the hash of an execution's context. Zero matches any.
	content uint64
}

func keyOf(parts ...string) idKey {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = appendText(text, part)
	}
	sum := sha256.Sum256(text)
	return idKey(sum[:len(idKey{})])
}

func recordKey(r *schema.Record) idKey { return keyOf(string(r.Family), r.EventID) }

// erasureKey is what a tombstone blocks. For a lifecycle that is the owner, or its next status would bring it back.
func erasureKey(r *schema.Record) idKey {
	if r.Kind.IsLifecycle() {
		return keyOf("owner", r.Origin, string(r.Kind), r.DecisionID)
	}
	return recordKey(r)
}

// startKey is the same for the start and the finish of a run or a tool action.
func startKey(r *schema.Record) idKey {
	return keyOf("start", r.Origin, r.RunID, string(r.Kind), r.ToolCallID, r.ToolName)
}

func indexedOf(r *schema.Record) indexed {
	if r.Context == "" {
		return indexed{at: r.OccurredAt}
	}
	return indexed{r.OccurredAt, xxhash.Sum64String(r.Context)}
}

func isStart(r *schema.Record) bool {
	return r.Action == schema.RunStarted || r.Action == schema.ToolStarted
}

func (x *index) learn(_ *Part, r *schema.Record) {
	if r.Family == schema.Erased {
		var key idKey
		if _, err := hex.Decode(key[:], []byte(r.EventID[:min(len(r.EventID), 2*len(key))])); err == nil {
			x.keep(key, indexed{at: r.OccurredAt})
		}
		return
	}
	x.keep(recordKey(r), indexedOf(r))
	if isStart(r) {
		x.keep(startKey(r), indexed{at: r.OccurredAt})
	}
}

// keep lets the later of two rows win: a run may start again, and an id that has expired may be stored again.
func (x *index) keep(key idKey, entry indexed) {
	if entry.at >= x.entries[key].at {
		x.entries[key] = entry
	}
}

// cover reads the rows that the records could repeat and that the index lacks.
func (x *index) cover(ctx context.Context, v *View, records []schema.Record) error {
	if x.entries == nil || x.epoch != v.Epoch || v.torn {
		*x = index{epoch: v.Epoch, entries: map[idKey]indexed{}, covered: map[Partition]sequences{}}
	}
	needed := neededSequences(v, records)
	x.base = v.Number
	x.shrink(needed)
	var unread []*Part
	for _, family := range schema.Families {
		for _, p := range v.Parts(family) {
			first, isNeeded := needed[p.Partition]
			if have := x.covered[p.Partition]; isNeeded && p.Last >= first && (max(p.First, first) < have.first || p.Last > have.last) {
				unread = append(unread, p)
			}
		}
	}
	if err := v.ledger.Scan(ctx, unread, x.learn); err != nil {
		return err
	}
	for partition, first := range needed {
		if have, ok := x.covered[partition]; ok && have.last+1 >= first {
			first = min(first, have.first)
		}
		x.covered[partition] = sequences{first, v.Heads[partition.Family]}
	}
	return nil
}

// neededSequences returns the first sequence to look at in each partition that can hold a twin of a record.
func neededSequences(v *View, records []schema.Record) map[Partition]int64 {
	needed, families, cutoff := map[Partition]int64{}, []schema.Family{schema.Erased}, v.Cutoff()
	var previous Partition
	for i := range records {
		if partition := partitionOf(&records[i]); partition != previous && !partition.expiredAt(cutoff) {
			needed[partition], previous = 0, partition
			if !slices.Contains(families, partition.Family) {
				families = append(families, partition.Family)
			}
		}
	}
	for _, family := range families {
		first := v.Heads[family] - recentRows + 1
		if family == schema.Executions || family == schema.Erased {
			first = 0 // these must be found whatever their time
		}
		for _, p := range v.Parts(family) {
			if _, known := needed[p.Partition]; !known && p.Last >= first && p.Newest >= cutoff {
				needed[p.Partition] = max(first, 0)
			}
		}
	}
	return needed
}

const leastIndexLimit = 2 * recentRows

func (x *index) shrink(needed map[Partition]int64) {
	if len(x.entries) < max(x.limit, leastIndexLimit) {
		return
	}
	days := map[schema.Day]bool{}
	for partition := range needed {
		days[partition.Day] = true
	}
	kept := map[idKey]indexed{} // a map that is deleted from goes on growing
	for key, entry := range x.entries {
		if days[entry.at.Day()] {
			kept[key] = entry
		}
	}
	x.entries = kept
	maps.DeleteFunc(x.covered, func(partition Partition, _ sequences) bool { return !days[partition.Day] })
	x.limit = len(kept) * 3 / 2
}

// learnCommit adds the rows of the commit that made the view, so that they need not be read back once they are folded.
func (x *index) learnCommit(v *View) {
	if x.base != v.Number-1 {
		return // another batch has been sifted since, and has read them
	}
	for key, entry := range x.sifted {
		x.keep(key, entry)
	}
	for _, group := range v.Groups {
		if have, ok := x.covered[group.Partition]; ok {
			x.covered[group.Partition] = sequences{have.first, v.Heads[group.Family]}
		}
	}
	x.epoch = v.Epoch // the first commit begins one
}

// sift decides each record's fate, and returns those to store, with the durations of those that finish something.
func (x *index) sift(cutoff schema.Millis, records []schema.Record) ([]Fate, []*schema.Record) {
	fates, fresh := make([]Fate, len(records)), make([]*schema.Record, 0, len(records))
	batch := make(map[idKey]indexed, len(records))
	x.sifted = batch
	find := func(key idKey) (indexed, bool) {
		entry, found := batch[key]
		if !found {
			entry, found = x.entries[key]
		}
		return entry, found && entry.at >= cutoff
	}
	for i := range records {
		r := &records[i]
		key, entry := recordKey(r), indexedOf(r)
		twin, found := find(key)
		if !found && r.Kind.IsLifecycle() {
			twin, found = find(erasureKey(r))
		}
		switch {
		case r.Family.Expires() && r.OccurredAt < cutoff:
			fates[i] = Expired
		case found && twin.content != 0 && entry.content != 0 && twin.content != entry.content:
			fates[i] = Conflict
		case found:
			fates[i] = Duplicate
		default:
			batch[key], fresh = entry, append(fresh, r)
			if isStart(r) {
				batch[startKey(r)] = entry
			} else if r.DurationMs == nil && (r.Action == schema.RunFinished || r.Action == schema.ToolFinished) {
				key := startKey(r)
				if start, found := find(key); found && start.at <= r.OccurredAt {
					r.DurationMs = new(int64(r.OccurredAt - start.at))
					delete(batch, key) // most starts need never enter the index
				}
			}
		}
	}
	return fates, fresh
}
