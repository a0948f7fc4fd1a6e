package wire

import (
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/auditlake/auditlake/schema"
)

// Grant is what a token allows.
type Grant struct {
	Scopes []Scope
	// Origins are the only ones that it reaches. With none it reaches the whole ledger.
	Origins []string
	// Expires is zero for never.
	Expires time.Time
}

// Expired reports whether the grant has ended.
func (g Grant) Expired() bool { return !g.Expires.IsZero() && !time.Now().Before(g.Expires) }

const (
	// minParentBytes is the shortest key that RFC 7518 allows for HS256. Whoever has a bound token can try to guess its parent, with no server to slow them.
	minParentBytes = 32
	// maxTokenBytes leaves room for a request's other headers in the 8 KiB that many proxies allow.
	maxTokenBytes = 6 << 10
)

// The reasons why [VerifyToken] refuses a token.
var (
	ErrUnknownToken = errors.New("the token is not one that this server accepts")
	ErrExpiredToken = errors.New("the token has expired")
)

// claims are those of a bound token, which is a JWT whose key is a whole-ledger token of its scope: its parent.
type claims struct {
	Scope   Scope    `json:"scope"`
	Origins []string `json:"origins"`
	jwt.RegisteredClaims
}

// Validate implements [jwt.ClaimsValidator]. A token that names no origin must not pass for one that reaches them all.
func (c *claims) Validate() error {
	var check schema.Check
	check.That(len(c.Origins) > 0, "origins", "must name at least one")
	for _, origin := range c.Origins {
		check.ID("origin", origin)
	}
	return check.Err()
}

var parser = jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithStrictDecoding())

func checkParent(parent string) error {
	if len(parent) < minParentBytes {
		return fmt.Errorf("a token of fewer than %d characters is too short to sign with: make one with openssl rand -hex 32", minParentBytes)
	}
	return nil
}

// SignToken returns a token that has one scope of its parent, in some origins only. A zero time never comes.
func SignToken(parent string, scope Scope, origins []string, expires time.Time) (string, error) {
	c := &claims{Scope: scope, Origins: origins}
	if !expires.IsZero() {
		c.ExpiresAt = jwt.NewNumericDate(expires)
	}
	if ClaimedOrigins(parent) != nil {
		return "", errors.New("a token that is itself bound cannot sign another: use the server's own")
	} else if err := errors.Join(checkParent(parent), c.Validate()); err != nil {
		return "", err
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, c).SignedString([]byte(parent))
	if len(token) > maxTokenBytes {
		return "", fmt.Errorf("so many origins make a token of more than %d KiB: name fewer", maxTokenBytes>>10)
	}
	return token, err
}

// ClaimedOrigins tells a bound token's holder what it is bound to, and returns nil for any other token. It checks no signature.
func ClaimedOrigins(token string) []string {
	var c claims
	if _, _, err := parser.ParseUnverified(token, &c); err != nil {
		return nil
	}
	return c.Origins
}

// VerifyToken returns what a bound token allows, if one of the parents of its scope has signed it.
func VerifyToken(token string, parents map[Scope][]string) (Grant, error) {
	if len(token) > maxTokenBytes {
		return Grant{}, ErrUnknownToken
	}
	var c claims
	_, err := parser.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) {
		var keys jwt.VerificationKeySet
		for _, parent := range parents[c.Scope] {
			if checkParent(parent) == nil {
				keys.Keys = append(keys.Keys, []byte(parent))
			}
		}
		return keys, nil
	})
	if errors.Is(err, jwt.ErrTokenExpired) { // the signature is checked first
		return Grant{}, ErrExpiredToken
	} else if err != nil {
		return Grant{}, ErrUnknownToken
	}
	grant := Grant{Scopes: []Scope{c.Scope}, Origins: c.Origins}
	if c.ExpiresAt != nil {
		grant.Expires = c.ExpiresAt.Time
	}
	return grant, nil
}
