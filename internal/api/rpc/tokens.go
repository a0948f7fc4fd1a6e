package rpc

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/api/wire"
)

// Tokens are the accepted secrets. Each list may hold several, so that a token can be rotated without a gap.
type Tokens struct {
	// Read grants [wire.ScopeRead], and Write grants [wire.ScopeRecord].
	Read, Write []string
}

// NewToken returns a token of at least 128 random bits.
func NewToken() string { return rand.Text() }

// A grant holds a digest, so that comparing takes the same time whatever a token's length.
type grant struct {
	digest [sha256.Size]byte
	scope  wire.Scope
}

type grants []grant

func (t Tokens) grants() (grants, error) {
	all := slices.Concat(grantsOf(t.Read, wire.ScopeRead), grantsOf(t.Write, wire.ScopeRecord))
	if len(all) == 0 {
		return nil, errors.New("no token is set: give AUDITLAKE_READ_TOKEN, AUDITLAKE_WRITE_TOKEN or both")
	}
	return all, nil
}

func grantsOf(tokens []string, scope wire.Scope) (found grants) {
	for _, token := range tokens {
		if token = strings.TrimSpace(token); token != "" {
			found = append(found, grant{sha256.Sum256([]byte(token)), scope})
		}
	}
	return found
}

func (all grants) scopesOf(token string) (scopes []wire.Scope) {
	digest := sha256.Sum256([]byte(token))
	for _, grant := range all {
		if subtle.ConstantTimeCompare(digest[:], grant.digest[:]) == 1 && !slices.Contains(scopes, grant.scope) {
			scopes = append(scopes, grant.scope)
		}
	}
	return scopes
}

func missingScope(scope wire.Scope) *wire.Error {
	details := fmt.Appendf(nil, `{"code":%q,"missingScope":%[2]q,"requiredScopes":[%[2]q]}`, wire.DetailMissingScope, scope)
	return &wire.Error{Code: wire.CodeForbidden, Message: "missing scope: " + string(scope), Details: details}
}

func unauthorized(message, code, reason string) *wire.Error {
	details := fmt.Appendf(nil, `{"code":%q,"authReason":%q,"canRetryWithDeviceToken":false,`+
		`"recommendedNextStep":"update_auth_credentials"}`, code, reason)
	return &wire.Error{Code: wire.CodeInvalidRequest, Message: "unauthorized: " + message, Details: details}
}
