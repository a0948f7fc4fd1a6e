package objstore_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
)

// A limit on the size of files stands in for a full disk: either fails a write after its file was made.
func TestAFolderThatCannotBeWrittenStillReadsListsAndDeletes(t *testing.T) {
	ctx, store := t.Context(), objstore.Folder(t.TempDir())
	require.NoError(t, store.Create(ctx, "a/old", []byte("old")))
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 4 << 20, Max: usual.Max}))
	defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }()

	large := make([]byte, 5<<20)
	require.ErrorIs(t, store.Create(ctx, "a/new", large), syscall.EFBIG)
	require.ErrorIs(t, store.Swap(ctx, "a/old", []byte("old"), large), syscall.EFBIG)
	require.ErrorIs(t, store.Create(ctx, "a/old", large), objstore.ErrExists)
	data, err := store.Get(ctx, "a/old")
	require.NoError(t, err)
	assert.Equal(t, "old", string(data))
	require.NoError(t, store.Delete(ctx, "a/old"))
	left, err := store.List(ctx, "", "", 0)
	require.NoError(t, err)
	assert.Empty(t, left)
}
