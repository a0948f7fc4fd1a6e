package writer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/telemetry"
)

// succeed queues what ended writers have left in the spool, and returns what the ledger must learn of them.
// The queue takes them however full it is.
func (w *Writer) succeed() (endings []ending, err error) {
	w.queue.mu.Lock()
	defer w.queue.mu.Unlock()
	own := w.queue.claim
	if own.spools {
		if err := own.begin(); err != nil {
			own.end(false)
			return nil, fmt.Errorf("the spool folder cannot be used: %w", err)
		}
		_ = syncAll(append(own.files(), filepath.Dir(filepath.Clean(own.folder)))) // a later sync logs its failure
	}
	for _, other := range own.predecessors() {
		drops, lossy := other.read()
		if err := w.takeOver(other); err != nil {
			w.config.Logger.Warn("a part of the spool cannot be taken over, and stays for the next start", "error", telemetry.Describe(err))
			other.end(true)
			continue
		}
		e := ending{id: other.id, claim: other}
		if other.telling > 0 {
			e.notices = append(e.notices, w.loss(other.id, other.told, other.telling))
		}
		if drops > other.telling {
			e.notices = append(e.notices, w.loss(other.id, other.told+other.telling, drops-other.telling))
		}
		if lossy {
			e.notices = append(e.notices, w.interruption(other.id, causeEnded))
		}
		endings = append(endings, e)
	}
	return endings, nil
}

// takeOver moves a predecessor's records to the queue, and so to the writer's own files.
func (w *Writer) takeOver(other *claim) error {
	for _, first := range slices.Sorted(slices.Values(other.segments)) {
		text, err := os.ReadFile(other.segment(first))
		if errors.Is(err, fs.ErrNotExist) { // it was committed as its writer ended
			continue
		} else if err != nil {
			return err
		}
		for line := range bytes.Lines(text) {
			keyID, rest, _ := bytes.Cut(line, []byte(" "))
			record, invalid := relay.ParseRecord(rest)
			e := &entry{Record: record, received: w.config.Now(), keyID: string(keyID)}
			if invalid == nil && e.ValidateMirrored() == nil {
				w.queue.add(e, w.queue.claim.line(e))
			} else if len(line) > 1 && bytes.HasSuffix(line, []byte("\n")) { // Record had not returned for a line that is cut short
				w.queue.drop(1)
			}
		}
	}
	if own := w.queue.claim; own.unspooledTo > 0 {
		return errors.New("the copy of its records cannot be written")
	} else if own.spools {
		if err := syncAll(own.files()); err != nil {
			return err
		}
	}
	for _, first := range other.segments {
		if err := os.Remove(other.segment(first)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
