package relay_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/relay"
)

func FuzzParseRecord(f *testing.F) {
	f.Add(`{"family":"activity","former_id":"f","event_id":"e\n","occurred_at":1,"duration_ms":0}`)
	f.Add(`{"family":"progress","action":"message.outbound.queued","occurred_at":-1e3}`)
	f.Add(`{"family":"admin","records":1,"subject":[`)
	f.Fuzz(func(t *testing.T, text string) {
		record, invalid := relay.ParseRecord([]byte(text))
		if invalid != nil || record.Inferred != 0 {
			return
		}
		require.Zero(t, record.Sequence+record.StartSequence+record.OriginSequence)
		written := relay.AppendRecord(nil, record)
		require.NotContains(t, string(written), "\n")
		again, invalid := relay.ParseRecord(written)
		require.Nil(t, invalid)
		require.Equal(t, written, relay.AppendRecord(nil, again))
	})
}
