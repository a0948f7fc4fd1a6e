//go:build integration

package objstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
)

func TestMinIOContract(t *testing.T) { contract(t, open(t, storetest.MinIO(t))) }

func TestMinIORefusesWrongCredentials(t *testing.T) {
	location := storetest.MinIO(t)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret-key")
	_, err := open(t, location).Get(t.Context(), "key")
	require.ErrorIs(t, err, objstore.ErrDenied)
	require.ErrorContains(t, err, "AWS_SECRET_ACCESS_KEY")
}
