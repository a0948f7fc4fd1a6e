package follow

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzMarksSurviveTheirText(f *testing.F) {
	f.Add(marks{"audit_events": markOf(7, "id"), "audit.list": {-1, gone}}.String())
	f.Add("events x,,facts 1")
	f.Fuzz(func(t *testing.T, text string) {
		parsed := parseMarks(text)
		require.Equal(t, parsed, parseMarks(parsed.String()))
	})
}
