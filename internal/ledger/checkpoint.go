package ledger

import (
	"context"
	"crypto/sha256"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/parquet"
)

// checkpoint is a view in one object, so that a reader need not replay the log. It decides nothing: its hash is that of a commit.
type checkpoint struct {
	Format int   `json:"format"`
	Hash   Hash  `json:"hash"`
	Link   Link  `json:"link"`
	State  State `json:"state"`
	// Files stays raw until its hash is checked.
	Files jsontext.Value `json:"files"`
}

// format is that of the view's last commit.
func (v *View) format() int {
	if v.ID == "" {
		return 1
	}
	return parquet.Format
}

func (v *View) encodeCheckpoint() []byte {
	return marshal(checkpoint{v.format(), v.hash, v.Link, v.State, marshal(v.files)})
}

// decodeCheckpoint returns a view that still lacks its logged rows.
func (l *Ledger) decodeCheckpoint(number int64, data []byte) (*View, error) {
	var c checkpoint
	v := &View{ledger: l, checkpoint: number}
	switch err := json.Unmarshal(data, &c); {
	case c.Format > parquet.Format || err == nil && c.Format < 1:
		return nil, damaged(checkpointKey(number), parquet.CheckFormat(c.Format))
	case err != nil:
		return nil, damaged(checkpointKey(number), errors.New("it is not a checkpoint"))
	case c.Link.Number != number:
		return nil, damaged(checkpointKey(number), errors.New("it is the checkpoint of another commit"))
	case c.Hash != hashOf(c.Link) || c.Link.StateHash != hashOf(c.State) || c.State.FilesHash != sha256.Sum256(c.Files):
		return nil, damaged(checkpointKey(number), errStateHash)
	}
	if err := errors.Join(json.Unmarshal(c.Files, &v.files), checkParts(v.files)); err != nil {
		return nil, damaged(checkpointKey(number), err)
	}
	v.Link, v.State, v.hash = c.Link, c.State, c.Hash
	return v, nil
}

func (l *Ledger) readCheckpoint(ctx context.Context, number int64) (*View, error) {
	if number == 0 {
		return &View{ledger: l, State: State{FilesHash: hashOf([]*Part{})}}, nil
	}
	data, err := l.get(ctx, checkpointKey(number))
	if err != nil {
		return nil, err
	}
	return l.decodeCheckpoint(number, data)
}

// newestCheckpoint returns 0 if there is none.
func (l *Ledger) newestCheckpoint(ctx context.Context) (int64, error) {
	for after := ""; ; {
		objects, err := l.store.List(ctx, checkpointFolder, after, 1)
		if err != nil || len(objects) == 0 {
			return 0, err
		}
		if key := parseKey(objects[0].Key); key.role == checkpointRole {
			return key.number, nil
		}
		after = objects[0].Key // such as a file manager's own file
	}
}

// saveCheckpoint writes the view down, unless the newest checkpoint already is it.
func (l *Ledger) saveCheckpoint(ctx context.Context, v *View) error {
	if v.checkpoint == v.Number || v.torn {
		return nil
	}
	if err := l.put(ctx, checkpointKey(v.Number), v.encodeCheckpoint()); err != nil {
		return err
	}
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	if l.current.Number >= v.Number && l.current.checkpoint < v.Number {
		saved := *l.current
		saved.checkpoint, saved.exposedSince = v.Number, 0
		if saved.Number > v.Number || len(saved.Uncompacted) > 0 {
			saved.exposedSince = v.At
		}
		l.current = &saved
	}
	return nil
}
