// Package storetest holds the stores and the clock that tests run on, and the
// contract that every store must keep.
package storetest

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/auditlake/auditlake/internal/objstore"
)

// Clock is a time that only moves when told to.
type Clock struct{ millis atomic.Int64 }

// NewClock returns a clock that stands at noon on 2027-01-02, UTC.
func NewClock() *Clock {
	var c Clock
	c.millis.Store(time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC).UnixMilli())
	return &c
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return time.UnixMilli(c.millis.Load()).UTC() }

// Advance moves the clock.
func (c *Clock) Advance(d time.Duration) { c.millis.Add(d.Milliseconds()) }

// Memory is a store whose objects are dated by a given clock.
type Memory struct {
	now     func() time.Time
	mu      sync.RWMutex
	objects map[string]object
}

type object struct {
	data     []byte
	modified time.Time
}

// NewMemory returns an empty store.
func NewMemory(now func() time.Time) *Memory { return &Memory{now: now, objects: map[string]object{}} }

// Get implements [objstore.Store].
func (m *Memory) Get(ctx context.Context, key string) ([]byte, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	found, ok := m.objects[key]
	if !ok && ctx.Err() == nil {
		return nil, objstore.ErrNotFound
	}
	return bytes.Clone(found.data), ctx.Err()
}

// Create implements [objstore.Store].
func (m *Memory) Create(ctx context.Context, key string, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.objects[key]; taken {
		return objstore.ErrExists
	}
	return m.put(ctx, key, data)
}

// Swap implements [objstore.Store].
func (m *Memory) Swap(ctx context.Context, key string, old, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found, ok := m.objects[key]; !ok {
		return objstore.ErrNotFound
	} else if !bytes.Equal(found.data, old) {
		return objstore.ErrChanged
	}
	return m.put(ctx, key, data)
}

func (m *Memory) put(ctx context.Context, key string, data []byte) error {
	if ctx.Err() == nil {
		m.objects[key] = object{bytes.Clone(data), m.now()}
	}
	return ctx.Err()
}

// List implements [objstore.Store].
func (m *Memory) List(ctx context.Context, folder, after string, limit int) ([]objstore.Object, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var objects []objstore.Object
	for key, found := range m.objects {
		if strings.HasPrefix(key, folder) && key > after {
			objects = append(objects, objstore.Object{Key: key, Size: int64(len(found.data)), Modified: found.modified, Age: m.now().Sub(found.modified)})
		}
	}
	slices.SortFunc(objects, func(a, b objstore.Object) int { return strings.Compare(a.Key, b.Key) })
	if limit > 0 && len(objects) > limit {
		objects = objects[:limit]
	}
	return objects, ctx.Err()
}

// Delete implements [objstore.Store].
func (m *Memory) Delete(ctx context.Context, key string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() == nil {
		delete(m.objects, key)
	}
	return ctx.Err()
}

// Time implements [objstore.Store], as a store with no clock of its own.
func (*Memory) Time() time.Time { return time.Time{} }

// File implements [objstore.Store].
func (*Memory) File(string) string { return "" }
