package ledger

import (
	"crypto/sha256"
	"maps"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/schema"
)

// Link is a commit's place in the hash chain. It holds no identifier, and is kept after its rows have gone.
type Link struct {
	Number int64         `json:"number"`
	At     schema.Millis `json:"at"`
	Prev   Hash          `json:"prev,omitzero"`
	// Tree is the root of the [Tree] of the links before this one. It is zero in format 1.
	Tree Hash `json:"tree,omitzero"`
	// PrevAt tells a predecessor that has expired from one that is missing.
	PrevAt schema.Millis `json:"prevAt,omitzero"`
	// RetentionMs repeats the policy. Zero is the default.
	RetentionMs int64   `json:"retentionMs,omitzero"`
	Groups      []Group `json:"groups,omitzero"`
	Lost        []Loss  `json:"lost,omitzero"`
	// StateHash covers the [State] after the commit, and through it every file.
	StateHash Hash `json:"state"`

	// Stored is the link as its commit holds it, and Hash covers those bytes.
	Stored jsontext.Value `json:"-"`
	Hash   Hash           `json:"-"`
}

// DecodeLink reads a link as it is stored.
func DecodeLink(stored jsontext.Value) (k Link, err error) {
	err = json.Unmarshal(stored, &k)
	k.Stored, k.Hash = stored, sha256.Sum256(stored)
	return k, err
}

// DecodeLinks reads several.
func DecodeLinks(stored []jsontext.Value) (links []Link, err error) {
	links = make([]Link, len(stored))
	for i := 0; i < len(links) && err == nil; i++ {
		links[i], err = DecodeLink(stored[i])
	}
	return links, err
}

// Retention is the policy that the commit repeats.
func (k *Link) Retention() time.Duration {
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

// GroupOf describes records of one partition, which are sorted by sequence.
func GroupOf(records []*schema.Record) Group {
	hashes := make([]Hash, len(records))
	parallel.Rows(len(records), func(i int) { hashes[i] = RowHash(records[i]) })
	return Group{Span: spanOf(records), Hash: ChainOf(hashes)}
}

// Loss records a group that a repair could not recover. With no partition, it stands for a
// whole commit, and says that nobody knows which sequences had been given out up to it.
type Loss struct {
	Commit    int64     `json:"commit"`
	Partition Partition `json:"partition,omitzero"`
}

// State is all that a ledger knows after a commit, but for the list of its files.
type State struct {
	// ID tells this ledger from every other. It is empty until the first commit in format 2.
	ID string `json:"id,omitzero"`
	// Format1Heads holds the last sequences that were stored in format 1.
	Format1Heads map[schema.Family]int64 `json:"format1Heads,omitempty"`
	// Heads holds the last sequence of each family.
	Heads map[schema.Family]int64 `json:"heads"`
	// KeyID names the key that pseudonyms must be made with.
	KeyID string `json:"keyId,omitzero"`
	Tables
	// Generation is the number of the last edit: a commit that lists the files.
	Generation int64 `json:"generation"`
	// Epoch changes when rows are taken back, by erasure or repair. Until then a cache of rows stays true.
	Epoch string `json:"epoch"`
	// Erasing is true from an erasure's commit until no object holds its rows.
	Erasing bool `json:"erasing,omitzero"`
	// Resting promises that whoever records next first leaves a sign that outlives the log.
	Resting bool `json:"resting,omitzero"`
	// Summarized is the last sequence of the rollups that the summaries count.
	Summarized int64 `json:"summarized,omitzero"`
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
	// FilesHash covers the list of files in the last edit, as that stores it.
	FilesHash Hash `json:"files"`
	// LinksHash covers the earlier links that an edit repeats.
	LinksHash Hash `json:"links,omitzero"`
}

// Tables is the state that grows with the number of writers and commits. An edit holds all of it, and any other commit only the entries that it changes.
type Tables struct {
	// Positions holds the resume points of followers, and other notes that writers leave for their successors.
	Positions map[string]string `json:"positions,omitempty"`
	Origins   map[string]Origin `json:"origins,omitempty"`
	// Receipts holds those of the batches that the last commits took from the inbox.
	Receipts map[string]Receipt `json:"receipts,omitempty"`
	// Merkle, in a view, has the links up to the view's own. An edit stores it without its own link, whose hash depends on it.
	Merkle Tree `json:"tree,omitzero"`
}

// After returns the tables as a commit leaves them.
func (t Tables) After(c *Commit) Tables {
	if c.catalog != nil {
		t = c.State.Tables
	} else {
		t = t.with(c.State.Tables)
	}
	t.Merkle = t.Merkle.With(&c.Link)
	return t
}

// with removes a position that is changed to nothing.
func (t Tables) with(changes Tables) Tables {
	t = Tables{merged(t.Positions, changes.Positions), merged(t.Origins, changes.Origins), merged(t.Receipts, changes.Receipts), t.Merkle}
	if len(changes.Positions) > 0 {
		maps.DeleteFunc(t.Positions, func(_, value string) bool { return value == "" })
	}
	return t
}

// merged changes neither map.
func merged[V any](old, changes map[string]V) map[string]V {
	if len(changes) == 0 {
		return old
	}
	all := make(map[string]V, len(old)+len(changes))
	maps.Copy(all, old)
	maps.Copy(all, changes)
	return all
}

// DeferralDays is how long there is to take back a mistake that made many days expire at once.
const DeferralDays = 7

// Deferral puts off all deletion of expired records.
type Deferral struct {
	// Before is the first day that was retained when it began.
	Before schema.Day    `json:"before"`
	Since  schema.Millis `json:"since"`
	// Overdue is the Before of an earlier deferral, whose end the clock leapt over.
	Overdue schema.Day `json:"overdue,omitzero"`
	// Doubted says that a later commit is dated before it, so that some clock is wrong.
	Doubted bool `json:"doubted,omitzero"`
}

// Until is zero for no deferral.
func (d *Deferral) Until() schema.Millis {
	if d == nil {
		return 0
	}
	return d.Since.Add(DeferralDays * day)
}
