package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// Query is the parameters of audit.writer.state.
type Query struct {
	Origin string `json:"origin,omitzero"`
	// Traces asks for [State.Traces].
	Traces bool `json:"traces,omitzero"`
	// Sample asks for [State.Foreign]. Its records are as [AppendRecord] writes them.
	Sample []jsontext.Value `json:"sample,omitempty"`
	// Owners asks for [State.Owners], from the key after After on.
	Owners bool   `json:"owners,omitzero"`
	After  string `json:"after,omitzero"`
}

// MaxSample bounds the records of [Query.Sample].
const MaxSample = 100

// IsRandomID reports whether an id is long enough to be taken for one that no other gateway has.
func IsRandomID(id string) bool { return len(id) >= 20 }

// State is what a writer or a follower needs to know of the ledger. It holds no record, and no id in clear.
type State struct {
	// Origin is the one that the caller writes as.
	Origin string        `json:"origin"`
	Now    schema.Millis `json:"now"`
	// Cutoff is the time of the oldest record that is retained.
	Cutoff    schema.Millis     `json:"cutoff"`
	KeyID     string            `json:"keyId,omitzero"`
	Positions map[string]string `json:"positions,omitempty"`
	// HeardAt and SignIntervalMs are as in [schema.OriginReport].
	HeardAt        schema.Millis `json:"heardAt,omitzero"`
	SignIntervalMs int64         `json:"signIntervalMs,omitzero"`

	// Traces holds the [Digest] of Salt and each row at which a follower of another
	// origin stands. Only who has the same row, and so the same source, learns anything from it.
	Traces []string `json:"traces,omitempty"`
	Salt   string   `json:"salt,omitzero"`
	// Upgraded says that the ledger was once of format 1.
	Upgraded bool `json:"upgraded,omitzero"`
	// Foreign says that a follower of another origin has mirrored a record of the sample, and this origin has not.
	Foreign bool `json:"foreign,omitzero"`

	// Owners is sorted by key, and More says that others follow. Damage is about a file that was passed over.
	Owners []Owner `json:"owners,omitempty"`
	More   bool    `json:"more,omitzero"`
	Damage string  `json:"damage,omitzero"`
}

// Owner stands for the newest lifecycle record of a scheduled run, task or flow.
type Owner struct {
	// Key is a digest of what names the owner, and State of what can change.
	Key      string        `json:"key"`
	State    string        `json:"state"`
	At       schema.Millis `json:"at"`
	sequence int64
}

// OwnerOf describes a lifecycle record.
func OwnerOf(r *schema.Record) Owner {
	return Owner{Digest(string(r.Kind), r.DecisionID), Digest(string(r.Status), r.ContextID, r.ExecutionID), r.OccurredAt, r.Sequence}
}

// maxOwners keeps an answer well under the 6 MB that Lambda can return.
const maxOwners = 40_000

// Recall answers a query from a ledger.
func Recall(ctx context.Context, l *ledger.Ledger, q Query) (State, error) {
	v, err := l.View(ctx)
	if err != nil {
		return State{}, err
	}
	s := State{Origin: q.Origin, Now: l.NowMillis(), Cutoff: v.Cutoff(), KeyID: v.KeyID, Positions: PositionsOf(v.Positions, q.Origin)}
	s.HeardAt, s.SignIntervalMs = v.Origins[q.Origin].HeardAt, v.Origins[q.Origin].SignIntervalMs
	if q.Traces {
		s.trace(v)
	}
	if q.Owners {
		err = s.findOwners(ctx, l, q)
	}
	return s, err
}

func (s *State) trace(v *ledger.View) {
	s.Salt, s.Upgraded = rand.Text(), v.Format1Sequence() > 0
	for key, marks := range v.Positions {
		if name, _, _ := strings.Cut(key, ":"); (name == SQLite || name == Gateway) && key != PositionKey(s.Origin, name) {
			for mark := range strings.SplitSeq(marks, ",") {
				_, row, _ := strings.Cut(mark, " ")
				s.Traces = append(s.Traces, Digest(s.Salt, row))
			}
		}
	}
}

// findOwners does without a damaged file, whose owners a follower then mirrors anew.
func (s *State) findOwners(ctx context.Context, l *ledger.Ledger, q Query) error {
	newest := map[string]Owner{}
	visit := func(_ *ledger.Part, r *schema.Record) {
		if !r.Kind.IsLifecycle() || r.Origin != q.Origin {
			return
		}
		o := OwnerOf(r)
		if last := newest[o.Key]; o.Key > q.After && (o.At > last.At || o.At == last.At && o.sequence > last.sequence) {
			newest[o.Key] = o
		}
	}
	var parts []*ledger.Part
	err := l.WithView(ctx, func(v *ledger.View) (err error) {
		if parts, err = v.Parts(ctx, schema.Decisions, v.Retained(schema.Decisions)); err != nil {
			return err
		}
		return l.Scan(ctx, parts, visit)
	})
	if isDamage(err) {
		s.Damage = err.Error()
		for part := range slices.Chunk(parts, 1) {
			if err := l.Scan(ctx, part, visit); err != nil && !isDamage(err) {
				return err
			}
		}
	} else if err != nil {
		return err
	}
	s.Owners = slices.SortedFunc(maps.Values(newest), func(a, b Owner) int { return strings.Compare(a.Key, b.Key) })
	s.Owners, s.More = s.Owners[:min(len(s.Owners), maxOwners)], len(s.Owners) > maxOwners
	return nil
}

func isDamage(err error) bool {
	_, is := errors.AsType[*ledger.DamageError](err)
	return is
}
