// Package lru bounds golang-lru's cache by the weight of its values, and not by their number.
package lru

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache keeps the values that were used last. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu     sync.Mutex
	values *simplelru.LRU[K, weighed[V]]
	// room is what is left of the budget.
	room int
}

type weighed[V any] struct {
	value  V
	weight int
}

// New returns a cache that calls evicted, unless that is nil, for each value that leaves it. That must not use the cache.
func New[K comparable, V any](budget int, evicted func(V)) *Cache[K, V] {
	c := &Cache[K, V]{room: budget}
	c.values, _ = simplelru.NewLRU(math.MaxInt, func(_ K, old weighed[V]) { // its one error is a size below 1
		if c.room += old.weight; evicted != nil {
			evicted(old.value)
		}
	})
	return c
}

// Get counts as a use.
func (c *Cache[K, V]) Get(key K) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, found := c.values.Get(key)
	return held.value, found
}

// Add evicts any other value of the key, and as many of the least recently used as it must. It keeps the new one even if that alone is over the budget.
func (c *Cache[K, V]) Add(key K, value V, weight int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(key)
	for c.room -= weight; c.room < 0 && c.values.Len() > 0; {
		c.values.RemoveOldest()
	}
	c.values.Add(key, weighed[V]{value, weight})
}

// Remove evicts the key's value, if it has one.
func (c *Cache[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(key)
}

// Purge evicts every value.
func (c *Cache[K, V]) Purge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Purge()
}
