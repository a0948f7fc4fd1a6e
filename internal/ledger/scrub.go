package ledger

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// finishErasure takes erased rows out of the log, the last place that holds them, and commits that all is done.
func (s *sweeper) finishErasure(ctx context.Context) error {
	v := s.view
	if s.damage != nil {
		return nil
	}
	if v.checkpoint < v.Generation || slices.ContainsFunc(v.files, func(p *Part) bool { return p.Target != "" }) {
		return errOvertaken // files were sealed after this pass had published
	}
	var keys []string
	for _, object := range s.objects {
		if key := parseKey(object.Key); key.role == logRole && key.number < v.Generation {
			keys = append(keys, object.Key)
		}
	}
	if err := s.eachEntry(ctx, keys, func(e *entry, data []byte, err error) error {
		if err != nil {
			return err
		}
		return s.scrub(ctx, e, data)
	}); err != nil {
		return err
	}
	done, err := s.commit(ctx, func(current *View) (*entry, error) {
		if !current.Erasing || current.Epoch != v.Epoch {
			return nil, nil
		}
		e := current.next()
		e.State.Erasing = false
		return e, nil
	})
	if err != nil {
		return err
	}
	return s.saveCheckpoint(ctx, done)
}

func (s *sweeper) scrub(ctx context.Context, e *entry, data []byte) error {
	var kept []*schema.Record
	for _, r := range e.records {
		warranted, err := s.warranted(ctx, r)
		live := true
		if warranted { // but its erasure may never have been committed
			live, err = s.inFiles(ctx, r)
		}
		if err != nil {
			return err
		} else if live {
			kept = append(kept, r)
		}
	}
	if len(kept) == len(e.records) {
		return nil
	}
	e.records = kept
	clean, err := e.encode()
	if err != nil {
		return err
	}
	return s.replaceObject(ctx, logKey(e.Link.Number), data, clean)
}
