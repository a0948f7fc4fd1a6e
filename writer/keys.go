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
	ring, err := loadRing(config, ledgerKey == "")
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

func loadRing(config *Config, create bool) (pseudonym.Ring, error) {
	if config.Key != "" {
		ring, err := pseudonym.Parse(config.Key)
		if err != nil {
			return nil, fmt.Errorf("read the pseudonym key: %w", err)
		}
		return ring, nil
	}
	file, err := pseudonym.Locate(config.Store, config.KeyFile)
	if err != nil {
		return nil, err
	}
	if create {
		return file.LoadOrCreate()
	}
	return file.Load()
}

// check returns an error unless the key is one of the ledger's.
func (k *keys) check(key *pseudonym.Key) error {
	if k.err == nil && k.ring.Find(key.ID()) == nil {
		return ErrWrongKey
	}
	return k.err
}
