package retention

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

const (
	// sweepLogEvery lets one history object hold many commits.
	sweepLogEvery     = 12 * time.Hour
	commitsPerHistory = 10_000
	maxHistoryBytes   = 256 << 20
)

// history holds the links of commits whose log objects are gone, so that the chain can still be followed.
type history struct {
	Format int              `json:"format"`
	Links  []jsontext.Value `json:"links"`
}

// WriteHistory stores links, which must be in order, in a folder of the layout.
func WriteHistory(ctx context.Context, l *ledger.Ledger, folder string, links ...ledger.Link) error {
	for len(links) > 0 {
		run := 1 // a name must not span a commit whose link is not there
		for run < min(len(links), commitsPerHistory) && links[run].Number <= links[run-1].Number+1 {
			run++
		}
		if err := writeLinks(ctx, l, folder, links[:run]); err != nil {
			return err
		}
		links = links[run:]
	}
	return nil
}

func writeLinks(ctx context.Context, l *ledger.Ledger, folder string, links []ledger.Link) error {
	h := history{Format: parquet.Format}
	for _, link := range links {
		h.Links = append(h.Links, link.Stored)
	}
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_, err := out.Write(ledger.Marshal(h))
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	return l.Put(ctx, layout.Links(folder, links[0].Number, links[len(links)-1].Number, sha256.Sum256(packed.Bytes())), packed.Bytes())
}

// ReadHistory returns the links of one object.
func ReadHistory(ctx context.Context, l *ledger.Ledger, key string) ([]ledger.Link, error) {
	data, err := l.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	name := layout.Parse(key)
	if key != layout.Links(layout.Folder(key), name.Number, name.Last, sha256.Sum256(data)) {
		return nil, ledger.Damaged(key, ledger.ErrWrongName)
	}
	in, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, ledger.Damaged(key, err)
	}
	var h history
	if err := errors.Join(json.UnmarshalRead(io.LimitReader(in, maxHistoryBytes), &h), parquet.CheckFormat(h.Format)); err != nil {
		return nil, ledger.Damaged(key, err)
	}
	links, err := ledger.DecodeLinks(h.Links)
	if err != nil || slices.ContainsFunc(links, func(k ledger.Link) bool { return k.Number < name.Number || k.Number > name.Last }) {
		return nil, ledger.Damaged(key, cmp.Or(err, ledger.ErrWrongName))
	}
	return links, nil
}

// checkpointsPerHistory has about as many links as commitsPerHistory.
const checkpointsPerHistory = 300

// sweepCheckpoints keeps the newest of each kind. The links of the others first go where neither a gateway nor a lifecycle rule can reach them.
func (s *sweeper) sweepCheckpoints(ctx context.Context) error {
	var older []string
	seen := map[layout.Kind]bool{}
	if err := s.deleteIf(ctx, layout.CheckpointFolder, func(o objstore.Object, name layout.Name) (spent bool) {
		if name.Kind == layout.KindCheckpoint && name.Number < s.view.Checkpoint() {
			older = append(older, o.Key)
		} else if name.Kind == layout.KindResumed || name.Kind == layout.KindRestart {
			spent, seen[name.Kind] = seen[name.Kind], true
		}
		return spent
	}); err != nil {
		return err
	}
	for batch := range slices.Chunk(older, checkpointsPerHistory) {
		lists, err := parallel.Map(ctx, batch, func(ctx context.Context, key string) ([]ledger.Link, error) {
			links, err := s.CheckpointLinks(ctx, layout.Parse(key).Number)
			if errors.Is(err, ledger.ErrMissing) { // another sweep has it
				return nil, nil
			}
			return links, s.pass.PassOver(err)
		})
		var links []ledger.Link
		var saved []string
		for i, list := range lists {
			if len(list) > 0 { // a damaged one may hold the only copy of its links
				saved = append(saved, batch[i])
				links = append(links, slices.DeleteFunc(list, func(k ledger.Link) bool { return k.Tree == ledger.Hash{} })...) // format 1 may have gaps
			}
		}
		slices.SortFunc(links, func(a, b ledger.Link) int { return cmp.Compare(a.Number, b.Number) })
		if err == nil {
			err = WriteHistory(ctx, s.Ledger, layout.RecentFolder, links...)
		}
		if err == nil {
			err = s.delete(ctx, s.view, saved...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// archived returns a test of whether history holds the commits from one to another.
func (s *sweeper) archived(ctx context.Context) (func(first, last int64) bool, error) {
	objects, err := s.list(ctx, layout.LinksFolder, 0)
	var ranges []ledger.Sequences
	for _, object := range objects {
		name := layout.Parse(object.Key)
		if last := len(ranges) - 1; last >= 0 && name.Number <= ranges[last].Last+1 {
			ranges[last].Last = max(ranges[last].Last, name.Last)
		} else {
			ranges = append(ranges, ledger.Sequences{First: name.Number, Last: name.Last})
		}
	}
	return func(first, last int64) bool {
		return slices.ContainsFunc(ranges, func(r ledger.Sequences) bool { return r.Has(first) && r.Has(last) })
	}, err
}

// sweepLog moves the links of commits that were compacted long ago into history, and deletes their objects.
func (s *sweeper) sweepLog(ctx context.Context) error {
	log, err := s.list(ctx, layout.LogFolder, listingPage)
	if err != nil {
		return err
	}
	archived, err := s.archived(ctx)
	if err == nil {
		err = s.deleteIf(ctx, layout.RecentFolder, func(_ objstore.Object, name layout.Name) bool {
			return name.Kind == layout.KindRecentLinks && archived(name.Number, name.Last)
		})
	}
	// Such an object was left by a sweep that broke off, or created by a paused writer after its number was deleted.
	isLeftover := func(o objstore.Object) bool {
		number := layout.Parse(o.Key).Number
		return archived(number, number)
	}
	isOld := func(o objstore.Object) bool { return o.Age > ledger.LogGrace+sweepLogEvery }
	if err != nil || !slices.ContainsFunc(log, isLeftover) && !slices.ContainsFunc(log, isOld) {
		return err
	}
	if log, err = s.list(ctx, layout.LogFolder, 0); err != nil {
		return err
	}
	leftover := slices.DeleteFunc(slices.Clone(log), func(o objstore.Object) bool { return !isLeftover(o) })
	log = slices.DeleteFunc(log, isLeftover)
	if err := s.delete(ctx, s.view, keysOf(leftover)...); err != nil || !slices.ContainsFunc(log, isOld) {
		return err
	}
	// The newest commit that is past its grace says what had been compacted by then.
	aged := slices.DeleteFunc(slices.Clone(log), func(o objstore.Object) bool { return o.Age <= ledger.LogGrace })
	pastGrace, err := s.ReadCommit(ctx, layout.Parse(aged[len(aged)-1].Key).Number)
	if errors.Is(err, ledger.ErrMissing) {
		return nil // another sweep is ahead of this one
	} else if err != nil || s.view.Checkpoint() < pastGrace.State.Generation {
		return err
	}
	below := slices.Min(slices.Concat(pastGrace.State.Uncompacted, s.view.Uncompacted, []int64{pastGrace.Link.Number, s.view.Checkpoint()}))
	// History must have no gap, so this includes the earlier commits that an erasure has made look young.
	log = slices.DeleteFunc(log, func(o objstore.Object) bool { return o.Key >= layout.Log(below) })
	for batch := range slices.Chunk(log, commitsPerHistory) {
		if err := s.archive(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *sweeper) archive(ctx context.Context, log []objstore.Object) error {
	var links []ledger.Link
	err := s.EachCommit(ctx, log, func(c *ledger.Commit, _ []byte, err error) error {
		if err != nil {
			return err
		}
		links = append(links, ledger.Link{Number: c.Link.Number, Stored: c.Link.Stored})
		owed := slices.DeleteFunc(c.Records, func(r *schema.Record) bool { return s.guard.mayHaveLapsed(r.Family, c.Link.At) })
		return s.guard.Release(ctx, layout.Log(c.Link.Number), owed)
	})
	if err != nil || len(links) == 0 {
		return err
	}
	// Once another sweep has deleted a commit, what was read under its number may be a paused writer's.
	archived, err := s.archived(ctx)
	if err != nil {
		return err
	} else if slices.ContainsFunc(links, func(k ledger.Link) bool { return archived(k.Number, k.Number) }) {
		return ledger.ErrOvertaken
	}
	if err := WriteHistory(ctx, s.Ledger, layout.LinksFolder, links...); err != nil {
		return err
	}
	return s.delete(ctx, s.view, keysOf(log)...)
}
