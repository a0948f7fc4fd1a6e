package objstore

import (
	"context"
	"time"
)

// Op names an operation of a [Store].
type Op string

// The operations.
const (
	OpGet    Op = "get"
	OpCreate Op = "create"
	OpSwap   Op = "swap"
	OpList   Op = "list"
	OpDelete Op = "delete"
)

// Interceptor runs around each request, which it sends by calling send. Counters and fault injection are interceptors.
type Interceptor func(ctx context.Context, op Op, key string, send func() error) error

// Intercept returns a store whose every request passes through around.
func Intercept(store Store, around Interceptor) Store { return &intercepted{store, around} }

type intercepted struct {
	store  Store
	around Interceptor
}

func (s *intercepted) Get(ctx context.Context, key string) (data []byte, err error) {
	err = s.around(ctx, OpGet, key, func() (err error) {
		data, err = s.store.Get(ctx, key)
		return err
	})
	return data, err
}

func (s *intercepted) Create(ctx context.Context, key string, data []byte) error {
	return s.around(ctx, OpCreate, key, func() error { return s.store.Create(ctx, key, data) })
}

func (s *intercepted) Swap(ctx context.Context, key string, old, data []byte) error {
	return s.around(ctx, OpSwap, key, func() error { return s.store.Swap(ctx, key, old, data) })
}

func (s *intercepted) List(ctx context.Context, folder, after string, limit int) (objects []Object, err error) {
	err = s.around(ctx, OpList, folder, func() (err error) {
		objects, err = s.store.List(ctx, folder, after, limit)
		return err
	})
	return objects, err
}

func (s *intercepted) Delete(ctx context.Context, key string) error {
	return s.around(ctx, OpDelete, key, func() error { return s.store.Delete(ctx, key) })
}

func (s *intercepted) Time() time.Time { return s.store.Time() }

func (s *intercepted) File(key string) string { return s.store.File(key) }
