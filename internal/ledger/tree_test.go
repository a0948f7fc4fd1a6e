package ledger_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
)

func TestTheTreeIsTheMerkleTreeOfTheStoredLinks(t *testing.T) {
	r := ledgertest.New(t)
	var stored []tlog.Hash
	hashes := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, i := range indexes {
			found = append(found, stored[i])
		}
		return found, nil
	})
	var size int64
	for round := range 40 {
		l := r.Open(ledger.Options{}) // so that the tree also comes from checkpoints
		if ledgertest.AppendTo(t, l, r.Event(fmt.Sprint("run-", round), 0)); round%7 == 0 {
			require.NoError(t, l.Compact(t.Context(), &ledger.Pass{Thorough: true}))
		}
		v := l.Latest()
		for ; size < v.Number; size++ {
			c, err := l.ReadCommit(t.Context(), size+1)
			require.NoError(t, err)
			more, err := tlog.StoredHashes(size, c.Link.Stored, hashes)
			require.NoError(t, err)
			stored = append(stored, more...)
		}
		root, err := tlog.TreeHash(size, hashes)
		require.NoError(t, err)
		assert.Equal(t, size, v.Merkle.Size)
		assert.Equal(t, ledger.Hash(root), v.Merkle.Root())
	}
}
