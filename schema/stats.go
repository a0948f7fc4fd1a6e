package schema

import (
	"math/bits"
	"slices"
)

// BucketOf returns the lower edge of the histogram bucket that holds a
// duration. A bucket keeps the four leading bits, so its edge is less than
// 12.5% below any duration in it, and histograms merge by adding counts.
func BucketOf(durationMs int64) int64 {
	dropped := max(0, bits.Len64(uint64(durationMs))-4) //nolint:gosec // durations are never negative
	return durationMs >> dropped << dropped
}

// Period is the length of a row of statistics. Periods start on UTC boundaries, weeks on Monday.
type Period string

// Periods lists the periods. Without one, a row spans the whole range.
var Periods = []Period{"hour", "day", "week", "month", "year"}

// Dimension is a field that statistics can be grouped by, under its JSON name.
type Dimension string

// Dimensions lists the fields of [StatsGroup].
var Dimensions = []Dimension{"origin", "agentId", "kind", "toolName", "channel", "direction", "status", "errorCode"}

// Column returns the column of the rollups family that holds the dimension, or nil.
func (d Dimension) Column() *Column {
	if i := slices.IndexFunc(Columns, func(c *Column) bool { return c.jsonName == string(d) }); i >= 0 {
		return Columns[i]
	}
	return nil
}

// StatsGroup holds a value for some of the [Dimensions].
type StatsGroup struct {
	Origin    string    `json:"origin,omitzero"`
	AgentID   string    `json:"agentId,omitzero"`
	Kind      Kind      `json:"kind,omitzero"`
	ToolName  string    `json:"toolName,omitzero"`
	Channel   string    `json:"channel,omitzero"`
	Direction Direction `json:"direction,omitzero"`
	Status    Status    `json:"status,omitzero"`
	ErrorCode ErrorCode `json:"errorCode,omitzero"`
}

// Field returns the place of a dimension's value.
func (g *StatsGroup) Field(d Dimension) *string {
	return [...]*string{
		&g.Origin, &g.AgentID, (*string)(&g.Kind), &g.ToolName, &g.Channel, (*string)(&g.Direction), (*string)(&g.Status), (*string)(&g.ErrorCode),
	}[slices.Index(Dimensions, d)]
}

// MaxStatsRows bounds the answer of audit.stats. A larger one is refused, never cut.
const MaxStatsRows = 20_000

// StatsParams are the parameters of audit.stats. Statistics hold no session or run, so those two filters are refused.
type StatsParams struct {
	Filters
	Bucket  Period      `json:"bucket,omitzero"`
	GroupBy []Dimension `json:"groupBy,omitzero"`
}

// Normalize implements [Params].
func (p *StatsParams) Normalize() error {
	var c Check
	const notHeld = "does not apply, as statistics hold no session or run: use a list or SQL"
	c.That(p.SessionKey.IsZero(), "sessionKey", notHeld)
	c.That(p.RunID.IsZero(), "runId", notHeld)
	p.check(&c)
	optional(&c, "bucket", p.Bucket, Periods)
	for i, dimension := range p.GroupBy {
		OneOf(&c, "groupBy", dimension, Dimensions...)
		c.That(slices.Index(p.GroupBy, dimension) == i, "groupBy", "names a field twice")
		if c.first != nil {
			break
		}
	}
	return c.Err()
}

// StatsResult is the answer of audit.stats, ordered by period and then by group.
type StatsResult struct {
	Rows []StatsRow `json:"rows"`
	// RetainedFrom is the time before which events have expired.
	RetainedFrom Millis  `json:"retainedFrom"`
	Widened      Widened `json:"widened,omitzero"`
}

// Widened holds each bound that was counted in place of the one asked for. A bound
// moves to the edge of its hour if the rows there have expired, as rollups are hourly.
type Widened struct {
	After  *Millis `json:"after,omitzero"`
	Before *Millis `json:"before,omitzero"`
}

// StatsRow holds the figures of one group in one period.
type StatsRow struct {
	// Start is the start of the period, if the request gave a bucket.
	Start *Millis `json:"start,omitzero"`
	StatsGroup
	// Count counts records. Finished counts those that are no start, and Failed those that failed or timed out.
	Count    int64 `json:"count"`
	Finished int64 `json:"finished"`
	Failed   int64 `json:"failed"`
	// FailureRate is Failed divided by Finished, and absent when nothing finished.
	FailureRate *float64 `json:"failureRate,omitzero"`
	// P50Ms and P95Ms are bucket edges (see [BucketOf]), and absent when no record has a duration.
	P50Ms *int64 `json:"p50Ms,omitzero"`
	P95Ms *int64 `json:"p95Ms,omitzero"`
}
