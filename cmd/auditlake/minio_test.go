//go:build integration

package main

import (
	"testing"

	"github.com/auditlake/auditlake/internal/objstore/storetest"
)

func TestALedgerOnMinIO(t *testing.T) {
	store := storetest.MinIO(t)
	lifeOfALedger(t, store)
	refuse(t, exitFailed, "bucket does not exist", "list", "--store", "s3://mistyped")
	t.Setenv("AWS_ACCESS_KEY_ID", "mistyped")
	refuse(t, exitFailed, "check AWS_ACCESS_KEY_ID", "list")
}
