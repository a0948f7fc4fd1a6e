package filecache

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/schema"
)

// rig is a ledger of five files, and a TMPDIR of its own.
type rig struct {
	*ledgertest.Rig
	view      *ledger.View
	parts     []*ledger.Part
	temporary string
}

func newRig(t *testing.T) *rig {
	r := &rig{Rig: ledgertest.New(t), temporary: t.TempDir()}
	t.Setenv("TMPDIR", r.temporary)
	for age := range time.Duration(5) {
		r.Write(r.Event(fmt.Sprint("run-", int(age)), (2+age)*ledgertest.Day))
	}
	r.Tend()
	var err error
	r.view, err = r.View(t.Context())
	require.NoError(t, err)
	r.parts, err = r.view.Parts(t.Context(), schema.Activity, ledger.Everything)
	require.NoError(t, err)
	r.Requests()
	return r
}

// use checks that a part's file is still there after something else has happened.
func (r *rig) use(c *Cache, part int, meanwhile func()) error {
	return c.With(context.Background(), r.view, []Source{{schema.Activity, r.parts[part : part+1]}}, func(files []Files) error {
		meanwhile()
		data, err := os.ReadFile(files[0].Paths()[1])
		if err == nil && len(data) != r.parts[part].Bytes {
			return fmt.Errorf("the file has %d bytes", len(data))
		}
		return err
	})
}

func (r *rig) files(t *testing.T) int {
	paths, err := filepath.Glob(r.temporary + "/*/*.parquet")
	require.NoError(t, err)
	return len(paths)
}

func nothing() {}

func TestACacheKeepsTheFilesInUseAndTheLatestThatFit(t *testing.T) {
	r := newRig(t)
	c := New(r.Ledger, Options{Bytes: 3 * leastBytes}) // the file without rows, and two others
	defer c.Close()
	require.NoError(t, r.use(c, 0, func() {
		for _, part := range []int{1, 2, 1, 3, 1, 2} {
			require.NoError(t, r.use(c, part, nothing))
		}
	}))
	var want []string
	for _, part := range []int{0, 1, 2, 3, 2} {
		want = append(want, "get "+r.parts[part].Key)
	}
	assert.Equal(t, want, r.Requests())
	assert.Equal(t, 3, r.files(t))

	require.NoError(t, r.use(c, 1, c.Clear))
	assert.Zero(t, r.files(t))
}

func TestAFailedFetchIsNotKept(t *testing.T) {
	r := newRig(t)
	c, key := New(r.Ledger, Options{Bytes: DefaultBytes}), r.parts[0].Key
	defer c.Close()
	data, err := r.Fetch(t.Context(), r.parts[0])
	require.NoError(t, err)
	require.NoError(t, r.Store.Delete(t.Context(), key))
	require.ErrorContains(t, r.use(c, 0, nothing), key)
	require.NoError(t, r.Store.Create(t.Context(), key, data))
	assert.NoError(t, r.use(c, 0, nothing))
}

func TestAnUnusableFolderIsNamedWithoutItsPath(t *testing.T) {
	r := newRig(t)
	require.NoError(t, os.Remove(r.temporary))
	c := New(r.Ledger, Options{Bytes: DefaultBytes})
	defer c.Close()
	err := r.use(c, 0, nothing)
	require.ErrorContains(t, err, "TMPDIR")
	assert.False(t, strings.Contains(err.Error(), r.temporary), err)
	require.NoError(t, os.Mkdir(r.temporary, 0o700))
	// A query may still join a fetch that the first one began.
	assert.Eventually(t, func() bool { return r.use(c, 0, nothing) == nil }, time.Minute, time.Millisecond)
}

func TestTheFolderOfADeadProcessIsRemoved(t *testing.T) {
	r := newRig(t)
	alive, dead, next := New(r.Ledger, Options{Bytes: DefaultBytes}), New(r.Ledger, Options{Bytes: DefaultBytes}), New(r.Ledger, Options{Bytes: DefaultBytes})
	defer alive.Close()
	defer next.Close()
	require.NoError(t, r.use(alive, 0, nothing))
	require.NoError(t, r.use(dead, 0, nothing))
	dead.folder.unlock() // as the system does when a process ends
	require.NoError(t, r.use(next, 0, nothing))
	assert.DirExists(t, alive.Folder())
	assert.NoDirExists(t, dead.Folder())
}

func TestALinkedFileThatIsChangedInPlaceIsCheckedAgain(t *testing.T) {
	r, folder := newRig(t), objstore.Folder(t.TempDir())
	key := r.parts[0].Key
	require.NoError(t, folder.Create(t.Context(), key, r.Object(key)))
	stored, err := os.Stat(folder.File(key))
	require.NoError(t, err)
	for _, link := range []bool{false, true} {
		c := New(ledger.New(folder, ledger.Options{}), Options{Bytes: DefaultBytes, Link: link})
		defer c.Close()
		require.NoError(t, c.With(t.Context(), r.view, []Source{{schema.Activity, r.parts[:1]}}, func(files []Files) error {
			cached, err := os.Stat(files[0].Paths()[1])
			assert.Equal(t, link, os.SameFile(stored, cached))
			return err
		}))
		if link {
			assert.ErrorContains(t, r.use(c, 0, func() { require.NoError(t, os.Truncate(folder.File(key), 10)) }), key+" is damaged")
			assert.ErrorContains(t, r.use(c, 0, nothing), key+" is damaged")
		}
	}
}

func TestLinkingStopsAtAStoreThatIsNotOnTheDisk(t *testing.T) {
	r, folder := newRig(t), objstore.Folder(t.TempDir())
	for _, p := range r.parts {
		require.NoError(t, folder.Create(t.Context(), p.Key, r.Object(p.Key)))
	}
	for l, held := range map[*ledger.Ledger]bool{r.Ledger: false, ledger.New(folder, ledger.Options{}): true} {
		c := New(l, Options{Bytes: DefaultBytes, Link: true})
		c.Link(t.Context(), r.view, r.parts)
		assert.Equal(t, held, c.Holds(r.parts[1]))
		assert.NoError(t, c.Close())
	}
}
