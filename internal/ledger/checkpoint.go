package ledger

import (
	"bytes"
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/objstore"
)

// ReadCheckpoint returns the commit that a checkpoint repeats, without its rows.
//
// A checkpoint is a copy of an edit's header, which outlives the log and spares a reader the commits before it.
func (l *Ledger) ReadCheckpoint(ctx context.Context, number int64) (*Commit, error) {
	key := layout.Checkpoint(number)
	data, err := l.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	c, err := decodeHeader(number, data)
	if err == nil && (c.catalog == nil || c.header.Format == 0 || c.header.Hash != c.Link.Hash || !bytes.Equal(data, Marshal(c.header))) {
		err = errors.New("it is not a checkpoint")
	}
	return c, Damaged(key, err)
}

// CheckpointLinks returns the links that a checkpoint keeps. Its own comes last.
func (l *Ledger) CheckpointLinks(ctx context.Context, number int64) ([]Link, error) {
	c, _, err := l.readEdit(ctx, number)
	if err != nil {
		return nil, err
	}
	links, err := DecodeLinks(c.header.links())
	return links, Damaged(layout.Checkpoint(number), err)
}

// readEdit falls back on the log if a checkpoint is damaged.
func (l *Ledger) readEdit(ctx context.Context, checkpoint int64) (c *Commit, fromLog bool, err error) {
	if c, err = l.ReadCheckpoint(ctx, checkpoint); IsMendable(err) && !errors.Is(err, ErrMissing) {
		if original, logErr := l.ReadCommit(ctx, checkpoint); logErr == nil && original.catalog != nil {
			return original, true, nil
		}
	}
	return c, false, err
}

// viewAt returns a view that still lacks its logged rows.
func (l *Ledger) viewAt(ctx context.Context, checkpoint int64) (*View, error) {
	if checkpoint == 0 {
		return l.Blank(Link{}, State{}), nil
	}
	c, fromLog, err := l.readEdit(ctx, checkpoint)
	if err != nil {
		return nil, err
	}
	v := &View{ledger: l, checkpoint: checkpoint}
	if fromLog {
		v.checkpoint, v.exposedSince = 0, c.Link.At
	}
	v.takeState(c)
	v.edit, v.catalog, v.editedAt, v.sinceEdit = c.header, c.catalog, c.Link.At, nil
	return v, nil
}

// linksAfterCheckpoint returns the links that, for all that the view knows, are only in the log.
func (v *View) linksAfterCheckpoint() []jsontext.Value {
	if v.checkpoint >= v.Generation {
		return v.sinceEdit
	}
	return append(v.edit.links(), v.sinceEdit...)
}

// RecentLinks returns the links after the view's checkpoint.
func (v *View) RecentLinks() ([]Link, error) {
	links, err := DecodeLinks(v.linksAfterCheckpoint())
	return links, Damaged(layout.Log(v.Generation), err)
}

// newest returns the first object of a kind in a folder whose newest come first. Its name is zero if there is none.
func (l *Ledger) newest(ctx context.Context, folder string, kind layout.Kind) (objstore.Object, layout.Name, error) {
	for after := ""; ; {
		objects, err := l.store.List(ctx, folder, after, 1)
		if err != nil || len(objects) == 0 {
			return objstore.Object{}, layout.Name{}, err
		}
		if name := layout.Parse(objects[0].Key); name.Kind == kind {
			return objects[0], name, nil
		}
		after = objects[0].Key // such as a file manager's own file
	}
}

// Checkpoint returns the number of the newest checkpoint that the view knows of.
func (v *View) Checkpoint() int64 { return v.checkpoint }

// missedCheckpoint reports whether the last edit has none, and is too old to get one: the write might land after its commits have lapsed.
func (v *View) missedCheckpoint() bool {
	return v.checkpoint < v.Generation && v.ledger.NowMillis() > v.editedAt.Add(maxExposure)
}

// checkpointed returns the view once its last edit has a checkpoint.
func (v *View) checkpointed(ctx context.Context) (*View, error) {
	l := v.ledger
	if v.checkpoint >= v.Generation || v.lapsed {
		return v, nil
	} else if v.missedCheckpoint() {
		return nil, ErrOvertaken
	}
	if err := l.Put(ctx, layout.Checkpoint(v.Generation), Marshal(v.edit)); err != nil {
		return nil, err
	}
	noted := func(later *View) *View {
		copied := *later
		if copied.checkpoint = v.Generation; later.Number == v.Generation && len(later.Uncompacted) == 0 {
			copied.exposedSince = 0
		} else if v.Number == v.Generation {
			copied.exposedSince = v.At
		}
		return &copied
	}
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	if l.current != nil && l.current.Number >= v.Number && l.current.checkpoint < v.Generation {
		l.current = noted(l.current)
	}
	return noted(v), nil
}
