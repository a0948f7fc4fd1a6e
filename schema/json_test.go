package schema

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOpenClawsShapesShowOnlyOpenClawsReasons(t *testing.T) {
	const raw, mirrored = "1b9d6bcd-bbfd-8b2d-9b5d-ab8dfbbd4bed", "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"
	for _, c := range []struct {
		action            Action
		status            Status
		id, stored, shown string
	}{
		{ToolFinished, Failed, raw, "ENOENT", ""},
		{RunFinished, Failed, mirrored, "overloaded", ""},
		{InboundProcessed, Blocked, raw, "duplicate", "duplicate"},
		{InboundProcessed, Succeeded, raw, "duplicate", ""},
		{InboundProcessed, Blocked, raw, "rate_limited", ""},
		{OutboundFinished, Succeeded, raw, "retried", ""},
		{OutboundFinished, Blocked, raw, "quiet_hours", "no_visible_payload"},
		{OutboundFinished, Blocked, mirrored, "quiet_hours", "quiet_hours"},
	} {
		r := completed(c.action, c.status, func(r *Record) { r.EventID, r.ReasonCode = c.id, c.stored })
		require.NoError(t, r.Validate())
		for shape, want := range map[Shape]string{ShapeV1: c.shown, ShapeLegacy: c.shown, ShapeFull: c.stored} {
			var event Event
			require.NoError(t, json.Unmarshal(r.AppendJSON(nil, shape), &event))
			assert.Equal(t, want, event.ReasonCode, "%v in shape %d", c, shape)
		}
	}
}
