package writer

import (
	"context"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/parallel"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// destination is a ledger, reached through its store or through an endpoint.
type destination interface {
	// prepare makes sure that records can go there.
	prepare(ctx context.Context) error
	recall(ctx context.Context, q relay.Query) (relay.State, error)
	// commit gives each entry its outcome or a refusal. It stores the notes with the
	// last of them, and asks for those only once it knows which entries are refused.
	commit(ctx context.Context, entries []*entry, keyID string, notes func() notes) error
	// now is the writer's clock, or the ledger's if that one is plainly wrong.
	now() time.Time
}

// notes is what a commit holds besides records.
type notes struct {
	// positions is by [relay.PositionKey].
	positions map[string]string
	signs     map[string]ledger.Sign
}

func (n notes) empty() bool { return len(n.positions)+len(n.signs) == 0 }

func (n notes) sign(origin string, sign ledger.Sign) { n.signs[origin] = n.signs[origin].With(sign) }

// store is the destination of a writer that has the bucket's credentials, or the folder.
type store struct{ *retention.Keeper }

func openStore(ctx context.Context, config Config, backdated bool) (_ *retention.Keeper, err error) {
	if config.Backend == nil {
		if config.Backend, err = objstore.Open(ctx, config.Store); err != nil {
			return nil, err
		}
	}
	return retention.New(ledger.New(config.Backend, ledger.Options{
		Now: config.Now, Backdated: backdated, PublishAfter: config.PublishAfter, Log: config.Logger,
	}), retention.Options{Retention: config.Retention}), nil
}

func (s store) prepare(ctx context.Context) error { return s.Prepare(ctx) }

func (s store) now() time.Time { return s.Now() }

func (s store) recall(ctx context.Context, q relay.Query) (relay.State, error) {
	return relay.Recall(ctx, s.Ledger, q)
}

func (s store) commit(ctx context.Context, entries []*entry, keyID string, notes func() notes) error {
	n, records := notes(), make([]schema.Record, len(entries))
	if len(entries) == 0 && n.empty() {
		return nil
	}
	parallel.Rows(len(entries), func(i int) { records[i] = entries[i].Record })
	outcomes, err := s.Append(ctx, ledger.Batch{Records: records, KeyID: keyID, Positions: n.positions, Signs: n.signs})
	for i, outcome := range outcomes {
		entries[i].outcome = outcome
	}
	return err
}
