package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/internal/retry"
)

// Marker makes a store a ledger. Whoever creates it chooses the first policy, and nobody replaces it.
type Marker struct {
	Format      int   `json:"format"`
	RetentionMs int64 `json:"retentionMs,omitzero"`
}

// Create makes the store a ledger, unless it is one, with the retention that first returns. It refuses
// a server that ignores If-None-Match, on which two writers would both believe that they had committed.
func (l *Ledger) Create(ctx context.Context, first func() (time.Duration, error)) error {
	marker, err := l.Marker(ctx)
	if errors.Is(err, ErrMissing) {
		marker, err = l.newMarker(ctx, first)
	} else if IsMendable(err) {
		err = nil // the commits repeat what it says
	}
	if err != nil {
		return err
	}
	for range 2 {
		if err = l.store.Create(ctx, layout.Marker, Marshal(marker)); err != nil {
			break
		}
	}
	if err == nil {
		return retry.Permanent(errors.New("this server overwrote an object despite If-None-Match, so it would fork the ledger: " +
			"use S3, a recent MinIO or another store with conditional writes"))
	} else if !errors.Is(err, objstore.ErrExists) {
		return err
	}
	_, err = l.Exists(ctx) // another process may have created it first
	return err
}

// newMarker keeps the retention of a ledger that has lost its marker.
func (l *Ledger) newMarker(ctx context.Context, first func() (time.Duration, error)) (Marker, error) {
	if err := l.CheckVacant(ctx); err != nil {
		return Marker{}, err
	}
	v, err := l.View(ctx)
	if err != nil {
		return Marker{}, err
	}
	retention := v.Retention()
	if v.Number == 0 {
		retention, err = first()
	}
	return Marker{parquet.Format, retention.Milliseconds()}, err
}

// ErrOccupied keeps a mistyped store from starting a ledger among someone else's files.
var ErrOccupied = retry.Permanent(errors.New("the store holds other files and no ledger: give a ledger a new or empty folder or prefix of its own"))

// CheckVacant returns [ErrOccupied] unless a ledger may be started in the store.
func (l *Ledger) CheckVacant(ctx context.Context) error {
	objects, err := l.store.List(ctx, "", "", 100)
	if slices.ContainsFunc(objects, func(o objstore.Object) bool {
		return !layout.IsLitter(o.Key) && layout.Parse(o.Key).Kind == layout.Foreign
	}) {
		return ErrOccupied
	}
	return err
}

// Exists reports whether a writer has ever opened the store.
func (l *Ledger) Exists(ctx context.Context) (bool, error) {
	if l.marker.Load() != nil {
		return true, nil
	}
	_, err := l.Marker(ctx)
	if IsMendable(err) {
		return !errors.Is(err, ErrMissing), nil
	}
	return err == nil || IsDamage(err), err
}

// Marker reads ledger.json.
func (l *Ledger) Marker(ctx context.Context) (found Marker, err error) {
	data, err := l.Get(ctx, layout.Marker)
	if err != nil {
		return found, err
	}
	if err = Unmarshal(data, &found, &found.Format); err != nil && !errors.Is(err, errEdited) {
		return Marker{}, Damaged(layout.Marker, err)
	}
	l.marker.Store(&found)
	return found, Damaged(layout.Marker, err)
}
