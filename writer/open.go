package writer

import (
	"context"
	"errors"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/internal/retry"
)

// openWait is how long a gateway's start waits to hear from the ledger.
const openWait = 3 * time.Second

// Open starts a writer, and makes the ledger if the store has none. The context
// bounds only the opening. The writer must be closed.
//
// A gateway must start regardless, so Open succeeds within three seconds while the store or
// the endpoint is down, and the writer keeps trying. A refused token or credential is an error.
//
// If the settings need pseudonyms, Open loads the key, or makes one for a store
// that has none. A writer that lacks the ledger's key still opens: it logs
// that, rejects messages and identities with [ErrWrongKey], and stores the rest.
func Open(ctx context.Context, config Config) (*Writer, error) {
	w, err := newWriter(ctx, config)
	if err != nil {
		return nil, err
	}
	var ended []ending
	if err = w.reach(ctx); err == nil {
		ended, err = w.succeed()
	}
	if err != nil {
		w.hangUp()
		return nil, err
	}
	background, abort := context.WithCancel(context.Background())
	c := newCommitter(w, ended)
	w.abort = abort
	w.committing.Go(func() { c.run(background) })
	go w.maintain(background)
	return w, nil
}

func newWriter(ctx context.Context, config Config) (w *Writer, err error) {
	backdated := config.Now != nil
	if err := config.normalize(); err != nil {
		return nil, err
	}
	w = &Writer{
		config: config, queue: newQueue(config.QueueSize, newClaim(&config)), hangUp: func() {},
		connecting: semaphore.NewWeighted(1), connected: make(chan struct{}), closing: make(chan struct{}), maintained: make(chan struct{}),
	}
	if config.URL != "" {
		remote, err := client.New(config.URL, config.Token)
		if err != nil {
			return nil, retry.Permanent(err)
		}
		greeter := remote
		if config.Auxiliary { // it does not wait out an outage at its start, and the address is most likely wrong
			greeter = remote.Impatient()
		}
		w.destination, w.hangUp = &endpoint{Client: remote, greeter: greeter, origin: config.Origin, clock: config.Now}, remote.Close
	} else if w.keeper, err = openStore(ctx, config, backdated); err != nil {
		return nil, err
	} else {
		w.destination = store{w.keeper}
	}
	w.config.Now = w.destination.now
	w.keys.Store(&keys{})
	return w, nil
}

// reach connects, or readies the writer to do that later.
func (w *Writer) reach(ctx context.Context) error {
	if w.config.Auxiliary {
		return w.connect(ctx)
	}
	brief, cancel := context.WithTimeout(ctx, openWait)
	defer cancel()
	if err := w.connect(brief); err == nil || isMistake(err) || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return w.adoptKey("", pseudonym.File.LoadOrPropose)
}

// isMistake tells an error in the configuration from an outage.
func isMistake(err error) bool {
	_, wrongSetting := errors.AsType[objstore.SettingError](err)
	return wrongSetting || retry.IsPermanent(err) || errors.Is(err, syscall.ENOTDIR)
}

// connect prepares the ledger and adopts its key, unless that has been done.
func (w *Writer) connect(ctx context.Context) error {
	if w.isConnected() {
		return nil
	} else if err := w.connecting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.connecting.Release(1)
	if w.isConnected() {
		return nil
	}
	err := w.destination.prepare(ctx)
	if err == nil && w.config.needsKey() {
		err = w.adoptLedgerKey(ctx)
	}
	if err == nil {
		close(w.connected)
	}
	return err
}

func (w *Writer) isConnected() bool {
	select {
	case <-w.connected:
		return true
	default:
		return false
	}
}
