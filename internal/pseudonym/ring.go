package pseudonym

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// Ring is every key that a ledger has had, newest first. Old keys stay so that
// their pseudonyms can still be found.
type Ring []*Key

// Parse reads the text of a key file: one `<32 hex id>:<64 hex key>` a line. Its errors never quote the text.
func Parse(text string) (Ring, error) {
	var ring Ring
	for i, line := range strings.Fields(strings.TrimPrefix(text, "\uFEFF")) {
		idText, secretText, _ := strings.Cut(line, ":")
		id, idErr := hex.DecodeString(idText)
		secret, secretErr := hex.DecodeString(secretText)
		if idErr != nil || secretErr != nil || len(id) != idBytes || len(secret) != secretBytes {
			return nil, fmt.Errorf("key %d is not 32 hex digits, a colon and 64 hex digits", i+1)
		}
		key := newKey(id, secret)
		if ring.Find(key.id) != nil {
			return nil, fmt.Errorf("key %d has the id of an earlier one", i+1)
		}
		ring = append(ring, key)
	}
	if len(ring) == 0 {
		return nil, errors.New("it holds no key")
	}
	return ring, nil
}

// Text returns what [Parse] reads, secrets included.
func (r Ring) Text() string {
	var text strings.Builder
	for _, key := range r {
		fmt.Fprintf(&text, "%s:%x\n", key.id, key.secret)
	}
	return text.String()
}

// Find returns the key with that id, or nil.
func (r Ring) Find(id string) *Key {
	for _, key := range r {
		if key.id == id {
			return key
		}
	}
	return nil
}

// Oldest returns the key that keyed event ids are made with, so that a replay is still a duplicate after a rotation.
func (r Ring) Oldest() *Key { return r[len(r)-1] }
