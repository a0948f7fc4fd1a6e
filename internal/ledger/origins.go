package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// Origin is what a ledger knows of one gateway.
type Origin struct {
	// Heads counts its records of each family, as [schema.Record.OriginSequence] does.
	Heads map[schema.Family]int64 `json:"heads,omitempty"`
	schema.OriginReport
	// Counted holds how far the rejections of its last few writers are counted, the latest at the end.
	Counted []counted `json:"counted,omitempty"`
}

type counted struct {
	Writer string `json:"writer"`
	Last   int64  `json:"last"`
}

// countedWriters is how many writers of an origin can be told from each other while one of them repeats a commit.
const countedWriters = 16

// Sign is a writer's word of an origin.
type Sign struct {
	// IntervalMs, from a gateway's own writer, promises that it will be heard from this often.
	IntervalMs int64 `json:"intervalMs,omitzero"`
	// Rejected holds, for each writer, the numbers of the inputs that it has refused since it last
	// knew a sign to be committed. A count would be added again when a commit is repeated.
	Rejected map[string]Sequences `json:"rejected,omitempty"`
}

// With returns a sign that says what both do.
func (s Sign) With(other Sign) Sign {
	both := Sign{max(s.IntervalMs, other.IntervalMs), map[string]Sequences{}}
	maps.Copy(both.Rejected, s.Rejected)
	for writer, numbers := range other.Rejected {
		both.Rejected[writer] = both.Rejected[writer].with(numbers.First).with(numbers.Last)
	}
	return both
}

// ListOrigins describes each origin that has been heard from. It makes no request.
func (v *View) ListOrigins() schema.OriginsResult {
	result := schema.OriginsResult{Now: v.ledger.NowMillis()}
	for _, name := range slices.Sorted(maps.Keys(v.Origins)) {
		report := v.Origins[name].OriginReport
		result.Origins = append(result.Origins, schema.OriginStatus{Origin: name, State: report.StateAt(result.Now), OriginReport: report})
	}
	return result
}

// OriginHead returns the count of an origin's last record of a family. Those whose count is within the cap of it are listed.
func (v *View) OriginHead(origin string, family schema.Family) int64 {
	if head, counted := v.Origins[origin].Heads[family]; counted {
		return head
	}
	return v.Format1Head(family)
}

// changeOrigin changes an origin's entry in a commit that is being drafted.
func (c *Commit) changeOrigin(name string, change func(*Origin)) {
	o, changed := c.State.Origins[name]
	if !changed {
		o = c.base.Origins[name]
		o.Heads, o.Counted = maps.Clone(o.Heads), slices.Clone(o.Counted)
	}
	if change(&o); c.State.Origins == nil {
		c.State.Origins = map[string]Origin{}
	}
	c.State.Origins[name] = o
}

func (c *Commit) hear(name string, sign Sign) {
	c.changeOrigin(name, func(o *Origin) {
		if o.HeardAt = c.Link.At; sign.IntervalMs > 0 {
			o.SignIntervalMs, o.RetiredAt = sign.IntervalMs, 0
		}
		for _, writer := range slices.Sorted(maps.Keys(sign.Rejected)) {
			o.reject(writer, sign.Rejected[writer])
		}
		if o.Rejected.LastAt.Add(day) < o.HeardAt { // every commit of the origin repeats the list
			o.Counted = nil
		}
	})
}

// reject counts those of a writer's rejections that have not been counted.
func (o *Origin) reject(writer string, numbers Sequences) {
	last := numbers.First - 1
	if i := slices.IndexFunc(o.Counted, func(c counted) bool { return c.Writer == writer }); i >= 0 {
		last, o.Counted = max(last, o.Counted[i].Last), slices.Delete(o.Counted, i, i+1)
	}
	o.Rejected.Add(numbers.Last-last, o.HeardAt)
	o.Counted = append(o.Counted[max(0, len(o.Counted)+1-countedWriters):], counted{writer, max(last, numbers.Last)})
}

// countLoss adds up the admin records by which writers tell of what they did not store.
func (c *Commit) countLoss(r *schema.Record) {
	var add func(*Origin)
	switch r.Action {
	case schema.AdminDropped:
		add = func(o *Origin) { o.Dropped.Add(*r.Count, c.Link.At) }
	case schema.AdminMissed:
		add = func(o *Origin) { o.Missed.Add(*r.Count, c.Link.At) }
	case schema.AdminInterrupted:
		add = func(o *Origin) { o.Interrupted.Add(1, c.Link.At) }
	default:
		return
	}
	c.hear(r.Origin, Sign{})
	c.changeOrigin(r.Origin, add)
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
			c.countLoss(r)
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
		c.changeOrigin(k.origin, func(o *Origin) {
			if o.Heads == nil {
				o.Heads = map[schema.Family]int64{}
			}
			o.Heads[k.family], o.LastRecordAt = n.head, max(o.LastRecordAt, min(n.newest, c.Link.At))
			if n.newest > o.RetiredAt { // an import of its old records leaves it retired
				o.RetiredAt = 0
			}
		})
	}
}

// Retire marks origins as expected to be silent, and records that. It takes back their promises of signs.
func (l *Ledger) Retire(ctx context.Context, by string, origins ...string) error {
	return l.administer(ctx, func(v *View) (*Commit, error) {
		c := v.next()
		for _, name := range slices.Compact(slices.Sorted(slices.Values(origins))) {
			if o, known := v.Origins[name]; !known {
				return nil, fmt.Errorf("the ledger has not heard from the origin %q: auditlake status lists those that it has", name)
			} else if o.RetiredAt == 0 {
				c.changeOrigin(name, func(o *Origin) { o.RetiredAt, o.SignIntervalMs = c.Link.At, 0 })
				record := AdminRecord(l.Now(), schema.AdminRetired, by, 0)
				record.Origin = name
				c.Add(&record)
			}
		}
		if len(c.Records) == 0 {
			return nil, nil
		}
		return c, nil
	})
}
