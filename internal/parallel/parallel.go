// Package parallel runs one function on many items at once.
package parallel

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Requests bounds the store requests that one operation has open.
const Requests = 40

// Workers is how many files are read and rewritten at once: enough to overlap requests with encoding.
func Workers() int { return 2 * runtime.GOMAXPROCS(0) }

// Each runs do for every item, up to limit at once, and returns the first error.
func Each[T any](ctx context.Context, limit int, items []T, do func(ctx context.Context, i int, item T) error) error {
	if len(items) == 0 {
		return nil
	} else if len(items) == 1 {
		return do(ctx, 0, items[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error { return do(ctx, i, item) })
	}
	return group.Wait()
}

// Batches cuts items into runs. Each ends with the item that brings its weight to the limit.
func Batches[T any](items []T, limit int, weight func(T) int) (batches [][]T) {
	for len(items) > 0 {
		count := 0
		for total := 0; count < len(items) && total < limit; count++ {
			total += weight(items[count])
		}
		batches, items = append(batches, items[:count]), items[count:]
	}
	return batches
}

// Map returns the result of a request for each item, in the items' order. After an error, those that it lacks are zero.
func Map[T, R any](ctx context.Context, items []T, request func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	return results, Each(ctx, Requests, items, func(ctx context.Context, i int, item T) (err error) {
		results[i], err = request(ctx, item)
		return err
	})
}

// Ranges shares the numbers from 0 up to count among the processors, if the rows that the work is on are enough to repay that.
func Ranges(count, rows int, do func(from, to int)) {
	size := count
	if rows >= 4096 {
		size = count/runtime.GOMAXPROCS(0) + 1
	}
	var others sync.WaitGroup
	for from := size; from < count; from += size {
		others.Go(func() { do(from, min(from+size, count)) })
	}
	do(0, min(size, count))
	others.Wait()
}

// Rows is [Ranges] for work on each of so many rows.
func Rows(count int, do func(i int)) {
	Ranges(count, count, func(from, to int) {
		for i := from; i < to; i++ {
			do(i)
		}
	})
}
