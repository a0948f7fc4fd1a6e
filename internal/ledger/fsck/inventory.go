// Package fsck verifies a ledger against its hash chain, and repairs one from the objects that are left.
package fsck

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
)

// Fault is something wrong with a ledger, and the object that shows it.
type Fault struct {
	Key     string `json:"key"`
	Problem string `json:"problem"`
}

// inventory is a ledger's objects, and the faults found in them. Verification and repair both start with it.
type inventory struct {
	*ledger.Ledger
	objects map[layout.Kind][]objstore.Object
	// lastLogged is the number of the last commit that the listing had, or 0.
	lastLogged int64

	mu     sync.Mutex
	faults []Fault
	faulty map[string]bool
}

func takeInventory(ctx context.Context, l *ledger.Ledger, without []string) (*inventory, error) {
	objects, err := l.Store().List(ctx, "", "", 0)
	s := &inventory{Ledger: l, objects: map[layout.Kind][]objstore.Object{}, faulty: map[string]bool{}}
	for _, object := range objects {
		if !slices.Contains(without, object.Key) && !layout.IsLitter(object.Key) {
			name := layout.Parse(object.Key)
			if s.objects[name.Kind] = append(s.objects[name.Kind], object); name.Kind == layout.KindLog {
				s.lastLogged = name.Number
			}
		}
	}
	return s, err
}

func (s *inventory) keys(kinds ...layout.Kind) (keys []string) {
	for _, kind := range kinds {
		for _, object := range s.objects[kind] {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

func (s *inventory) has(key string) bool {
	_, found := slices.BinarySearchFunc(s.objects[layout.Parse(key).Kind], key, func(o objstore.Object, key string) int { return cmp.Compare(o.Key, key) })
	return found
}

// fault keeps the first problem of each object.
func (s *inventory) fault(key, problem string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.faulty[key] {
		s.faulty[key], s.faults = true, append(s.faults, Fault{key, problem})
	}
}

// note records damage as a fault, and passes any other error on. An object of a newer format is not damaged.
func (s *inventory) note(err error) error {
	if !ledger.IsMendable(err) {
		return err
	}
	damage, _ := errors.AsType[*ledger.DamageError](err)
	s.fault(damage.Key, damage.Cause.Error())
	return nil
}

// noteUnlessSwept is note for an object that was listed, and that maintenance may have removed since.
func (s *inventory) noteUnlessSwept(err error) error {
	if errors.Is(err, ledger.ErrMissing) {
		return nil
	}
	return s.note(err)
}
