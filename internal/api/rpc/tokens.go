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

// NewToken returns a token of at least 256 random bits, which is long enough to sign others.
func NewToken() string { return rand.Text() + rand.Text() }

// keyring holds the whole-ledger tokens.
type keyring struct {
	tokens map[wire.Scope][]string
	// Digests are compared, which takes the same time whatever a token's length.
	digests []digest
}

type digest struct {
	sum   [sha256.Size]byte
	scope wire.Scope
}

func (t Tokens) keyring() (keyring, error) {
	k := keyring{tokens: map[wire.Scope][]string{}}
	k.add(t.Read, wire.ScopeRead)
	k.add(t.Write, wire.ScopeRecord)
	if len(k.digests) == 0 {
		return k, errors.New("no token is set: give AUDITLAKE_READ_TOKEN, AUDITLAKE_WRITE_TOKEN or both")
	}
	return k, nil
}

func (k *keyring) add(tokens []string, scope wire.Scope) {
	for _, token := range tokens {
		if token = strings.TrimSpace(token); token != "" {
			k.tokens[scope], k.digests = append(k.tokens[scope], token), append(k.digests, digest{sha256.Sum256([]byte(token)), scope})
		}
	}
}

// grantOf accepts the keyring's tokens, and the bound tokens that they have signed.
func (k *keyring) grantOf(token string) (grant wire.Grant, err error) {
	sum := sha256.Sum256([]byte(token))
	for _, known := range k.digests {
		if subtle.ConstantTimeCompare(sum[:], known.sum[:]) == 1 && !slices.Contains(grant.Scopes, known.scope) {
			grant.Scopes = append(grant.Scopes, known.scope)
		}
	}
	if grant.Scopes == nil {
		return wire.VerifyToken(token, k.tokens)
	}
	return grant, nil
}

func missingScope(scope wire.Scope) *wire.Error {
	details := fmt.Appendf(nil, `{"code":%q,"missingScope":%[2]q,"requiredScopes":[%[2]q]}`, wire.DetailMissingScope, scope)
	return &wire.Error{Code: wire.CodeForbidden, Message: "missing scope: " + string(scope), Details: details}
}

func mismatch(why error) *wire.Error {
	return unauthorized(why.Error(), wire.DetailTokenMismatch, "token_mismatch")
}

func unauthorized(message, code, reason string) *wire.Error {
	details := fmt.Appendf(nil, `{"code":%q,"authReason":%q,"canRetryWithDeviceToken":false,`+
		`"recommendedNextStep":"update_auth_credentials"}`, code, reason)
	return &wire.Error{Code: wire.CodeInvalidRequest, Message: "unauthorized: " + message, Details: details}
}
