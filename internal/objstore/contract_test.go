package objstore_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
)

func open(t *testing.T, location string) objstore.Store {
	t.Helper()
	store, err := objstore.Open(t.Context(), location)
	require.NoError(t, err)
	return store
}

func TestFolderContract(t *testing.T) { contract(t, open(t, t.TempDir()+"/new folder/é")) }
func TestS3Contract(t *testing.T)     { contract(t, open(t, storetest.FakeS3(t))) }
func TestMemoryContract(t *testing.T) { contract(t, storetest.NewMemory(time.Now)) }

func contract(t *testing.T, store objstore.Store) {
	t.Helper()
	ctx := t.Context()
	keys := func(folder, after string, limit int) (keys []string) {
		objects, err := store.List(ctx, folder, after, limit)
		require.NoError(t, err)
		for _, object := range objects {
			assert.WithinDuration(t, time.Now(), object.Modified, time.Hour)
			keys = append(keys, object.Key)
		}
		return keys
	}
	get := func(key string) string {
		data, err := store.Get(ctx, key)
		require.NoError(t, err)
		return string(data)
	}

	t.Run("create never overwrites", func(t *testing.T) {
		_, err := store.Get(ctx, "a/one")
		require.ErrorIs(t, err, objstore.ErrNotFound)
		require.NoError(t, store.Create(ctx, "a/one", []byte("first")))
		require.ErrorIs(t, store.Create(ctx, "a/one", []byte("second")), objstore.ErrExists)
		assert.Equal(t, "first", get("a/one"))
	})
	t.Run("swap needs the old bytes", func(t *testing.T) {
		require.ErrorIs(t, store.Swap(ctx, "a/none", nil, []byte("x")), objstore.ErrNotFound)
		require.ErrorIs(t, store.Swap(ctx, "a/one", []byte("other"), []byte("x")), objstore.ErrChanged)
		require.NoError(t, store.Swap(ctx, "a/one", []byte("first"), []byte("third")))
		assert.Equal(t, "third", get("a/one"))
	})
	t.Run("lists ascend", func(t *testing.T) {
		all := []string{"b/1", "b/2", "b/dt=2027-01-01/x", "b/dt=2027-01-02/x", "b/z"}
		for _, i := range []int{3, 0, 4, 2, 1} {
			require.NoError(t, store.Create(ctx, all[i], []byte("x")))
		}
		assert.Equal(t, all, keys("b/", "", 0))
		assert.Equal(t, all[2:], keys("b/", "b/2", 0))
		assert.Equal(t, all[1:3], keys("b/", "b/1", 2))
		assert.Equal(t, append([]string{"a/one"}, all...), keys("", "", 0))
		assert.Empty(t, keys("nothing/", "", 0))
	})
	t.Run("delete is repeatable", func(t *testing.T) {
		for range 2 {
			require.NoError(t, store.Delete(ctx, "b/dt=2027-01-01/x"))
		}
		assert.NotContains(t, keys("b/", "", 0), "b/dt=2027-01-01/x")
	})
	t.Run("a race has one winner", func(t *testing.T) {
		for race := range 25 {
			key := fmt.Sprintf("race/%d", race)
			var mu sync.Mutex
			var winners []string
			var racers sync.WaitGroup
			for racer := range 8 {
				racers.Go(func() {
					name := fmt.Sprint("racer ", racer)
					if err := store.Create(ctx, key, []byte(name)); err != nil {
						assert.ErrorIs(t, err, objstore.ErrExists)
						return
					}
					mu.Lock()
					defer mu.Unlock()
					winners = append(winners, name)
				})
			}
			racers.Wait()
			assert.Equal(t, []string{get(key)}, winners)
		}
	})
}

func TestS3ListsPastOnePage(t *testing.T) {
	store := open(t, storetest.FakeS3(t))
	for i := range 1005 {
		require.NoError(t, store.Create(t.Context(), fmt.Sprintf("log/%04d", i), []byte("x")))
	}
	objects, err := store.List(t.Context(), "log/", "log/0001", 0)
	require.NoError(t, err)
	assert.Len(t, objects, 1003)
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func TestS3SaysWhatToDo(t *testing.T) {
	for _, c := range []struct {
		status       int
		code, advice string
	}{
		{http.StatusNotFound, "NoSuchBucket", "bucket does not exist"},
		{http.StatusBadRequest, "InvalidBucketName", "check the store setting"},
		{http.StatusForbidden, "InvalidAccessKeyId", "AWS_ACCESS_KEY_ID"},
		{http.StatusForbidden, "AccessDenied", "s3:ListBucket"},
		{http.StatusMovedPermanently, "PermanentRedirect", "AWS_REGION"},
	} {
		store := open(t, storetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { refuse(w, c.status, c.code) })))
		_, err := store.Get(t.Context(), "key")
		require.ErrorContains(t, err, c.advice)
		require.NotErrorIs(t, err, objstore.ErrNotFound)
	}
}

func TestS3SaysWhatToDoAboutItsEndpoint(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	address := storetest.FreeAddress(t)
	storetest.UseEndpoint(t, address)
	_, err := objstore.Open(t.Context(), storetest.Location)
	require.ErrorContains(t, err, "must start with http")

	storetest.UseEndpoint(t, "http://"+address)
	_, err = open(t, storetest.Location).List(t.Context(), "", "", 0)
	assert.Regexp(t, `^list the store: the store cannot be reached \(.*refused\): check .*AWS_ENDPOINT_URL$`, err)
}

func TestOpenRefusesOtherLocations(t *testing.T) {
	for _, location := range []string{"", "s3://", "s3:/bucket", "gs://bucket", "~/ledger", "http://localhost:9000/bucket"} {
		_, err := objstore.Open(t.Context(), location)
		assert.Error(t, err, location)
	}
}
