package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// The log takes one commit every few round trips, however many writers there are. So a writer that keeps losing
// the race for it leaves its batch in the inbox, and now and then one of those that wait commits all that is there.
// Nothing in the inbox has been acknowledged, and each writer keeps its own batch, so any object there may be deleted.

// inboxLife is how many commits may take in a batch. That bounds the listing and the receipts, since writers cannot delete.
const inboxLife = 12

// parcel is a batch on its way into a commit.
type parcel struct {
	Batch
	// id is its name in the inbox, or empty if it is not there.
	id string
	// cutoff is the time before which its own writer takes a record for expired.
	cutoff schema.Millis
	// movesFrom holds the values that its positions had then. A batch that was given up must not move them back.
	movesFrom map[string]string
}

// parcelHeader is what the object of a parcel holds beside its rows.
type parcelHeader struct {
	KeyID     string            `json:"keyId,omitzero"`
	Positions map[string]string `json:"positions,omitempty"`
	MovesFrom map[string]string `json:"movesFrom,omitempty"`
	Signs     map[string]Sign   `json:"signs,omitempty"`
	FormerIDs []string          `json:"formerIds"`
	Cutoff    schema.Millis     `json:"cutoff"`
}

// Receipt tells a writer what became of the records of its batch: those that it does not list were stored.
type Receipt map[Outcome][]Sequences

func receiptOf(outcomes []Outcome) Receipt {
	receipt := Receipt{}
	for i, outcome := range outcomes {
		if places := receipt[outcome]; outcome != Stored && i > 0 && outcomes[i-1] == outcome {
			places[len(places)-1].Last++
		} else if outcome != Stored {
			receipt[outcome] = append(places, Sequences{int64(i), int64(i)})
		}
	}
	return receipt
}

func (r Receipt) outcomes(records int) []Outcome {
	outcomes := make([]Outcome, records)
	for outcome, ranges := range r {
		for _, places := range ranges {
			for i := max(places.First, 0); i <= min(places.Last, int64(records)-1); i++ {
				outcomes[i] = outcome
			}
		}
	}
	return outcomes
}

// awaits reports whether the next commit may take in a batch.
func (v *View) awaits(id string) bool {
	_, taken := v.Receipts[id]
	return !taken && v.isWithinLife(id)
}

func (v *View) isWithinLife(id string) bool { return v.Number < layout.InboxNumber(id)+inboxLife }

// outcomesOf returns those of a batch that a commit has taken from the inbox.
func (v *View) outcomesOf(p *parcel) (outcomes []Outcome, taken bool) {
	receipt, taken := v.Receipts[p.id]
	if taken {
		outcomes = receipt.outcomes(len(p.Records))
		v.ledger.sharing.Store(true)
	}
	return outcomes, taken
}

// crowd estimates how many batches a commit takes in.
func (v *View) crowd() float64 {
	taken := 0
	for id := range v.Receipts {
		if v.isWithinLife(id) {
			taken++
		}
	}
	return float64(taken) / inboxLife
}

func (l *Ledger) deposit(ctx context.Context, v *View, p *parcel) error {
	h := parcelHeader{KeyID: p.KeyID, Positions: p.Positions, Signs: p.Signs, Cutoff: v.Cutoff(), MovesFrom: map[string]string{}}
	for name := range p.Positions {
		h.MovesFrom[name] = v.Positions[name]
	}
	records := make([]*schema.Record, len(p.Records))
	for i := range records {
		records[i], h.FormerIDs = &p.Records[i], append(h.FormerIDs, p.Records[i].FormerID)
	}
	data, err := parquet.EncodeMixed(records, string(Marshal(h)))
	if err != nil {
		return err
	}
	p.id = layout.InboxID(v.Number, rand.Text()[:16])
	return l.Put(ctx, layout.Inbox(p.id), data)
}

// decodeParcel returns nil for an object that is none. Its writer, if it has one, commits the batch itself.
func decodeParcel(id string, data []byte) *parcel {
	var h parcelHeader
	rows, _, err := parquet.Decode(data, "")
	if err != nil || json.Unmarshal([]byte(rows.Note), &h) != nil || len(h.FormerIDs) != rows.Len() {
		return nil
	}
	p := &parcel{Batch{make([]schema.Record, rows.Len()), h.KeyID, h.Positions, h.Signs}, id, h.Cutoff, h.MovesFrom}
	for i := range p.Records {
		r := &p.Records[i]
		if rows.Row(i, r); !r.Family.IsAudit() && r.Family != schema.Admin {
			return nil
		}
		r.FormerID = h.FormerIDs[i]
	}
	return p
}

// mostInboxBytes bounds what one commit reads of the inbox.
const mostInboxBytes = 4 << 20

// collect returns the other batches that are waiting, the oldest first. It looks for new commits meanwhile.
func (l *Ledger) collect(ctx context.Context, own *parcel, fetched map[string]*parcel) ([]*parcel, error) {
	v := l.Latest()
	objects, err := l.store.List(ctx, layout.InboxFolder, layout.Inbox(layout.InboxID(max(0, v.Number-inboxLife), "~")), 0)
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(o objstore.Object) bool {
		id := layout.Parse(o.Key).ID
		return id == "" || id == own.id || !v.awaits(id)
	})
	if chance()*float64(len(objects)) > 3*max(1, v.crowd()) {
		return nil, errCrowded // the crowd is larger than the commits have shown, so too many were drawn to collect
	} else if len(objects) > 0 {
		objects = parallel.Batches(objects, mostInboxBytes, func(o objstore.Object) int { return int(o.Size) })[0]
	}
	var refreshed sync.WaitGroup
	refreshed.Go(func() { _, _ = l.poll(ctx, 2) }) // the commit finds out if that failed
	defer refreshed.Wait()
	parcels := make([]*parcel, len(objects))
	err = parallel.Each(ctx, parallel.Requests, objects, func(ctx context.Context, i int, o objstore.Object) error {
		id := layout.Parse(o.Key).ID
		if parcels[i] = fetched[id]; parcels[i] != nil {
			return nil
		}
		data, err := l.store.Get(ctx, o.Key)
		if parcels[i] = decodeParcel(id, data); errors.Is(err, objstore.ErrNotFound) {
			return nil
		}
		return err
	})
	parcels = slices.DeleteFunc(parcels, func(p *parcel) bool { return p == nil })
	for _, p := range parcels {
		fetched[p.id] = p
	}
	return parcels, err
}

// appendByInbox keeps the records that have expired or been erased out of the inbox.
func (l *Ledger) appendByInbox(ctx context.Context, batch Batch) ([]Outcome, error) {
	var screened *deduplicator
	if _, err := l.commit(ctx, func(v *View) (_ *Commit, err error) {
		screened, err = l.finder.screen(ctx, v, batch.Records)
		return nil, err
	}); err != nil {
		return nil, err
	}
	own := &parcel{Batch: batch}
	own.Records = nil
	for i, r := range batch.Records {
		if screened.outcomes[i] == Stored {
			own.Records = append(own.Records, r)
		}
	}
	rest, err := l.deliver(ctx, own)
	if errors.Is(err, objstore.ErrDenied) { // these credentials may commit, but not write to the inbox
		rest, err = l.commitParcels(ctx, own, nil, math.MaxInt)
	}
	if err != nil {
		return nil, err
	}
	for i, outcome := range screened.outcomes {
		if outcome == Stored {
			screened.outcomes[i], rest = rest[0], rest[1:]
		}
	}
	return screened.outcomes, nil
}

const (
	// collectorsPerCommit is a little over 1, so that commits come about as fast as the log takes them.
	collectorsPerCommit = 1.2
	// patience is how many round trips a collector should need.
	patience = 2
)

// deliver returns once a commit has taken in the batch: another writer's, or else its own.
//
// Collectors are drawn from the writers that have just arrived, whose batches no earlier collector
// can have taken. Those that wait grow likelier to collect with each poll that finds no commit.
func (l *Ledger) deliver(ctx context.Context, own *parcel) (outcomes []Outcome, err error) {
	defer l.meetCompany()
	fetched := map[string]*parcel{}
	var collectors float64 // how many of a crowd in this writer's situation should collect now
	emptyPolls, commitsPerPoll := 0, lookAhead
	for err == nil || errors.Is(err, errCrowded) {
		v := l.Latest()
		if outcomes, taken := v.outcomesOf(own); taken {
			return outcomes, nil
		}
		switch {
		case own.id == "" || !v.awaits(own.id):
			collectors, err = collectorsPerCommit, l.deposit(ctx, v, own)
		case chance()*v.crowd() < collectors:
			var others []*parcel
			if others, err = l.collect(ctx, own, fetched); err == nil {
				l.sharing.Store(len(others) > 0)
				if outcomes, err = l.commitParcels(ctx, own, others, racesPerTry); err == nil {
					return outcomes, nil
				}
			}
			collectors, emptyPolls = 0, 0
		default:
			var found int
			if found, err = l.poll(ctx, commitsPerPoll); found == commitsPerPoll && found > 1 { // it is still catching up
				commitsPerPoll = min(2*found, inboxLife)
			} else {
				commitsPerPoll = 1
			}
			if emptyPolls++; found > 0 {
				emptyPolls = 0
			}
			collectors = float64(max(0, emptyPolls-patience)) / 4
		}
	}
	return nil, err
}

// chance returns a number from 0 up to 1.
func chance() float64 {
	var random [1]byte
	_, _ = rand.Read(random[:]) // it never fails
	return float64(random[0]) / 256
}
