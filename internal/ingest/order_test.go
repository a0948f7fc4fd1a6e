package ingest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOrderIsSeenWhereverAKeyFallsInTheText(t *testing.T) {
	for padding := 1<<20 - 100; padding < 1<<20+10; padding++ {
		for next, want := range map[string]error{"7": nil, "5": errOutOfOrder, "7e0": errOutOfOrder, `"7"`: errOutOfOrder} {
			text := `{"sequence":6,"sourceSequence":1}` + strings.Repeat(" ", padding-33) + `{"sequence" : ` + next + "}"
			assert.Equal(t, want, ascend(strings.NewReader(text), new(int64)), "%s at %d", next, padding)
		}
	}
}

func FuzzOrder(f *testing.F) {
	f.Add(`{"sequence":1} {"sequence"`)
	f.Fuzz(func(t *testing.T, text string) {
		assert.Error(t, ascend(strings.NewReader(text+`{"sequence":2} {"sequence":1}`), new(int64)))
	})
}
