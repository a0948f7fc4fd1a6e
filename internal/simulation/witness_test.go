package simulation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

var auditFamilies = schema.AuditFamilies

// Every origin uses the same ids for its events and its runs.
var origins = []string{"", "east", "west"}

type run struct{ origin, id string }

func idOf(r *schema.Record) string { return r.Origin + "/" + r.EventID }

func (r *row) id() string { return idOf(&r.Record) }

func (r *row) run() run { return run{r.Origin, r.RunID} }

func logKey(number int64) string { return fmt.Sprintf("log/%016d.parquet", number) }

// moment counts the writes that the store has taken.
type moment int

// row is a committed record.
type row struct {
	schema.Record
	// erased is zero until a tombstone is committed.
	committed, erased moment
}

func (r *row) String() string { return fmt.Sprintf("%s %d (%s)", r.Family, r.Sequence, r.id()) }

func (r *row) erasedBy(m moment) bool { return r.erased != 0 && r.erased <= m }

// holding is what an object has in it.
type holding struct {
	records []*schema.Record
	written moment
}

// witness is a store that learns the truth from the bytes that are written to
// it, without the ledger's help, and objects to any write that breaks an invariant.
// A request that reaches it takes effect, even if its sender has given up.
type witness struct {
	*storetest.Memory
	clock     *storetest.Clock
	retention time.Duration
	// tellsTime gives processes the store's own clock.
	tellsTime bool

	mu          sync.Mutex
	now         moment
	commits     int64
	rows        map[schema.Family][]*row
	byID        map[string]*row
	objects     map[string]holding
	condemned   map[run]bool
	committedAt map[int64]moment
	// counted holds how many records each origin has in each family, which is known until commits lapse.
	counted map[run]int64
	lapsed  bool
	// maySkip holds the families whose next sequence follows a recorded lapse.
	maySkip    map[schema.Family]bool
	objections []string
}

func newWitness(clock *storetest.Clock, retention time.Duration, tellsTime bool) *witness {
	return &witness{
		Memory: storetest.NewMemory(clock.Now), clock: clock, retention: retention, tellsTime: tellsTime,
		rows: map[schema.Family][]*row{}, byID: map[string]*row{}, objects: map[string]holding{}, condemned: map[run]bool{},
		counted: map[run]int64{}, committedAt: map[int64]moment{}, maySkip: map[schema.Family]bool{},
	}
}

func (w *witness) Time() (now time.Time) {
	if w.tellsTime {
		return w.clock.Now()
	}
	return now
}

// object needs the lock.
func (w *witness) object(format string, args ...any) {
	w.objections = append(w.objections, fmt.Sprintf(format, args...))
}

// locked runs do while no write can happen.
func (w *witness) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *witness) moment() (now moment) {
	w.locked(func() { now = w.now })
	return now
}

func (w *witness) Create(ctx context.Context, key string, data []byte) error {
	return w.write(key, data, func() error { return w.Memory.Create(context.WithoutCancel(ctx), key, data) })
}

func (w *witness) Swap(ctx context.Context, key string, old, data []byte) error {
	return w.write(key, data, func() error { return w.Memory.Swap(context.WithoutCancel(ctx), key, old, data) })
}

func (w *witness) Delete(ctx context.Context, key string) error {
	w.locked(func() { delete(w.objects, key) })
	return w.Memory.Delete(context.WithoutCancel(ctx), key)
}

var _ objstore.Store = (*witness)(nil)

func (w *witness) write(key string, data []byte, apply func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := apply(); err != nil || !strings.HasSuffix(key, ".parquet") {
		return err
	}
	w.now++
	folder, name, _ := strings.Cut(strings.TrimPrefix(key, "open/"), "/")
	rows, _, err := parquet.Decode(data, schema.Family(folder))
	if err != nil {
		w.object("%s cannot be decoded: %v", key, err)
		return nil
	}
	records := rows.Records()
	w.objects[key] = holding{records, w.now}
	if folder == "log" {
		number, _ := strconv.ParseInt(strings.TrimSuffix(name, ".parquet"), 10, 64)
		w.noteLog(number, records)
	} else if family := schema.Family(folder); slices.Contains(auditFamilies, family) && strings.HasPrefix(key, folder) {
		w.glob(family)
	}
	return nil
}

// noteLog takes the first object of each number for the commit. A later one is a scrubbed copy, or a frozen writer's.
func (w *witness) noteLog(number int64, records []*schema.Record) {
	if number <= w.commits {
		return
	}
	// A writer may have seen the last commits just before lifecycle rules removed them.
	lapsed := slices.ContainsFunc(records, func(r *schema.Record) bool { return r.Action == schema.AdminLapsed })
	if number != w.commits+1 && !lapsed {
		w.object("commit %d came after commit %d", number, w.commits)
	}
	if w.commits, w.committedAt[number] = number, w.now; lapsed {
		w.lapsed = true
		for _, family := range schema.Families {
			w.maySkip[family] = true
		}
	}
	for _, record := range records {
		if record.Family == "pairings" {
			continue // no record, but a change to one
		}
		r := &row{Record: *record, committed: w.now}
		var last int64
		if earlier := w.rows[r.Family]; len(earlier) > 0 {
			last = earlier[len(earlier)-1].Sequence
		}
		if r.Sequence <= last || r.Sequence > last+1 && !w.maySkip[r.Family] {
			w.object("sequences are not dense: %s follows %d", r, last)
		}
		w.rows[r.Family], w.maySkip[r.Family] = append(w.rows[r.Family], r), false
		if counted := (run{r.Origin, string(r.Family)}); r.Family.IsAudit() {
			ordinal := cmp.Or(r.OriginSequence, r.Sequence)
			if ordinal != w.counted[counted]+1 && !w.lapsed {
				w.object("%s is record %d of its origin, after %d", r, ordinal, w.counted[counted])
			}
			w.counted[counted] = ordinal
		}
		if twin := w.byID[r.id()]; twin != nil {
			w.object("%s was committed again as %s", twin, r)
		}
		if w.byID[r.id()] = r; r.Family != schema.Erased {
			continue
		}
		if erased := w.row(schema.Family(r.Subject), r.ErasedSequence); erased == nil || !w.condemned[erased.run()] {
			w.object("%s %d was erased, which nobody asked for", r.Subject, r.ErasedSequence)
		} else {
			erased.erased = w.now
		}
	}
}

// noteLapse forgets the last commits if lifecycle rules have left no trace of them. Their rows have
// expired, and an erasure among them, which nobody can have been told was done, no longer counts.
func (w *witness) noteLapse() {
	objects, _ := w.List(context.Background(), "", "", 0)
	w.mu.Lock()
	defer w.mu.Unlock()
	var last int64
	for _, object := range objects {
		if name := layout.Parse(object.Key); name.Kind == layout.KindLog || name.Kind == layout.KindCheckpoint {
			last = max(last, name.Number)
		}
	}
	for _, r := range w.byID {
		if last < w.commits && r.erased > w.committedAt[last] {
			r.erased = 0
		}
	}
	w.commits = last
}

// row returns nil for a sequence that has not been given out.
func (w *witness) row(family schema.Family, sequence int64) *row {
	rows := w.rows[family]
	if i, found := slices.BinarySearchFunc(rows, sequence, func(r *row, s int64) int { return cmp.Compare(r.Sequence, s) }); found {
		return rows[i]
	}
	return nil
}

// committed returns the row that a record is a true copy of, and otherwise objects.
func (w *witness) committed(where string, record *schema.Record) *row {
	r := w.row(record.Family, record.Sequence)
	if r == nil || r.EventID != record.EventID || r.OccurredAt != record.OccurredAt || r.RunID != record.RunID {
		w.object("%s has %s, which was never committed", where, &row{Record: *record})
		return nil
	}
	return r
}

// glob returns the ids that read_parquet('<family>/*/*.parquet') sees.
func (w *witness) glob(family schema.Family) map[string]bool {
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(w.objects)) {
		if !strings.HasPrefix(key, string(family)+"/") {
			continue
		}
		for _, record := range w.objects[key].records {
			if r := w.committed(key, record); r != nil && seen[r.id()] {
				w.object("the glob has %s twice, once in %s", r, key)
			} else if !strings.Contains(key, "/dt="+record.OccurredAt.Day().String()+"/") {
				w.object("%s has a row of another day", key)
			}
			seen[idOf(record)] = true
		}
	}
	return seen
}
