package ledger

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

func emptyView() *View { return New(storetest.NewMemory(time.Now), Options{}).Blank(Link{}, State{}) }

func sampleCommit() *Commit {
	p := Describe([]*schema.Record{{Family: schema.Activity, Event: schema.Event{Sequence: 1, OccurredAt: 1, RunID: "run"}}})
	p.Seal()
	p.Key, p.Target = p.Target, ""
	c := emptyView().next()
	c.catalog = &catalog{Format: parquet.Format, Files: Parts{p}, Manifests: []*manifest{{Key: layout.Manifest(layout.Period{}, 1, Hash{})}}}
	c.finish()
	return c
}

// FuzzCommit gives the header a good checksum, as a forger would.
func FuzzCommit(f *testing.F) {
	c := sampleCommit()
	f.Add(string(Marshal(c.header)))
	f.Add(string(Marshal(header{Link: c.header.Link, State: c.header.State, Format1Edit: &format1Edit{Add: []jsontext.Value{Marshal(c.catalog.Files[0])}}})))
	f.Fuzz(func(t *testing.T, header string) {
		data, err := parquet.EncodeMixed(nil, header)
		if err != nil {
			t.Skip()
		}
		c, err := decodeCommit(1, data)
		if err == nil {
			_, err = emptyView().apply(c)
		}
		if err != nil {
			require.ErrorContains(t, err, layout.Log(1))
		}
	})
}

func FuzzCatalog(f *testing.F) {
	f.Add([]byte(sampleCommit().header.Files))
	f.Add(Marshal(sampleCommit().catalog.Files))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeCatalog(data); err == nil {
			for _, p := range c.Files {
				assert.Equal(t, p.Family, layout.Parse(p.Key).Family)
				p.MayHold(filteredColumns[0], "run")
			}
			c.extents()
		}
	})
}

func FuzzKeyAndDigest(f *testing.F) {
	c := sampleCommit()
	for _, seed := range []string{layout.Log(7), layout.Checkpoint(7), c.catalog.Files[0].Key, c.catalog.Manifests[0].Key, c.Link.Digest().String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name := layout.Parse(text); name.Kind == layout.KindLog {
			assert.Equal(t, text, layout.Log(name.Number))
		}
		if digest, err := ParseDigest(text); err == nil {
			again, err := ParseDigest(digest.String())
			require.NoError(t, err)
			assert.Equal(t, digest, again)
		}
	})
}

func TestAMemberThatThisVersionDoesNotKnowIsNoDamage(t *testing.T) {
	c := sampleCommit()
	withMore := func(object []byte) []byte { return append([]byte(`{"later":true,`), object[1:]...) }
	h := header{Files: withMore(c.header.Files)}
	c.State.FilesHash = sha256.Sum256(h.Files)
	h.State = withMore(Marshal(c.State))
	c.Link.StateHash = sha256.Sum256(h.State)
	h.Link = withMore(Marshal(c.Link))
	read, err := decodeHeader(1, Marshal(h))
	require.NoError(t, err)
	assert.EqualValues(t, sha256.Sum256(h.Link), read.Link.Hash)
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
