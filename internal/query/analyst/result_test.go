package analyst_test

import (
	"context"
	"io"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/query/analyst"
	"github.com/auditlake/auditlake/internal/query/stats/statstest"
)

// cramped leaves a query no room to gather a large result, and has it run in parallel on any machine.
const cramped = "SET threads = 2; SET max_temp_directory_size = '1MB'; SET memory_limit = '200MB'; "

func TestAJoinStreamsInEveryFormat(t *testing.T) {
	s := statstest.InMemory(t)
	s.Layers()
	in, closed := io.Pipe()
	require.NoError(t, in.Close())
	for _, from := range []string{"activity", "runs", "numbers"} {
		for _, write := range []func(*analyst.Query) error{
			func(q *analyst.Query) error {
				return q.Rows(t.Context(), func([]string) error { return io.ErrClosedPipe })
			},
			func(q *analyst.Query) error { return q.WriteJSON(t.Context(), closed, true) },
			func(q *analyst.Query) error { return q.WriteParquet(t.Context(), closed) },
		} {
			q, err := prepare(t.Context(), s.Ledger, cramped+"CREATE TABLE numbers AS FROM range(200000); "+
				"SELECT a.*, b.range AS n, c.range AS m FROM "+from+" a, numbers b, numbers c", always)
			require.NoError(t, err)
			assert.ErrorIs(t, write(q), io.ErrClosedPipe, from)
			require.NoError(t, q.Close())
		}
	}
}

func TestAStreamedResultKeepsItsOrder(t *testing.T) {
	lines := ask(t, statstest.InMemory(t), "SET threads = 4; SELECT range * 7919 % 400000 AS n FROM range(400000) ORDER BY n")
	require.Len(t, lines, 400000)
	for i, line := range lines {
		if line != strconv.Itoa(i) {
			require.Equal(t, strconv.Itoa(i), line)
		}
	}
}

func TestTemporaryFilesAreBounded(t *testing.T) {
	s := statstest.InMemory(t)
	assert.Equal(t, []string{"4.0 GiB"}, ask(t, s, "SELECT current_setting('max_temp_directory_size')"))
	const large = "SELECT repeat(range::VARCHAR, 50) AS text FROM range(1000000000) ORDER BY hash(range)"
	for _, script := range []string{large, "CREATE TABLE t AS " + large + "; SELECT 1"} {
		_, err := answer(t.Context(), s.Ledger, cramped+script, always)
		require.ErrorContains(t, err, "more temporary files than its limit")
	}
}

func TestAQueryWithNoRowToWriteStopsWhenItsReaderGoes(t *testing.T) {
	q, err := prepare(t.Context(), statstest.InMemory(t).Ledger, "SELECT sum(hash(range)) FROM range(1000000000000000)", always)
	require.NoError(t, err)
	defer q.Close()
	in, out, err := os.Pipe()
	require.NoError(t, err)
	defer out.Close()
	ctx, stop := analyst.WhileRead(t.Context(), out)
	defer stop()
	require.NoError(t, in.Close())
	require.ErrorIs(t, q.WriteJSON(ctx, out, false), context.Canceled)
	assert.ErrorIs(t, context.Cause(ctx), syscall.EPIPE)
}
