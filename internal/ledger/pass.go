package ledger

import (
	"context"
	"sync"
)

// Pass is one round of work on a ledger's files. It goes around damaged objects.
type Pass struct {
	// Thorough does not give way to other processes, and publishes past days although late rows are still arriving.
	Thorough bool
	// Release, if set, lets published files be overwritten with their newer versions, which only maintenance
	// has the right to. It returns nil if the view's files hold every row of the old version that they must.
	Release func(ctx context.Context, v *View, key string, old []byte) error
	// Published counts the files that were given their final names.
	Published int

	mu     sync.Mutex
	damage error
}

// PassOver notes damage, which does not stop the rest of the work, and returns any other error.
func (p *Pass) PassOver(err error) error {
	if !IsMendable(err) {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.damage == nil || err.Error() < p.damage.Error() { // so that every pass names the same
		p.damage = err
	}
	return nil
}

// Damage names one of the objects that the work had to go around.
func (p *Pass) Damage() error { return p.damage }

// Restart forgets that damage.
func (p *Pass) Restart() { p.damage = nil }

// Confirm repeats work until it meets no damage, or the same as before. Damage that passes was another process's work.
func (p *Pass) Confirm(work func() error) error {
	var previous error
	for range attempts {
		p.Restart()
		if err := work(); err != nil || p.damage == nil || isFinal(p.damage, previous) {
			return err
		}
		previous = p.damage
	}
	return nil
}
