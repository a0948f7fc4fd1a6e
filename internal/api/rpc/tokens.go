package rpc

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/schema"
)

// Scope is a right that a token grants.
type Scope string

// The scopes. Neither implies the other.
const (
	ScopeRead   Scope = "operator.read"
	ScopeRecord Scope = "audit.record"
)

// ScopeOf returns the scope that a method needs.
func ScopeOf(method string) Scope {
	if method == schema.MethodRecord {
		return ScopeRecord
	}
	return ScopeRead
}

// Tokens are the accepted secrets. Each list may hold several, so that a token can be rotated without a gap.
type Tokens struct {
	// Read grants [ScopeRead], and Write grants [ScopeRecord].
	Read, Write []string
}

// NewToken returns a token of at least 128 random bits.
func NewToken() string { return rand.Text() }

// A grant holds a digest, so that comparing takes the same time whatever a token's length.
type grant struct {
	digest [sha256.Size]byte
	scope  Scope
}

type grants []grant

func (t Tokens) grants() (grants, error) {
	all := slices.Concat(grantsOf(t.Read, ScopeRead), grantsOf(t.Write, ScopeRecord))
	if len(all) == 0 {
		return nil, errors.New("no token is set: give AUDITLAKE_READ_TOKEN, AUDITLAKE_WRITE_TOKEN or both")
	}
	return all, nil
}

func grantsOf(tokens []string, scope Scope) (found grants) {
	for _, token := range tokens {
		if token = strings.TrimSpace(token); token != "" {
			found = append(found, grant{sha256.Sum256([]byte(token)), scope})
		}
	}
	return found
}

func (all grants) scopesOf(token string) (scopes []Scope) {
	digest := sha256.Sum256([]byte(token))
	for _, grant := range all {
		if subtle.ConstantTimeCompare(digest[:], grant.digest[:]) == 1 && !slices.Contains(scopes, grant.scope) {
			scopes = append(scopes, grant.scope)
		}
	}
	return scopes
}
