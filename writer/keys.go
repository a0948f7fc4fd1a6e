package writer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/retry"
)

// ErrWrongKey rejects a record that needs pseudonyms when the writer lacks the key that the ledger's were made with.
var ErrWrongKey = errors.New("this writer lacks the ledger's pseudonym key")

// keys is what a writer pseudonymises with: the current key and its ring, or the reason that it has none.
type keys struct {
	// id names the ledger's key as last seen, or else the current one.
	id      string
	ring    pseudonym.Ring
	current *pseudonym.Key
	err     error
}

func (w *Writer) adoptLedgerKey(ctx context.Context) error {
	state, err := w.destination.recall(ctx, relay.Query{Origin: w.config.Origin})
	if err != nil {
		return err
	}
	if state.KeyID == "" {
		return w.adoptKey("", pseudonym.File.LoadOrCreate)
	}
	return w.adoptKey(state.KeyID, func(f pseudonym.File) (pseudonym.Ring, error) { return f.LoadFinal(state.KeyID) })
}

// keyReader gets the keys from a key file.
type keyReader = func(pseudonym.File) (pseudonym.Ring, error)

func (w *Writer) adoptKey(ledgerKey string, read keyReader) error {
	found, err := loadKeys(&w.config, ledgerKey, read)
	if err != nil {
		return retry.Permanent(err)
	}
	if last := w.keys.Swap(found); found.err != nil && (last.err == nil || last.id != found.id) {
		w.config.Logger.Error("messages and identities are not recorded", "error", found.err)
	}
	return nil
}

// loadKeys finds the key that the ledger names. It makes none for an endpoint, whose other writers could not have it.
func loadKeys(config *Config, ledgerKey string, read keyReader) (*keys, error) {
	if !config.needsKey() {
		return &keys{id: ledgerKey}, nil
	}
	if config.URL != "" {
		read = pseudonym.File.Load
	}
	ring, err := pseudonym.Find(config.Key, config.Store, config.KeyFile, read)
	switch {
	case ledgerKey != "" && errors.Is(err, fs.ErrNotExist):
		return withoutKey(ledgerKey), nil
	case err != nil:
		return nil, err
	case ledgerKey == "":
		return &keys{id: ring[0].ID(), ring: ring, current: ring[0]}, nil
	case ring.Find(ledgerKey) == nil:
		return withoutKey(ledgerKey), nil
	}
	return &keys{id: ledgerKey, ring: ring, current: ring.Find(ledgerKey)}, nil
}

func withoutKey(id string) *keys {
	return &keys{id: id, err: fmt.Errorf("%w, whose id is %s: give it that key with AUDITLAKE_KEY_FILE or AUDITLAKE_KEY", ErrWrongKey, id)}
}

// admit refuses the entries whose pseudonyms are of another ledger's key. It returns the key that the others call for, if any.
func (k *keys) admit(entries []*entry) (id string) {
	for _, e := range entries {
		switch want := cmp.Or(k.id, id, e.keyID); {
		case e.keyID == "":
		case e.keyID == want || k.ring.Find(e.keyID) != nil: // a record may have been queued just before a rotation
			id = want
		default:
			e.refusal = cmp.Or(k.err, ErrWrongKey)
		}
	}
	return id
}
