package retention

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/internal/timetext"
	"github.com/auditlake/auditlake/schema"
)

// Policy says how long a ledger keeps records. It is policy.json, which a gateway's credentials cannot
// write, or else what the ledger was created with. Commits repeat it, so that readers need no request for it.
type Policy struct {
	Format      int   `json:"format"`
	RetentionMs int64 `json:"retentionMs"`
	// By is who set it.
	By string `json:"by,omitzero"`
	// ManagedBy names the setting of another tool that owns the policy, and keeps lifecycle rules in step with it.
	ManagedBy string `json:"managedBy,omitzero"`

	// stored is the content of policy.json, if there is one.
	stored []byte
}

// Retention is zero for a ledger of format 1 that has been given no policy yet.
func (p Policy) Retention() time.Duration { return time.Duration(p.RetentionMs) * time.Millisecond }

// Hash is that of policy.json, or zero if there is none.
func (p Policy) Hash() (sum ledger.Hash) {
	if p.stored != nil {
		sum = sha256.Sum256(p.stored)
	}
	return sum
}

// Bounds of a retention. The longest keeps it within a [time.Duration].
const (
	shortestRetention = time.Hour
	longestRetention  = 200 * 365 * day
)

func checkRetention(d time.Duration) error {
	if d < shortestRetention || d > longestRetention {
		return retry.Permanent(errors.New("a retention is from an hour to 200 years"))
	}
	return nil
}

// readPolicy returns the policy that the marker gives, unless there is a policy.json.
func (k *Keeper) readPolicy(ctx context.Context) (Policy, error) {
	data, err := k.Store().Get(ctx, layout.Policy)
	if errors.Is(err, objstore.ErrNotFound) {
		marker, err := k.Marker(ctx)
		if errors.Is(err, ledger.ErrMissing) {
			return Policy{}, nil
		}
		return Policy{RetentionMs: marker.RetentionMs}, err
	} else if err != nil {
		return Policy{}, err
	}
	var p Policy
	if err := cmp.Or(json.Unmarshal(data, &p), parquet.CheckFormat(p.Format), checkRetention(p.Retention())); err != nil {
		return Policy{stored: data}, ledger.Damaged(layout.Policy, err)
	}
	p.stored = data
	return p, nil
}

// PolicyFor does not let the loss of policy.json bring back the retention that the ledger was created with.
func (k *Keeper) PolicyFor(ctx context.Context, v *ledger.View) (Policy, error) {
	p, err := k.readPolicy(ctx)
	if err == nil && p.stored == nil && v.PolicyHash != (ledger.Hash{}) {
		return Policy{}, ledger.Damaged(layout.Policy, ledger.ErrMissing)
	}
	return p, err
}

// PolicyStatus is a ledger's retention, and the deletion that it has put off.
type PolicyStatus struct {
	RetentionMs int64  `json:"retentionMs"`
	ManagedBy   string `json:"managedBy,omitzero"`
	// DeferredUntil is when the records that have expired all at once will be deleted.
	DeferredUntil schema.Millis `json:"deferredUntil,omitzero"`
}

// Retention returns how long records are kept.
func (s PolicyStatus) Retention() time.Duration {
	return Policy{RetentionMs: s.RetentionMs}.Retention()
}

// Policy reads the ledger's policy.
func (k *Keeper) Policy(ctx context.Context) (status PolicyStatus, err error) {
	v, err := k.View(ctx)
	if err != nil {
		return status, err
	}
	p, err := k.PolicyFor(ctx, v)
	return PolicyStatus{cmp.Or(p.Retention(), v.Retention()).Milliseconds(), p.ManagedBy, v.Deferred.Until()}, err
}

// PolicyChange asks for another retention.
type PolicyChange struct {
	Retention time.Duration
	By        string
	// MayShorten lets the change remove records.
	MayShorten bool
}

// ShorteningError refuses a retention that is shorter than the ledger's.
type ShorteningError struct{ Current time.Duration }

func (e *ShorteningError) Error() string {
	return "that is shorter than the ledger's retention of " + timetext.FormatDuration(e.Current)
}

// ErrManaged refuses to change a policy behind the back of the tool that owns it.
var ErrManaged = errors.New("lifecycle rules must change with this ledger's retention")

// SetRetention changes the policy, and records that. It also replaces a policy that is damaged.
func (k *Keeper) SetRetention(ctx context.Context, change PolicyChange) error {
	if err := k.RetryEdit(ctx, func(v *ledger.View) error {
		old, err := k.PolicyFor(ctx, v)
		if err != nil && !ledger.IsMendable(err) {
			return err
		}
		switch current := cmp.Or(old.Retention(), v.Retention()); {
		case change.Retention == old.Retention():
			return nil
		case old.ManagedBy != "":
			return fmt.Errorf("%w, so set it with %s", ErrManaged, old.ManagedBy)
		case change.Retention < current && !change.MayShorten:
			return &ShorteningError{current}
		case checkRetention(change.Retention) != nil:
			return checkRetention(change.Retention)
		}
		policy := ledger.Marshal(Policy{Format: parquet.Format, RetentionMs: change.Retention.Milliseconds(), By: change.By})
		err = k.Overwrite(ctx, layout.Policy, old.stored, policy)
		if objstore.IsFull(err) && change.MayShorten && k.options.DeleteNow {
			if err = (&maintenance{Keeper: k, pass: &ledger.Pass{}}).freeSpace(ctx, change.Retention); err == nil {
				err = k.Overwrite(ctx, layout.Policy, old.stored, policy)
			}
		}
		return err
	}); err != nil {
		return err
	}
	return k.adoptPolicy(ctx)
}

// adoptPolicy commits a policy that the commits do not repeat yet. Anyone who can commit may do that.
func (k *Keeper) adoptPolicy(ctx context.Context) error {
	adopted := false
	err := k.RetryEdit(ctx, func(v *ledger.View) error {
		p, err := k.PolicyFor(ctx, v)
		if err != nil || p.RetentionMs == 0 || p.IsFollowedBy(v) {
			return err
		}
		if adopted = true; v.IsExposed() && len(v.Uncompacted) > 0 {
			return cmp.Or(k.Compact(ctx, &ledger.Pass{Thorough: true}), ledger.ErrOvertaken)
		}
		return k.commitPolicy(ctx, v, p)
	})
	if err != nil || !adopted {
		return err
	}
	return k.Compact(ctx, &ledger.Pass{Thorough: true}) // admin records outlive the log, so they do not wait in it
}

// IsFollowedBy reports whether a view repeats the policy.
func (p Policy) IsFollowedBy(v *ledger.View) bool {
	return v.Retention() == p.Retention() && v.PolicyHash == p.Hash()
}

func (k *Keeper) commitPolicy(ctx context.Context, v *ledger.View, p Policy) (err error) {
	edit := v.NewEdit(&ledger.Pass{Thorough: true})
	var hidden int64
	if p.Retention() > v.Retention() {
		err = k.dropLapsed(ctx, v, edit)
	} else if hidden, err = k.countExpiring(ctx, v, p.Retention()); ledger.IsMendable(err) {
		err = nil // the count is only for the record
	}
	if err != nil {
		return err
	}
	record := ledger.AdminRecord(k.Now(), schema.AdminPolicyChanged, cmp.Or(p.By, "policy"), hidden)
	record.ReasonCode, record.Subject = "from_"+timetext.FormatDuration(v.Retention()), timetext.FormatDuration(p.Retention())
	after, err := edit.Commit(ctx, func(c *ledger.Commit) {
		c.Link.RetentionMs, c.State.PolicyHash = p.RetentionMs, p.Hash()
		if p.Retention() != v.Retention() {
			c.Add(&record)
		}
		if p.Retention() > v.Retention() {
			c.State.Deferred, c.State.LapsedBefore = nil, max(v.LapsedBefore, v.Cutoff().Day())
		} else if hidden > 0 {
			deferExpiry(c, &ledger.Deferral{Before: k.firstRetainedDay(p.Retention()), Since: k.NowMillis()}, hidden)
		}
	})
	if err == nil && hidden > 0 {
		k.logDeferral(after.Deferred.Until())
	}
	return err
}

// CountExpiring counts the records that are retained now, and would not be under a retention.
func (k *Keeper) CountExpiring(ctx context.Context, retention time.Duration) (records int64, err error) {
	err = k.WithView(ctx, func(v *ledger.View) (err error) {
		records, err = k.countExpiring(ctx, v, retention)
		return err
	})
	return records, err
}

func (k *Keeper) countExpiring(ctx context.Context, v *ledger.View, retention time.Duration) (records int64, err error) {
	from, to := v.Cutoff(), k.NowMillis().Add(-retention)
	parts, err := partsOf(ctx, v, schema.AuditFamilies, ledger.During(from, to-1))
	if err != nil {
		return 0, err
	}
	cut := parts.Where(func(p *ledger.Part) bool { return p.Oldest < from || p.Newest >= to })
	records = int64(parts.Rows() - cut.Rows())
	if err = k.Scan(ctx, cut, func(_ *ledger.Part, r *schema.Record) {
		if r.OccurredAt >= from && r.OccurredAt < to {
			records++
		}
	}); err != nil {
		return int64(parts.Rows()), err
	}
	return records, nil
}
