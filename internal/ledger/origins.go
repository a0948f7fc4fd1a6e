package ledger

import (
	"context"
	"fmt"
	"maps"

	"github.com/auditlake/auditlake/schema"
)

// Origin is what a ledger knows of one gateway.
type Origin struct {
	// Heads counts its records of each family, as [schema.Record.OriginSequence] does.
	Heads map[schema.Family]int64 `json:"heads,omitempty"`
	// LastRecordAt is the time of its newest record, and HeardAt that of its last record or sign of life to be committed.
	LastRecordAt schema.Millis `json:"lastRecordAt,omitzero"`
	HeardAt      schema.Millis `json:"heardAt,omitzero"`
	// Rejected counts the inputs that its writers have refused, the last of them at RejectedAt.
	Rejected   int64         `json:"rejected,omitzero"`
	RejectedAt schema.Millis `json:"rejectedAt,omitzero"`
	// Retired holds until it is heard from again.
	Retired bool `json:"retired,omitzero"`
}

// Sign is a writer's word that an origin is alive.
type Sign struct {
	// Rejected counts the inputs that it has refused since its last sign.
	Rejected int64 `json:"rejected,omitzero"`
}

// OriginHead returns the count of an origin's last record of a family. Those whose count is within the cap of it are listed.
func (v *View) OriginHead(origin string, family schema.Family) int64 {
	if head, counted := v.Origins[origin].Heads[family]; counted {
		return head
	}
	return v.Format1Head(family)
}

// origin returns the entry that a drafted commit changes, for the caller to put back.
func (c *Commit) origin(name string) Origin {
	if o, changed := c.State.Origins[name]; changed {
		return o
	}
	o := c.base.Origins[name]
	o.Heads = maps.Clone(o.Heads)
	return o
}

func (c *Commit) setOrigin(name string, o Origin) {
	if c.State.Origins == nil {
		c.State.Origins = map[string]Origin{}
	}
	c.State.Origins[name] = o
}

func (c *Commit) hear(name string, sign Sign) {
	o := c.origin(name)
	if o.HeardAt, o.Retired = c.Link.At, false; sign.Rejected > 0 {
		o.Rejected, o.RejectedAt = o.Rejected+sign.Rejected, c.Link.At
	}
	c.setOrigin(name, o)
}

// countByOrigin numbers audit records within their origins, once they have their sequences.
func (c *Commit) countByOrigin(records []*schema.Record) {
	type key struct {
		origin string
		family schema.Family
	}
	type count struct {
		head   int64
		newest schema.Millis
	}
	counts := map[key]*count{}
	for _, r := range records {
		if !r.Family.IsAudit() {
			continue
		}
		n := counts[key{r.Origin, r.Family}]
		if n == nil {
			n = &count{head: max(c.base.OriginHead(r.Origin, r.Family), c.State.Origins[r.Origin].Heads[r.Family])}
			counts[key{r.Origin, r.Family}] = n
		}
		n.head, n.newest = n.head+1, max(n.newest, r.OccurredAt)
		if r.OriginSequence = n.head; n.head == r.Sequence {
			r.OriginSequence = 0
		}
	}
	for k, n := range counts {
		c.hear(k.origin, Sign{})
		o := c.origin(k.origin)
		if o.Heads == nil {
			o.Heads = map[schema.Family]int64{}
		}
		o.Heads[k.family], o.LastRecordAt = n.head, max(o.LastRecordAt, min(n.newest, c.Link.At))
		c.setOrigin(k.origin, o)
	}
}

// Retire marks an origin as one that is expected to be silent, and records that.
func (l *Ledger) Retire(ctx context.Context, origin, by string) error {
	record := AdminRecord(l.Now(), schema.AdminRetired, by, 0)
	record.Origin = origin
	return l.administer(ctx, func(v *View) (*Commit, error) {
		o, known := v.Origins[origin]
		if !known {
			return nil, fmt.Errorf("the ledger has not heard from the origin %q", origin)
		} else if o.Retired {
			return nil, nil
		}
		c := v.next()
		o.Retired = true
		c.setOrigin(origin, o)
		c.Add(&record)
		return c, nil
	})
}
