package export

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/timetext"
	"github.com/auditlake/auditlake/schema"
)

// position is the content of a position file. One that has only a sequence is bound by the next run.
type position struct {
	// Sequence is the last that has been dealt with.
	Sequence int64 `json:"sequence"`
	// Ledger is the id of the ledger that the sequence counts in.
	Ledger string `json:"ledger,omitzero"`
	// Filters is a hash, since a filter can hold a session key.
	Filters string `json:"filters,omitzero"`
	// After is the start of the range as the first run worked it out.
	After  schema.Millis `json:"after,omitzero"`
	Hidden []hidden      `json:"hidden,omitempty"`
	Output fileMark      `json:"output,omitzero"`
}

// positionFile is the position of a run. If it has no path, it is kept in memory only.
type positionFile struct {
	position
	path  string
	lock  *os.File
	saved position
}

// Errors of a position that cannot be resumed from, since that would skip events.
var (
	ErrAhead        = errors.New("the position is ahead of the ledger")
	ErrOtherLedger  = errors.New("the position belongs to another ledger")
	ErrOtherFilters = errors.New("the position belongs to other filters")
)

const startAgain = "name another position file, or remove this one to start again"

func openPosition(path, output string) (*positionFile, error) {
	p := &positionFile{path: path}
	if path == "" {
		return p, nil
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		p.path = resolved // so that every name has the same lock, and a link is not replaced
	}
	for _, own := range []string{path, path + lockSuffix, path + nextSuffix} {
		if output != "" && isSamePath(output, own) {
			return nil, errors.New("the output and the position need a file each")
		}
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxPositionBytes) {
		return nil, fmt.Errorf("%s is no position file", path)
	}
	var err error
	// The position itself is replaced at each save, and its lock would go with it.
	if p.lock, _, err = openLocked(p.path + lockSuffix); err != nil {
		return nil, fmt.Errorf("lock the position: %w", err)
	}
	if err := p.load(); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

const (
	lockSuffix       = ".lock"
	nextSuffix       = ".new"
	maxPositionBytes = 64 << 10
)

func isSamePath(a, b string) bool {
	aFolder, _ := os.Stat(filepath.Dir(a))
	bFolder, _ := os.Stat(filepath.Dir(b))
	return filepath.Base(a) == filepath.Base(b) && os.SameFile(aFolder, bFolder)
}

func (p *positionFile) load() error {
	data, err := os.ReadFile(p.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	p.Sequence = -1
	if json.Unmarshal(data, &p.position, json.RejectUnknownMembers(true)) != nil || p.Sequence < 0 || p.Output.Size < 0 {
		return fmt.Errorf("%s is no position file", p.path)
	}
	p.saved = p.position
	return nil
}

func (p *positionFile) close() {
	if p.lock != nil {
		_ = p.lock.Close() // nothing was written
	}
}

// bindFilters returns the filters to export with. An age counts from the first run, or a late run would skip events.
func (p *positionFile) bindFilters(filters schema.Filters, after, before string) (schema.Filters, error) {
	if p.path == "" {
		return filters, nil
	}
	bound := filters
	bound.After, bound.Before = fixedTime(after, filters.After), fixedTime(before, filters.Before)
	if before != "" && *bound.Before != *filters.Before {
		return filters, errors.New("with a position, --before must be a date or a time: the position would pass the events that are too new, and no later run would write them")
	}
	text, err := json.Marshal(bound)
	if err != nil {
		return filters, schema.DescribeJSONError(err)
	}
	sum := sha256.Sum256(text)
	switch hash := hex.EncodeToString(sum[:16]); {
	case p.Filters == "":
		if p.Filters = hash; filters.After != nil {
			p.After = *filters.After
		}
	case p.Filters != hash:
		return filters, fmt.Errorf("%w: give those of the run that made it, %s", ErrOtherFilters, startAgain)
	case filters.After != nil:
		filters.After = new(p.After)
	}
	return filters, nil
}

// fixedTime reads a time again as of a fixed moment, so that an age gives the same at every run.
func fixedTime(text string, now *schema.Millis) *schema.Millis {
	if text == "" {
		return now
	}
	t, _ := timetext.ParseBound(text, time.Date(9000, time.January, 1, 12, 0, 0, 0, time.UTC)) // it has been read before
	return new(schema.MillisOf(t))
}

// bindLedger checks that a batch follows from the position.
func (p *positionFile) bindLedger(b Batch) error {
	switch {
	case p.Ledger != "" && p.Ledger != b.Ledger.ID:
		return fmt.Errorf("%w: %s", ErrOtherLedger, startAgain)
	case p.Sequence > b.Ledger.Head:
		return fmt.Errorf("%w: it is at sequence %d, and the ledger at %d: %s", ErrAhead, p.Sequence, b.Ledger.Head, startAgain)
	}
	p.Ledger = b.Ledger.ID
	return nil
}

// save replaces the file in one step. A crash may bring the old one back, which skips nothing.
func (p *positionFile) save(sequence int64, output fileMark) error {
	if p.Sequence, p.Output = sequence, output; p.path == "" || reflect.DeepEqual(p.position, p.saved) {
		return nil
	}
	file, err := os.Create(p.path + nextSuffix)
	if err != nil {
		return fmt.Errorf("save the position: %w", err)
	}
	text, err := json.Marshal(p.position)
	if err == nil {
		_, err = file.Write(append(text, '\n'))
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("save the position: %w", err)
	}
	p.saved = p.position
	return os.Rename(file.Name(), p.path)
}
