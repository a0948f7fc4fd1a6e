package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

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

func (p Policy) hash() (sum Hash) {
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
func (l *Ledger) readPolicy(ctx context.Context) (Policy, error) {
	data, err := l.store.Get(ctx, policyKey)
	if errors.Is(err, objstore.ErrNotFound) {
		if l.marker.Load() == nil {
			if exists, err := l.Exists(ctx); !exists || err != nil {
				return Policy{}, err
			}
		}
		return Policy{RetentionMs: l.marker.Load().RetentionMs}, nil
	} else if err != nil {
		return Policy{}, err
	}
	var p Policy
	if err := cmp.Or(json.Unmarshal(data, &p), parquet.CheckFormat(p.Format), checkRetention(p.Retention())); err != nil {
		return Policy{stored: data}, damaged(policyKey, err)
	}
	p.stored = data
	return p, nil
}

// policyFor does not let the loss of policy.json bring back the retention that the ledger was created with.
func (l *Ledger) policyFor(ctx context.Context, v *View) (Policy, error) {
	p, err := l.readPolicy(ctx)
	if err == nil && p.stored == nil && v.PolicyHash != (Hash{}) {
		return Policy{}, damaged(policyKey, errMissing)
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
func (l *Ledger) Policy(ctx context.Context) (status PolicyStatus, err error) {
	v, err := l.View(ctx)
	if err != nil {
		return status, err
	}
	p, err := l.policyFor(ctx, v)
	return PolicyStatus{cmp.Or(p.Retention(), v.Retention()).Milliseconds(), p.ManagedBy, v.Deferred.until()}, err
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
func (l *Ledger) SetRetention(ctx context.Context, change PolicyChange) error {
	if err := l.retryEdit(ctx, func(v *View) error {
		old, err := l.policyFor(ctx, v)
		if err != nil && !isMendable(err) {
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
		return l.replaceObject(ctx, policyKey, old.stored, marshal(Policy{Format: parquet.Format, RetentionMs: change.Retention.Milliseconds(), By: change.By}))
	}); err != nil {
		return err
	}
	return l.adoptPolicy(ctx)
}

// adoptPolicy commits a policy that the commits do not repeat yet. Anyone who can commit may do that.
func (l *Ledger) adoptPolicy(ctx context.Context) error {
	adopted := false
	err := l.retryEdit(ctx, func(v *View) error {
		p, err := l.policyFor(ctx, v)
		if err != nil || p.RetentionMs == 0 || v.follows(p) {
			return err
		}
		adopted = true
		return l.commitPolicy(ctx, v, p)
	})
	if err != nil || !adopted {
		return err
	}
	return l.compactAround(ctx) // admin records outlive the log, so they do not wait in it
}

func (v *View) follows(p Policy) bool {
	return v.Retention() == p.Retention() && v.PolicyHash == p.hash()
}

func (l *Ledger) commitPolicy(ctx context.Context, v *View, p Policy) (err error) {
	c := l.newCompactor(v, &pass{})
	var hidden int64
	if p.Retention() > v.Retention() {
		err = c.dropLapsed(ctx)
	} else if hidden, err = l.countExpiring(ctx, v, p.Retention()); isMendable(err) {
		err = nil // the count is only for the record
	}
	if err != nil {
		return err
	}
	record := AdminRecord(l.Now(), schema.AdminPolicyChanged, cmp.Or(p.By, "policy"), hidden)
	record.ReasonCode, record.Subject = "from_"+timetext.FormatDuration(v.Retention()), timetext.FormatDuration(p.Retention())
	after, err := c.commit(ctx, func(e *entry) {
		e.Link.RetentionMs, e.State.PolicyHash = p.RetentionMs, p.hash()
		if p.Retention() != v.Retention() {
			e.add(&record)
		}
		if p.Retention() > v.Retention() {
			e.State.Deferred, e.State.LapsedBefore = nil, max(v.LapsedBefore, v.Cutoff().Day())
		} else if hidden > 0 {
			e.deferExpiry(&Deferral{l.firstRetainedDay(p.Retention()), l.now()}, hidden)
		}
	})
	if err == nil && hidden > 0 {
		l.logDeferral(after.Deferred.until())
	}
	return err
}

// CountExpiring counts the records that are retained now, and would not be under a retention.
func (l *Ledger) CountExpiring(ctx context.Context, retention time.Duration) (records int64, err error) {
	err = l.WithView(ctx, func(v *View) (err error) {
		records, err = l.countExpiring(ctx, v, retention)
		return err
	})
	return records, err
}

func (l *Ledger) countExpiring(ctx context.Context, v *View, retention time.Duration) (records int64, err error) {
	from, to := v.Cutoff(), l.now().Add(-retention)
	var cut []*Part
	for _, family := range auditFamilies {
		for _, p := range v.retained(family) {
			if p.Oldest >= from && p.Newest < to {
				records += int64(p.Rows)
			} else if p.Oldest < to {
				cut = append(cut, p)
			}
		}
	}
	estimate := records
	for _, p := range cut {
		estimate += int64(p.Rows)
	}
	if err = l.Scan(ctx, cut, func(_ *Part, r *schema.Record) {
		if r.OccurredAt >= from && r.OccurredAt < to {
			records++
		}
	}); err != nil {
		return estimate, err
	}
	return records, nil
}

// applyRetentionOption lengthens the policy to the process's own setting where it may, and otherwise says that it goes on without.
func (l *Ledger) applyRetentionOption(ctx context.Context) error {
	if l.options.Retention == 0 {
		return l.adoptPolicy(ctx)
	}
	err := l.SetRetention(ctx, PolicyChange{Retention: l.options.Retention, By: "retention setting"})
	if _, shorter := errors.AsType[*ShorteningError](err); !shorter && !errors.Is(err, ErrManaged) && !errors.Is(err, objstore.ErrDenied) {
		return err
	}
	l.NoteRetentionOption(ctx)
	return l.adoptPolicy(ctx)
}

// NoteRetentionOption logs, once, that the process's retention setting is not the policy and so has no effect.
func (l *Ledger) NoteRetentionOption(ctx context.Context) {
	if l.options.Retention == 0 {
		return
	}
	// If the policy cannot be read, the work that follows says why.
	if status, err := l.Policy(ctx); err == nil && status.Retention() != l.options.Retention && !l.noted.Swap(true) {
		l.options.Log.Warn("the retention setting is ignored, and the ledger's policy applies: change that with auditlake policy",
			"setting", timetext.FormatDuration(l.options.Retention), "policy", timetext.FormatDuration(status.Retention()))
	}
}
