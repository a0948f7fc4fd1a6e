package ledger

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/parquet"
)

// history holds the links of commits whose log objects are gone, so that the chain can still be followed.
type history struct {
	Format int    `json:"format"`
	Links  []Link `json:"links"`
}

const maxHistoryBytes = 256 << 20

func (l *Ledger) writeHistory(ctx context.Context, links []Link) error {
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_, err := out.Write(marshal(history{parquet.Format, links}))
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	return l.put(ctx, linksKey(links[0].Number, links[len(links)-1].Number, sha256.Sum256(packed.Bytes())), packed.Bytes())
}

func (l *Ledger) readHistory(ctx context.Context, key string) ([]Link, error) {
	data, err := l.get(ctx, key)
	if err != nil {
		return nil, err
	}
	if name := parseKey(key); key != linksKey(name.number, name.last, sha256.Sum256(data)) {
		return nil, damaged(key, errWrongName)
	}
	in, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, damaged(key, err)
	}
	var h history
	if err := errors.Join(json.UnmarshalRead(io.LimitReader(in, maxHistoryBytes), &h), parquet.CheckFormat(h.Format)); err != nil {
		return nil, damaged(key, err)
	}
	return h.Links, nil
}
