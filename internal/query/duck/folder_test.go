package duck

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
)

func TestAFolderKeepsFilesInUseAndTheNewestThatFit(t *testing.T) {
	folder, err := NewFolder(2 * blockSize)
	require.NoError(t, err)
	defer folder.Close()
	var made []byte
	use := func(id byte, meanwhile func()) error {
		files := Files([]*ledger.Part{{Hash: ledger.Hash{id}}}, func(context.Context, []*ledger.Part) ([]byte, error) {
			if made = append(made, id); id == 0 {
				return nil, errors.New("unreadable")
			}
			return []byte{id}, nil
		})
		return folder.With(t.Context(), files, func(paths []string) error {
			meanwhile()
			data, err := os.ReadFile(paths[0])
			assert.Equal(t, []byte{id}, data)
			return err
		})
	}
	require.NoError(t, use(1, func() {
		for _, id := range []byte{2, 3, 2, 4, 2, 3} {
			require.NoError(t, use(id, func() {}))
		}
	}))
	assert.Equal(t, []byte{1, 2, 3, 4, 3}, made)
	left, err := os.ReadDir(folder.Path)
	require.NoError(t, err)
	assert.Len(t, left, 2)
	for range 2 {
		assert.ErrorContains(t, use(0, func() {}), "unreadable")
	}
}
