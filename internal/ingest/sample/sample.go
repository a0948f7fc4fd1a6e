// Package sample makes up what a few agent gateways might record, for the demo, tests and benchmarks.
package sample

import (
	"cmp"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// AmbiguousRunID names the one run that has two executions. It starts within the last six hours of the range.
const AmbiguousRunID = "run-resumed-after-restart"

// Config says what to generate. The same Config gives the same items.
type Config struct {
	Seed uint64
	// From is inclusive and To is exclusive.
	From, To time.Time
	// Events is roughly how many activity events there are. Identities, decisions and progress add about a third.
	Events int
}

// Item is an input, for a writer that records all messages and execution identity.
type Item struct {
	At schema.Millis
	// Origin is the gateway to pass to [writer.Writer.AppendFrom].
	Origin string
	Input  writer.Input
}

// IsActivity reports whether the item becomes a record of the activity family.
func (item Item) IsActivity() bool {
	event, is := item.Input.(writer.Event)
	return is && event.Action != schema.OutboundQueued && event.Action != schema.OutboundPlatformStarted
}

const (
	// eventsPerRun is the mean that the cast gives.
	eventsPerRun = 10.9
	// sortEvery is how many runs are made before their items are put in order and handed on.
	sortEvery = 256
)

// Generate yields the items in time order, in memory that does not grow with their number.
// Runs that are under way at the end of the range are cut off there.
func Generate(config Config) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		g := &generator{
			Rand: rand.New(rand.NewPCG(config.Seed, 0)), //nolint:gosec // the data is meant to repeat
			from: schema.Millis(config.From.UnixMilli()), to: schema.Millis(config.To.UnixMilli()),
		}
		if g.from >= g.to || config.Events <= 0 {
			return
		}
		g.playResumedRun(g.to - min(5*hour, (g.to-g.from)/2+1))
		runs := 0
		for start := range g.starts(float64(config.Events) / eventsPerRun) {
			if runs++; runs%sortEvery == 0 && !g.release(start, yield) {
				return
			}
			g.playRun(start)
		}
		g.release(g.to, yield)
	}
}

type generator struct {
	*rand.Rand
	from, to schema.Millis
	pending  []Item
	sequence int64
}

// release yields the pending items that are older than any still to be made.
func (g *generator) release(before schema.Millis, yield func(Item) bool) bool {
	slices.SortFunc(g.pending, func(a, b Item) int { return cmp.Compare(a.At, b.At) })
	due, _ := slices.BinarySearchFunc(g.pending, before, func(item Item, at schema.Millis) int { return cmp.Compare(item.At, at) })
	for _, item := range g.pending[:due] {
		if !yield(item) {
			return false
		}
	}
	g.pending = slices.Delete(g.pending, 0, due)
	return true
}

// starts yields the times at which runs begin: a Poisson process whose rate follows demand, hour by hour.
func (g *generator) starts(runs float64) iter.Seq[schema.Millis] {
	return func(yield func(schema.Millis) bool) {
		var total float64
		for at := g.from; at < g.to; at += hour {
			total += g.demand(at) * float64(min(hour, g.to-at))
		}
		for at := g.from; at < g.to; at += hour {
			gap, length := total/runs/g.demand(at), float64(min(hour, g.to-at))
			for offset := g.ExpFloat64() * gap; offset < length; offset += g.ExpFloat64() * gap {
				if !yield(at + schema.Millis(offset)) {
					return
				}
			}
		}
	}
}

// demand peaks in the afternoon, falls at weekends, and grows fourfold in a year.
func (g *generator) demand(at schema.Millis) float64 {
	t := at.Time().UTC()
	daily := 1 + 0.75*math.Cos(float64(t.Hour()-14)*math.Pi/12)
	if t.Weekday() == time.Saturday || t.Weekday() == time.Sunday {
		daily *= 0.55
	}
	return daily * math.Pow(4, float64(at-g.to)/float64(365*day))
}

func (g *generator) chance(p float64) bool { return g.Float64() < p }

// around draws a duration with a long tail.
func (g *generator) around(median schema.Millis) schema.Millis {
	return 1 + schema.Millis(float64(median)*math.Exp(0.7*g.NormFloat64()))
}

// pick favours the first of the choices.
func pick[T any](g *generator, choices []T) T {
	return choices[int(float64(len(choices))*math.Pow(g.Float64(), 1.6))]
}
