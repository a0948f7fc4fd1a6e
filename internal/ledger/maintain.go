package ledger

import (
	"context"
)

// Report says what maintenance did.
type Report struct {
	// Published counts the files that were given their final names.
	Published int `json:"published"`
	// Expired counts the records that were removed for their age.
	Expired int `json:"expired"`
	// Deleted counts objects: expired files, and those that newer ones had replaced.
	Deleted int `json:"deleted"`
}

// Maintain does what [Ledger.Checkpoint] does, then removes expired days and
// replaced objects and finishes any erasure. Any number of processes may run it at once.
func (l *Ledger) Maintain(ctx context.Context) (report Report, err error) {
	err = l.insist(ctx, func(*View) error {
		// Publishing comes first, so that rows are counted in rollups before they expire.
		published, err := l.tidy(ctx, pass{thorough: true, mayOverwrite: true})
		if report.Published += published; err != nil {
			return err
		}
		expired, err := l.expire(ctx, l.cached())
		if report.Expired += expired; err != nil {
			return err
		}
		deleted, err := l.sweep(ctx, l.cached())
		report.Deleted += deleted
		return err
	})
	return report, err
}

// expire takes expired days off the list of files, brings the summaries up to date and records a changed retention.
func (l *Ledger) expire(ctx context.Context, v *View) (records int, err error) {
	cutoff := v.deletionCutoff()
	// A file that is not sealed yet is in no rollup, so it waits for the next pass.
	expired := where(v.files, func(p *Part) bool { return p.expiredAt(cutoff) && p.Sealed() })
	var change edit
	change.replace(expired)
	if err := l.summarize(ctx, v, &change); err != nil {
		return 0, err
	}
	if len(change.Add)+len(change.Remove) == 0 && (v.Number == 0 || v.Retention() == v.retention()) {
		return 0, nil
	}
	if v, err = l.commitEdit(ctx, v, &change, func(e *entry) {
		e.State.ExpiredBefore = max(e.State.ExpiredBefore, cutoff.Day())
	}); err != nil {
		return 0, err
	}
	for _, p := range expired {
		records += p.Rows
	}
	return records, l.saveCheckpoint(ctx, v)
}
