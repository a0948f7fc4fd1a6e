package writer

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/auditlake/auditlake/internal/pseudonym"
)

// ErrWrongKey rejects a record that needs pseudonyms when the writer lacks the key that the ledger's were made with.
var ErrWrongKey = errors.New("this writer lacks the ledger's pseudonym key")

// keys is what a writer pseudonymises with: the current key and its ring, or the reason that it has none.
type keys struct {
	ring    pseudonym.Ring
	current *pseudonym.Key
	err     error
}

// loadKeys finds the key that the ledger names. It makes one only if the ledger names none.
func loadKeys(config *Config, ledgerKey string) (*keys, error) {
	read := pseudonym.File.Load
	if ledgerKey == "" {
		read = pseudonym.File.LoadOrCreate
	}
	ring, err := pseudonym.Find(config.Key, config.Store, config.KeyFile, read)
	switch {
	case ledgerKey != "" && errors.Is(err, fs.ErrNotExist):
		return withoutKey(ledgerKey), nil
	case err != nil:
		return nil, err
	case ledgerKey == "":
		return &keys{ring: ring, current: ring[0]}, nil
	case ring.Find(ledgerKey) == nil:
		return withoutKey(ledgerKey), nil
	}
	return &keys{ring: ring, current: ring.Find(ledgerKey)}, nil
}

func withoutKey(id string) *keys {
	return &keys{err: fmt.Errorf("%w, whose id is %s: give it that key with AUDITLAKE_KEY_FILE or AUDITLAKE_KEY", ErrWrongKey, id)}
}

// check returns an error unless the key is one of the ledger's.
func (k *keys) check(key *pseudonym.Key) error {
	if k.err == nil && k.ring.Find(key.ID()) == nil {
		return ErrWrongKey
	}
	return k.err
}
