package schema

import "slices"

// Page sizes of the list methods.
const (
	DefaultListLimit = 100
	MaxListLimit     = 500
)

// LegacyListParams are the parameters of audit.list. Filters match exactly, and all must hold.
type LegacyListParams struct {
	AgentID    string `json:"agentId,omitzero"`
	SessionKey string `json:"sessionKey,omitzero"`
	RunID      string `json:"runId,omitzero"`
	Kind       Kind   `json:"kind,omitzero"`
	Status     Status `json:"status,omitzero"`
	// After and Before are both inclusive.
	After  *Millis `json:"after,omitzero"`
	Before *Millis `json:"before,omitzero"`
	Limit  Limit   `json:"limit,omitzero"`
	// Cursor is the NextCursor of the page before.
	Cursor string `json:"cursor,omitzero"`
}

// ListParams are the parameters of audit.activity.list.
type ListParams struct {
	LegacyListParams
	Direction Direction `json:"direction,omitzero"`
	Channel   string    `json:"channel,omitzero"`
}

// SearchParams are the parameters of audit.activity.search, whose events have [ShapeFull].
type SearchParams struct {
	Filters
	Limit Limit `json:"limit,omitzero"`
	// Cursor is the NextCursor of the page before.
	Cursor string `json:"cursor,omitzero"`
}

// Search returns the search that finds the same events.
func (p *ListParams) Search() SearchParams {
	return SearchParams{Limit: p.Limit, Cursor: p.Cursor, Filters: Filters{
		AgentID: only(p.AgentID), SessionKey: only(p.SessionKey), RunID: only(p.RunID), Kind: only(p.Kind), Status: only(p.Status),
		Direction: only(p.Direction), Channel: only(p.Channel), After: p.After, Before: p.Before,
	}}
}

// Method returns audit.activity.list, which any gateway answers, if that takes these parameters, and otherwise audit.activity.search.
func (p *SearchParams) Method() string {
	several := func(c Condition) bool { return len(c.Values) > 1 }
	if len(p.ToolName)+len(p.ErrorCode)+len(p.Origin) > 0 || slices.ContainsFunc(p.Conditions(), several) {
		return MethodSearch
	}
	return MethodList
}

// ListResult is a page of events, newest first by sequence.
type ListResult struct {
	Events []Event `json:"events"`
	// NextCursor is present only when a further event matches.
	NextCursor string `json:"nextCursor,omitzero"`
}

// SearchResult is the answer of audit.activity.search.
type SearchResult struct {
	ListResult
	// Ledger is absent until the ledger has an id, which it gets with its first commit in format 2.
	Ledger LedgerState `json:"ledger,omitzero"`
}

// LedgerState says which ledger gave an answer, and how far it had got.
type LedgerState struct {
	ID string `json:"id"`
	// Head is the newest sequence of activity, whether or not that event matches. A caller that is bound to origins is not told.
	Head int64 `json:"head,omitzero"`
}

// Normalize implements [Params].
func (p *LegacyListParams) Normalize() error {
	var c Check
	OneOf(&c, "kind", p.Kind, "", KindAgentRun, KindToolAction)
	p.check(&c)
	return c.Err()
}

// Normalize implements [Params].
func (p *ListParams) Normalize() error {
	var c Check
	p.check(&c)
	return c.Err()
}

// Normalize implements [Params].
func (p *SearchParams) Normalize() error {
	var c Check
	p.check(&c)
	p.checkCombination(&c)
	c.limit("limit", &p.Limit, DefaultListLimit, MaxListLimit)
	c.cursor("cursor", p.Cursor)
	return c.Err()
}

func (p *LegacyListParams) check(c *Check) {
	c.trimmed("agentId", &p.AgentID)
	c.trimmed("sessionKey", &p.SessionKey)
	c.trimmed("runId", &p.RunID)
	optional(c, "status", p.Status, Statuses)
	c.timeRange(p.After, p.Before)
	c.limit("limit", &p.Limit, DefaultListLimit, MaxListLimit)
	c.cursor("cursor", p.Cursor)
}

func (p *ListParams) check(c *Check) {
	optional(c, "kind", p.Kind, Kinds)
	optional(c, "direction", p.Direction, Directions)
	search := p.Search()
	search.checkCombination(c)
	p.LegacyListParams.check(c)
}

func (c *Check) trimmed(field string, value *string) {
	if *value != "" {
		*value = Trim(*value)
		c.That(*value != "", field, "must not be blank")
	}
}

func (c *Check) timeRange(after, before *Millis) {
	c.That(after == nil || *after >= 0, "after", "must be at least 0")
	c.That(before == nil || *before >= 0, "before", "must be at least 0")
	c.That(after == nil || before == nil || *after <= *before, "after", "must not be later than before")
}

func optional[T ~string](c *Check, field string, value T, allowed []T) {
	if value != "" {
		OneOf(c, field, value, allowed...)
	}
}
