package ledger_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/layout"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/schema"
)

func TestACommitThatFillsAFileIsPublishedAsItIsAndCanBeErasedFrom(t *testing.T) {
	r := ledgertest.New(t)
	full := make([]schema.Record, ledger.FullRows)
	for i := range full {
		if full[i] = r.Event(fmt.Sprint("run-", i), ledgertest.Day); i%50 == 0 {
			full[i].Action, full[i].Status, full[i].ErrorCode = schema.RunFinished, schema.Failed, "run_failed"
		}
	}
	r.Write(r.Event("before", ledgertest.Day))
	r.Write(full...)
	r.Write(r.Event("after", ledgertest.Day))
	want := r.Runs()
	require.Len(t, want, len(full)+2)

	require.NoError(t, r.Open(ledger.Options{}).Compact(t.Context(), &ledger.Pass{Thorough: true}))
	files := r.Keys("activity/")
	require.Len(t, files, 3)
	assert.Equal(t, r.Object(layout.Log(2)), r.Object(files[1]))
	assert.Equal(t, want, r.Runs())

	_, err := r.Erase(t.Context(), retention.Selection{RunIDs: []string{"run-50"}}, "operator")
	require.NoError(t, err)
	assert.Equal(t, slices.DeleteFunc(want, func(run string) bool { return run == "run-50" }), r.Runs())
	assert.Empty(t, r.Faults(nil))
}
