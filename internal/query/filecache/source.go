package filecache

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Source is some parts of one family, by descending last sequence.
type Source struct {
	Family schema.Family
	Parts  []*ledger.Part
}

// files splits a source into the contents of its files, oldest first. The first has no rows: it gives a scan all the family's columns.
func (s Source) files() []Source {
	files, shared := []Source{{Family: s.Family}}, false
	for _, p := range slices.Backward(s.Parts) {
		if last := &files[len(files)-1]; shared && isSmallCommit(p) {
			last.Parts = append(last.Parts, p)
		} else {
			files, shared = append(files, Source{s.Family, []*ledger.Part{p}}), isSmallCommit(p)
		}
	}
	return files
}

// isSmallCommit reports whether a part is quicker to encode again with its neighbors than to read from a file of its own.
func isSmallCommit(p *ledger.Part) bool { return p.InLog() && p.Rows < 1024 }

// id identifies the content, since a part never changes.
func (s Source) id() ledger.Hash {
	content := []byte(s.Family)
	for _, p := range s.Parts {
		content = append(content, p.Hash[:]...)
	}
	return sha256.Sum256(content)
}

func (s Source) isStored() bool { return len(s.Parts) == 1 && !s.Parts[0].InLog() }

// content returns one of the sources from [Source.files] as a Parquet file.
func (s Source) content(ctx context.Context, l *ledger.Ledger, v *ledger.View) (data []byte, err error) {
	var records []*schema.Record
	if s.isStored() {
		if data, err = l.Fetch(ctx, s.Parts[0]); !v.Lapsed(s.Parts[0], err) {
			return data, err
		}
	} else if records, err = l.Records(ctx, s.Parts...); err != nil {
		return nil, err
	}
	data, _, err = parquet.Encode(s.Family.Columns(), records, "")
	return data, err
}
