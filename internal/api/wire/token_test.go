package wire_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/wire"
)

func TestABoundTokenNeedsItsParentAndItsOrigins(t *testing.T) {
	older, reader, recorder, short := strings.Repeat("o", 32), strings.Repeat("r", 32), strings.Repeat("w", 64), strings.Repeat("s", 31)
	parents := map[wire.Scope][]string{wire.ScopeRead: {short, reader, older}, wire.ScopeRecord: {recorder}}
	sign := func(parent string, scope wire.Scope, expires time.Time) string {
		token, err := wire.SignToken(parent, scope, []string{"a", "ö"}, expires)
		require.NoError(t, err)
		return token
	}
	tomorrow, yesterday, never := time.Unix(time.Now().Unix()+86400, 0), time.Now().AddDate(0, 0, -1), time.Time{}
	for token, want := range map[string]wire.Grant{
		sign(older, wire.ScopeRead, never):         {Scopes: []wire.Scope{wire.ScopeRead}, Origins: []string{"a", "ö"}},
		sign(recorder, wire.ScopeRecord, tomorrow): {Scopes: []wire.Scope{wire.ScopeRecord}, Origins: []string{"a", "ö"}, Expires: tomorrow},
	} {
		grant, err := wire.VerifyToken(token, parents)
		require.NoError(t, err)
		assert.Equal(t, want, grant)
	}
	_, err := wire.VerifyToken(sign(reader, wire.ScopeRead, yesterday), parents)
	require.ErrorIs(t, err, wire.ErrExpiredToken)

	// byHand makes a token as another program would.
	byHand := func(method jwt.SigningMethod, key any, origins any) string {
		token, err := jwt.NewWithClaims(method, jwt.MapClaims{"scope": "operator.read", "origins": origins}).SignedString(key)
		require.NoError(t, err)
		return token
	}
	good, other := byHand(jwt.SigningMethodHS256, []byte(reader), []string{"a"}), byHand(jwt.SigningMethodHS256, []byte(reader), []string{"b"})
	_, err = wire.VerifyToken(good, parents)
	require.NoError(t, err)
	for fault, token := range map[string]string{
		"no JWT":                   "a.b.c",
		"a revoked parent":         sign(strings.Repeat("x", 32), wire.ScopeRead, yesterday),
		"the other scope's parent": sign(reader, wire.ScopeRecord, never),
		"an unknown scope":         sign(reader, "operator.admin", never),
		"a short parent":           byHand(jwt.SigningMethodHS256, []byte(short), []string{"a"}),
		"another algorithm":        byHand(jwt.SigningMethodHS512, []byte(reader), []string{"a"}),
		"no signature":             byHand(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, []string{"a"}),
		"no origin":                byHand(jwt.SigningMethodHS256, []byte(reader), nil),
		"an empty origin":          byHand(jwt.SigningMethodHS256, []byte(reader), []string{""}),
		"changed origins":          other[:strings.LastIndex(other, ".")] + good[strings.LastIndex(good, "."):],
	} {
		grant, err := wire.VerifyToken(token, parents)
		assert.Equal(t, wire.ErrUnknownToken, err, fault)
		assert.Zero(t, grant, fault)
	}
	_, err = wire.SignToken(reader, wire.ScopeRead, slices.Repeat([]string{"gateway"}, 1000), never)
	require.ErrorContains(t, err, "name fewer")
}
