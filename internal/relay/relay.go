// Package relay is what a writer that has no store exchanges with the endpoint that commits for it:
// records that are already redacted, and the little that it needs to know of the ledger.
package relay

import (
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// Limits of a [Commit].
const (
	MaxRecords = 10_000
	// MaxPositions bounds those that one origin keeps, since every edit of the ledger repeats them.
	MaxPositions     = 500
	maxPositionValue = 1024
	maxSigns         = 1000
	// maxSignInterval is a year, in milliseconds.
	maxSignInterval = 365 * 24 * 3600 * 1000
)

// Commit is the parameters of audit.writer.commit.
type Commit struct {
	// Origin is whose the positions are, and the records that name no other.
	Origin string `json:"origin,omitzero"`
	// KeyID names the key that made the writer's pseudonyms, if the records have any.
	KeyID string `json:"keyId,omitzero"`
	// Records are as [AppendRecord] writes them.
	Records   []jsontext.Value       `json:"records,omitempty"`
	Positions map[string]string      `json:"positions,omitempty"`
	Signs     map[string]ledger.Sign `json:"signs,omitempty"`
}

// Receipt answers a [Commit]. It has an outcome for each record, or else says why the commit was refused whole.
type Receipt struct {
	Outcomes []ledger.Outcome `json:"outcomes,omitempty"`
	Rejected []Rejection      `json:"rejected,omitempty"`
	WrongKey bool             `json:"wrongKey,omitzero"`
}

// Rejection names a record that is not valid. It never repeats a value.
type Rejection struct {
	Index   int    `json:"index"`
	Field   string `json:"field,omitzero"`
	Message string `json:"message"`
}

// Check returns a [*schema.FieldError] for a fault in anything but a record.
func (p *Commit) Check() error {
	var c schema.Check
	CheckOrigin(&c, "origin", p.Origin)
	c.That(p.KeyID == "" || schema.IsPseudonym(fmt.Sprintf("%s%s:%064d", schema.PseudonymPrefix, p.KeyID, 0)), "keyId", "must be 32 hex digits")
	c.That(len(p.Records) <= MaxRecords, "records", fmt.Sprintf("has more than %d entries: send several calls", MaxRecords))
	c.That(len(p.Positions) <= MaxPositions, "positions", fmt.Sprintf("has more than %d entries", MaxPositions))
	for name, value := range p.Positions {
		CheckPosition(&c, name, value)
	}
	c.That(len(p.Signs) <= maxSigns, "signs", fmt.Sprintf("has more than %d entries", maxSigns))
	for origin, sign := range p.Signs {
		CheckOrigin(&c, "signs", origin)
		CheckSignInterval(&c, "signs.intervalMs", sign.IntervalMs)
		c.That(len(sign.Rejected) <= 1, "signs.rejected", "must be of one writer")
		for writer, n := range sign.Rejected {
			c.That(schema.IsCode(writer) && 0 < n.First && n.First <= n.Last && n.Last <= schema.MaxSafeInteger,
				"signs.rejected", "must map a short code to a range of numbers from 1")
		}
	}
	return c.Err()
}

// CheckOrigin requires a name that the ledger can keep an account of.
func CheckOrigin(c *schema.Check, field, origin string) {
	c.Length(field, origin, 0, schema.MaxIDLength)
	c.That(utf8.ValidString(origin), field, "is not valid UTF-8")
}

// CheckSignInterval requires an interval, in milliseconds, that a gateway may promise.
func CheckSignInterval(c *schema.Check, field string, ms int64) {
	c.That(ms >= 0 && ms <= maxSignInterval, field, "must not be negative, or longer than a year")
}

// CheckPosition requires a position that an endpoint takes.
func CheckPosition(c *schema.Check, name, value string) {
	c.ID("position.name", name)
	c.That(len(value) <= maxPositionValue, "position.value", fmt.Sprintf("is longer than %d bytes", maxPositionValue))
	c.That(utf8.ValidString(name) && utf8.ValidString(value), "position", "is not valid UTF-8")
}

// OriginOf decides which origin a caller writes as, in every method that records: the one
// that it claims, unless the context is bound to others, and then the first of those.
func OriginOf(ctx context.Context, claimed string) string {
	if !access.Allows(ctx, claimed) {
		return access.Origins(ctx)[0]
	}
	return claimed
}
