package writer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/telemetry"
)

// succeed queues what ended writers have left in the spool, and returns what the ledger must learn of them.
// Nothing else uses the queue yet, and it takes them however full it is.
func (w *Writer) succeed() (endings []ending, err error) {
	own := w.queue.claim
	if own.spools {
		if err := own.begin(); err != nil {
			own.end(false)
			return nil, fmt.Errorf("the spool folder cannot be used: %w", err)
		}
	}
	for _, other := range own.predecessors() {
		drops := other.drops()
		if err := w.takeOver(other); err != nil {
			w.config.Logger.Warn("a part of the spool cannot be taken over, and stays for the next start", "error", telemetry.Describe(err))
			other.end(true)
		} else if drops == unspooled {
			endings = append(endings, ending{other.id, other, w.interruption(other.id, causeEnded)})
		} else {
			w.queue.drop(drops)
			_ = os.WriteFile(other.path(stateSuffix), []byte("0"), 0o600) // or else they are counted twice
			endings = append(endings, ending{id: other.id, claim: other})
		}
	}
	return endings, nil
}

// takeOver moves a predecessor's records to the queue, and so to the writer's own segments.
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
		if err := os.Remove(other.segment(first)); err != nil {
			return err
		}
	}
	return nil
}
