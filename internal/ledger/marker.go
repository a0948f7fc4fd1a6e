package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/internal/retry"
)

// marker makes a store a ledger. Whoever creates it chooses the first policy, and nobody replaces it.
type marker struct {
	Format      int   `json:"format"`
	RetentionMs int64 `json:"retentionMs,omitzero"`
}

// Prepare readies a process to write: it makes the store a ledger, and applies [Options.Retention].
// It refuses a server that ignores If-None-Match, on which two writers would both believe that they had committed.
func (l *Ledger) Prepare(ctx context.Context) error {
	first, err := l.readMarker(ctx)
	if errors.Is(err, errMissing) {
		first, err = l.newMarker(ctx)
	}
	if err != nil {
		return err
	}
	for range 2 {
		if err = l.store.Create(ctx, markerKey, marshal(first)); err != nil {
			break
		}
	}
	if err == nil {
		return retry.Permanent(errors.New("this server overwrote an object despite If-None-Match, so it would fork the ledger: " +
			"use S3, a recent MinIO or another store with conditional writes"))
	} else if !errors.Is(err, objstore.ErrExists) {
		return err
	}
	if l.marker.Load() == nil { // another process may have created it first
		if _, err := l.readMarker(ctx); err != nil {
			return err
		}
	}
	if err = l.applyRetentionOption(ctx); isMendable(err) || objstore.IsFull(err) { // the work that follows may mend either
		l.options.Log.Warn("the ledger's policy cannot be applied", "error", err)
		return nil
	}
	return err
}

func (l *Ledger) newMarker(ctx context.Context) (marker, error) {
	if err := cmp.Or(checkRetention(cmp.Or(l.options.Retention, DefaultRetention)), l.CheckVacant(ctx)); err != nil {
		return marker{}, err
	}
	policy, err := l.readPolicy(ctx) // a deployment tool may have written it first
	return marker{parquet.Format, cmp.Or(policy.Retention(), l.options.Retention, DefaultRetention).Milliseconds()}, err
}

// ErrOccupied keeps a mistyped store from starting a ledger among someone else's files.
var ErrOccupied = retry.Permanent(errors.New("the store holds other files and no ledger: give a ledger a new or empty folder or prefix of its own"))

// CheckVacant returns [ErrOccupied] unless a ledger may be started in the store.
func (l *Ledger) CheckVacant(ctx context.Context) error {
	objects, err := l.store.List(ctx, "", "", 100)
	if slices.ContainsFunc(objects, func(o objstore.Object) bool { return !isLitter(o) && parseKey(o.Key).role == foreign }) {
		return ErrOccupied
	}
	return err
}

// Exists reports whether a writer has ever opened the store.
func (l *Ledger) Exists(ctx context.Context) (bool, error) {
	_, err := l.readMarker(ctx)
	if errors.Is(err, errMissing) {
		return false, nil
	}
	return err == nil || isDamage(err), err
}

func (l *Ledger) readMarker(ctx context.Context) (found marker, err error) {
	data, err := l.get(ctx, markerKey)
	if err != nil {
		return found, err
	}
	if err := cmp.Or(json.Unmarshal(data, &found), parquet.CheckFormat(found.Format)); err != nil {
		return marker{}, damaged(markerKey, err)
	}
	l.marker.Store(&found)
	return found, nil
}
