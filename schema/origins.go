package schema

// OriginsParams are the parameters of audit.origins.list.
type OriginsParams struct {
	Origin AnyOf[string] `json:"origin,omitzero"`
}

// Normalize implements [Params].
func (p *OriginsParams) Normalize() error {
	var c Check
	checkValues(&c, "origin", &p.Origin, func(string, *string) {})
	return c.Err()
}

// OriginsResult is the answer of audit.origins.list, ordered by origin.
type OriginsResult struct {
	// Now is the time at which the states were judged.
	Now     Millis         `json:"now"`
	Origins []OriginStatus `json:"origins"`
}

// OriginState says what an origin's silence means.
type OriginState string

// The states of an origin.
const (
	// OriginAlive has been heard from within [MissedSigns] of its intervals, and OriginSilent has not.
	OriginAlive  OriginState = "alive"
	OriginSilent OriginState = "silent"
	// OriginUnwatched has promised no signs of life, as only commands and servers have written for it.
	OriginUnwatched OriginState = "unwatched"
	// OriginRetired is expected to be silent.
	OriginRetired OriginState = "retired"
)

// MissedSigns is how many of its intervals may pass before an origin is silent.
const MissedSigns = 3

// OriginStatus describes one gateway.
type OriginStatus struct {
	// Origin is empty for the records that have none.
	Origin string      `json:"origin"`
	State  OriginState `json:"state"`
	OriginReport
}

// OriginReport is what a ledger has heard from a gateway.
type OriginReport struct {
	// LastRecordAt is the time of its newest record, and HeardAt that of the last commit that held anything of it.
	LastRecordAt Millis `json:"lastRecordAt,omitzero"`
	HeardAt      Millis `json:"heardAt,omitzero"`
	// SignIntervalMs is how often it has promised to be heard from.
	SignIntervalMs int64  `json:"signIntervalMs,omitzero"`
	RetiredAt      Millis `json:"retiredAt,omitzero"`

	// Dropped counts the records that its writers accepted and lost, and Rejected the inputs that they refused.
	Dropped  Tally `json:"dropped,omitzero"`
	Rejected Tally `json:"rejected,omitzero"`
	// Missed counts the rows that its follower passed over, at most.
	Missed Tally `json:"missed,omitzero"`
	// Interrupted counts its writers that did not close, and so may have lost any number of records.
	Interrupted Tally `json:"interrupted,omitzero"`
}

// Tally is a count that never falls, with the time at which it last rose.
type Tally struct {
	Count  int64  `json:"count"`
	LastAt Millis `json:"lastAt"`
}

// Add raises the count, up to [MaxSafeInteger].
func (t *Tally) Add(n int64, at Millis) {
	if n > 0 {
		t.Count, t.LastAt = t.Count+min(n, MaxSafeInteger-t.Count), at
	}
}

// StateAt judges the report at a time.
func (r *OriginReport) StateAt(now Millis) OriginState {
	switch {
	case r.RetiredAt != 0:
		return OriginRetired
	case r.SignIntervalMs == 0:
		return OriginUnwatched
	case int64(now-r.HeardAt) > MissedSigns*r.SignIntervalMs:
		return OriginSilent
	}
	return OriginAlive
}
