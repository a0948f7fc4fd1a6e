package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Link is a commit's place in the hash chain. It holds no identifier, and is kept after its rows have gone.
type Link struct {
	Number int64         `json:"number"`
	At     schema.Millis `json:"at"`
	Prev   Hash          `json:"prev,omitzero"`
	// PrevAt tells a predecessor that has expired from one that is missing.
	PrevAt schema.Millis `json:"prevAt,omitzero"`
	// RetentionMs repeats the policy. Zero is the default.
	RetentionMs int64   `json:"retentionMs,omitzero"`
	Groups      []Group `json:"groups,omitzero"`
	Lost        []Loss  `json:"lost,omitzero"`
	// StateHash covers the [State] after the commit, and through it every file.
	StateHash Hash `json:"state"`
}

func (k *Link) retention() time.Duration {
	if k.RetentionMs <= 0 {
		return DefaultRetention
	}
	return time.Duration(k.RetentionMs) * time.Millisecond
}

// Group is the rows that a commit added to one partition. Its hash holds wherever they are moved to.
type Group struct {
	Span
	Hash Hash `json:"hash"`
	// Through, for rollups, is the last activity sequence of the day that they count.
	Through int64 `json:"through,omitzero"`
}

func groupOf(records []*schema.Record) Group {
	return Group{Span: spanOf(records), Hash: chainOf(rowHashes(records))}
}

// Loss records a group, or with no partition a whole commit, that a rebuild could not recover.
type Loss struct {
	Commit    int64     `json:"commit"`
	Partition Partition `json:"partition,omitzero"`
}

// State is all that a ledger knows after a commit, but for the list of its files.
type State struct {
	// ID tells this ledger from every other. It is empty until the first commit in format 2.
	ID string `json:"id,omitzero"`
	// Format1Head is the last activity sequence that was stored in format 1.
	Format1Head int64 `json:"format1Head,omitzero"`
	// Heads holds the last sequence of each family.
	Heads map[schema.Family]int64 `json:"heads"`
	// KeyID names the key that pseudonyms must be made with.
	KeyID string `json:"keyId,omitzero"`
	// Positions holds the resume points of followers.
	Positions map[string]string `json:"positions,omitempty"`
	// Generation is the number of the last commit that changed the list of files.
	Generation int64 `json:"generation"`
	// Epoch changes when rows are taken back, by erasure or repair. Until then a cache of rows stays true.
	Epoch string `json:"epoch"`
	// Erasing is true from an erasure's commit until no object holds its rows.
	Erasing bool `json:"erasing,omitzero"`
	// PolicyHash is that of the policy.json that the commit follows, if there is one.
	PolicyHash Hash `json:"policy,omitzero"`
	// Closed holds the days whose records have been deleted. No record is stored for them again.
	Closed   Days      `json:"closed,omitempty"`
	Deferred *Deferral `json:"deferred,omitzero"`
	// LapsedBefore is the first day that was retained when the policy was last lengthened. Lifecycle rules may have removed older commits.
	LapsedBefore schema.Day `json:"lapsedBefore,omitzero"`
	// ExpiredBefore is the day before which format 1 removed records.
	ExpiredBefore schema.Day `json:"expiredBefore,omitzero"`
	// Uncompacted lists the commits whose rows are in no file yet.
	Uncompacted []int64 `json:"unfolded,omitempty"`
	FilesHash   Hash    `json:"files"`
}

// edit changes the list of files. It is valid only for the generation that it was made for.
type edit struct {
	// Reset makes Add the whole list, so that the commit can be read without those before it.
	Reset  bool     `json:"reset,omitzero"`
	Remove []string `json:"remove,omitzero"`
	Add    []*Part  `json:"add,omitzero"`
}

func (e *edit) isEmpty() bool { return len(e.Add)+len(e.Remove) == 0 }

func (e *edit) replace(old []*Part, added ...*Part) {
	for _, p := range old {
		if !p.InLog() {
			e.Remove = append(e.Remove, p.Key)
		}
	}
	e.Add = append(e.Add, added...)
}

// entry is one object of the log: a Parquet file of rows, with the rest in its metadata.
type entry struct {
	Link  Link  `json:"link"`
	State State `json:"state"`
	Edit  *edit `json:"edit,omitzero"`

	records, pairings []*schema.Record
}

func (e *entry) encode() ([]byte, error) {
	return parquet.EncodeMixed(slices.Concat(e.records, e.pairings), string(marshal(e)))
}

func decodeEntry(number int64, data []byte) (*entry, error) {
	rows, _, err := parquet.Decode(data, "")
	if err != nil {
		return nil, damaged(logKey(number), err)
	}
	e := &entry{records: rows.Records()}
	if first := slices.IndexFunc(e.records, func(r *schema.Record) bool { return r.Family == pairingFamily }); first >= 0 {
		e.records, e.pairings = e.records[:first:first], e.records[first:]
	}
	switch err = json.Unmarshal([]byte(rows.Note), e); {
	case err != nil:
	case e.Link.Number != number:
		err = errors.New("it is another commit")
	case e.Link.StateHash != hashOf(e.State):
		err = errStateHash
	case e.Edit != nil:
		err = checkParts(e.Edit.Add)
	}
	return e, damaged(logKey(number), err)
}

var errStateHash = errors.New("its state does not match its hash")

// checkParts keeps a forged list from leading anyone to read, or to write, an object that is no part.
func checkParts(parts []*Part) error {
	for _, p := range parts {
		if p == nil {
			return errors.New("it lists an empty file entry")
		}
		key := parseKey(p.Key)
		if key.family != p.Family || key.day != p.Day || key.family == "" || p.Target != "" && p.Target != publishedKey(p) {
			return errors.New("it lists a file under the wrong name")
		}
	}
	return nil
}

func (l *Ledger) readEntry(ctx context.Context, number int64) (*entry, error) {
	data, err := l.get(ctx, logKey(number))
	if err != nil {
		return nil, err
	}
	return decodeEntry(number, data)
}

// readEntries leaves a nil in the place of each commit that is missing.
func (l *Ledger) readEntries(ctx context.Context, numbers []int64) ([]*entry, error) {
	entries := make([]*entry, len(numbers))
	return entries, each(ctx, ParallelRequests, numbers, func(ctx context.Context, i int, number int64) (err error) {
		if entries[i], err = l.readEntry(ctx, number); errors.Is(err, errMissing) {
			return nil
		}
		return err
	})
}

// eachEntry visits the log objects that still exist, in order. One that cannot be decoded comes with its error.
func (l *Ledger) eachEntry(ctx context.Context, keys []string, visit func(e *entry, data []byte, err error) error) error {
	for batch := range slices.Chunk(keys, ParallelRequests) {
		objects, failures := make([][]byte, len(batch)), make([]error, len(batch))
		if err := each(ctx, ParallelRequests, batch, func(ctx context.Context, i int, key string) error {
			if objects[i], failures[i] = l.get(ctx, key); errors.Is(failures[i], errMissing) {
				return nil
			}
			return failures[i]
		}); err != nil {
			return err
		}
		for i, data := range objects {
			if failures[i] != nil {
				continue
			}
			e, err := decodeEntry(parseKey(batch[i]).number, data)
			if err := visit(e, data, err); err != nil {
				return err
			}
		}
	}
	return nil
}
