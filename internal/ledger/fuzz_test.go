package ledger

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

func sampleEntry() *entry {
	v, _ := New(storetest.NewMemory(time.Now), Options{}).readCheckpoint(context.Background(), 0)
	p := describe([]*schema.Record{{Family: schema.Activity, Event: schema.Event{Sequence: 1, OccurredAt: 1, RunID: "run"}}})
	p.Key = publishedKey(p)
	e := v.next()
	e.Edit = &edit{Add: []*Part{p}}
	e.finish(v)
	return e
}

func FuzzCheckpoint(f *testing.F) {
	e := sampleEntry()
	f.Add((&View{Link: e.Link, State: e.State, hash: hashOf(e.Link), files: e.Edit.Add}).encodeCheckpoint())
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := New(storetest.NewMemory(time.Now), Options{}).decodeCheckpoint(1, data)
		if err != nil {
			require.ErrorContains(t, err, checkpointKey(1))
			return
		}
		assert.Equal(t, v.StateHash, hashOf(v.State))
	})
}

// FuzzCommit gives the header a good checksum, as a forger would.
func FuzzCommit(f *testing.F) {
	f.Add(string(marshal(sampleEntry())))
	f.Fuzz(func(t *testing.T, header string) {
		data, err := parquet.EncodeMixed(nil, header)
		if err != nil {
			t.Skip()
		}
		e, err := decodeEntry(1, data)
		if err == nil {
			empty, _ := New(storetest.NewMemory(time.Now), Options{}).readCheckpoint(t.Context(), 0)
			_, err = empty.apply(e)
		}
		if err != nil {
			require.ErrorContains(t, err, logKey(1))
		}
	})
}

func FuzzKeyAndDigest(f *testing.F) {
	for _, seed := range []string{logKey(7), checkpointKey(7), sampleEntry().Edit.Add[0].Key, sampleEntry().Link.digest().String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if key := parseKey(text); key.role == logRole {
			assert.Equal(t, text, logKey(key.number))
		}
		if digest, err := ParseDigest(text); err == nil {
			again, err := ParseDigest(digest.String())
			require.NoError(t, err)
			assert.Equal(t, digest, again)
		}
	})
}

func TestTheFilterIsSeldomWrong(t *testing.T) {
	for _, size := range []int{1, 300, 20_000} {
		records := make([]*schema.Record, size)
		for i := range records {
			records[i] = &schema.Record{Event: schema.Event{RunID: fmt.Sprint("run-", i)}}
		}
		filter, wrong := filterOf(records), 0
		for _, r := range records {
			require.True(t, filter.MayHold(r.RunID))
		}
		for i := range 100_000 {
			if filter.MayHold(fmt.Sprint("other-", i)) {
				wrong++
			}
		}
		assert.Less(t, wrong, 100, size)
	}
}
