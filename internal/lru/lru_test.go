package lru_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/auditlake/auditlake/internal/lru"
)

func TestTheLeastRecentlyUsedMakeRoom(t *testing.T) {
	var evicted []string
	c := lru.New[int](10, func(value string) { evicted = append(evicted, value) })
	c.Add(1, "one", 4)
	c.Add(2, "two", 4)
	c.Get(1)
	c.Add(3, "three", 4)
	c.Add(3, "another three", 6)
	assert.Equal(t, []string{"two", "three"}, evicted)

	c.Add(4, "too heavy", 11)
	assert.Equal(t, []string{"two", "three", "one", "another three"}, evicted)
	value, _ := c.Get(4)
	assert.Equal(t, "too heavy", value)
}
