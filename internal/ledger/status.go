package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/schema"
)

// Status describes a ledger.
type Status struct {
	Commits      int64         `json:"commits"`
	LastCommitAt schema.Millis `json:"lastCommitAt,omitzero"`
	RetentionMs  int64         `json:"retentionMs"`
	KeyID        string        `json:"keyId,omitzero"`
	// Digest stands for the whole history up to now: see [ParseDigest].
	Digest string `json:"digest,omitzero"`
	// DeferredUntil is when the records that have expired all at once will be deleted.
	DeferredUntil schema.Millis  `json:"deferredUntil,omitzero"`
	Erasing       bool           `json:"erasing,omitzero"`
	Families      []FamilyStatus `json:"families"`
	Admin         []AdminAction  `json:"admin"`

	Origins []schema.OriginStatus `json:"origins"`
}

// Retention returns how long records are kept.
func (s *Status) Retention() time.Duration { return time.Duration(s.RetentionMs) * time.Millisecond }

// FamilyStatus counts a family's stored records. Those of the oldest day are counted until all of it has expired.
type FamilyStatus struct {
	Family       schema.Family `json:"family"`
	Records      int64         `json:"records"`
	Unpublished  int64         `json:"unpublished"`
	LastSequence int64         `json:"lastSequence"`
	Files        int           `json:"files"`
	Bytes        int           `json:"bytes"`
	Oldest       schema.Millis `json:"oldest,omitzero"`
	Newest       schema.Millis `json:"newest,omitzero"`
}

// AdminAction is a record of the admin family.
type AdminAction struct {
	At      schema.Millis `json:"occurredAt"`
	Action  schema.Action `json:"action"`
	Origin  string        `json:"origin,omitzero"`
	By      string        `json:"by"`
	Records int64         `json:"records"`
	// Basis is the kind of identifier that an erasure went by. Subject is a new key's id, or an object that was set aside.
	Basis   string `json:"basis,omitzero"`
	Subject string `json:"subject,omitzero"`
}

// Status reads the state of the ledger and its admin records, oldest first.
func (l *Ledger) Status(ctx context.Context) (status *Status, err error) {
	err = l.WithView(ctx, func(v *View) error {
		status = &Status{Commits: v.Number, LastCommitAt: v.At, RetentionMs: v.Retention().Milliseconds(), KeyID: v.KeyID, Erasing: v.Erasing}
		if status.DeferredUntil = v.Deferred.Until(); v.Number > 0 {
			status.Digest = v.Digest().String()
		}
		status.Origins = v.ListOrigins().Origins
		for _, family := range schema.Families {
			f, err := v.familyStatus(ctx, family)
			if err != nil {
				return err
			}
			status.Families = append(status.Families, f)
		}
		records, err := v.Records(ctx, schema.Admin, Everything)
		for _, r := range slices.SortedFunc(slices.Values(records), BySequence) {
			action := AdminAction{At: r.OccurredAt, Action: r.Action, Origin: r.Origin, By: r.Actor.ID, Basis: r.ReasonCode, Subject: r.Subject}
			if r.Count != nil {
				action.Records = *r.Count
			}
			status.Admin = append(status.Admin, action)
		}
		return err
	})
	return status, err
}

func (v *View) familyStatus(ctx context.Context, family schema.Family) (FamilyStatus, error) {
	x, retained := v.Extent(family), v.Retained(family)
	if x.From < retained.From {
		parts, err := v.Parts(ctx, family, retained)
		if err != nil {
			return FamilyStatus{}, err
		}
		x = Extent{}
		for _, p := range parts {
			x.add(p.extent())
		}
	}
	unpublished := v.Unpublished().Where(func(p *Part) bool { return p.Family == family && retained.Meets(p) })
	return FamilyStatus{family, x.Rows, int64(unpublished.Rows()), v.Heads[family], x.Files, x.Bytes, x.From, x.To}, nil
}

// Digest names a commit and its hash. Kept outside the store, it shows later
// whether the history up to that commit has been rewritten.
type Digest struct {
	Commit int64
	Day    schema.Day
	hash   string
}

// Digest returns the digest of the history up to the link.
func (k *Link) Digest() Digest { return Digest{k.Number, k.At.Day(), layout.Short(k.Hash)} }

func (d Digest) String() string { return fmt.Sprintf("%s.%d.%s", d.Day, d.Commit, d.hash) }

// ParseDigest reads <day>.<commit>.<32 hex digits>.
func ParseDigest(text string) (d Digest, err error) {
	text = strings.ToLower(strings.TrimSpace(text))
	day, rest, _ := strings.Cut(text, ".")
	_, err = fmt.Sscanf(rest, "%d.%s", &d.Commit, &d.hash)
	if errors.Join(err, d.Day.UnmarshalText([]byte(day))) != nil || d.String() != text || len(d.hash) != len(layout.Short(Hash{})) || d.Commit < 1 {
		return Digest{}, errors.New("a digest is a day, a commit number and 32 hex digits with dots between, as auditlake status prints it")
	}
	return d, nil
}
